"""Vectorised RT quantiles by group."""

import numpy as np

from bayes_rt.utils.typing import Array

QUANTILE_PROBABILITIES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
MIN_TRIALS_TO_BIN = 8
"""Fewer trials than this are compared as one count, without quantiles."""

# RTs are clipped to this, so that groups' sort keys cannot overlap. More would cost precision.
_MAX_RT_SECONDS = 1e4


def compute_grouped_quantiles(
    rt: Array,
    group: Array,
    group_count: int,
    min_trial_count: int,
    probabilities: Array = QUANTILE_PROBABILITIES,
) -> Array:
    """Compute each group's RT quantiles by linear interpolation, as `numpy.quantile` does.

    Parameters
    ----------
    rt : array [trial]
        In seconds. NaN counts as zero.
    group : array of int [trial]
        Each trial's group index, below `group_count`.
    group_count : int
        The number of groups, including empty ones.
    min_trial_count : int
        The quantiles of a group with fewer trials are NaN.
    probabilities : array [probability]
        The quantiles' probabilities.

    Returns
    -------
    array [group, probability]
    """
    trial_counts = np.bincount(group, minlength=group_count)
    # One sort of a combined key is many times faster than `lexsort`.
    key_stride = 2 * _MAX_RT_SECONDS
    keys = np.sort(group * key_stride + np.nan_to_num(rt).clip(0, _MAX_RT_SECONDS))
    sorted_rt = keys - np.repeat(np.arange(group_count) * key_stride, trial_counts)
    group_offsets = trial_counts.cumsum() - trial_counts
    positions = group_offsets[:, None] + (trial_counts[:, None] - 1) * probabilities
    quantiles = np.interp(positions, np.arange(len(rt)), sorted_rt)
    return np.where(trial_counts[:, None] >= min_trial_count, quantiles, np.nan)
