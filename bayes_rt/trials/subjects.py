"""Detect the subject column from its header and its values."""

import re
from collections.abc import Collection, Mapping
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.trials.labels import encode_labels, get_label_key
from bayes_rt.utils.errors import InputError, format_names
from bayes_rt.utils.typing import Array

_STANDARD_NAMES = (
    "subject",
    "subj_idx",
    "participant_id",
    "subjects",
    "participant",
    "subj",
    "subject_id",
    "subject_nr",
)
_ID_SUFFIX = "(id|ids|idx|index|n|nr|no|num|number|code|name|label|privateid|publicid|identifier)"
_SUBJECT_NAME = re.compile(
    "(subjects?|subjs?|sub|sbj|participants?|pp|ppt|observer|vp|proband|versuchsperson|sujet"
    f"|sujeto|proefpersoon){_ID_SUFFIX}?|(id|nr|num)(subject|subj|participant)"
    "|prolificp?id|workerid|sonaid"
)
_POSSIBLE_SUBJECT_NAME = re.compile(
    "id|[psu]id|ssid|uuid|ss|snum|sno|pnum|name|initials|runid|partid|subjectinitials"
    f"|(user|person|patient|child|student|worker|animal|monkey|rat|mouse){_ID_SUFFIX}?"
)
# A column with fewer rows per value identifies trials or items, not subjects.
_MIN_ROWS_PER_SUBJECT = 10


class NameRank(IntEnum):
    """How certainly a header names the subject column, from most to least."""

    STANDARD = 0
    SYNONYM = 1
    POSSIBLE = 2


def rank_subject_name(name: Any) -> NameRank | None:
    """Return how certainly a header names the subject column, or None if it does not."""
    letters = re.sub(r"[\W_]", "", get_label_key(name))
    if get_label_key(name) in _STANDARD_NAMES:
        return NameRank.STANDARD
    if _SUBJECT_NAME.fullmatch(letters):
        return NameRank.SYNONYM
    return NameRank.POSSIBLE if _POSSIBLE_SUBJECT_NAME.fullmatch(letters) else None


def _is_possible_subject(name: str, codes: Array, source_codes: Array) -> bool:
    """Decide from its values whether a column such as `id` identifies subjects."""
    source_count = len(np.unique(source_codes))
    source_codes = source_codes[codes >= 0]
    codes = codes[codes >= 0]
    value_count = len(np.unique(codes))
    group_count = len(set(zip(source_codes, codes, strict=True)))
    if value_count < 2 or len(codes) < _MIN_ROWS_PER_SUBJECT * group_count:
        return False
    # A subject's rows are usually contiguous, giving one run per source and value.
    run_count = 1 + np.count_nonzero(np.diff(codes) | np.diff(source_codes))
    if source_count > 1:
        if run_count > group_count or value_count == group_count == source_count:
            return False
        raise InputError(
            f"Either column {name!r} or the file names could identify the subjects. Pass "
            f"subject={name!r} for the column, or subject='subject' for the file names."
        )
    if run_count > group_count:
        raise InputError(
            f"Column {name!r} has {value_count} repeated values that could be subject IDs. If "
            f"they are, pass subject={name!r}. If all trials are one subject's, list {name!r} in "
            "`conditions` or remove the column."
        )
    return True


def _encode_across_sources(tables: Mapping[str, pd.DataFrame], name: str) -> Array:
    """Return the codes of a column in the concatenated sources, with -1 where one lacks it."""
    parts = []
    for table in tables.values():
        keys = [get_label_key(header) for header in table.columns]
        if get_label_key(name) in keys:
            parts.append(table.iloc[:, keys.index(get_label_key(name))])
        else:
            parts.append(pd.Series([None] * len(table)))
    return encode_labels(pd.concat(parts, ignore_index=True)).codes


def detect_subject_column(
    tables: Mapping[str, pd.DataFrame], used_columns: Collection[str]
) -> str | None:
    """Return the header of the column that identifies subjects in any source, or None."""
    headers = {
        get_label_key(name): str(name) for table in tables.values() for name in table.columns
    }
    used_keys = set(map(get_label_key, used_columns))
    source_codes = np.repeat(np.arange(len(tables)), [len(table) for table in tables.values()])

    for rank in NameRank:
        names = [name for name in headers.values() if rank_subject_name(name) == rank]
        if rank == NameRank.STANDARD:
            names.sort(key=lambda name: _STANDARD_NAMES.index(get_label_key(name)))
        else:
            names = [name for name in names if get_label_key(name) not in used_keys]
        if rank == NameRank.STANDARD and len(names) == 1:
            return names[0]
        codes = {name: _encode_across_sources(tables, name) for name in names}
        names = [name for name in names if (codes[name] >= 0).any()]
        if rank == NameRank.POSSIBLE:
            names = [
                name for name in names if _is_possible_subject(name, codes[name], source_codes)
            ]
        if len({codes[name].tobytes() for name in names}) > 1:
            raise InputError(
                f"Any of {format_names(names)} in {format_names(tables)} could be the subject. "
                "Name it with `subject`."
            )
        if names:
            return names[0]
    return None
