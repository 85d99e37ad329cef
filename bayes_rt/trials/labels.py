"""Normalise, compare and encode labels, whatever their case, spacing and number format."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_rt.utils.typing import Array

_SPREADSHEET_ERRORS = ("#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?")
MISSING_MARKERS = frozenset({"", "na", "n/a", "n.a.", "nan", "<na>", "nat", *_SPREADSHEET_ERRORS})
"""Text that denotes a missing value in any column."""
PUNCTUATION_KEYS = frozenset({".", "-", "?"})
"""Text that may be either a response key or a missing value."""
OMISSION_MARKERS = frozenset(
    {"none", "null", "undefined", "[]", "--", "missing", *PUNCTUATION_KEYS}
)
"""Text that is missing where a number or a key press is expected, but a valid condition name."""

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]\d{1,3})?", re.IGNORECASE)
# East Asian input methods type these full-width forms of digits and letters.
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(128) if chr(code).isalnum()}
_FORMULA_ESCAPE = re.compile(r"^'(?=[=+@-])")  # The apostrophe that `write_csv` adds.


class EncodedColumn(NamedTuple):
    """A column as indices into its distinct labels."""

    codes: Array
    """[row], with -1 for a missing value."""
    labels: list[Any]


def normalise_label(value: Any) -> Any:
    """Convert a value to a bool, a number, text without redundant spaces, or None if missing."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    text = unicodedata.normalize("NFC", str(value)).translate(_FULL_WIDTH_TO_ASCII)
    text = _FORMULA_ESCAPE.sub("", " ".join(text.split()))
    if value is None or text.casefold() in MISSING_MARKERS:
        return None
    if _NUMBER.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if abs(number) >= 2**63:  # It overflows int64, and would lose digits as a float.
            return text if text.isdigit() else float(number)
        return int(number) if number == number.to_integral_value() else float(number)
    return {"true": True, "false": False}.get(text.casefold(), text)


def get_label_key(value: Any) -> str:
    """Return a key that is equal for all spellings of a label or column name, and "" if missing."""
    label = normalise_label(value.replace("−", "-") if isinstance(value, str) else value)
    return "" if label is None else str(label).casefold()


def is_number(label: Any) -> bool:
    """Return whether a normalised label is an int or a float, and not a bool."""
    return isinstance(label, int | float) and not isinstance(label, bool)


def _get_normalised_key(label: Any) -> str | None:
    """Return the key of a label that is already normalised, or None if it is missing."""
    if label is None:
        return None
    if isinstance(label, str) and "−" in label:
        return get_label_key(label)
    return str(label).casefold()


def encode_labels(column: pd.Series) -> EncodedColumn:
    """Encode a column. Labels are in order of appearance, each in its most frequent spelling."""
    if column.dtype == object:
        column = column.astype(str)
    spelling_codes, spellings = pd.factorize(column)
    spelling_counts = np.bincount(spelling_codes[spelling_codes >= 0], minlength=len(spellings))
    normalised = [normalise_label(spelling) for spelling in spellings]
    keys = np.array([_get_normalised_key(label) for label in normalised], object)
    code_by_spelling, distinct_keys = pd.factorize(keys)
    labels: list[Any] = [None] * len(distinct_keys)
    for index in np.argsort(-spelling_counts, kind="stable")[::-1]:  # The most frequent is last.
        if code_by_spelling[index] >= 0:
            labels[code_by_spelling[index]] = normalised[index]
    return EncodedColumn(np.append(code_by_spelling, -1)[spelling_codes], labels)


def decode_labels(codes: Array, labels: list[Any]) -> pd.Series:
    """Invert `encode_labels`. The result is text unless all labels are numbers or all are bools."""
    has_one_type = all(map(is_number, labels)) or all(isinstance(label, bool) for label in labels)
    column = pd.Series(labels if has_one_type else [str(label) for label in labels])
    return column.reindex(codes).reset_index(drop=True)


def find_label_indices(labels: Iterable[Any], reference: Iterable[Any]) -> Array:
    """Return each label's index in `reference`, or -1 if it is absent."""
    index_by_key = {get_label_key(label): index for index, label in enumerate(reference)}
    return np.array([index_by_key.get(get_label_key(label), -1) for label in labels], int)


def find_row_indices(column: EncodedColumn, reference: Iterable[Any]) -> Array:
    """Return the index in `reference` of each row's label, or -1 if it is absent or missing."""
    return np.append(find_label_indices(column.labels, reference), -1)[column.codes]


def match_rows(column: EncodedColumn, values: Iterable[Any]) -> Array:
    """Return the mask of the rows whose label is one of `values`."""
    return find_row_indices(column, values) >= 0


def sort_labels(labels: Iterable[Any]) -> list[Any]:
    """Sort numbers by value, followed by text in case-insensitive alphabetical order."""

    def get_sort_key(label: Any) -> tuple[int, float, str]:
        return (0, label, "") if is_number(label) else (1, 0, get_label_key(label))

    return sorted(labels, key=get_sort_key)
