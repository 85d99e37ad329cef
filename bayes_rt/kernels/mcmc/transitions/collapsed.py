"""A step of the group with the units approximately integrated out, and then an exact correction.

This is a surrogate transition (Liu 2001, section 9.4.3). An inner chain moves the group under the
approximate marginal posterior of `marginal`, which costs no likelihood. The units follow at fixed
standard scores, and one evaluation of each corrects for the approximation. The inner chain visits
its blocks in a random order, and so is reversible.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.closures import Closure, Reference, dereference
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.level import Level, accept_level
from bayes_rt.kernels.mcmc.linalg import compute_sum, copy_array, solve_transposed
from bayes_rt.kernels.mcmc.marginal import Marginals, shift_marginals, standardise_means
from bayes_rt.kernels.mcmc.population import (
    GroupLayout,
    compute_entry_log_prior,
    fill_covariance_factor,
    fill_population,
)
from bayes_rt.kernels.mcmc.streams import accept_proposal, draw_normal, draw_uniform
from bayes_rt.kernels.mcmc.team import run_loop
from bayes_rt.utils.typing import Array

# Inner random-walk steps of each SD or correlation. More would make it independent of its start.
_WALK_STEP_COUNT = 3
# The block of the means, among the indices of the other entries.
MEAN_BLOCK = -1


class Collapsed(NamedTuple):
    """The data of `collapsed_step`."""

    level: Level
    marginals: Marginals
    marginalise: Closure  # Of `marginalise_task`, at the current point.
    transport: Closure  # Of `transport_task`.
    step_size: Array  # [1]: at most 1, which makes the inner chain's draws nearly independent.
    blocks: Array  # `MEAN_BLOCK`, and the SDs and correlations to move.
    mean_entries: Array  # The means that move.
    following_count: int  # So many of the first means keep their scores, and only follow the rest.
    walk_scales: Array  # [entry]


@internal_kernel
def _update_means(collapsed: Collapsed) -> float:
    """Rotate the means' standard scores toward new noise. Return the log marginal's change."""
    level = collapsed.level
    marginals = collapsed.marginals
    group = level.proposal.group
    entries = collapsed.mean_entries
    factor, changes, _ = standardise_means(
        level.layout, group, entries, marginals.gradient, marginals.information
    )
    angle = collapsed.step_size[0] * math.pi / 2
    for slot in range(len(entries)):
        z = changes[slot]
        rotated = math.cos(angle) * z + math.sin(angle) * draw_normal(level.streams[-1])
        changes[slot] = rotated - z if slot >= collapsed.following_count else 0.0
    solve_transposed(factor, changes)
    mean_changes = np.zeros(len(level.layout.prior_mean))
    for slot, entry in enumerate(entries):
        mean_changes[entry] = changes[slot]
        group[entry] += changes[slot]
    old_total = compute_sum(marginals.value)
    shift_marginals(level.layout, marginals, mean_changes, np.empty(marginals.gradient.shape[1]))
    return compute_sum(marginals.value) - old_total


@inline
def _is_row_affected(layout: GroupLayout, entry: int, row: int) -> bool:
    """Return whether an SD or a partial correlation enters this row of the covariance's factor."""
    sd = entry - len(layout.prior_mean)
    pair = sd - len(layout.sd_prior_scale)
    return layout.sd_index[row] == sd if pair < 0 else layout.pairs[pair, 0] == row


@internal_kernel
def _decompose_change(
    layout: GroupLayout, entry: int, old_factor: Array, new_factor: Array, terms: Array
) -> int:
    """Write the covariance's change as a sum of w v v', and return the number of those terms.

    Each row of `terms` receives v, followed by w. A change c of one row and column e, with its
    diagonal halved, is e c' + c e' = ((e + c)(e + c)' - (e - c)(e - c)') / 2.
    """
    size = len(old_factor)
    term_count = 0
    for row in range(size):
        if not _is_row_affected(layout, entry, row):
            continue
        change = terms[term_count]
        is_diagonal = True
        for column in range(size):
            change[column] = 0.0
            if column < row and _is_row_affected(layout, entry, column):
                continue  # That row's terms include it.
            for k in range(min(row, column) + 1):
                change[column] += new_factor[row, k] * new_factor[column, k]
                change[column] -= old_factor[row, k] * old_factor[column, k]
            is_diagonal &= column == row or change[column] == 0
        if is_diagonal:
            change[size] = change[row]
            change[row] = 1.0
            term_count += 1
            continue
        change[row] /= 2
        for column in range(size):
            is_row = 1.0 if column == row else 0.0
            terms[term_count + 1, column] = is_row - change[column]
            change[column] += is_row
        change[size] = 0.5
        terms[term_count + 1, size] = -0.5
        term_count += 2
    return term_count


@internal_kernel
def _change_covariance(marginals: Marginals, terms: Array, is_applied: bool) -> float:
    """Return the change of the summed log marginal if the covariance gains the `terms`.

    With information A and gradient r, a term w v v' adds (w (r'v)² / d - log d) / 2, where
    d = 1 + w v'A v, by the formula of Sherman and Morrison. If `is_applied`, A and r are updated.
    """
    term_count = len(terms)
    size = marginals.gradient.shape[1]
    products = np.empty((term_count, size + 1))  # Each row is A v, followed by r'v.
    total = 0.0
    for unit in range(len(marginals.value)):
        information = marginals.information[unit]
        gradient = marginals.gradient[unit]
        for term in range(term_count):
            for column in range(size + 1):
                products[term, column] = 0.0
            for row in range(size):
                if terms[term, row] != 0:
                    products[term, size] += terms[term, row] * gradient[row]
                    for column in range(size):
                        products[term, column] += terms[term, row] * information[row, column]
        determinant = 1.0
        for term in range(term_count):
            product = products[term]
            update_weight = 0.0
            for later_term in range(term, term_count):
                projection = 0.0
                for column in range(size):
                    projection += terms[later_term, column] * product[column]
                if later_term == term:
                    denominator = 1 + terms[term, size] * projection
                    determinant *= denominator
                    update_weight = terms[term, size] / denominator
                else:
                    for column in range(size + 1):
                        products[later_term, column] -= update_weight * projection * product[column]
            total += update_weight * product[size] ** 2 / 2
            if is_applied:
                for row in range(size):
                    weight = update_weight * product[row]
                    gradient[row] -= weight * product[size]
                    for column in range(size):
                        information[row, column] -= weight * product[column]
        total -= math.log(determinant) / 2
    return total


@internal_kernel
def _update_covariance_entry(collapsed: Collapsed, entry: int) -> float:
    """Take random-walk steps of an SD or a correlation. Return the log marginal's change."""
    layout = collapsed.level.layout
    group = collapsed.level.proposal.group
    stream = collapsed.level.streams[-1]
    size = len(layout.sd_index)
    old_factor = np.empty((size, size))
    new_factor = np.empty((size, size))
    terms = np.empty((2 * size, size + 1))
    fill_covariance_factor(layout, group, old_factor)
    is_sd = entry < len(group) - len(layout.pairs)
    scale = collapsed.step_size[0] * collapsed.walk_scales[entry]

    # Each candidate is scored against the initial value, so the marginals are updated only once.
    initial_value = value = group[entry]
    log_density = compute_entry_log_prior(layout, entry, value)
    for _ in range(_WALK_STEP_COUNT):
        candidate = value + scale * draw_normal(stream)
        group[entry] = abs(candidate) if is_sd else candidate  # The reflection is symmetric.
        new_log_density = compute_entry_log_prior(layout, entry, group[entry])
        if new_log_density == -math.inf:
            continue
        fill_covariance_factor(layout, group, new_factor)
        term_count = _decompose_change(layout, entry, old_factor, new_factor, terms)
        new_log_density += _change_covariance(collapsed.marginals, terms[:term_count], False)
        if accept_proposal(stream, new_log_density - log_density):
            value = group[entry]
            log_density = new_log_density
    group[entry] = value
    if value == initial_value:
        return 0.0
    fill_covariance_factor(layout, group, new_factor)
    term_count = _decompose_change(layout, entry, old_factor, new_factor, terms)
    return _change_covariance(collapsed.marginals, terms[:term_count], True)


@internal_kernel
def collapsed_step(reference: Reference[Collapsed], _row: int) -> float:
    """Run the inner chain once over all blocks, and test the result against the likelihood."""
    collapsed = dereference(reference)
    level = collapsed.level
    unit_count = len(level.log_ratios)
    run_loop(level.team, collapsed.marginalise, unit_count)
    copy_array(level.current.group, level.proposal.group)
    blocks = collapsed.blocks.copy()
    surrogate_log_ratio = 0.0
    for remaining_count in range(len(blocks), 0, -1):
        index = int(draw_uniform(level.streams[-1]) * remaining_count)
        block = blocks[index]
        blocks[index] = blocks[remaining_count - 1]
        if block == MEAN_BLOCK:
            surrogate_log_ratio += _update_means(collapsed)
        else:
            surrogate_log_ratio += _update_covariance_entry(collapsed, block)

    fill_population(level.layout, level.proposal.group, level.proposal.population)
    copy_array(level.current.coefficients, level.proposal.coefficients)
    run_loop(level.team, collapsed.transport, unit_count)
    # The group's prior is in both the posterior and the surrogate, and cancels.
    _, acceptance = accept_level(level, -surrogate_log_ratio)
    return acceptance
