"""Directions in which a change of the subjects offsets a change of the items' effects."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth
from scipy.sparse.linalg import lsqr

from bayes_rt.inference.targets.trial import TrialTarget
from bayes_rt.utils.typing import Array

# Tight enough that the solver's error stays far below `_RANK_TOLERANCE`.
_SOLVER_TOLERANCE = 1e-10
# A relative residual or singular value below this counts as zero.
_RANK_TOLERANCE = 1e-4
# The weight of the population's precision in the ridge regression. A small one favours an
# unchanged likelihood over an unchanged prior.
_PRIOR_WEIGHT = 0.01
# Keeps the regressions solvable for coefficients whose scores are all zero.
_DIAGONAL_JITTER = 1e-3


@dataclass(frozen=True)
class ItemShifts:
    """Joint changes of the hierarchy that leave the likelihood almost constant."""

    items: Array
    """[direction, item, item coefficient]."""
    subjects: Array
    """[direction, subject, coefficient]."""
    group: Array
    """[direction, group entry]."""


def _find_confounded_directions(target: TrialTarget, effect_shape: tuple[int, ...]) -> Array:
    """Return an orthonormal basis [direction, item, item coefficient] of confounded changes.

    They are those that are equal for all items, and those that have the same effect on the linear
    predictors as changing one coefficient of all subjects.
    """
    matrices = target.problem.matrices
    item_count, item_coefficient_count = effect_shape
    directions = list(np.tile(np.eye(item_coefficient_count), item_count))
    # The design matrix has no columns for the hierarchy's auxiliary coefficients.
    coefficient_count = target.problem.hierarchy.design.coefficient_count
    for unit_change in np.tile(np.eye(coefficient_count), target.pooling.subject_count):
        predictor_change = matrices.matrix @ unit_change
        item_change, _, _, residual_norm, *_ = lsqr(
            matrices.item_matrix, predictor_change, atol=_SOLVER_TOLERANCE, btol=_SOLVER_TOLERANCE
        )
        if residual_norm < _RANK_TOLERANCE * np.linalg.norm(predictor_change):
            directions.append(item_change)
    return orth(np.transpose(directions), _RANK_TOLERANCE).T.reshape(-1, *effect_shape)


def _regress_scores(
    subject_scores: Array, item_scores: Array, trial_indices: list[Array], prior_precision: Array
) -> Array:
    """Regress `item_scores` [direction, trial] on `subject_scores` [coefficient, trial].

    Returns each subject's regression weights, [subject, coefficient, direction]. The group means
    can follow the weights that all subjects share, so only the deviations from those are shrunk.
    """
    gram = np.array([subject_scores[:, rows] @ subject_scores[:, rows].T for rows in trial_indices])
    cross = np.array([subject_scores[:, rows] @ item_scores[:, rows].T for rows in trial_indices])
    jitter = _DIAGONAL_JITTER * np.eye(len(subject_scores))
    penalty = _PRIOR_WEIGHT * prior_precision + jitter
    common_weights = np.linalg.solve(gram.sum(axis=0) + jitter, cross.sum(axis=0))
    return common_weights + np.linalg.solve(gram + penalty, cross - gram @ common_weights)


def find_item_shifts(
    target: TrialTarget, coefficients: Array, group: Array, item_effects: Array, fixed_mask: Array
) -> ItemShifts:
    """Find the changes of subjects and group that best offset each confounded change of items.

    The linearisation is at `coefficients` [subject, coefficient], `group` [group entry] and
    `item_effects` [item, item coefficient]. Coefficients in `fixed_mask` offset nothing.
    """
    pooling = target.pooling
    target = target.condition_on_items(item_effects)
    directions = _find_confounded_directions(target, item_effects.shape)
    subject_scores = target.compute_score_vectors(coefficients, np.diag(1.0 * ~fixed_mask))
    item_scores = target.for_items(coefficients).compute_score_vectors(item_effects, directions)
    prior_precision = target.hyperparameters.get_population(group).precision
    weights = _regress_scores(subject_scores, item_scores, target.trial_indices, prior_precision)
    subject_changes = -weights.transpose(2, 0, 1)

    group_changes = np.zeros((len(directions), len(group)))
    if pooling.has_group:
        mean_count = len(pooling.group_coefficients)
        design = pooling.compute_means(np.eye(mean_count)).reshape(mean_count, -1)
        mean_changes = subject_changes.reshape(len(directions), -1) @ np.linalg.pinv(design)
        group_changes[:, :mean_count] = mean_changes
        # A pooled coefficient must remain equal to its mean.
        pooled_changes = pooling.compute_means(mean_changes)
        subject_changes = np.where(pooling.is_varying, subject_changes, pooled_changes)
    return ItemShifts(directions, subject_changes, group_changes)
