"""Correct Gaussian approximations of the likelihood by its gradients at posterior draws.

A Laplace approximation is exact at one point, and biased over a skewed posterior. Steps of the
group add that bias up over all subjects. The correction is the regression of the gradient's error
on the coefficients, which is score matching (Hyvärinen 2005). It leaves that error with a mean of
zero and uncorrelated with the draws, and also serves as the mass matrix adaptation of NUTS.

Along a profile the gradient is not smooth, so the trend there is fitted to the likelihood's values.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.inference.approximation.profile import Expansion
from bayes_rt.utils.typing import Array

# One correction changes the posterior precision by at most this factor in any direction.
_MAX_PRECISION_FACTOR = 4.0
# Per posterior SD, and in nats. Limits the influence of a draw at a steep boundary.
_MAX_GRADIENT_ERROR = 10.0
_MAX_VALUE_ERROR = 3.0
# In posterior SDs of the position. A trend along a profile is not extrapolated further.
_MAX_STANDARD_POSITION = 3.0


class EvaluatedDraws(NamedTuple):
    """Draws with their exact log likelihoods. All fields have the leading axes [subject, draw]."""

    coefficients: Array
    value: Array
    gradient: Array
    bin_indices: Array


def _clip_eigenvalues(matrices: Array, minimum: float, maximum: float) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    return (eigenvectors * eigenvalues.clip(minimum, maximum)[..., None, :]) @ eigenvectors.mT


def _regress(predictors: Array, outcomes: Array) -> tuple[Array, Array]:
    """Return the slopes [subject, outcome, predictor], and the inverses of their variances.

    The arguments are [subject, draw, variable].
    """
    draw_count, size = predictors.shape[1:]
    predictors = predictors - predictors.mean(axis=1, keepdims=True)
    outcomes = outcomes - outcomes.mean(axis=1, keepdims=True)
    inverse_gram = np.linalg.inv(predictors.mT @ predictors + np.eye(size))  # A ridge of one draw.
    slopes = outcomes.mT @ predictors @ inverse_gram
    residual_squares = ((outcomes - predictors @ slopes.mT) ** 2).sum(axis=1)
    residual_variance = residual_squares / max(draw_count - size - 1, 1) + np.finfo(float).eps
    return slopes, 1 / (residual_variance[..., None] * np.diagonal(inverse_gram, 0, 1, 2)[:, None])


def _shrink(estimate: Array, weight: Array) -> Array:
    """Shrink estimates toward zero where their standard errors, `weight` ** -0.5, are large."""
    squared_t = estimate**2 * weight
    return estimate * squared_t / (squared_t + 1)


def _fit_errors(z: Array, positions: Array, errors: Array) -> tuple[Array, Array, Array]:
    """Fit errors = intercept + trend position - curvature z, with a symmetric curvature."""
    slopes, weights = _regress(np.concatenate([z, positions[..., None]], axis=-1), errors)
    trend = _shrink(slopes[..., -1], weights[..., -1])
    weighted_slopes = (slopes * weights)[..., :-1]
    total_weights = weights[..., :-1] + weights[..., :-1].mT
    curvature = -(weighted_slopes + weighted_slopes.mT) / total_weights
    curvature = _shrink(curvature, total_weights / (1 + np.eye(z.shape[-1])))
    limits = 1 / _MAX_PRECISION_FACTOR - 1, _MAX_PRECISION_FACTOR - 1
    curvature = _clip_eigenvalues(curvature, *limits)
    predicted = trend * positions.mean(axis=1)[:, None] - np.matvec(curvature, z.mean(axis=1))
    return errors.mean(axis=1) - predicted, trend, curvature


def _select_bins(array: Array, bin_indices: Array) -> Array:
    return array[np.arange(len(array)), bin_indices]


def _evaluate_expansion(expansion: Expansion, draws: EvaluatedDraws, draw: int) -> Expansion:
    """Evaluate one draw of all subjects. A matrix for each of all draws would take much memory."""
    selected = Expansion(*(_select_bins(field, draws.bin_indices[:, draw]) for field in expansion))
    return selected.move_to(draws.coefficients[:, draw])


def _standardise_positions(centres: Array, bin_indices: Array) -> Array:
    """Return the bins' centres [subject, bin] as standard scores among the drawn bins."""
    drawn = np.take_along_axis(centres, bin_indices, axis=1)
    sd = drawn.std(axis=1, keepdims=True)
    is_moving = np.ptp(bin_indices, axis=1, keepdims=True) > 0
    scores = (centres - drawn.mean(axis=1, keepdims=True)) / np.where(is_moving, sd, np.inf)
    return scores.clip(-_MAX_STANDARD_POSITION, _MAX_STANDARD_POSITION)


def _match_values(expansion: Expansion, draws: EvaluatedDraws, bin_positions: Array) -> Expansion:
    """Remove the linear trend of the value's error along the profile."""
    draw_indices = range(draws.value.shape[1])
    predicted = [_evaluate_expansion(expansion, draws, draw).value for draw in draw_indices]
    errors = draws.value - np.transpose(predicted)
    errors -= np.median(errors, axis=1, keepdims=True)
    errors = np.nan_to_num(errors).clip(-_MAX_VALUE_ERROR, _MAX_VALUE_ERROR)
    positions = np.take_along_axis(bin_positions, draws.bin_indices, axis=1)
    # Unshrunk, since steps of the group add up the subjects' trends.
    slopes, _ = _regress(positions[..., None], errors[..., None])
    return expansion._replace(value=expansion.value + slopes[:, 0] * bin_positions)


def match_scores(
    expansion: Expansion,
    centres: Array,
    draws: EvaluatedDraws,
    prior_precision: Array,
    corrected_mask: Array,
) -> Expansion:
    """Apply one correction to all bins of each subject, in each bin's standard scores.

    Parameters
    ----------
    expansion : Expansion
        With leading axes [subject, bin], and located near each bin's conditional mode.
    centres : array, [subject, bin]
        The bins' positions on the profile.
    draws : EvaluatedDraws
    prior_precision : array, [coefficient, coefficient]
        With the likelihood's precision it defines the standard scores.
    corrected_mask : array of bool, [coefficient]
        The coefficients whose gradients are matched.
    """
    rows = np.flatnonzero(corrected_mask)
    posterior_rows = (expansion.precision + prior_precision)[..., rows, :]
    inverse_cholesky = np.linalg.inv(np.linalg.cholesky(posterior_rows[..., rows]))
    to_z = inverse_cholesky @ posterior_rows

    z = np.empty((*draws.value.shape, len(rows)))
    errors = np.empty_like(z)
    for draw, bin_indices in enumerate(draws.bin_indices.T):
        offset = draws.coefficients[:, draw] - _select_bins(expansion.location, bin_indices)
        z[:, draw] = np.matvec(_select_bins(to_z, bin_indices), offset)
        error = draws.gradient[:, draw] - _evaluate_expansion(expansion, draws, draw).gradient
        errors[:, draw] = np.matvec(_select_bins(inverse_cholesky, bin_indices), error[:, rows])
    errors = errors.clip(-_MAX_GRADIENT_ERROR, _MAX_GRADIENT_ERROR)
    bin_positions = _standardise_positions(centres, draws.bin_indices)
    positions = np.take_along_axis(bin_positions, draws.bin_indices, axis=1)
    intercept, trend, curvature = _fit_errors(z, positions, errors)

    # The likelihood's precision must stay positive semidefinite, for any population.
    information = inverse_cholesky @ expansion.precision[..., rows[:, None], rows]
    information = information @ inverse_cholesky.mT
    curvature = _clip_eigenvalues(information + curvature[:, None], 0, np.inf) - information
    grad_z = intercept[:, None] + trend[:, None] * bin_positions[..., None]
    corrected = expansion._replace(
        gradient=expansion.gradient + np.vecmat(grad_z, to_z),
        precision=expansion.precision + to_z.mT @ curvature @ to_z,
    )
    return _match_values(corrected, draws, bin_positions) if bin_positions.any() else corrected
