"""A target that replaces each large group of trials with weighted quadrature nodes.

A group holds the trials of one cell and response (see `likelihood.compression`). The nodes' log
likelihood is compared with the trials' at posterior draws, and inaccurate groups get more nodes.
"""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.targets.accuracy import (
    MAX_SHIFT,
    estimate_shift,
    iterate_cell_values,
    record_check,
    select_draws,
)
from bayes_rt.inference.targets.base import WARMUP_TOLERANCE_FACTOR
from bayes_rt.inference.targets.trial import TrialTarget
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.likelihood.base import LikelihoodFactory, Observations
from bayes_rt.likelihood.compression import TrialGroups
from bayes_rt.likelihood.quadrature import as_quadrature
from bayes_rt.likelihood.units import compute_offsets
from bayes_rt.specification.problem import T0_QUANTILE, Problem
from bayes_rt.utils.typing import Array

_UNCOMPRESSED_FRACTION = 0.02
"""A subject's fastest trials are not compressed, since the density is not smooth at its onset."""
_MIN_VECTORS_PER_SUBJECT = 8
"""SIMD vectors of nodes, divided among a subject's groups. Few groups thus get more nodes each."""
_MAX_NODE_COUNT = 64
"""Per group. A group that needs more is evaluated at all of its trials."""
_CHECK_DRAW_COUNT = 100
"""The draws at which the error is measured. Each costs one evaluation of all trials."""
_SUBJECT_TOLERANCE = 0.01
"""In nats: the SD over draws of the error in one subject's log likelihood."""
_TOTAL_TOLERANCE = 0.05
"""In nats: the SD over draws of the error in the total log likelihood."""


class CompressedTarget(TrialTarget):
    """A `TrialTarget` with at most `node_counts` [group] nodes in place of each of `groups`."""

    def __init__(
        self,
        problem: Problem,
        likelihood_factory: LikelihoodFactory,
        groups: TrialGroups,
        node_counts: Array,
    ) -> None:
        self._groups = groups
        self._set_nodes(node_counts)
        super().__init__(problem, likelihood_factory, self.observed)

    def _set_nodes(self, node_counts: Array) -> None:
        self._node_counts = node_counts
        self._nodes, self._node_starts = self._groups.compress(node_counts)
        self.observed = self._groups.append_ungrouped(self._nodes)

    def refine(self, draws: Draws, tolerance_factor: float = WARMUP_TOLERANCE_FACTOR) -> Self:
        """Refine the density's quadrature, and then the groups' nodes."""
        target = super().refine(draws, tolerance_factor)
        if target is not self:
            # The draws are discarded anyway, so the stricter tolerance costs nothing.
            tolerance_factor = WARMUP_TOLERANCE_FACTOR
        return target._refine_groups(draws, tolerance_factor)

    def _refine_groups(self, draws: Draws, tolerance_factor: float) -> Self:
        """Double the node counts of inaccurate groups until the tolerances are met."""
        groups = self._groups
        trial_count = len(groups.trials)
        subject = _get_group_subjects(self.problem, groups)
        subject_count = self.problem.hierarchy.subject_count
        indices = select_draws(draws, _CHECK_DRAW_COUNT)
        errors = np.empty((len(indices), len(groups.starts)))
        needs_nodes = np.ones(len(groups.starts), bool)
        target = self
        while True:
            errors[:, needs_nodes] = target._compute_errors(draws, indices, needs_nodes)
            subject_errors = np.array([np.bincount(subject, row, subject_count) for row in errors])
            shift = estimate_shift(draws, indices, subject_errors)
            record_check(self.problem, dense_trials_shift=shift)
            if shift > MAX_SHIFT or target is not self:
                tolerance_factor = WARMUP_TOLERANCE_FACTOR

            needs_nodes = _find_inaccurate_groups(
                errors, subject, _SUBJECT_TOLERANCE, tolerance_factor
            )
            needs_nodes |= _find_inaccurate_groups(
                errors, np.zeros_like(subject), _TOTAL_TOLERANCE, tolerance_factor
            )
            node_counts = target._node_counts
            needs_nodes &= node_counts < np.diff(groups.starts, append=trial_count)
            if not needs_nodes.any():
                break
            increased = np.where(node_counts < _MAX_NODE_COUNT, 2 * node_counts, trial_count)
            target = copy(target)
            target._set_nodes(np.where(needs_nodes, increased, node_counts))
        # The cells are the same as before, and so are the programs that compute their values.
        return self if target is self else target.with_likelihood(self.likelihood_factory)

    def _compute_errors(self, draws: Draws, indices: Array, is_selected: Array) -> Array:
        """Return the nodes' log likelihood minus the trials', as [index, selected group]."""
        nodes, node_starts = _select_groups(self._nodes, self._node_starts, is_selected)
        trials, trial_starts = _select_groups(self._groups.trials, self._groups.starts, is_selected)
        node_likelihood = self.likelihood_factory(nodes)
        trial_likelihood = self.likelihood_factory(trials)
        errors = []
        for values in iterate_cell_values(self.problem, draws, indices):
            node_terms = node_likelihood.evaluate_trials(values) * nodes.weights
            exact = np.add.reduceat(trial_likelihood.evaluate_trials(values), trial_starts)
            errors.append(np.add.reduceat(node_terms, node_starts) - exact)
        return np.array(errors)


def _select_groups(
    observed: Observations, starts: Array, is_selected: Array
) -> tuple[Observations, Array]:
    """Return the trials of the groups in the mask `is_selected`, and where each group starts."""
    sizes = np.diff(starts, append=len(observed))
    return observed.take(is_selected.repeat(sizes)), compute_offsets(sizes[is_selected])[:-1]


def _find_inaccurate_groups(
    errors: Array, partition: Array, tolerance: float, tolerance_factor: float
) -> Array:
    """Return a mask [group] of the groups that make a sum of `errors` [draw, group] too variable.

    `partition` [group] assigns each group to a sum. A group is inaccurate if its sum's SD exceeds
    `tolerance_factor * tolerance`, and its SD exceeds an equal part of `tolerance`. The
    comparisons are negated so that NaN counts as inaccurate.
    """
    sum_sd = np.array([np.bincount(partition, row) for row in errors]).std(axis=0)
    is_sum_accurate = sum_sd <= tolerance_factor * tolerance
    is_group_accurate = errors.std(axis=0) <= tolerance / np.bincount(partition)[partition]
    return ~(is_group_accurate | is_sum_accurate[partition])


def _get_group_subjects(problem: Problem, groups: TrialGroups) -> Array:
    return problem.matrices.cells.subject[groups.trials.cell[groups.starts]]


def _find_trial_groups(problem: Problem) -> TrialGroups:
    """Group the trials with an RT, except those near the density's onset."""
    observed = problem.deduplicated
    is_compressible = (observed.response >= 0) & problem.family.has_rt
    if is_compressible.any():
        has_hard_t0 = problem.family.has_hard_t0(problem.active_parameters)
        cutoff = problem.compute_rt_quantile(T0_QUANTILE if has_hard_t0 else _UNCOMPRESSED_FRACTION)
        is_compressible &= observed.rt > cutoff[problem.trial_subject]
        if "lapse" not in problem.active_parameters:
            # Without lapses, a cell's fastest trial is the support boundary of its onset.
            min_rt = np.full(len(problem.matrices.cells), np.inf)
            np.fmin.at(min_rt, observed.cell, observed.rt)
            is_compressible &= observed.rt > min_rt[observed.cell]
    # A group that fits in one SIMD vector would not become cheaper.
    return TrialGroups.from_observations(observed, is_compressible, WIDTH + 1)


def build_target(problem: Problem, likelihood_factory: LikelihoodFactory) -> TrialTarget:
    """Return the cheapest target, which samplers then refine at their draws."""
    coarsest = replace(as_quadrature(likelihood_factory), density_level=0, tail_level=0)
    groups = _find_trial_groups(problem)
    if not len(groups.starts):
        return TrialTarget(problem, coarsest)
    subject = _get_group_subjects(problem, groups)
    vector_counts = np.ceil(_MIN_VECTORS_PER_SUBJECT / np.bincount(subject)[subject]).astype(int)
    node_counts = (WIDTH * vector_counts).clip(max=_MAX_NODE_COUNT)
    return CompressedTarget(problem, coarsest, groups, node_counts)


def build_exact_target(problem: Problem) -> TrialTarget:
    """Return `build_target` for the family's analytic density."""
    density = problem.exact_density
    assert density is not None, "A backend validates the problem before it builds a target."
    return build_target(problem, density)
