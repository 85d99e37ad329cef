"""The unparsed table of one source, and detection of its header row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from bayes_rt.trials.labels import get_label_key

MAX_HEADER_ROW = 100
"""The number of leading rows that are searched for the header, which may follow a title."""


@dataclass(frozen=True)
class RawTable:
    """The table of one file, frame or sheet."""

    table: pd.DataFrame
    """Indexed by the 1-based row numbers that error messages cite."""
    sheet: str | None = None
    blank_lines: Sequence[int] = ()
    """The row numbers of lines without any field, which are not data rows."""


class HeaderScore(NamedTuple):
    """How much a row resembles the header. Scores compare lexicographically."""

    required_count: int
    """The number of required column names in the row."""
    word_count: int
    """The number of distinct fields that start with a letter."""


def score_header(row: Iterable[Any], required_keys: set[str]) -> HeaderScore:
    """Score a candidate header, given the label keys of the required columns."""
    keys = {get_label_key(field) for field in row}
    return HeaderScore(len(keys & required_keys), sum(key[:1].isalpha() for key in keys))


def apply_header(rows: pd.DataFrame, header_index: int) -> pd.DataFrame:
    """Return the rows below position `header_index`, with that row as their column names."""
    table = rows.iloc[header_index + 1 :]
    table.columns = ["" if pd.isna(name) else str(name).strip() for name in rows.iloc[header_index]]
    return table


def number_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Move named index levels to columns, and number the rows from 1."""
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    if levels:
        table = table.reset_index(levels)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
