"""Pareto-smoothed importance sampling (Vehtari et al., 2024), vectorised over units.

The weights equal those of ArviZ's `psislw`, whose loop over the units would dominate LOO's time.
"""

import numpy as np
from scipy.special import boxcox, softmax

from bayes_rt.kernels.importance import fill_log_sum_exp, fill_profile_shapes
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

_PRIOR_SHAPE = 0.5
"""The value towards which Vehtari et al. shrink the Pareto k, to reduce its variance."""
_PRIOR_DRAW_COUNT = 10
"""The weight of `_PRIOR_SHAPE`, in tail draws."""
_MIN_GRID_SIZE = 30
"""The grid has this many points plus the square root of the tail's length, as in ArviZ."""
_MIN_DRAWS = 30
"""Leaves 6 draws in the tail to which the generalised Pareto distribution is fitted."""
_CONSTANT_TOLERANCE = 1e-9
"""A log likelihood with a smaller range has equal weights, and no tail to fit."""
_BATCH_ELEMENT_COUNT = 2**18
"""2 MB for each array of a batch of units, so that repeated passes over it are cached."""


def _fit_generalised_pareto(exceedances: Array) -> tuple[Array, Array]:
    """Return the shape k and scale sigma, each [unit, 1], from sorted `exceedances` [unit, draw].

    This is the estimator of Zhang and Stephens (2009). For theta = -k / sigma, the likelihood is
    largest at k = mean(log(1 - theta * x)). Theta is averaged over a grid, weighted by that profile
    likelihood. The result is NaN if the lowest quarter of the exceedances are tied.
    """
    tail_count = exceedances.shape[1]
    quartile = exceedances[:, [int(tail_count / 4 - 0.5)]]
    grid_size = _MIN_GRID_SIZE + int(tail_count**0.5)
    grid_offsets = 1 - np.sqrt(grid_size / np.arange(0.5, grid_size))
    theta_grid = 1 / exceedances[:, -1:] + grid_offsets / (3 * quartile)
    shape_grid = np.zeros(theta_grid.shape)
    fill_profile_shapes(theta_grid, exceedances, np.ones(grid_size), shape_grid)
    weights = softmax(tail_count * (np.log(-theta_grid / shape_grid) - shape_grid), axis=1)
    theta = np.where(quartile > exceedances[:, :1], np.vecdot(theta_grid, weights)[:, None], np.nan)
    shape = np.log1p(-theta * exceedances).mean(axis=1, keepdims=True)
    total_count = tail_count + _PRIOR_DRAW_COUNT
    regularised_shape = (tail_count * shape + _PRIOR_DRAW_COUNT * _PRIOR_SHAPE) / total_count
    return regularised_shape, -shape / theta


def _smooth_tail(log_ratios: Array) -> tuple[Array, Array]:
    """Return the quantiles of a generalised Pareto that is fitted to the largest ratios.

    Parameters
    ----------
    log_ratios : ndarray
        [unit, 1 + tail draw]: the cutoff, followed by the tail in ascending order.

    Returns
    -------
    log_weights : ndarray
        [unit, tail draw].
    pareto_k : ndarray
        [unit]. It is NaN for a tail of tied values, which is not smoothed.
    """
    log_max = log_ratios[:, -1:]
    log_cutoff, log_tail = np.split(log_ratios - log_max, [1], axis=1)
    tail_count = log_tail.shape[1]
    # This is exp(log_tail) - exp(log_cutoff), without cancellation.
    shape, scale = _fit_generalised_pareto(-np.exp(log_tail) * np.expm1(log_cutoff - log_tail))
    # The quantile function is sigma * ((1 - p)^-k - 1) / k, a Box-Cox transform of 1 / (1 - p).
    inverse_survival = tail_count / np.arange(tail_count - 0.5, 0, -1)
    quantiles = np.exp(log_cutoff) + scale * boxcox(inverse_survival, shape)
    smoothed_tail = np.log(quantiles).clip(max=0)  # No weight exceeds the largest raw ratio.
    return np.where(np.isfinite(shape), smoothed_tail, log_tail) + log_max, shape[:, 0]


def _compute_log_sum_exp(log_values: Array) -> Array:
    result = np.empty(len(log_values))
    fill_log_sum_exp(np.ascontiguousarray(log_values), result)
    return result


@np.errstate(all="ignore")
def _compute_batch(log_likelihood: Array, log_score: Array | None) -> Array:
    draw_count = log_likelihood.shape[1]
    tail_count = int(min(draw_count / 5, 3 * draw_count**0.5))
    body_count = draw_count - tail_count
    # Reorder each unit's draws, so that they end with the cutoff and the sorted tail.
    log_ratios = np.negative(log_likelihood, order="C")
    if log_score is None:
        log_ratios.partition(body_count - 1)
        log_ratios[:, body_count:].sort()
    else:
        order = log_ratios.argsort()
        log_ratios = np.take_along_axis(log_ratios, order, axis=1)
        log_score = np.take_along_axis(log_score, order, axis=1)
    is_constant = log_ratios[:, -1] - log_ratios.min(axis=1) <= _CONSTANT_TOLERANCE
    log_tail_weights, pareto_k = _smooth_tail(log_ratios[:, body_count - 1 :])
    log_tail_factors = log_tail_weights - log_ratios[:, body_count:]
    log_weights = log_ratios
    log_weights[:, body_count:] = log_tail_weights
    if log_score is None:
        # Outside the tail, each weight times its likelihood is 1.
        log_total = np.logaddexp(np.log(body_count), _compute_log_sum_exp(log_tail_factors))
        log_score = log_likelihood
    else:
        log_total = _compute_log_sum_exp(log_weights + log_score)
    elpd = log_total - _compute_log_sum_exp(log_weights)
    within_sample_lpd = _compute_log_sum_exp(log_score) - np.log(draw_count)
    return np.array([elpd, np.where(is_constant, 0.0, pareto_k), within_sample_lpd])


def compute_pointwise_loo(log_likelihood: Array, log_score: Array | None = None) -> Array:
    """Estimate each unit's elpd, as the log of its mean score under weights of 1 / likelihood.

    Of S weights, the largest min(S / 5, 3 * sqrt(S)) are smoothed.

    Parameters
    ----------
    log_likelihood : ndarray
        [unit, draw].
    log_score : ndarray, optional
        [unit, draw]. Defaults to `log_likelihood`.

    Returns
    -------
    ndarray
        [3, unit]: the elpd, the Pareto k and the within-sample log predictive density.
    """
    unit_count, draw_count = log_likelihood.shape
    if draw_count < _MIN_DRAWS:
        raise InputError(
            f"LOO needs at least {_MIN_DRAWS} draws, and the fit has {draw_count}. Fit again with "
            "more `draws`."
        )
    batch_size = _BATCH_ELEMENT_COUNT // draw_count + 1
    batches = (slice(start, start + batch_size) for start in range(0, unit_count, batch_size))
    return np.hstack(
        [
            _compute_batch(log_likelihood[batch], None if log_score is None else log_score[batch])
            for batch in batches
        ]
    )
