"""The population distribution and the group's prior, as `hierarchy.pooling` defines them.

The *group vector* concatenates the group means, the SDs and the partial correlations.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.linalg import solve_lower
from bayes_rt.utils.typing import Array


class GroupLayout(NamedTuple):
    """The meaning and the prior of each entry of the group vector."""

    design: Array  # [unit, mean]
    links: Array  # [link, 2]: a mean, and a coefficient whose population mean it is part of.
    sd_index: Array  # [coefficient], or -1 for a pooled one.
    pairs: Array  # [pair, 2]: the row and column of each partial correlation, in row-major order.
    prior_mean: Array  # [mean]
    prior_precision: Array  # [mean]
    sd_prior_scale: Array  # [SD]
    beta_shape: Array  # [pair]


class PopulationArrays(NamedTuple):
    """A normal distribution of each unit's coefficients."""

    mean: Array  # [unit, coefficient]
    sd: Array  # [coefficient]
    precision: Array  # [coefficient, coefficient], with zeros for a pooled coefficient.
    log_normaliser: Array  # [1]: half the log determinant of the varying coefficients' precision.


@inline
def compute_entry_log_prior(layout: GroupLayout, entry: int, value: float) -> float:
    """Return the log prior density of one entry of the group vector, up to a constant."""
    sd = entry - len(layout.prior_mean)
    pair = sd - len(layout.sd_prior_scale)
    if sd < 0:
        return -layout.prior_precision[entry] * (value - layout.prior_mean[entry]) ** 2 / 2
    if pair < 0:
        return -((value / layout.sd_prior_scale[sd]) ** 2) / 2 if value > 0 else -math.inf
    return (
        (layout.beta_shape[pair] - 1) * math.log1p(-value * value) if abs(value) < 1 else -math.inf
    )


@internal_kernel
def compute_log_prior(layout: GroupLayout, group: Array) -> float:
    """Return the log prior density of the group vector, up to a constant."""
    total = 0.0
    for entry in range(len(group)):
        total += compute_entry_log_prior(layout, entry, group[entry])
    return total


@internal_kernel
def fill_covariance_factor(layout: GroupLayout, group: Array, factor: Array) -> None:
    """Write the lower Cholesky factor of the population's covariance. Pooled rows are zero."""
    sd_start = len(layout.prior_mean)
    pair_start = sd_start + len(layout.sd_prior_scale)
    for row, sd in enumerate(layout.sd_index):
        for column in range(len(factor)):
            factor[row, column] = 0.0
        if sd >= 0:
            factor[row, row] = group[sd_start + sd]
    # The diagonal holds the SD that the row's earlier partial correlations leave unexplained.
    for pair in range(len(layout.pairs)):
        row = layout.pairs[pair, 0]
        partial_correlation = group[pair_start + pair]
        factor[row, layout.pairs[pair, 1]] = partial_correlation * factor[row, row]
        factor[row, row] *= math.sqrt(1 - partial_correlation * partial_correlation)


@internal_kernel
def fill_precision(layout: GroupLayout, group: Array, population: PopulationArrays) -> None:
    """Write the population's SDs, precision and log normaliser."""
    size = len(layout.sd_index)
    factor = np.empty((size, size))
    fill_covariance_factor(layout, group, factor)
    inverse_columns = np.zeros((size, size))
    log_normaliser = 0.0
    for row in range(size):
        if layout.sd_index[row] < 0:
            factor[row, row] = 1.0
        else:
            inverse_columns[row, row] = 1.0
            population.sd[row] = group[len(layout.prior_mean) + layout.sd_index[row]]
        log_normaliser -= math.log(factor[row, row])
    population.log_normaliser[0] = log_normaliser
    for row in range(size):
        if len(layout.pairs):
            solve_lower(factor, inverse_columns[row])
        else:
            inverse_columns[row, row] /= factor[row, row]
        for column in range(row + 1):
            total = 0.0
            for k in range(row, size if len(layout.pairs) else row + 1):
                total += inverse_columns[row, k] * inverse_columns[column, k]
            population.precision[row, column] = total
            population.precision[column, row] = total


@internal_kernel
def fill_means(layout: GroupLayout, group: Array, population: PopulationArrays) -> None:
    """Write each unit's population mean."""
    for unit in range(len(population.mean)):
        for coefficient in range(population.mean.shape[1]):
            population.mean[unit, coefficient] = 0.0
        for link in range(len(layout.links)):
            entry = layout.links[link, 0]
            population.mean[unit, layout.links[link, 1]] += (
                layout.design[unit, entry] * group[entry]
            )


@internal_kernel
def fill_population(layout: GroupLayout, group: Array, population: PopulationArrays) -> None:
    """Write the population distribution at `group`."""
    fill_means(layout, group, population)
    fill_precision(layout, group, population)


@inline
def compute_population_gradient(
    population: PopulationArrays, unit: int, coefficients: Array, row: int
) -> float:
    """Return the derivative of the population's log density with respect to one coefficient."""
    total = 0.0
    for column in range(len(coefficients)):
        deviation = population.mean[unit, column] - coefficients[column]
        total += population.precision[row, column] * deviation
    return total


@inline
def compute_population_log_density(
    population: PopulationArrays, unit: int, coefficients: Array
) -> float:
    """Return the log density of one unit's coefficients, without the 2π constant."""
    total = population.log_normaliser[0]
    for row in range(len(coefficients)):
        deviation = coefficients[row] - population.mean[unit, row]
        total += deviation * compute_population_gradient(population, unit, coefficients, row) / 2
    return total
