"""Laplace approximations at the separate modes of single subjects that the chains have visited."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from bayes_rt.inference.approximation.laplace import maximise_newton
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.population import Population
from bayes_rt.utils.typing import Array

# A draw is an outlier if its chi-square tail probability is below this under every known mode.
_OUTLIER_PROBABILITY = 1e-4
# A single outlier suggests a heavy tail. A search needs more than one in this many draws.
_DRAWS_PER_OUTLIER = 20
# A mode within this squared Mahalanobis distance of a known one is a duplicate.
_MIN_SQUARED_DISTANCE = 16.0
# Flattens the modes' Laplace masses in the proposal, since they are approximate.
_INVERSE_TEMPERATURE = 0.5
# A search starts at a draw, which may be several posterior SDs from its mode.
_MAX_NEWTON_ITERATIONS = 4


def _compute_log_volume(precision_cholesky: Array) -> Array:
    return -np.log(np.diagonal(precision_cholesky, axis1=-2, axis2=-1)).sum(axis=-1)


@dataclass(frozen=True)
class Modes:
    """A normal approximation of each mode of each subject."""

    location: Array
    """[mode, subject, coefficient]."""
    precision_cholesky: Array
    """[mode, subject, coefficient, coefficient]: the lower factor L of the precision."""
    log_weight: Array
    """[mode, subject]: the unnormalised proposal weight. It is -inf for an unused mode."""

    def to_z(self, coefficients: Array) -> Array:
        """Return the standard scores L'(x - location), [mode, subject, coefficient]."""
        return np.vecmat(coefficients - self.location, self.precision_cholesky)

    def compute_squared_distance(self, coefficients: Array) -> Array:
        """Return the squared Mahalanobis distance to the nearest mode, [..., subject]."""
        squared_distances = (self.to_z(coefficients[..., None, :, :]) ** 2).sum(axis=-1)
        return np.where(np.isfinite(self.log_weight), squared_distances, np.inf).min(axis=-2)

    def concatenate(self, other: Modes) -> Modes:
        """Return these modes followed by those of `other`."""
        return Modes(
            np.concatenate([self.location, other.location]),
            np.concatenate([self.precision_cholesky, other.precision_cholesky]),
            np.concatenate([self.log_weight, other.log_weight]),
        )


def _search_mode(
    target: Target, start: Array, population: Population, free_mask: Array, subject_mask: Array
) -> Modes:
    """Find one mode from `start` for each subject in `subject_mask`."""
    is_varying = population.sd > 0
    location, log_likelihood, gaussian = maximise_newton(
        target, start, population, free_mask, _MAX_NEWTON_ITERATIONS, subject_mask
    )
    precision = gaussian.precision * np.outer(is_varying, is_varying) + population.precision
    # Pooled coefficients get a unit precision, so that the factor exists.
    cholesky = np.linalg.cholesky(precision + np.diag(~is_varying))[None]
    log_mass = log_likelihood + population.log_density(location) + _compute_log_volume(cholesky)
    log_weight = np.where(subject_mask, _INVERSE_TEMPERATURE * log_mass, -np.inf)
    return Modes(location[None], cholesky, log_weight)


def find_modes(
    target: Target, draws: Array, population: Population, free_mask: Array
) -> Modes | None:
    """Search for modes from the median draw, and then from each chain's outliers.

    `draws` is [chain, draw, subject, coefficient]. Coefficients outside `free_mask` keep their
    drawn values. Returns None if no subject has a second mode.
    """
    is_varying = population.sd > 0
    subject_indices = np.arange(draws.shape[2])
    draws = np.where(is_varying, draws, population.mean)
    all_subjects_mask = np.ones(len(subject_indices), bool)
    median = np.median(draws, axis=(0, 1))
    modes = _search_mode(target, median, population, free_mask, all_subjects_mask)
    outlier_threshold = chi2.isf(_OUTLIER_PROBABILITY, is_varying.sum())
    for chain_draws in draws:
        squared_distances = modes.compute_squared_distance(chain_draws)
        rank = -1 - len(chain_draws) // _DRAWS_PER_OUTLIER
        draw_indices = np.argsort(squared_distances, axis=0)[rank]
        is_outlier = squared_distances[draw_indices, subject_indices] > outlier_threshold
        if not is_outlier.any():
            continue
        outliers = chain_draws[draw_indices, subject_indices]
        start = np.where(is_outlier[:, None], outliers, modes.location[0])
        new_mode = _search_mode(target, start, population, free_mask, is_outlier)
        is_distinct = modes.compute_squared_distance(new_mode.location[0]) > _MIN_SQUARED_DISTANCE
        new_mode.log_weight[:, ~is_distinct] = -np.inf
        modes = modes.concatenate(new_mode)
    return modes if np.isfinite(modes.log_weight[1:]).any() else None
