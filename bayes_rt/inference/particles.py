"""Weighting and resampling of particles, for the `smc` and `abc` backends.

Log weights are [run, particle, subject], where a run is an independent set of particles. Each
subject is weighted and resampled separately, so that weights do not degenerate with more subjects.
"""

import numpy as np
from scipy.special import softmax

from bayes_rt.utils.typing import Array

_MIN_ESS_FRACTION = 0.5
"""Of the effective sample size, after a tempering step. A higher value needs more steps."""
_STEP_FRACTIONS = np.geomspace(1e-7, 1, 60)
"""Candidate steps, as fractions of the largest. A grid searches for all subjects at once."""
_COVARIANCE_JITTER = 1e-9
"""Keeps the covariance positive definite when few particles are distinct."""


def compute_effective_size(log_weights: Array) -> Array:
    """Return the effective sample size [subject], 1 / sum(weight ** 2), summed over the runs."""
    return (1 / (softmax(log_weights, axis=1) ** 2).sum(axis=1)).sum(axis=0)


def find_temperature_step(log_weights: Array, log_likelihood: Array, max_step: Array) -> Array:
    """Return each subject's largest step in inverse temperature that keeps half of the ESS.

    A step multiplies the weights by likelihood ** step. It is at most `max_step` [subject].
    """
    effective_sizes = np.array(
        [
            compute_effective_size(log_weights + fraction * max_step * log_likelihood)
            for fraction in _STEP_FRACTIONS
        ]
    )
    is_allowed = effective_sizes >= _MIN_ESS_FRACTION * effective_sizes.max(axis=0)
    last_allowed_index = len(_STEP_FRACTIONS) - 1 - is_allowed[::-1].argmax(axis=0)
    return max_step * _STEP_FRACTIONS[last_allowed_index]


def resample(particles: Array, log_weights: Array, rng: np.random.Generator) -> Array:
    """Resample `particles` [run, particle, subject, ...] systematically (Kitagawa, 1996)."""
    run_count, count, subject_count = log_weights.shape
    cumulative_weights = softmax(log_weights, axis=1).cumsum(axis=1)
    ancestors = np.empty((run_count, count, subject_count), int)
    for run, subject in np.ndindex(run_count, subject_count):
        positions = (np.arange(count) + rng.random()) / count
        ancestors[run, :, subject] = np.searchsorted(
            cumulative_weights[run, :-1, subject], positions
        )
    return particles[np.arange(run_count)[:, None, None], ancestors, np.arange(subject_count)]


def compute_weighted_moments(particles: Array, log_weights: Array) -> tuple[Array, Array]:
    """Return each subject's mean and covariance from one run's [particle, subject, coefficient]."""
    weights = softmax(log_weights, axis=0)[..., None]
    mean = (weights * particles).sum(axis=0)
    centred = particles - mean
    covariance = (weights * centred).transpose(1, 2, 0) @ centred.transpose(1, 0, 2)
    return mean, covariance + _COVARIANCE_JITTER * np.eye(mean.shape[1])
