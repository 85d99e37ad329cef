"""The inner loops of Pareto-smoothed importance sampling."""

import math

from bayes_rt.kernels import kernel
from bayes_rt.kernels.simd.elementary import exp, zeros
from bayes_rt.kernels.simd.lanes import WIDTH, load, maximum, reduce_max, reduce_sum, splat
from bayes_rt.utils.typing import Array

_MAX_LOG_PRODUCT = 600.0
"""Keeps a product of factors within the range of double precision."""


@kernel
def fill_log_sum_exp(log_values: Array, out: Array) -> None:
    """Write log(sum(exp(row))) of each row of `log_values` to `out` [row].

    It is NaN for a row with NaN or +inf, and for a row of only -inf.
    """
    column_count = log_values.shape[1]
    vector_stop = column_count - column_count % WIDTH
    for row in range(len(log_values)):
        maxima = splat(-math.inf)
        for column in range(0, vector_stop, WIDTH):
            maxima = maximum(load(log_values, (row, column)), maxima)
        log_max = reduce_max(maxima)
        for column in range(vector_stop, column_count):
            log_max = max(log_max, log_values[row, column])
        sums = zeros()
        for column in range(0, vector_stop, WIDTH):
            differences = load(log_values, (row, column)) - log_max
            # The vector `exp` turns NaN into a number, so the second term restores it.
            sums += exp(differences) + maximum(-1.0, differences) * 0.0
        total = reduce_sum(sums)
        for column in range(vector_stop, column_count):
            total += math.exp(log_values[row, column] - log_max)
        out[row] = log_max + math.log(total)


@kernel
def fill_profile_shapes(theta: Array, exceedances: Array, products: Array, out: Array) -> None:
    """Add mean(log(1 - theta * exceedances)) to `out` [unit, grid point].

    Factors are multiplied for as long as they cannot overflow, so that few logarithms are needed.

    Parameters
    ----------
    theta : [unit, grid point]
        In ascending order, and below the reciprocal of the largest exceedance.
    exceedances : [unit, draw]
        In ascending order.
    products : [grid point]
        A buffer of ones.
    """
    tail_count = exceedances.shape[1]
    for unit in range(len(theta)):
        largest = exceedances[unit, -1]
        max_log_factor = max(
            abs(math.log(1 - theta[unit, 0] * largest)),
            abs(math.log(1 - theta[unit, -1] * largest)),
        )
        log_bound = 0.0
        for draw in range(tail_count):
            exceedance = exceedances[unit, draw]
            for point in range(len(products)):
                products[point] *= 1 - theta[unit, point] * exceedance
            log_bound += max_log_factor
            if draw == tail_count - 1 or log_bound + max_log_factor > _MAX_LOG_PRODUCT:
                for point in range(len(products)):
                    out[unit, point] += math.log(products[point]) / tail_count
                    products[point] = 1.0
                log_bound = 0.0
