"""Shift the group mean and SD of a profiled coefficient, with all units' positions following.

Like `collapsed`, this is a surrogate transition. An inner random walk moves the group under the
approximate marginal posterior of the group and the positions, and one evaluation of each unit
corrects for the approximation. There are two ways for the positions to follow:

- At fixed quantiles of their approximate posterior, which keeps units in narrow modes.
- At fixed quantiles of the population, which suits a flat likelihood or an SD near zero. The other
  group means then keep their standard scores given the positions, and so follow a curved trade-off.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.closures import Closure, Reference, dereference
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.level import Level, accept_level
from bayes_rt.kernels.mcmc.linalg import compute_sum, copy_array, solve_transposed
from bayes_rt.kernels.mcmc.marginal import Marginals, shift_marginals, standardise_means
from bayes_rt.kernels.mcmc.population import compute_log_prior, fill_means, fill_population
from bayes_rt.kernels.mcmc.positions import (
    PositionTable,
    build_position_density,
    compute_quantile,
    invert_quantile,
)
from bayes_rt.kernels.mcmc.streams import accept_proposal, draw_normal, draw_uniform
from bayes_rt.kernels.mcmc.team import run_loop, run_task
from bayes_rt.utils.typing import Array

# Each inner step's length has a log-uniform factor up to this, since the group can have many modes.
_MAX_SCALE_FACTOR = 3.0


class Following(NamedTuple):
    """The data of `follow_task`."""

    level: Level
    positions: PositionTable
    uses_posterior_quantiles: bool
    is_first_call: Array  # [1]: whether the proposal is still the current point.
    quantiles: Array  # [unit]: on the normal scale for those of the population.
    log_jacobians: Array  # [unit]: of the position with respect to the quantile.
    marginalise: Closure  # Of `marginalise_task`, at the proposal.


@internal_kernel
def follow_task(reference: Reference[Following], unit: int) -> float:
    """Move a unit's position to its quantile under the proposed group, and marginalise it.

    The first call measures that quantile instead.
    """
    following = dereference(reference)
    population = following.level.proposal.population
    coefficients = following.level.proposal.coefficients[unit]
    quantiles = following.quantiles
    column = following.positions.column
    if following.uses_posterior_quantiles:
        density = build_position_density(following.positions, population, unit)
        if not following.is_first_call[0]:
            coefficients[column] = invert_quantile(density, quantiles[unit])
        quantile, log_density = compute_quantile(density, coefficients[column])
        log_jacobian = -log_density
    else:
        sd = population.sd[column]
        if not following.is_first_call[0]:
            coefficients[column] = population.mean[unit, column] + sd * quantiles[unit]
        quantile = (coefficients[column] - population.mean[unit, column]) / sd
        log_jacobian = math.log(sd)
    if following.is_first_call[0]:
        quantiles[unit] = quantile
    following.log_jacobians[unit] = log_jacobian
    return run_task(following.marginalise, unit)


class ProfileShift(NamedTuple):
    """The data of `profile_shift_step`."""

    following: Following
    follow: Closure  # Of `follow_task`.
    marginals: Marginals
    transport: Closure  # Of `transport_task`.
    step_size: Array  # [1]
    inner_step_count: int
    directions: Array  # [entry, direction]: each step is a normal combination of these.
    following_entries: Array  # The means that keep their standard scores.


@internal_kernel
def _evaluate_proposal(shift: ProfileShift, mean_scores: Array) -> tuple[float, float]:
    """Complete the proposal from its group vector.

    Returns the surrogate's log density with respect to the inner walk's coordinates, and the log
    marginal likelihood within that.
    """
    following = shift.following
    level = following.level
    layout = level.layout
    group = level.proposal.group
    marginals = shift.marginals
    if compute_log_prior(layout, group) == -math.inf:
        return -math.inf, 0.0
    fill_population(layout, group, level.proposal.population)
    run_loop(level.team, shift.follow, len(following.quantiles))
    log_jacobian = compute_sum(following.log_jacobians)

    entries = shift.following_entries
    if len(entries):
        factor, changes, log_determinant = standardise_means(
            layout, group, entries, marginals.gradient, marginals.information
        )
        log_jacobian -= log_determinant
        if following.is_first_call[0]:
            copy_array(changes, mean_scores)
        for slot in range(len(entries)):
            changes[slot] = mean_scores[slot] - changes[slot]
        solve_transposed(factor, changes)
        mean_changes = np.zeros(len(layout.prior_mean))
        for slot, entry in enumerate(entries):
            mean_changes[entry] = changes[slot]
            group[entry] += changes[slot]
        shift_marginals(layout, marginals, mean_changes, np.empty(len(layout.sd_index)))
        fill_means(layout, group, level.proposal.population)
    log_marginal = compute_sum(marginals.value)
    return compute_log_prior(layout, group) + log_marginal + log_jacobian, log_marginal


@inline
def _propose_step(shift: ProfileShift, start: Array, group: Array, stream: Array) -> None:
    """Write `start` plus a step from a symmetric distribution to `group`."""
    scale = shift.step_size[0] * _MAX_SCALE_FACTOR ** (2 * draw_uniform(stream) - 1)
    copy_array(start, group)
    for direction in range(shift.directions.shape[1]):
        multiple = scale * draw_normal(stream)
        for entry in range(len(group)):
            group[entry] += multiple * shift.directions[entry, direction]


@internal_kernel
def profile_shift_step(reference: Reference[ProfileShift], _row: int) -> float:
    """Run the inner walk, and test its end point against the likelihood.

    Returns the inner walk's acceptance rate.
    """
    shift = dereference(reference)
    level = shift.following.level
    proposal = level.proposal
    stream = level.streams[-1]
    copy_array(level.current.group, proposal.group)
    copy_array(level.current.coefficients, proposal.coefficients)
    mean_scores = np.empty(len(shift.following_entries))
    shift.following.is_first_call[0] = 1
    log_density, initial_log_marginal = _evaluate_proposal(shift, mean_scores)
    shift.following.is_first_call[0] = 0
    if not math.isfinite(log_density):  # A position lies outside the table.
        return 0.0

    group = level.current.group.copy()
    coefficients = level.current.coefficients.copy()
    log_marginal = initial_log_marginal
    accepted_count = 0
    for _ in range(shift.inner_step_count):
        _propose_step(shift, group, proposal.group, stream)
        new_log_density, new_log_marginal = _evaluate_proposal(shift, mean_scores)
        if math.isfinite(new_log_density) and accept_proposal(
            stream, new_log_density - log_density
        ):
            copy_array(proposal.group, group)
            copy_array(proposal.coefficients, coefficients)
            log_density = new_log_density
            log_marginal = new_log_marginal
            accepted_count += 1
    if not accepted_count:
        return 0.0

    copy_array(group, proposal.group)
    copy_array(coefficients, proposal.coefficients)
    fill_population(level.layout, group, proposal.population)
    run_loop(level.team, shift.transport, len(coefficients))
    # The group's prior and the inner walk's Jacobians are in both ratios, and cancel.
    accept_level(level, initial_log_marginal - log_marginal)
    return accepted_count / shift.inner_step_count
