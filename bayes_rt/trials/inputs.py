"""Resolve the `data` argument to sources: frames, files and sheets."""

import glob
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.trials.columns import Selection
from bayes_rt.trials.files import read_file
from bayes_rt.trials.labels import get_label_key, sort_labels
from bayes_rt.trials.raw_table import RawTable, number_rows
from bayes_rt.trials.sheets import SHEET_COLUMN, select_sheets
from bayes_rt.trials.subjects import rank_subject_name
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array

EMC2_RESPONSE_COLUMN = "R"
EMC2_STIMULUS_COLUMN = "S"
# Without RTs, two shorter tables can be equal by chance.
_MIN_UNTIMED_COPY_ROWS = 20


@dataclass(frozen=True)
class Source:
    """One frame, file or sheet, reduced to the columns that may be required."""

    name: str
    """For messages."""
    path: Path | None
    sheet: str | None
    """None unless several sheets of the file are read."""
    table: pd.DataFrame
    header: list[Any]
    """All the original column names."""
    origins: pd.DataFrame
    is_blank: Array
    digest: bytes
    """A hash that detects copied files without RTs. It is empty for other sources."""


def _resolve_paths(data: Any) -> list[Path]:
    """Expand a path, a glob or a list of them to distinct existing files."""
    is_single = isinstance(data, str | bytes | os.PathLike) or not isinstance(data, Iterable)
    paths: list[Path] = []
    for item in [data] if is_single or hasattr(data, "read") else data:
        if not isinstance(item, str | os.PathLike):
            raise InputError(
                "`data` must be a data frame, a path, a glob or a list of paths, not "
                f"{data!r:.60}. Combine several frames with pandas.concat."
            )
        path = Path(item).expanduser()
        if path.is_dir():
            raise InputError(f"{path} is a directory. Name its files, such as {path / '*.csv'}.")
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
        if not path.exists():  # Excel creates a lock file beside each open workbook.
            matches = [match for match in matches if not match.name.startswith("~$")]
        if not matches:
            siblings = [sibling.name for sibling in path.parent.glob("*")]
            directory = f"the directory {path.parent.absolute()}"
            raise build_unknown_name_error("file", path.name, siblings, directory)
        paths += matches
    if not paths:
        raise InputError("`data` names no file.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file is named twice, so its trials would count twice. Name it once.")
    return paths


def convert_frame(data: Any) -> pd.DataFrame | None:
    """Convert an in-memory table to pandas. Return None if `data` is not one."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, dict):
        try:
            return pd.DataFrame(data)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"A dict as `data` must map column names to lists of equal length ({error})."
            ) from error
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):  # A Polars LazyFrame.
        data = data.collect()
    table = data.to_pandas() if hasattr(data, "to_pandas") else None
    if not isinstance(table, pd.DataFrame):
        return None
    for name in table.select_dtypes("category"):
        if not table[name].cat.ordered:  # Unlike an Enum, its level order follows the row order.
            table[name] = table[name].cat.reorder_categories(
                sort_labels(table[name].cat.categories)
            )
    return table


def _find_blank_rows(table: pd.DataFrame) -> Array:
    """Return the mask of rows without any value. Each column is checked only for candidates."""
    indices = np.arange(len(table))
    for column_index in range(table.shape[1]):
        values = table.iloc[indices, column_index]
        is_blank = values.isna()
        if not pd.api.types.is_numeric_dtype(values):
            is_blank |= values.astype(str).str.strip() == ""
        indices = indices[is_blank.to_numpy(bool)]
    return np.isin(np.arange(len(table)), indices)


def _build_source(
    raw: RawTable, path: Path | None, selection: Selection, required_columns: Sequence[str]
) -> Source:
    table = raw.table
    is_blank_line = table.index.isin(raw.blank_lines)
    outcome_keys = {"", get_label_key(selection.rt), get_label_key(selection.answer_column)}
    # In a table with only outcome columns, a row without values may be an omission.
    has_only_outcomes = outcome_keys.issuperset(map(get_label_key, table.columns))
    is_blank = is_blank_line if has_only_outcomes else _find_blank_rows(table)
    digest = b""
    if path and not selection.rt and len(table) >= _MIN_UNTIMED_COPY_ROWS:
        hashes = pd.util.hash_pandas_object(table[~is_blank].astype(str), index=False)
        digest = hashlib.sha256(hashes.to_numpy().tobytes()).digest()
    if raw.sheet is not None and SHEET_COLUMN not in map(get_label_key, table.columns):
        table = table.assign(**{SHEET_COLUMN: raw.sheet})
    required_keys = set(map(get_label_key, required_columns))
    is_required = [
        get_label_key(name) in required_keys or rank_subject_name(name) is not None
        for name in table.columns
    ]
    return Source(
        name=str(path or "the data"),
        path=path,
        sheet=None,
        table=table.loc[:, is_required],
        header=list(raw.table.columns),
        origins=pd.DataFrame({"row": np.cumsum(~is_blank_line) - 1}),
        is_blank=is_blank,
        digest=digest,
    )


def read_sources(
    data: Any, selection: Selection, predictors: Sequence[str], warnings: list[str]
) -> Iterator[Source]:
    """Read the sources one at a time, and append a warning for each sheet that is skipped."""
    required_columns = [*selection.columns, *predictors, EMC2_RESPONSE_COLUMN, EMC2_STIMULUS_COLUMN]
    if (frame := convert_frame(data)) is not None:
        source = _build_source(RawTable(number_rows(frame)), None, selection, required_columns)
        if not frame.index.equals(pd.RangeIndex(len(frame))):
            index = frame.index.to_flat_index()
            source.origins["index"] = np.asarray(
                index if index.dtype.kind in "iuf" else [str(label) for label in index]
            )
        yield source
        return
    for path in _resolve_paths(data):
        tables = read_file(path, required_columns)
        if len(tables) > 1:
            tables = select_sheets(path, tables, selection, required_columns, warnings)
        for raw in tables:
            source = _build_source(raw, path, selection, required_columns)
            if len(tables) > 1:
                source = replace(source, name=f"{path} [{raw.sheet}]", sheet=raw.sheet)
            yield source
