"""The RT distribution of a lapse: a mixture of anticipations, fast guesses and slow responses.

An anticipation is a key press that began before the stimulus, and has an exponential RT. The
other two components have equal weights and are log-logistic with shape 2, so their density decays
as rt^-3. No component depends on the data, so an extreme RT does not affect the other trials.
"""

import numpy as np

from bayes_rt.utils.typing import Array

_ANTICIPATION_WEIGHT = 0.1  # Small, so that the components that overlap ordinary RTs dominate.
_ANTICIPATION_MEAN = 0.01  # Seconds. Far below any non-decision time.
_MEDIANS = np.array([0.25, 1.5])  # Seconds, of fast guesses and of slow responses.

MAX_ANTICIPATION_RT = 7 * _ANTICIPATION_MEAN
"""The RT in seconds that fewer than 0.1% of anticipations exceed."""


def _mix_components(anticipation: Array, log_logistic: Array) -> Array:
    return _ANTICIPATION_WEIGHT * anticipation + (1 - _ANTICIPATION_WEIGHT) * log_logistic


def compute_lapse_density(rt: Array) -> Array:
    """Return the density of a lapse's RT, summed over responses. It is 0 for `rt <= 0`."""
    time = np.maximum(rt, 0)[..., None]
    log_logistic = (2 * time * _MEDIANS**2 / (_MEDIANS**2 + time**2) ** 2).mean(axis=-1)
    anticipation = (rt > 0) * np.exp(-time[..., 0] / _ANTICIPATION_MEAN) / _ANTICIPATION_MEAN
    return _mix_components(anticipation, log_logistic)


def compute_log_lapse_density(rt: Array, response_count: int) -> Array:
    """Return the log density of a lapse's RT jointly with its response, which is uniform."""
    with np.errstate(divide="ignore"):
        return np.log(compute_lapse_density(rt) / response_count)


def _compute_survival(time: float) -> float:
    log_logistic = (_MEDIANS**2 / (_MEDIANS**2 + time**2)).mean()
    return float(_mix_components(np.exp(-time / _ANTICIPATION_MEAN), log_logistic))


def compute_lapse_mass(min_rt: float, max_rt: float) -> float:
    """Return the probability that a lapse's RT is between `min_rt` and `max_rt`."""
    return _compute_survival(min_rt) - _compute_survival(max_rt)


def draw_lapses(size: int, rng: np.random.Generator) -> Array:
    """Draw the RTs of `size` lapses."""
    log_logistic = rng.choice(_MEDIANS, size) * np.exp(rng.logistic(size=size) / 2)
    anticipation = rng.exponential(_ANTICIPATION_MEAN, size)
    return np.where(rng.random(size) < _ANTICIPATION_WEIGHT, anticipation, log_logistic)
