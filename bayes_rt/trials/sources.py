"""Concatenate the required columns of all sources, with the origin of each row."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.trials.columns import Selection
from bayes_rt.trials.inputs import (
    EMC2_RESPONSE_COLUMN,
    EMC2_STIMULUS_COLUMN,
    Source,
    read_sources,
)
from bayes_rt.trials.labels import encode_labels, get_label_key
from bayes_rt.trials.sheets import SHEET_COLUMN
from bayes_rt.trials.subjects import NameRank, detect_subject_column, rank_subject_name
from bayes_rt.utils import validation
from bayes_rt.utils.errors import InputError, build_unknown_name_error, format_names
from bayes_rt.utils.typing import Array


@dataclass(frozen=True)
class Rows:
    """Raw columns, indexed by source and row number."""

    table: pd.DataFrame
    selection: Selection
    header: list[str]
    """All the names in the first source, case-folded."""
    origins: pd.DataFrame
    """The columns of `Trials.source_rows`, for every row."""
    is_blank: Array
    """Rows that are padding in their source, and cannot be omissions."""
    categories: dict[str, pd.CategoricalDtype]
    """The declared levels of each categorical column."""
    aliases: dict[str, list[str]]
    """For each column name, all the names in `table` that refer to the same source column."""
    has_subject_column: bool
    """False if there is one subject, or if the file names identify the subjects."""
    warnings: list[str]
    """Later stages append to it."""

    @property
    def source_codes(self) -> Array:
        """Each row's source index."""
        return np.asarray(self.table.index.codes[0])

    def build_error(self, position: int, column: str, problem: str) -> InputError:
        """Build an error that cites a value and its location, followed by `problem`."""
        source, row = self.table.index[position]
        value = str(self.table[column].iloc[position])
        return InputError(f"{source}, row {row}, column {column!r}: {value[:80]!r} {problem}")


def _find_column_indices(header: Sequence[Any], name: str) -> list[int]:
    """Return the columns with exactly this name, or else those with another spelling of it."""
    if exact_matches := [index for index, other in enumerate(header) if other == name]:
        return exact_matches
    key = get_label_key(name)
    return [index for index, other in enumerate(header) if get_label_key(other) == key]


def _get_column(source: Source, name: str) -> pd.Series:
    table = source.table
    indices = _find_column_indices(list(table.columns), name)
    if not indices:
        raise build_unknown_name_error(
            "column", name, filter(get_label_key, source.header), source.name
        )
    if any(not table.iloc[:, index].equals(table.iloc[:, indices[0]]) for index in indices[1:]):
        raise InputError(
            f"{source.name} has {len(indices)} columns named {name!r}. Rename all but one."
        )
    return table.iloc[:, indices[0]]


def _apply_emc2_names(selection: Selection, header: list[Any]) -> Selection:
    """Use the column names of the R package EMC2 if the default response column is absent."""
    has_response = "response" in map(get_label_key, header)
    is_emc2_table = {EMC2_STIMULUS_COLUMN, EMC2_RESPONSE_COLUMN} <= set(header)
    if selection.response == "response" and not has_response and is_emc2_table:
        stimulus = selection.stimulus or (None if selection.is_rating else EMC2_STIMULUS_COLUMN)
        return replace(selection, response=EMC2_RESPONSE_COLUMN, stimulus=stimulus)
    return selection


def _validate_subject_presence(sources: list[Source], subject: str) -> bool:
    """Return whether the sources have the subject column. Raise if only some do."""
    has_column = [
        get_label_key(subject) in map(get_label_key, source.table.columns) for source in sources
    ]
    if any(has_column) and not all(has_column):
        raise InputError(
            f"{sources[has_column.index(False)].name} has no column {subject!r}, but "
            f"{sources[has_column.index(True)].name} has. Add that subject column to every file."
        )
    return all(has_column)


def _validate_sheet_roles(sources: list[Source], subject: str | None) -> None:
    """Raise if sheets share a subject, since they could then be subjects, sessions or practice."""
    seen: set[tuple[Path | None, str]] = set()
    for source in sources:
        if source.sheet is None:
            continue
        labels = encode_labels(_get_column(source, subject)).labels if subject else [None]
        groups = {(source.path, get_label_key(label)) for label in labels}
        if seen & groups:
            sheets = [other.sheet for other in sources if other.path == source.path]
            subject_hint = "" if subject else " If each sheet is a subject, pass subject='sheet'."
            raise InputError(
                f"{source.path} has trials in several sheets ({format_names(sheets)}) that no "
                "subject column distinguishes. List the sheets to read, as in "
                f"keep={{'sheet': {sheets!r}}}.{subject_hint}"
            )
        seen |= groups


def _validate_distinct_content(sources: list[Source]) -> None:
    first_by_digest: dict[bytes, Source] = {}
    for source in sources:
        first = first_by_digest.setdefault(source.digest, source)
        if source.digest and first is not source:
            raise InputError(
                f"{source.name} and {first.name} have the same rows, which would count twice. "
                "Remove one of them from `data`."
            )


def _merge_categories(columns: list[pd.Series]) -> pd.CategoricalDtype | None:
    """Merge the sources' declared levels. A new level is inserted before its successors."""
    dtypes = [column.dtype for column in columns if isinstance(column.dtype, pd.CategoricalDtype)]
    if len(dtypes) < 2:
        return dtypes[0] if dtypes else None
    levels: list[Any] = []
    for dtype in dtypes:
        index = len(levels)
        for level in reversed(dtype.categories):
            if level in levels:
                index = levels.index(level)
            else:
                levels.insert(index, level)
    return pd.CategoricalDtype(levels, all(dtype.ordered for dtype in dtypes))


def _combine_origins(sources: list[Source]) -> pd.DataFrame:
    """Concatenate the sources' origins, adding a `file` column if there are several."""
    if len(sources) == 1:
        return sources[0].origins
    paths = {source.path for source in sources if source.path}
    names = {path: path.name for path in paths}
    if len(set(names.values())) < len(paths):  # Equal names need their directories.
        parent = os.path.commonpath([path.absolute() for path in paths])
        names = {path: path.absolute().relative_to(parent).as_posix() for path in paths}
    parts = [
        source.origins.assign(file=names[source.path] + source.name.removeprefix(str(source.path)))
        for source in sources
        if source.path
    ]
    return pd.concat(parts, ignore_index=True)


def _detect_subject(
    sources: list[Source], selection: Selection, predictors: Sequence[str], warnings: list[str]
) -> str | None:
    """Return the detected subject column, and append a warning if its name is not conclusive."""
    used_columns = [selection.response, selection.stimulus, selection.confidence, *predictors]
    tables = {source.name: source.table for source in sources}
    subject = detect_subject_column(tables, list(filter(None, used_columns)))
    if subject and rank_subject_name(subject) == NameRank.POSSIBLE:
        warnings.append(
            f"Column {subject!r} is read as the subject. If {subject!r} identifies subjects, "
            f"confirm with subject={subject!r}. Otherwise list it in `conditions`."
        )
    return subject


def _add_file_name_subjects(sources: list[Source]) -> list[Source]:
    """Add a column "subject" with each file's stem, or its path if the stems are not distinct."""
    labels = {source.path: source.path.stem for source in sources if source.path}
    if len(set(map(get_label_key, labels.values())) - {""}) < len(labels):
        labels = {path: str(path) for path in labels}
    return [
        replace(source, table=source.table.assign(subject=labels[source.path]))
        for source in sources
        if source.path
    ]


def collect_rows(data: Any, selection: Selection, predictors: Sequence[str]) -> Rows:
    """Read every source in `data`, resolve the subject column, and concatenate the rows."""
    sources: list[Source] = []
    warnings: list[str] = []
    row_count = 0
    for source in read_sources(data, selection, predictors, warnings):
        sources.append(source)
        row_count += len(source.table)
        validation.validate_limit(validation.MAX_TRIALS, row_count, "rows", "Fit a subset.")
    _validate_distinct_content(sources)

    selection = _apply_emc2_names(selection, sources[0].header)
    subject = selection.subject or _detect_subject(sources, selection, predictors, warnings)
    has_subject_column = bool(subject and _validate_subject_presence(sources, subject))
    if SHEET_COLUMN not in map(get_label_key, [*selection.columns, *predictors]):
        _validate_sheet_roles(sources, subject if has_subject_column else None)
    file_count = len({source.path for source in sources})
    if file_count > 1 and not has_subject_column and subject in (None, "subject"):
        subject = "subject"
        sources = _add_file_name_subjects(sources)
    selection = replace(selection, subject=subject)

    names = list(dict.fromkeys([*selection.columns, *predictors]))
    parts = {
        source.name: pd.DataFrame({name: _get_column(source, name) for name in names})
        for source in sources
    }
    dtypes = {name: _merge_categories([part[name] for part in parts.values()]) for name in names}
    indices = {name: _find_column_indices(list(sources[0].table.columns), name) for name in names}
    aliases = {
        name: [alias for alias in names if indices[alias] == indices[name]] for name in names
    }
    return Rows(
        table=pd.concat(parts),
        selection=selection,
        header=[get_label_key(name) for name in sources[0].header],
        origins=_combine_origins(sources),
        is_blank=np.concatenate([source.is_blank for source in sources]),
        categories={name: dtype for name, dtype in dtypes.items() if dtype is not None},
        aliases=aliases,
        has_subject_column=has_subject_column,
        warnings=warnings,
    )
