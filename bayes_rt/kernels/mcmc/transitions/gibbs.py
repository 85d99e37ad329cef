"""Update the group given the units' coefficients, which needs no likelihood."""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.closures import Reference, dereference
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.level import Level
from bayes_rt.kernels.mcmc.linalg import solve_transposed
from bayes_rt.kernels.mcmc.marginal import standardise_means
from bayes_rt.kernels.mcmc.population import (
    GroupLayout,
    PopulationArrays,
    compute_entry_log_prior,
    compute_population_gradient,
    fill_means,
    fill_precision,
)
from bayes_rt.kernels.mcmc.streams import accept_proposal, draw_normal
from bayes_rt.utils.typing import Array

# Random-walk steps for each correlated entry. They cost no likelihood, but a matrix inversion each.
_WALK_STEP_COUNT = 3
# In conditional SDs: the optimum of a one-dimensional random walk (Gelman, Roberts and Gilks 1996).
_WALK_SCALE = 2.4


class Gibbs(NamedTuple):
    """The data of `gibbs_step`. Each array holds indices into the group vector."""

    level: Level
    mean_entries: Array  # The means that enter no pooled coefficient, and so not the likelihood.
    independent_entries: Array  # The SDs of terms without correlations.
    correlated_entries: Array  # The other SDs, and the partial correlations.


@inline
def _update_independent_sd(
    layout: GroupLayout, group: Array, entry: int, scatter: Array, stream: Array
) -> None:
    """Propose from the conditional under a flat prior, sqrt(sum of squares / chi²(n - 1))."""
    sum_of_squares = 0.0
    residual_count = 0
    for row, sd in enumerate(layout.sd_index):
        if sd == entry - len(layout.prior_mean):
            sum_of_squares += scatter[row, row]
            residual_count += len(layout.design)
    chi_square = 0.0
    for _ in range(residual_count - 1):
        chi_square += draw_normal(stream) ** 2
    proposal = math.sqrt(sum_of_squares / chi_square)
    log_ratio = compute_entry_log_prior(layout, entry, proposal)
    if accept_proposal(stream, log_ratio - compute_entry_log_prior(layout, entry, group[entry])):
        group[entry] = proposal


@internal_kernel
def _compute_conditional(
    layout: GroupLayout, group: Array, entry: int, scatter: Array, workspace: PopulationArrays
) -> float:
    """Return the log conditional density of one entry at `group`, up to a constant."""
    fill_precision(layout, group, workspace)
    total = len(layout.design) * workspace.log_normaliser[0]
    for index in range(scatter.size):
        total -= workspace.precision.flat[index] * scatter.flat[index] / 2
    return total + compute_entry_log_prior(layout, entry, group[entry])


@internal_kernel
def _update_correlated_entry(
    layout: GroupLayout,
    group: Array,
    entry: int,
    scatter: Array,
    workspace: PopulationArrays,
    stream: Array,
) -> None:
    """Take random-walk steps of a partial correlation, or of the logarithm of an SD."""
    is_sd = entry < len(group) - len(layout.pairs)
    scale = _WALK_SCALE / math.sqrt(len(layout.design) * (2 if is_sd else 1))
    log_density = _compute_conditional(layout, group, entry, scatter, workspace)
    for _ in range(_WALK_STEP_COUNT):
        value = group[entry]
        step = scale * draw_normal(stream)
        group[entry] = value * math.exp(step) if is_sd else value + step
        log_jacobian = step if is_sd else 0.0
        new_log_density = _compute_conditional(layout, group, entry, scatter, workspace)
        if accept_proposal(stream, new_log_density - log_density + log_jacobian):
            log_density = new_log_density
        else:
            group[entry] = value


@internal_kernel
def gibbs_step(reference: Reference[Gibbs], _row: int) -> float:
    """Draw the means from their conjugate conditional, and update the other entries in turn."""
    level, mean_entries, independent_entries, correlated_entries = dereference(reference)
    layout = level.layout
    coefficients, group, population, _, _ = level.current
    stream = level.streams[-1]
    unit_count, size = coefficients.shape

    gradient = np.empty((unit_count, size))
    for unit in range(unit_count):
        for row in range(size):
            gradient[unit, row] = -compute_population_gradient(
                population, unit, coefficients[unit], row
            )
    information = population.precision.reshape((1, size, size))
    factor, changes, _ = standardise_means(layout, group, mean_entries, gradient, information)
    for slot in range(len(changes)):
        changes[slot] = draw_normal(stream) - changes[slot]
    solve_transposed(factor, changes)
    for slot, entry in enumerate(mean_entries):
        group[entry] += changes[slot]
    fill_means(layout, group, population)

    scatter = np.zeros((size, size))
    for unit in range(unit_count):
        for row in range(size):
            deviation = coefficients[unit, row] - population.mean[unit, row]
            for column in range(size):
                other_deviation = coefficients[unit, column] - population.mean[unit, column]
                scatter[row, column] += deviation * other_deviation
    for entry in independent_entries:
        _update_independent_sd(layout, group, entry, scatter, stream)
    for entry in correlated_entries:
        _update_correlated_entry(layout, group, entry, scatter, level.proposal.population, stream)
    fill_precision(layout, group, population)
    return 1.0
