"""Parse the number formats that depend on the whole column, such as `1,000`."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from bayes_rt.trials.labels import MISSING_MARKERS, OMISSION_MARKERS, is_number, normalise_label
from bayes_rt.utils.typing import Array

# Beside unmarked values with a median this large, `1,000` is a thousand and not one.
_MIN_MEDIAN_BESIDE_THOUSANDS = 100
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # Such as 1,000 or 1.000.
# Digits in groups of three, with optional decimals after a different mark.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,\s'\u2019])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+")
_SPACE_GROUPED = "^(-?[1-9][0-9]?)[ '\u00a0\u202f\u2019]([0-9]{3})"  # Such as 1 000 or 1'000.


def get_spellings(column: pd.Series) -> list[str]:
    """Return the distinct strings in a column."""
    if pd.api.types.is_numeric_dtype(column):
        return []
    if column.dtype == object:  # It may hold unhashable values.
        column = column.map(lambda value: value if isinstance(value, str) else None)
    return [value for value in column.dropna().unique() if isinstance(value, str)]


def detect_decimal_mark(spellings: Iterable[str]) -> str | None:
    """Return the decimal mark, if the unambiguous numbers among `spellings` agree on one."""
    marks = set()
    for text in map(str.strip, spellings):
        if _AMBIGUOUS.fullmatch(text):
            continue
        if match := _DECIMAL.fullmatch(text):
            marks.add(match[1])
        elif (match := _GROUPED.fullmatch(text)) and match[1] in ".,":
            marks.add("." if match[1] == "," else ",")
    return marks.pop() if len(marks) == 1 else None


def resolve_number_spellings(
    column: pd.Series,
    get_rt_decimal_mark: Callable[[], str | None],
    build_error: Callable[[str], Exception],
) -> dict[str, str]:
    """Map numbers with a thousands separator or a Unicode minus to their plain spelling.

    The decimal mark is inferred from the column, and otherwise from the RT column and the
    magnitude of the other values. `build_error(spelling)` is raised if it remains ambiguous.
    """
    spellings = get_spellings(column)
    texts = {spelling: spelling.strip().replace("−", "-") for spelling in spellings}
    grouped = {
        spelling: match for spelling, text in texts.items() if (match := _GROUPED.fullmatch(text))
    }
    if not grouped and not any("−" in spelling for spelling in spellings):
        return {}
    others = [
        normalise_label(texts.get(value, value))
        for value in column.dropna().astype(str).unique()
        if value not in grouped
    ]
    magnitudes = [abs(value) for value in others if is_number(value)]
    word_count = sum(isinstance(value, str) for value in others)
    is_numeric = len(magnitudes) + len(grouped) > word_count
    nonzero = [value for value in magnitudes if value]
    is_large = bool(nonzero) and np.median(nonzero) >= _MIN_MEDIAN_BESIDE_THOUSANDS
    column_mark = detect_decimal_mark(texts.values())
    replacements = {
        spelling: text
        for spelling, text in texts.items()
        if is_numeric and "−" in spelling and is_number(normalise_label(text))
    }
    for spelling, match in grouped.items():
        mark = match[1]
        if not _AMBIGUOUS.fullmatch(match[0]):
            is_thousands = is_numeric
        elif decimal_mark := column_mark or get_rt_decimal_mark():
            is_thousands = mark != decimal_mark
            if not column_mark and not is_thousands and is_large:
                raise build_error(spelling)
        elif is_large or mark == ".":
            is_thousands = is_large
        else:
            raise build_error(spelling)
        if is_thousands:
            replacements[spelling] = match[0].replace(mark, "")
    return replacements


def _remove_thousands_separators(text: pd.Series) -> pd.Series:
    """Read 1,234 or 1.234 as thousands if the values without that mark are in the hundreds."""
    for mark in (",", r"\."):
        has_mark = text.str.contains(mark).fillna(False)
        thousands_pattern = rf"[1-9]\d?{mark}\d{{3}}([.,]\d+)?"
        if has_mark.any() and text[has_mark].str.fullmatch(thousands_pattern).all():
            others = pd.to_numeric(text[~has_mark].str.replace(",", "."), errors="coerce")
            if others[others > 0].median() > _MIN_MEDIAN_BESIDE_THOUSANDS:
                return text.str.replace(mark, "", n=1, regex=True)
    return text


def parse_numbers(column: pd.Series) -> tuple[Array, Array]:
    """Return a column as floats (NaN if missing), and the mask of values that are not numbers."""
    if pd.api.types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan, copy=True)
        return values, np.isinf(values)
    text = column.astype(str).str.strip().str.lower().str.replace("−", "-")
    is_missing = (text.isna() | text.isin(MISSING_MARKERS | OMISSION_MARKERS)).to_numpy()
    text = text.str.replace(_SPACE_GROUPED, r"\1\2", regex=True)
    text = text.str.strip("[]")  # PsychoPy writes the RT of a single key press as a list.
    text = _remove_thousands_separators(text)
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan, copy=True)
    return values, ~np.isfinite(values) & ~is_missing
