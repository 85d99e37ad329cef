"""Parse the RT column, resolve signs and sentinels, and convert it to seconds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayes_rt.trials import rt_units
from bayes_rt.trials.columns import SECONDS_PER_UNIT
from bayes_rt.trials.exclusions import ExclusionMask
from bayes_rt.trials.labels import EncodedColumn, find_row_indices, is_number, match_rows
from bayes_rt.trials.number_formats import parse_numbers
from bayes_rt.trials.sentinels import find_nonpositive_sentinels, find_positive_sentinels, is_nines
from bayes_rt.trials.sources import Rows
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

# Anticipations are rarer than this, or have few distinct values.
_MAX_NEGATIVE_FRACTION = 0.05
_MAX_DISTINCT_NEGATIVE_RTS = 10
# More than this cause a warning if their magnitudes resemble RTs, as those of signed errors do.
_MAX_RT_LIKE_NEGATIVE_FRACTION = 0.02
# Seconds are rounded to this many decimals, so that both units give identical floats.
_SECONDS_DECIMALS = 9


class ParsedRts(NamedTuple):
    """Arrays with one element per row."""

    rt: Array
    """In the data's unit, without a sign that only repeats the response."""
    is_unreadable: Array
    is_sentinel: Array
    """Only for sentinels up to zero, since the treatment of a positive one depends on the unit."""


def _list_sign_partitions(rows: Rows, columns: Mapping[str, EncodedColumn]) -> list[Array]:
    """List the row groupings that an RT's sign may encode: the answer, and its correctness."""
    selection = rows.selection
    answers = columns[selection.answer_column]
    if selection.accuracy or not selection.stimulus:
        return [answers.codes]
    correct_codes = find_row_indices(columns[selection.stimulus], answers.labels)
    return [answers.codes, answers.codes == correct_codes]


def _is_separated_by_sign(partition: Array, is_negative: Array, is_positive: Array) -> bool:
    """Return whether negative RTs are all in one group, and positive RTs all in another."""
    negative_groups = np.unique(partition[is_negative])
    positive_groups = np.unique(partition[is_positive])
    if len(negative_groups) != 1 or len(positive_groups) != 1:
        return False
    return bool(negative_groups[0] != positive_groups[0])


def _is_negative_group(partition: Array, is_negative: Array, is_measured: Array) -> bool:
    """Return whether negative RTs are all in one group, and are the majority there."""
    groups = np.unique(partition[is_negative])
    group_size = (is_measured & (partition == groups[0])).sum()
    return len(groups) == 1 and bool(2 * is_negative.sum() > group_size)


def _resolve_signs(
    rows: Rows, columns: Mapping[str, EncodedColumn], rt: Array, is_measured: Array
) -> Array:
    """Remove signs that only repeat the response or the accuracy. Raise for other signed RTs."""
    name = str(rows.selection.rt)
    is_negative = is_measured & (rt < 0)
    is_positive = is_measured & (rt > 0)
    if not is_negative.any() or not is_positive.any():
        return rt
    partitions = _list_sign_partitions(rows, columns)
    negative_count = is_negative.sum()
    is_plausible = rt_units.are_plausible_rts(-rt[is_negative], rt[is_positive])
    is_redundant = any(_is_separated_by_sign(part, is_negative, is_positive) for part in partitions)
    if is_redundant and is_plausible:
        rows.warnings.append(
            f"{negative_count:,} RTs in {name!r} are negative. The sign only repeats "
            "the response or its accuracy, so absolute values are used."
        )
        return np.where(is_negative, -rt, rt)

    distinct_count = len(np.unique(rt[is_negative]))
    encodes_group = (
        is_plausible
        and distinct_count >= rt_units.MIN_DISTINCT_SUSPECTS
        and any(_is_negative_group(part, is_negative, is_measured) for part in partitions)
    )
    is_frequent = negative_count > _MAX_NEGATIVE_FRACTION * is_measured.sum()
    if encodes_group or (is_frequent and distinct_count > _MAX_DISTINCT_NEGATIVE_RTS):
        raise rows.build_error(
            int(is_negative.argmax()),
            name,
            f"is one of {negative_count:,} negative RTs. If the sign codes the response or an "
            "error, move that to a separate column and use absolute RTs. If these trials are "
            "invalid, leave their RTs empty.",
        )
    if is_plausible and negative_count > _MAX_RT_LIKE_NEGATIVE_FRACTION * is_measured.sum():
        rows.warnings.append(
            f"{negative_count:,} negative RTs in {name!r} are excluded. If the sign "
            "marks an error, name the `stimulus` column or use absolute RTs."
        )
    return rt


def parse_rts(rows: Rows, columns: Mapping[str, EncodedColumn], is_included: Array) -> ParsedRts:
    """Parse the RT column, applying any `labels` for it."""
    selection = rows.selection
    name = str(selection.rt)
    rt, is_unreadable = parse_numbers(rows.table[name])
    if name in selection.labels:
        codes, labels = columns[name]
        numbers = [label if is_number(label) else np.nan for label in labels]
        is_renamed = match_rows(columns[name], selection.labels[name].values()) | (codes < 0)
        rt = np.where(is_renamed, np.array([*numbers, np.nan], float)[codes], rt)
        is_unreadable = np.where(is_renamed, np.isnan(rt) & (codes >= 0), is_unreadable)
    is_answered = is_included & (columns[selection.answer_column].codes >= 0)
    is_sentinel = np.isin(rt, find_nonpositive_sentinels(rt[is_answered]))
    rt = _resolve_signs(rows, columns, rt, is_answered & ~is_sentinel & ~is_unreadable)
    return ParsedRts(rt, is_unreadable, is_sentinel)


def _find_sentinel_omissions(rows: Rows, rt: Array, is_valid: Array) -> Array:
    """Return the rows whose positive sentinel `deadline` censors. Raise for unhandled sentinels."""
    selection = rows.selection
    sentinels = find_positive_sentinels(rt[is_valid])
    is_omission = np.zeros(len(rt), bool)
    if not sentinels:
        return is_omission
    unit = rt_units.detect_rt_unit(rt[is_valid & ~np.isin(rt, sentinels)], selection)
    for value in sentinels:
        seconds = round(value * SECONDS_PER_UNIT[unit], _SECONDS_DECIMALS)
        is_match = is_valid & (rt == value)
        if selection.deadline and (seconds >= selection.deadline or is_nines(value)):
            is_omission |= is_match
        elif not (selection.rt_limits and seconds > selection.rt_limits[1]):
            raise rows.build_error(
                int(is_match.argmax()),
                str(selection.rt),
                f"occurs in {is_match.sum():,} of {is_valid.sum():,} trials and appears to be a "
                "sentinel for no response, not an RT. To censor these trials, set `deadline` to "
                "the response window in seconds. To exclude them, pass "
                f"drop={{{selection.rt!r}: {value:.12g}}}.",
            )
    return is_omission


def convert_rts(
    rows: Rows,
    exclusions: ExclusionMask,
    rt: Array,
    is_omission: Array,
    subject_codes: Array | None,
) -> tuple[Array, str]:
    """Return RTs in seconds (NaN for omissions) and the data's unit, and exclude invalid rows."""
    selection = rows.selection
    rt = np.where(is_omission, np.nan, rt)
    exclusions.exclude(np.isnan(rt) & ~is_omission, "without an RT")
    exclusions.exclude(rt <= 0, "with an RT of zero or less")
    is_valid = exclusions.is_included & ~is_omission
    is_censored = _find_sentinel_omissions(rows, rt, is_valid)
    rt[is_censored] = np.nan
    is_valid &= ~is_censored
    if not is_valid.any():
        raise InputError(f"No trial has both a response and an RT in {selection.rt!r}.")
    # Any remaining sentinel is beyond `rt_limits`, and must not affect the unit.
    is_valid &= ~np.isin(rt, find_positive_sentinels(rt[is_valid]))
    rt_units.validate_single_unit(rows, rt, is_valid, subject_codes)
    unit = rt_units.detect_rt_unit(rt[is_valid], selection)
    rt = (rt * SECONDS_PER_UNIT[unit]).round(_SECONDS_DECIMALS)
    rt_units.validate_limits_in_seconds(rt[is_valid], selection)
    if selection.rt_limits:
        lower_bound, upper_bound = selection.rt_limits
        exclusions.exclude(rt < lower_bound, f"faster than the limit of {lower_bound:g} s")
        if selection.deadline is None:
            exclusions.exclude(rt > upper_bound, f"slower than the limit of {upper_bound:g} s")
    if selection.deadline is not None:
        rt[rt > selection.deadline] = np.nan
    return rt, unit
