"""The approximate posterior of a profiled coefficient, its *position*, given the group.

It is a density over the bins of a profile likelihood, and is exponential within each bin.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import kernel
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.population import PopulationArrays
from bayes_rt.kernels.mcmc.whitening import find_bin
from bayes_rt.kernels.simd.elementary import exp, zeros
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    sqrt,
    store,
)
from bayes_rt.utils.typing import Array

# A flattened copy of the table makes a defensive mixture (Hesterberg 1995), in case it is wrong.
_DEFENSIVE_WEIGHT = 0.03
_DEFENSIVE_INVERSE_TEMPERATURE = 1 / 8
# The floor of a bin's log mass relative to the largest, so that no bin is unreachable.
_MIN_RELATIVE_LOG_MASS = -25.0
# In nats across one bin. The upper limit guards against an extreme gradient, and the lower one
# against cancellation.
_MAX_CHANGE_PER_BIN = 4.0
_MIN_CHANGE_PER_BIN = 1e-4


class PositionTable(NamedTuple):
    """Each unit's likelihood in each bin, with the free coefficients integrated out.

    A padded bin axis is a whole number of SIMD vectors long. Its extra bins have a width of zero.
    """

    column: int
    edges: Array  # [unit, bin + 1]
    centres: Array  # [unit, padded bin]
    widths: Array  # [unit, padded bin]
    axis_gradients: Array  # [unit, bin]: of the log marginal likelihood, along the axis.
    mean_indices: Array  # [mean]: the coefficients whose population means enter `terms`.
    reference_mean: Array  # [unit, coefficient]
    terms: Array
    """[unit, term, padded bin]: the log marginal likelihood, a quadratic in the offset of the
    population's mean from `reference_mean`. The order is the constant, the linear terms, and the
    upper triangle of the quadratic ones by rows."""


class PositionDensity(NamedTuple):
    """One unit's approximate posterior."""

    edges: Array  # [bin + 1]
    masses: Array  # [padded bin], which sum to 1.
    axis_gradients: Array  # [bin], as in `PositionTable`.
    prior_mean: float
    prior_variance: float


@internal_kernel
def build_position_density(
    table: PositionTable, population: PopulationArrays, unit: int
) -> PositionDensity:
    """Combine one unit's table with the population.

    The prior treats each bin as a normal kernel, and so stays smooth as its SD approaches zero.
    """
    terms = table.terms[unit]
    mean_count = len(table.mean_indices)
    monomials = np.empty(len(terms))
    monomials[0] = 1.0
    for i, row in enumerate(table.mean_indices):
        monomials[1 + i] = population.mean[unit, row] - table.reference_mean[unit, row]
    term = 1 + mean_count
    for i in range(mean_count):
        for j in range(i, mean_count):
            monomials[term] = monomials[1 + i] * monomials[1 + j]
            term += 1

    prior_mean = population.mean[unit, table.column]
    prior_variance = population.sd[table.column] ** 2
    padded_count = terms.shape[1]
    components = np.empty((2, padded_count))  # The table, and its flattened copy.
    scales = np.empty(padded_count)
    for start in range(0, padded_count, WIDTH):
        log_marginal = zeros()
        for term in range(len(monomials)):
            log_marginal += load(terms, (term, start)) * monomials[term]
        width = load(table.widths, (unit, start))
        variance = width * width * (1 / 12) + prior_variance
        offset = load(table.centres, (unit, start)) - prior_mean
        log_prior = offset * offset / variance * -0.5
        store(components, (0, start), log_prior + log_marginal)
        store(components, (1, start), log_prior + log_marginal * _DEFENSIVE_INVERSE_TEMPERATURE)
        store(scales, start, width / sqrt(variance))

    masses = np.zeros(padded_count)
    for component, weight in enumerate((1 - _DEFENSIVE_WEIGHT, _DEFENSIVE_WEIGHT)):
        log_maxima = splat(-np.inf)
        for start in range(0, padded_count, WIDTH):
            log_maxima = maximum(log_maxima, load(components, (component, start)))
        log_max = reduce_max(log_maxima)
        totals = zeros()
        for start in range(0, padded_count, WIDTH):
            log_mass = load(components, (component, start)) - log_max
            mass = exp(maximum(log_mass, _MIN_RELATIVE_LOG_MASS)) * load(scales, start)
            store(components, (component, start), mass)
            totals += mass
        normaliser = weight / reduce_sum(totals)
        for start in range(0, padded_count, WIDTH):
            mass = load(components, (component, start)) * normaliser
            store(masses, start, load(masses, start) + mass)
    return PositionDensity(
        table.edges[unit], masses, table.axis_gradients[unit], prior_mean, prior_variance
    )


@inline
def _compute_change(density: PositionDensity, bin_index: int) -> float:
    """Return the change of the log density from the lower edge of a bin to its upper edge."""
    width = density.edges[bin_index + 1] - density.edges[bin_index]
    offset = density.edges[bin_index] + width / 2 - density.prior_mean
    prior_gradient = -offset / (density.prior_variance + width * width / 12)
    change = (density.axis_gradients[bin_index] + prior_gradient) * width
    size = min(max(abs(change), _MIN_CHANGE_PER_BIN), _MAX_CHANGE_PER_BIN)
    return math.copysign(size, change)


@internal_kernel
def compute_quantile(density: PositionDensity, position: float) -> tuple[float, float]:
    """Return the CDF and the log density at `position`. The latter is -inf outside the table."""
    edges = density.edges
    if not edges[0] <= position <= edges[-1]:
        return 0.5, -math.inf
    bin_index = find_bin(edges, position)
    width = edges[bin_index + 1] - edges[bin_index]
    change = _compute_change(density, bin_index)
    partial_change = change * (position - edges[bin_index]) / width
    scale = density.masses[bin_index] / math.expm1(change)
    quantile = scale * math.expm1(partial_change)
    for lower_index in range(bin_index):
        quantile += density.masses[lower_index]
    return quantile, math.log(scale * change / width) + partial_change


@internal_kernel
def invert_quantile(density: PositionDensity, quantile: float) -> float:
    """Return the position at which the CDF equals `quantile`."""
    edges = density.edges
    bin_index = 0
    while bin_index < len(edges) - 2 and quantile > density.masses[bin_index]:
        quantile -= density.masses[bin_index]
        bin_index += 1
    change = _compute_change(density, bin_index)
    mass_fraction = min(quantile / density.masses[bin_index], 1.0)
    fraction = math.log1p(mass_fraction * math.expm1(change)) / change
    return edges[bin_index] + fraction * (edges[bin_index + 1] - edges[bin_index])


@kernel
def draw_positions(
    table: PositionTable, population: PopulationArrays, quantiles: Array, positions: Array
) -> Array:
    """Overwrite `positions` [draw, unit] by those at `quantiles`, except where that is NaN.

    Returns the log densities [draw, unit] of all positions.
    """
    log_densities = np.empty(positions.shape)
    for unit in range(positions.shape[1]):
        density = build_position_density(table, population, unit)
        for draw in range(len(positions)):
            if not math.isnan(quantiles[draw, unit]):
                positions[draw, unit] = invert_quantile(density, quantiles[draw, unit])
            _, log_densities[draw, unit] = compute_quantile(density, positions[draw, unit])
    return log_densities
