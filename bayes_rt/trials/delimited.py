"""Parse delimited text, detecting its separator and its header row.

`csv.Sniffer` is not used, since it cannot skip title rows.
"""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bayes_rt.trials.raw_table import MAX_HEADER_ROW, RawTable, apply_header, score_header
from bayes_rt.utils.errors import InputError

_SEPARATORS = (",", "\t", ";", "|", " ")
_MAX_HEADER_SEARCH_CHARACTERS = 1_000_000  # Bounds the search in a file without line breaks.


class _Header(NamedTuple):
    names: list[str]
    line_index: int
    separator: str


def _detect_header(lines: list[str], required_keys: set[str]) -> _Header:
    """Return the line and separator that yield the most plausible column names."""

    def split_line(line: str, separator: str) -> list[str]:
        return next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True), [])

    def rank_header(header: _Header) -> tuple[int, ...]:
        score = score_header(header.names, required_keys)
        # A title may mention the required names too, but then only spaces separate them.
        is_delimited = header.separator != " " and score.word_count > 1
        return score.required_count, is_delimited, score.word_count, -header.line_index

    candidates = [
        _Header(split_line(line, separator), line_index, separator)
        for separator in _SEPARATORS
        for line_index, line in enumerate(lines)
    ]
    return max(candidates, key=rank_header)


def _validate_quoted_fields(path: Path, rows: pd.DataFrame, header: _Header) -> None:
    """Raise if a quoted field contains a line that has as many fields as the header."""
    separator = re.escape(header.separator)
    field = rf"[^\n{separator}]*"
    complete_row = rf"\n(?:{field}{separator}){{{len(header.names) - 1}}}{field}\n"
    contains_row = rows.apply(lambda column: column.str.contains(complete_row, na=False))
    is_invalid = contains_row.any(axis=1)
    if is_invalid.any():
        raise InputError(
            f"{path}, row {is_invalid.idxmax()}, opens a quotation mark whose field extends over "
            "the following rows. Close it or remove it."
        )


def _remove_overflow_column(path: Path, rows: pd.DataFrame, header: _Header) -> None:
    """Delete the column after the header's last, in place. Raise if it holds data."""
    column_count = len(header.names)
    has_overflow = rows[column_count].fillna("").str.strip() != ""
    has_row_names = (  # R's `write.table` writes them without a header field.
        has_overflow.iloc[1:].all() and rows[0].iloc[1:].str.isdigit().all() and rows[0].is_unique
    )
    if has_row_names:
        rows.iloc[1:] = rows.iloc[1:].shift(-1, axis=1)
    elif has_overflow.any():
        raise InputError(
            f"{path}, row {has_overflow.idxmax()}, has more fields than the header's "
            f"{column_count}. Name every column, and quote any value that contains the separator "
            f"{header.separator!r}."
        )
    del rows[column_count]


def _find_blank_lines(text: str, rows: pd.DataFrame) -> list[int]:
    """Return the row numbers of blank lines, allowing for line breaks inside quoted fields."""
    if not re.search(r"\n *\n|\n +\Z", text):
        return []
    lines = text.split("\n")
    break_counts = rows.apply(lambda column: column.str.count("\n")).sum(axis=1).astype(int)
    line_numbers = rows.index + break_counts.cumsum() - break_counts
    return [row for row, number in line_numbers.items() if not lines[number - 1].strip(" ")]


def parse_delimited(path: Path, text: str, required_keys: set[str]) -> RawTable:
    """Parse the decoded `text` of the file at `path` into a table of strings."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise InputError(f"{path} is empty. Check that it was saved.")
    lines = list(islice(io.StringIO(text[:_MAX_HEADER_SEARCH_CHARACTERS]), MAX_HEADER_ROW))
    header = _detect_header(lines, required_keys)
    title_byte_count = len("".join(lines[: header.line_index]).encode())
    rows = pd.read_csv(
        io.BytesIO(text.encode()[title_byte_count:]),
        sep=r"\s+" if header.separator == " " else header.separator,
        header=None,
        names=range(len(header.names) + 1),  # The extra column receives any excess field.
        dtype=str,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    rows.index += header.line_index + 1
    if len(rows) < text.count("\n") - header.line_index:  # Some field spans lines.
        _validate_quoted_fields(path, rows, header)
    _remove_overflow_column(path, rows, header)
    return RawTable(apply_header(rows, 0), blank_lines=_find_blank_lines(text, rows))
