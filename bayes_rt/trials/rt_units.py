"""Detect whether RTs are in seconds or milliseconds, and validate that they have one unit."""

import numpy as np
import pandas as pd

from bayes_rt.trials.columns import SECONDS_PER_UNIT, Selection
from bayes_rt.trials.sources import Rows
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

# A median RT between these two could be a slow task in seconds or an implausibly fast one in ms.
_MAX_MEDIAN_FOR_SECONDS = 20
_MIN_MEDIAN_FOR_MILLISECONDS = 100
# A median outside this range indicates the wrong column or unit.
_MIN_PLAUSIBLE_SECONDS = 0.03
_MAX_PLAUSIBLE_SECONDS = 100
# The median of a source or subject with fewer trials is too noisy to compare.
_MIN_GROUP_SIZE = 5
# Subjects do not differ by this factor in speed, whereas the units differ by 1,000.
_MAX_MEDIAN_RATIO = 100
# An RT this many times above or below the median is closer to the other unit (sqrt(1000)).
_UNIT_RATIO = 32
# The fraction of suspect values that must lie in the range of the other RTs once converted.
_MIN_PLAUSIBLE_FRACTION = 0.8

MIN_DISTINCT_SUSPECTS = 3
"""Fewer distinct values cannot show that RTs are signed or in another unit."""


def detect_rt_unit(rt: Array, selection: Selection) -> str:
    """Return `rt_unit`, or else infer it from the median. Raise if the median is implausible."""
    median = float(np.median(rt))
    is_ambiguous = _MAX_MEDIAN_FOR_SECONDS < median < _MIN_MEDIAN_FOR_MILLISECONDS
    if selection.rt_unit is None and is_ambiguous:
        raise InputError(
            f"The median of {selection.rt!r} is {median:g}, which could be seconds or "
            "milliseconds. Pass rt_unit='s' or rt_unit='ms'."
        )
    unit = selection.rt_unit or ("s" if median <= _MAX_MEDIAN_FOR_SECONDS else "ms")
    if not _MIN_PLAUSIBLE_SECONDS < median * SECONDS_PER_UNIT[unit] < _MAX_PLAUSIBLE_SECONDS:
        raise InputError(
            f"The median of {selection.rt!r} is {median:g} {unit}, which is not a plausible "
            "response time. Check `rt` and `rt_unit`."
        )
    return unit


def validate_limits_in_seconds(rt_seconds: Array, selection: Selection) -> None:
    """Raise if `deadline` or `rt_limits` appears to be in milliseconds."""
    lower_bound, upper_bound = selection.rt_limits or (0, np.inf)
    values = {"deadline": selection.deadline, "rt_limits": lower_bound or upper_bound}
    for name, value in values.items():
        if value and max(_MIN_MEDIAN_FOR_MILLISECONDS, rt_seconds.max()) <= value < np.inf:
            raise InputError(
                f"`{name}` is in seconds whatever the data's unit, so {value:g} is too long."
            )


def are_plausible_rts(suspects: Array, reference_rt: Array) -> bool:
    """Return whether most `suspects` lie in a generous range around `reference_rt`."""
    lower_bound, upper_bound = np.quantile(reference_rt, [0.05, 0.95])
    is_plausible = (suspects > lower_bound / 2) & (suspects < upper_bound * 3)
    return bool(is_plausible.mean() >= _MIN_PLAUSIBLE_FRACTION)


def _validate_group_medians(rows: Rows, rt: Array, is_valid: Array, group_codes: Array) -> None:
    """Raise if the groups' median RTs are too far apart to have one unit."""
    rt_by_group = pd.Series(rt[is_valid]).groupby(group_codes[is_valid])
    medians = rt_by_group.median()[rt_by_group.size() >= _MIN_GROUP_SIZE]
    if medians.max() > _MAX_MEDIAN_RATIO * medians.min():
        raise rows.build_error(
            int(np.argmax(is_valid & (group_codes == medians.idxmax()))),
            str(rows.selection.rt),
            f"belongs to trials with a median of {medians.max():g}, while others have "
            f"{medians.min():g}. Convert all RTs to one unit, seconds or milliseconds.",
        )


def _validate_outlier_unit(rows: Rows, rt: Array, is_valid: Array) -> None:
    """Raise if the outliers would be ordinary RTs in the other unit."""
    median = np.quantile(rt[is_valid], 0.5, method="lower")
    is_seconds = median < _MIN_MEDIAN_FOR_MILLISECONDS
    is_outlier = rt > median * _UNIT_RATIO if is_seconds else rt < median / _UNIT_RATIO
    is_suspect = is_valid & is_outlier
    suspects = rt[is_suspect]
    others = rt[is_valid & ~is_suspect]
    is_anticipation = not is_seconds and (suspects % 1 == 0).all()  # Such as 1 or 2 ms.
    if len(np.unique(suspects)) < MIN_DISTINCT_SUSPECTS or is_anticipation:
        return
    if are_plausible_rts(suspects * (0.001 if is_seconds else 1000), others):
        raise rows.build_error(
            int(is_suspect.argmax()),
            str(rows.selection.rt),
            f"is one of {len(suspects):,} RTs that differ by a factor of about 1,000 from the "
            f"others (median {np.median(others):g}), as if seconds and milliseconds were mixed. "
            "Convert all RTs to one unit, or list these values in `drop`.",
        )


def validate_single_unit(
    rows: Rows, rt: Array, is_valid: Array, subject_codes: Array | None
) -> None:
    """Raise if the unit differs between sources, between subjects or between single trials."""
    _validate_group_medians(rows, rt, is_valid, rows.source_codes)
    if subject_codes is not None:
        _validate_group_medians(rows, rt, is_valid, subject_codes)
    _validate_outlier_unit(rows, rt, is_valid)
