"""Metropolis-Hastings jumps between known modes, by the affine map between their approximations.

One kernel moves a single unit between its modes, and the other moves the whole level between the
modes of pooled coefficients. Both are forms of darting (Andricioaei, Straub and Voter 2001).
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.closures import Closure, Reference, dereference
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.level import Level, accept_level, accept_unit, evaluate_point
from bayes_rt.kernels.mcmc.linalg import copy_array, multiply_transposed, solve_transposed
from bayes_rt.kernels.mcmc.population import (
    compute_log_prior,
    compute_population_log_density,
    fill_population,
)
from bayes_rt.kernels.mcmc.streams import draw_index
from bayes_rt.kernels.mcmc.team import run_loop
from bayes_rt.kernels.mcmc.whitening import GaussianTable
from bayes_rt.utils.typing import Array

# Of the Student's t kernels that assign a point to a mode. Modes at kinks have heavy tails.
_DEGREES_OF_FREEDOM = 4.0


class ModeSet(NamedTuple):
    """Normal approximations of the modes of one vector."""

    locations: Array  # [mode, coordinate]
    precision_factors: Array  # [mode, coordinate, coordinate]: lower Cholesky factors.
    log_weights: Array  # [mode]: for the choice of a destination. An unused mode has -inf.
    first_deciding_index: int  # The standard scores from this index on assign a point to a mode.


@inline
def _normalise(log_weights: Array) -> None:
    log_max = -math.inf
    for log_weight in log_weights:
        log_max = max(log_max, log_weight)
    total = 0.0
    for log_weight in log_weights:
        total += math.exp(log_weight - log_max)
    for mode in range(len(log_weights)):
        log_weights[mode] -= log_max + math.log(total)


@internal_kernel
def _standardise(modes: ModeSet, point: Array) -> tuple[Array, Array]:
    """Return the point's standard scores under each mode, and each mode's log probability."""
    z = np.empty(modes.locations.shape)
    log_probabilities = np.empty(len(z))
    deciding_count = z.shape[1] - modes.first_deciding_index
    for mode in range(len(z)):
        for i in range(z.shape[1]):
            z[mode, i] = point[i] - modes.locations[mode, i]
        multiply_transposed(modes.precision_factors[mode], z[mode])
        squared_distance = 0.0
        for i in range(modes.first_deciding_index, z.shape[1]):
            squared_distance += z[mode, i] ** 2
        exponent = (_DEGREES_OF_FREEDOM + deciding_count) / 2
        log_probabilities[mode] = -exponent * math.log1p(squared_distance / _DEGREES_OF_FREEDOM)
        if modes.log_weights[mode] == -math.inf:
            log_probabilities[mode] = -math.inf
    _normalise(log_probabilities)
    return z, log_probabilities


@internal_kernel
def _compute_destinations(modes: ModeSet, origin: int) -> Array:
    """Return the log probability of each destination, which is never `origin`."""
    log_probabilities = modes.log_weights.copy()
    log_probabilities[origin] = -math.inf
    _normalise(log_probabilities)
    return log_probabilities


@internal_kernel
def _propose_jump(modes: ModeSet, point: Array, stream: Array) -> tuple[int, int, float]:
    """Overwrite `point` by the one with the same standard scores under another mode.

    Returns the origin, the destination, and the log of the Jacobian times the proposal ratio.
    """
    z, log_origins = _standardise(modes, point)
    origin = draw_index(stream, log_origins)
    log_destinations = _compute_destinations(modes, origin)
    destination = draw_index(stream, log_destinations)
    old_factor = modes.precision_factors[origin]
    new_factor = modes.precision_factors[destination]
    solve_transposed(new_factor, z[origin])
    log_jacobian = 0.0
    for i in range(len(point)):
        point[i] = modes.locations[destination, i] + z[origin, i]
        log_jacobian += math.log(old_factor[i, i] / new_factor[i, i])
    log_forward = log_origins[origin] + log_destinations[destination]
    log_reverse = _standardise(modes, point)[1][destination]
    log_reverse += _compute_destinations(modes, destination)[origin]
    return origin, destination, log_jacobian + log_reverse - log_forward


class UnitJump(NamedTuple):
    """The data of `unit_jump_step`. The arrays are those of `ModeSet`, for each unit."""

    level: Level
    varying_indices: Array
    locations: Array
    precision_factors: Array
    log_weights: Array


@internal_kernel
def unit_jump_step(reference: Reference[UnitJump], unit: int) -> float:
    """Jump one unit's varying coefficients to another of its modes, given the group."""
    level, indices, locations, precision_factors, log_weights = dereference(reference)
    modes = ModeSet(locations[unit], precision_factors[unit], log_weights[unit], 0)
    old_coefficients = level.current.coefficients[unit]
    new_coefficients = level.proposal.coefficients[unit]
    point = np.empty(len(indices))
    for i, row in enumerate(indices):
        point[i] = old_coefficients[row]
    _, _, log_ratio = _propose_jump(modes, point, level.streams[unit])
    copy_array(old_coefficients, new_coefficients)
    for i, row in enumerate(indices):
        new_coefficients[row] = point[i]
    evaluate_point(level, level.proposal, unit, False)
    population = level.current.population
    log_ratio += level.proposal.log_likelihood[unit] - level.current.log_likelihood[unit]
    log_ratio += compute_population_log_density(population, unit, new_coefficients)
    log_ratio -= compute_population_log_density(population, unit, old_coefficients)
    return accept_unit(level, unit, log_ratio)


class PooledJump(NamedTuple):
    """The data of `pooled_jump_step`."""

    level: Level
    mean_entries: Array  # The group means, in the order of the modes' coordinates.
    modes: ModeSet
    shifts: Array  # [mode, unit, coefficient]: the units' Gaussian approximations at each mode.
    precisions: Array  # [mode, unit, coefficient, coefficient]
    old_table: GaussianTable  # Workspace with one bin, which `transport` reads.
    new_table: GaussianTable
    transport: Closure  # Of `transport_task`.


@internal_kernel
def pooled_jump_step(reference: Reference[PooledJump], _row: int) -> float:
    """Jump the group means to another mode, with the units at fixed standard scores."""
    jump = dereference(reference)
    level = jump.level
    group = level.proposal.group
    copy_array(level.current.group, group)
    point = np.empty(len(jump.mean_entries))
    for i, entry in enumerate(jump.mean_entries):
        point[i] = group[entry]
    origin, destination, log_factor = _propose_jump(jump.modes, point, level.streams[-1])
    for i, entry in enumerate(jump.mean_entries):
        group[entry] = point[i]
    for mode, table in ((origin, jump.old_table), (destination, jump.new_table)):
        copy_array(jump.shifts[mode], table.shift)
        copy_array(jump.precisions[mode], table.precision)

    fill_population(level.layout, group, level.proposal.population)
    copy_array(level.current.coefficients, level.proposal.coefficients)
    run_loop(level.team, jump.transport, len(level.log_ratios))
    log_factor += compute_log_prior(level.layout, group)
    log_factor -= compute_log_prior(level.layout, level.current.group)
    _, acceptance = accept_level(level, log_factor)
    return acceptance
