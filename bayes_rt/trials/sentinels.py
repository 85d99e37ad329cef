"""Detect sentinels in the RT column: values such as -1 or 999 that denote no response."""

import re

import numpy as np

from bayes_rt.utils.typing import Array

_NINES = re.compile(r"9{2,}(\.9+)?")
# A sentinel lies this many times above the RTs, unless it is detected by its frequency.
_MIN_OUTLIER_RATIO = 3
# A value such as 999 may be a real RT if another lies within this relative distance.
_MIN_RELATIVE_GAP = 0.05
# A spike has at least this count, and this many times the count of each neighbouring value.
_MIN_SPIKE_COUNT = 5
_MIN_SPIKE_RATIO = 5
_NEIGHBOUR_COUNT = 10
# A value that is repeated this often is not an anticipation that was timed by chance.
_MIN_REPEAT_COUNT = 3


def is_nines(value: float) -> bool:
    """Return whether the magnitude is 99, 999, 999.9 or similar."""
    return bool(_NINES.fullmatch(f"{abs(value):.12g}"))


def find_positive_sentinels(rt: Array) -> list[float]:
    """Return the values, such as 999 or a timeout, that cannot be measured RTs."""
    values, counts = np.unique(rt[rt > 0], return_counts=True)
    if len(values) < 3:
        return []
    nines_indices = [
        int(index)
        for index in np.flatnonzero(np.floor(values) % 100 == 99)
        if is_nines(values[index])
    ]
    sentinels: list[float] = []
    # The candidates are runs of nines and the maximum, which a timeout would be.
    for index in sorted({*nines_indices, len(values) - 1}, reverse=True):
        value = values[index]
        is_other = ~np.isin(values, [value, *sentinels])
        others = values[is_other]
        if len(others) < 2:
            break
        distances = np.abs(others - value)
        neighbour_counts = counts[is_other][np.argsort(distances)[:_NEIGHBOUR_COUNT]]
        min_spike_count = max(_MIN_SPIKE_COUNT, _MIN_SPIKE_RATIO * neighbour_counts.max())
        is_spike = len(others) >= _NEIGHBOUR_COUNT and counts[index] >= min_spike_count
        if index in nines_indices:
            upper_quantile = np.quantile(np.repeat(others, counts[is_other]), 0.95)
            is_isolated = distances.min() > _MIN_RELATIVE_GAP * value
            is_outlier = is_isolated and value > _MIN_OUTLIER_RATIO * upper_quantile
        else:
            is_outlier = counts[index] > 1 and value > _MIN_OUTLIER_RATIO * others.max()
            is_outlier &= len(others) >= _NEIGHBOUR_COUNT
        if is_spike or is_outlier:
            sentinels.append(float(value))
    return sentinels


def find_nonpositive_sentinels(rt: Array) -> list[float]:
    """Return the values, such as -1, -999 or a repeated 0, that denote no response."""
    values, counts = np.unique(rt[rt <= 0], return_counts=True)
    is_dominant = (counts >= _MIN_REPEAT_COUNT) & (2 * counts > counts.sum())
    is_conventional = np.array([value in (-1, -9) or is_nines(value) for value in values], bool)
    # Among other negative values, -1 and -999 may be signed RTs or anticipations.
    if (~is_conventional & (values < 0)).sum() >= _MIN_REPEAT_COUNT:
        is_conventional &= counts >= _MIN_SPIKE_RATIO * np.median(counts)
    return values[is_dominant | is_conventional].tolist()
