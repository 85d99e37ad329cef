"""The sums of `series_sums`, for a series whose terms come in pairs of consecutive counts.

With n the pair's odd count, a pair is exp(log_scale) y^n (odd + even y). Its two terms share one
exponential, and their coefficients need no logarithm. A paired series is [row, pair].

A pair's *magnitude* is exp(log_scale) (odd + even max_y), rounded down to a power of two times
exp(log_scale), where max_y is the largest y at which the series is summed.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline
from bayes_rt.kernels.prw import series_sums
from bayes_rt.kernels.simd.elementary import LOG_ZERO, exp, fast_exp, get_lane_indices, log, zeros
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    any_set,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    reinterpret,
    splat,
    store,
    where,
)
from bayes_rt.utils.typing import Array

# Rows of a paired series. The coefficient of each parity is followed by its derivatives.
COUNT = 0
LOG_MAGNITUDE = 1
NORMALISER = 2  # exp(log_scale) / magnitude.
ODD = 3
DERIVATIVE_COUNT = series_sums.ROW_COUNT - series_sums.DERIVATIVES
EVEN = ODD + 1 + DERIVATIVE_COUNT
ROW_COUNT = EVEN + 1 + DERIVATIVE_COUNT

_MIN_COEFFICIENT = 1e-300  # A smaller pair is omitted, because its normaliser can overflow.
_MIN_LOG_Y_RATIO = -500.0  # Limits log(y / max_y), so that its exponential is a normal float.
_TRUNCATION_NATS = 18.0  # Pairs this far below the largest are omitted, for an error near 1e-8.
# Up to this many trials are faster to sum one by one, if the series has more vectors than that.
_MAX_SEPARATE_TRIALS = 3

# The layout of an IEEE 754 float64.
_MANTISSA_BIT_COUNT = 52
_EXPONENT_MASK = 0x7FF << _MANTISSA_BIT_COUNT
_TWO_POWER_52_BITS = int(np.float64(2.0**52).view(np.uint64))


class Argument(NamedTuple):
    """The values of y at which a paired series is summed."""

    y: Lanes
    log_y: Lanes
    max_log_y: float
    """The log of the max_y that defines the series' magnitudes."""


@inline
def store_magnitudes(series: Array, offset: int, log_scale: Lanes, max_y: float) -> Lanes:
    """Complete the vector of pairs at `offset`, given its coefficients. Return `LOG_MAGNITUDE`."""
    total = load(series, (ODD, offset)) + load(series, (EVEN, offset)) * max_y
    exponent_bits = reinterpret(total) & _EXPONENT_MASK
    # An integer in the low bits of 2^52 becomes a float when 2^52 is subtracted.
    offset_exponent = reinterpret((exponent_bits >> _MANTISSA_BIT_COUNT) | _TWO_POWER_52_BITS)
    log_power = (offset_exponent - (2.0**52 + 1023)) * math.log(2)
    inverse_power = reinterpret(exponent_bits ^ _EXPONENT_MASK) * 0.5
    is_positive = total > _MIN_COEFFICIENT
    log_magnitude = where(is_positive, log_scale + log_power, LOG_ZERO)
    store(series, (LOG_MAGNITUDE, offset), log_magnitude)
    store(series, (NORMALISER, offset), where(is_positive, inverse_power, 0.0))
    return log_magnitude


@inline
def _read_row(series: Array, row: int, index: int, is_one_trial: bool) -> Lanes:
    """Return the vector of pairs at `index` for one trial, or else that pair in every lane."""
    if is_one_trial:
        return load(series, (row, index * WIDTH))
    return splat(series[np.uint64(row), np.uint64(index)])  # Unsigned, so without wraparound.


@inline
def _compute_log_term(series: Array, index: int, log_y: Lanes, is_one_trial: bool) -> Lanes:
    count = _read_row(series, COUNT, index, is_one_trial)
    return count * log_y + _read_row(series, LOG_MAGNITUDE, index, is_one_trial)


@inline
def _combine_parities(series: Array, row: int, index: int, y: Lanes, is_one_trial: bool) -> Lanes:
    """Return odd + even y for the coefficient (`row` 0) or one of its derivatives."""
    even = _read_row(series, EVEN + row, index, is_one_trial)
    return _read_row(series, ODD + row, index, is_one_trial) + even * y


@inline
def _store_total(totals: Array, row: int, lane: int, total: Lanes, is_one_trial: bool) -> None:
    if is_one_trial:
        totals[row, lane] = reduce_sum(total)
    else:
        store(totals, (row, 0), total)


@inline
def _accumulate_totals(
    series: Array, pair_count: int, argument: Argument, is_one_trial: bool, lane: int,
    weights: Array, totals: Array, with_gradient: bool,
) -> Lanes:  # fmt: skip
    """Fill `totals` with the unnormalised sums, and return the log of their scale.

    If `is_one_trial`, `argument` is equal in all lanes, which then hold different pairs, and only
    `lane` of `totals` is written. That flag must be a constant, so that LLVM removes its branches.
    """
    y, log_y, max_log_y = argument
    stop = pair_count // WIDTH if is_one_trial else pair_count
    # Two independent chains hide the latency of `maximum`.
    lower_max = splat(LOG_ZERO)
    upper_max = splat(LOG_ZERO)
    for index in range((stop + 1) // 2):
        lower_max = maximum(lower_max, _compute_log_term(series, index, log_y, is_one_trial))
        upper_term = _compute_log_term(series, stop - 1 - index, log_y, is_one_trial)
        upper_max = maximum(upper_max, upper_term)
    log_max = maximum(lower_max, upper_max)
    if is_one_trial:
        log_max = splat(reduce_max(log_max))
    # A pair is at least y / max_y times its magnitude, which gives a lower bound of the sum.
    log_y_ratio = maximum(log_y - max_log_y, _MIN_LOG_Y_RATIO)
    log_bound = log_max + log_y_ratio
    y_ratio = exp(log_y_ratio)

    cutoff = log_bound - _TRUNCATION_NATS
    start = 0
    while start < stop and not any_set(
        _compute_log_term(series, start, log_y, is_one_trial) > cutoff
    ):
        start += 1
    while start < stop and not any_set(
        _compute_log_term(series, stop - 1, log_y, is_one_trial) > cutoff
    ):
        stop -= 1

    for index in range(start, stop):
        # `fast_exp` clips its argument, which must therefore be relative to the lower bound.
        log_weight = _compute_log_term(series, index, log_y, is_one_trial) - log_bound
        weight = fast_exp(log_weight) * y_ratio
        store(weights, (index, 0), weight * _read_row(series, NORMALISER, index, is_one_trial))
    total = count_total = even_total = zeros()
    for index in range(start, stop):
        weight = load(weights, (index, 0))
        pair = _combine_parities(series, 0, index, y, is_one_trial)
        total += weight * pair
        if with_gradient:
            count_total += weight * (pair * _read_row(series, COUNT, index, is_one_trial))
            even_total += weight * _read_row(series, EVEN, index, is_one_trial)
    _store_total(totals, series_sums.LOG_COEFFICIENT, lane, total, is_one_trial)
    if not with_gradient:
        return log_max

    _store_total(totals, series_sums.COUNT, lane, count_total + even_total * y, is_one_trial)
    for row in range(0, DERIVATIVE_COUNT, 3):  # The totals of more rows exceed the registers.
        first = second = third = zeros()
        for index in range(start, stop):
            weight = load(weights, (index, 0))
            first += weight * _combine_parities(series, row + 1, index, y, is_one_trial)
            second += weight * _combine_parities(series, row + 2, index, y, is_one_trial)
            third += weight * _combine_parities(series, row + 3, index, y, is_one_trial)
        _store_total(totals, series_sums.DERIVATIVES + row, lane, first, is_one_trial)
        _store_total(totals, series_sums.DERIVATIVES + row + 1, lane, second, is_one_trial)
        _store_total(totals, series_sums.DERIVATIVES + row + 2, lane, third, is_one_trial)
    return log_max


@inline
def sum_pairs(
    series: Array, pair_count: int, argument: Argument, trial_count: int, cumulative_hazard: Lanes,
    weights: Array, sums: Array, with_gradient: bool,
) -> None:  # fmt: skip
    """Fill the first `trial_count` lanes of `sums` [row, lane], with the rows of `series_sums`.

    `pair_count` is a multiple of `WIDTH`, and `weights` [pair, lane] is scratch space.
    """
    if trial_count > min(_MAX_SEPARATE_TRIALS, pair_count // WIDTH - 1):
        log_scale = _accumulate_totals(
            series, pair_count, argument, False, 0, weights, sums, with_gradient
        )
    else:
        log_scale = zeros()
        for row in range(series_sums.ROW_COUNT):
            store(sums, (row, 0), 1.0)
        for lane in range(trial_count):
            is_lane = get_lane_indices() == lane
            trial_argument = Argument(
                splat(reduce_sum(where(is_lane, argument.y, 0.0))),
                splat(reduce_sum(where(is_lane, argument.log_y, 0.0))),
                argument.max_log_y,
            )
            trial_log_scale = _accumulate_totals(
                series, pair_count, trial_argument, True, lane, weights, sums, with_gradient
            )
            log_scale = where(is_lane, trial_log_scale, log_scale)
    total = load(sums, (series_sums.LOG_COEFFICIENT, 0))
    if with_gradient:
        inverse_total = where(total, 1.0 / total, 0.0)
        for row in range(series_sums.ROW_COUNT):
            store(sums, (row, 0), load(sums, (row, 0)) * inverse_total)
    store(sums, (series_sums.LOG_COEFFICIENT, 0), log_scale + log(total) - cumulative_hazard)


@inline
def unpair_series(series: Array, pair_count: int, out: Array, with_gradient: bool) -> None:
    """Fill the `2 * pair_count` terms of `out` [row, term], a series of `series_sums`."""
    for term in range(2 * pair_count):
        pair = term // 2
        first_row = EVEN if term % 2 else ODD
        coefficient = series[first_row, pair]
        is_positive = min(coefficient, series[NORMALISER, pair]) > _MIN_COEFFICIENT
        log_coefficient = LOG_ZERO
        inverse = 0.0
        if is_positive:
            log_ratio = math.log(coefficient * series[NORMALISER, pair])
            log_coefficient = max(series[LOG_MAGNITUDE, pair] + log_ratio, LOG_ZERO)
            inverse = 1 / coefficient
        out[series_sums.COUNT, term] = series[COUNT, pair] + term % 2
        out[series_sums.LOG_COEFFICIENT, term] = log_coefficient
        for row in range(DERIVATIVE_COUNT):
            derivative = series[first_row + 1 + row, pair] if with_gradient else 0.0
            out[series_sums.DERIVATIVES + row, term] = derivative * inverse
