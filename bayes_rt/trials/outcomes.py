"""Parse each row's RT, and detect omissions: trials without a response."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayes_rt.trials.exclusions import ExclusionMask
from bayes_rt.trials.labels import (
    OMISSION_MARKERS,
    PUNCTUATION_KEYS,
    EncodedColumn,
    get_label_key,
    match_rows,
)
from bayes_rt.trials.sources import Rows
from bayes_rt.trials.times import parse_rts
from bayes_rt.utils.errors import format_names
from bayes_rt.utils.typing import Array

# A response with this many trials and no RT is a withheld response.
_MIN_WITHHELD_COUNT = 5
# Fewer excluded sentinels are only counted, without a warning.
_MAX_IGNORABLE_FRACTION = 0.02


class Outcomes(NamedTuple):
    """Arrays with one element per row."""

    rt: Array
    """In the data's unit."""
    is_unreadable: Array
    """Whether the RT is neither a number nor missing."""
    is_omission: Array


def _find_omissions(
    rows: Rows, columns: Mapping[str, EncodedColumn], is_timed: Array, is_included: Array
) -> Array:
    """Return the mask of omissions. Raise if a withheld response cannot be censored."""
    selection = rows.selection
    name = selection.answer_column
    codes, labels = columns[name]
    stimuli = columns[selection.stimulus].labels if selection.stimulus else []
    known_keys = {get_label_key(label) for label in [*(selection.responses or []), *stimuli]}
    row_counts = np.bincount(codes[is_included] + 1, minlength=len(labels) + 1)[1:]
    is_ever_timed = np.bincount(codes + 1, is_timed, len(labels) + 1)[1:] > 0
    is_omission_label = np.zeros(len(labels) + 1, bool)
    is_omission_label[-1] = True  # Code -1, a missing value.
    for code, key in enumerate(map(get_label_key, labels)):
        is_untimed = not is_ever_timed[code]
        if key not in known_keys:
            is_omission_label[code] = key in OMISSION_MARKERS - PUNCTUATION_KEYS or (
                is_untimed and (selection.includes_omissions or key in PUNCTUATION_KEYS)
            )
        is_no_go = is_ever_timed.sum() == 1 and not is_omission_label[code]
        is_required = key in known_keys or is_no_go
        is_frequent = row_counts[code] >= _MIN_WITHHELD_COUNT
        if is_untimed and is_required and is_frequent and is_ever_timed.any():
            is_omission_label[code] = True
            if not selection.includes_omissions:
                raise rows.build_error(
                    int(np.argmax(is_included & (codes == code))),
                    str(selection.rt),
                    f"is not an RT, and none of the {row_counts[code]:,} trials with {name} "
                    f"{labels[code]!r} has one (all are empty, zero or negative). If they are "
                    "withheld responses, set `deadline` to censor them. To exclude them, pass "
                    f"drop={{{name!r}: {labels[code]!r}}}.",
                )
    # An accuracy column scores a timeout as an error, so only the missing RT identifies it.
    is_timeout = ~is_timed & bool(selection.accuracy and selection.deadline)
    return is_omission_label[codes] | is_timeout


def _warn_about_sentinels(rows: Rows, sentinels: Array, included_count: int) -> None:
    """Add a warning about the trials that have a response, but one of `sentinels` as their RT."""
    if rows.selection.includes_omissions:
        max_ignorable_count = 0.0
        action = "kept as omissions"
    else:
        max_ignorable_count = _MAX_IGNORABLE_FRACTION * included_count
        action = "excluded. Set `deadline` to censor them"
    if len(sentinels) > max_ignorable_count:
        values = format_names(f"{value:g}" for value in np.unique(sentinels))
        rows.warnings.append(
            f"{len(sentinels):,} trials have a sentinel for no response in {rows.selection.rt!r} "
            f"({values}). They are {action}."
        )


def read_outcomes(
    rows: Rows, columns: Mapping[str, EncodedColumn], exclusions: ExclusionMask
) -> Outcomes:
    """Parse RTs and detect omissions. Also exclude rows that repeat the header."""
    selection = rows.selection
    row_count = len(rows.table)
    if not selection.rt:
        is_timed = np.ones(row_count, bool)
        is_omission = _find_omissions(rows, columns, is_timed, exclusions.is_included)
        return Outcomes(np.full(row_count, np.nan), np.zeros(row_count, bool), is_omission)
    answers = columns[selection.answer_column]
    rt, is_unreadable, is_sentinel = parse_rts(rows, columns, exclusions.is_included)
    is_header = match_rows(answers, [selection.answer_column]) & is_unreadable
    exclusions.exclude(is_header, "repeating the header")
    is_included = exclusions.is_included
    is_timed = (np.abs(rt) > 0) & ~is_sentinel
    if not selection.includes_omissions:  # An unreadable RT raises a more specific error later.
        is_timed |= is_unreadable & ~match_rows(answers, PUNCTUATION_KEYS)
    is_omission = _find_omissions(rows, columns, is_timed, is_included)
    _warn_about_sentinels(rows, rt[is_sentinel & is_included & ~is_omission], is_included.sum())
    return Outcomes(rt, is_unreadable, is_omission | (is_sentinel & selection.includes_omissions))
