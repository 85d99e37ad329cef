"""The state of one chain on one level, and the proposal that most transitions share."""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.closures import Closure, Reference, dereference
from bayes_rt.kernels.interfaces import evaluate_unit
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.linalg import compute_sum, copy_array
from bayes_rt.kernels.mcmc.population import (
    GroupLayout,
    PopulationArrays,
    compute_population_log_density,
)
from bayes_rt.kernels.mcmc.streams import accept_proposal, compute_acceptance, draw_normal
from bayes_rt.kernels.mcmc.whitening import (
    GaussianTable,
    allocate_whitening,
    convert_from_z,
    convert_to_z,
    whiten,
)
from bayes_rt.utils.typing import Array

# The columns of `Level.counters`, whose rows fill a cache line.
EVALUATION_COUNT, LEAPFROG_COUNT, DIVERGENCE_COUNT, HAS_GRADIENT = range(4)
COUNTER_COLUMN_COUNT = 8


class Point(NamedTuple):
    """Values of one level, with the results that depend on them."""

    coefficients: Array  # [unit, coefficient]
    group: Array  # [entry]
    population: PopulationArrays  # At `group`.
    log_likelihood: Array  # [unit]
    crossed: Array  # The other level's coefficients, which `log_likelihood` is conditional on.


class Level(NamedTuple):
    """One chain's arrays for one level. A unit's task writes only to that unit's rows."""

    likelihood: Closure  # Of `UNIT_LIKELIHOOD`.
    layout: GroupLayout
    current: Point
    proposal: Point
    crossed_precision: Array  # For the subjects: that of the items' current population.
    gradient: Array  # [unit, coefficient], of the current log likelihood if `HAS_GRADIENT`.
    log_ratios: Array  # [unit], from `transport_task`.
    counters: Array  # [unit, column]
    streams: Array  # [unit + 1, word]. The last is the group's.
    team: Array


@inline
def evaluate_point(level: Level, point: Point, unit: int, with_gradient: bool) -> None:
    """Update one unit's log likelihood in `point`. Only `level.current` has a gradient."""
    level.counters[unit, EVALUATION_COUNT] += 1
    point.log_likelihood[unit] = evaluate_unit(
        level.likelihood,
        unit,
        point.coefficients[unit],
        point.crossed,
        level.gradient[unit],
        with_gradient,
    )


@inline
def compute_unit_log_density(point: Point, unit: int) -> float:
    """Return one unit's log likelihood plus its log density under the population."""
    log_prior = compute_population_log_density(point.population, unit, point.coefficients[unit])
    return point.log_likelihood[unit] + log_prior


@inline
def accept_unit(level: Level, unit: int, log_ratio: float) -> float:
    """Make the Metropolis-Hastings test of one unit's proposal. Return its probability."""
    if accept_proposal(level.streams[unit], log_ratio):
        copy_array(level.proposal.coefficients[unit], level.current.coefficients[unit])
        level.current.log_likelihood[unit] = level.proposal.log_likelihood[unit]
        level.counters[unit, HAS_GRADIENT] = 0
    return compute_acceptance(log_ratio)


@inline
def accept_level(level: Level, log_factor: float) -> tuple[bool, float]:
    """Test the whole proposal, at the ratio exp(`log_factor` + the sum of `level.log_ratios`).

    Returns whether it was accepted, and the probability of that.
    """
    log_ratio = log_factor + compute_sum(level.log_ratios)
    is_accepted = accept_proposal(level.streams[-1], log_ratio)
    if is_accepted:
        current = level.current
        proposal = level.proposal
        copy_array(proposal.coefficients, current.coefficients)
        copy_array(proposal.group, current.group)
        copy_array(proposal.population.mean, current.population.mean)
        copy_array(proposal.population.sd, current.population.sd)
        copy_array(proposal.population.precision, current.population.precision)
        copy_array(proposal.population.log_normaliser, current.population.log_normaliser)
        copy_array(proposal.log_likelihood, current.log_likelihood)
        for unit in range(len(level.counters)):
            level.counters[unit, HAS_GRADIENT] = 0
    return is_accepted, compute_acceptance(log_ratio)


class Transport(NamedTuple):
    """The data of `transport_task`."""

    level: Level
    old_table: GaussianTable
    new_table: GaussianTable
    is_group_fixed: bool
    """Whether the proposal has the current population, and not `level.proposal.population`."""
    angles: Array
    """[unit]: z is rotated by this angle toward new standard normal noise. Zero preserves it."""


@internal_kernel
def transport_task(reference: Reference[Transport], unit: int) -> float:
    """Give one unit's proposal the standard scores of its current value, and evaluate it.

    The caller has set the proposal's coefficients that are not free. The result, also written to
    `level.log_ratios`, is the log ratio of the likelihood times the population density, including
    the Jacobian of the map (Green 1995) and the proposal ratio of the rotation.
    """
    level, old_table, new_table, is_group_fixed, angles = dereference(reference)
    current = level.current
    proposal = level.proposal
    population = current.population if is_group_fixed else proposal.population
    old_coefficients = current.coefficients[unit]
    new_coefficients = proposal.coefficients[unit]
    whitening = allocate_whitening(old_table.free_indices, len(old_coefficients))
    z = np.empty(len(old_table.free_indices))
    old_log_volume = whiten(old_table, current.population, unit, old_coefficients, whitening)
    convert_to_z(whitening, old_coefficients, z)

    # The rotation is reversible with respect to a standard normal (Cotter et al. 2013).
    log_rotation_ratio = 0.0
    if angles[unit] > 0:
        persistence = math.cos(angles[unit])
        innovation = math.sin(angles[unit])
        for i in range(len(z)):
            rotated = persistence * z[i] + innovation * draw_normal(level.streams[unit])
            log_rotation_ratio += (rotated * rotated - z[i] * z[i]) / 2
            z[i] = rotated

    log_jacobian = whiten(new_table, population, unit, new_coefficients, whitening) - old_log_volume
    log_ratio = -math.inf
    if math.isfinite(log_jacobian):
        convert_from_z(whitening, z, new_coefficients)
        evaluate_point(level, proposal, unit, False)
        log_ratio = proposal.log_likelihood[unit] - compute_unit_log_density(current, unit)
        log_ratio += compute_population_log_density(population, unit, new_coefficients)
        log_ratio += log_jacobian + log_rotation_ratio
    level.log_ratios[unit] = log_ratio
    return log_ratio


@internal_kernel
def refresh_task(reference: Reference[Level], unit: int) -> float:
    """Evaluate one unit's likelihood and gradient again, as after a change of the other level."""
    level = dereference(reference)
    evaluate_point(level, level.current, unit, True)
    level.counters[unit, HAS_GRADIENT] = 1
    return level.current.log_likelihood[unit]
