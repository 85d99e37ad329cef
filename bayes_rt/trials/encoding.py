"""Encode the raw columns as labels, and validate subject IDs and predictors."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.trials.columns import Selection
from bayes_rt.trials.entries import relabel
from bayes_rt.trials.labels import (
    OMISSION_MARKERS,
    EncodedColumn,
    encode_labels,
    get_label_key,
    is_number,
    match_rows,
    normalise_label,
)
from bayes_rt.trials.number_formats import (
    detect_decimal_mark,
    get_spellings,
    resolve_number_spellings,
)
from bayes_rt.trials.sources import Rows
from bayes_rt.utils.errors import InputError, format_names
from bayes_rt.utils.typing import Array

_BOOLEAN_KEYS = frozenset({"0", "1", "true", "false"})
# A column with more distinct numbers is a continuous scale.
_MAX_LEVELS = 12
# Text in a smaller fraction of a numeric column's rows is not a level of the design.
_MAX_STRAY_FRACTION = 0.2
# A spelling in a larger fraction of a label's rows is systematic, not a typing error.
_MAX_TYPO_FRACTION = 0.2


def _build_separator_error(rows: Rows, name: str, spelling: str) -> InputError:
    """Build the error for an ambiguous number, with an unambiguous form of either meaning."""
    text = spelling.strip()
    as_decimal = re.sub(r"\.?0+$", "", text.replace(",", "."))
    if re.search(r"\.\d{3}$", as_decimal):
        as_decimal += "0"
    return rows.build_error(
        int((rows.table[name] == spelling).to_numpy(bool, na_value=False).argmax()),
        name,
        "could have a thousands separator or a decimal mark. Write it as "
        f"{re.sub('[.,]', '', text)} or as {as_decimal}, and likewise the column's other values.",
    )


def _unify_booleans(column: EncodedColumn) -> EncodedColumn:
    """Convert true and false to 1 and 0 in a column that mixes both forms."""
    keys = set(map(get_label_key, column.labels[: len(_BOOLEAN_KEYS) + 1]))
    if keys <= _BOOLEAN_KEYS and keys & {"0", "1"}:
        return relabel(column, {"true": 1, "false": 0})
    return column


def encode_columns(
    rows: Rows, names: Iterable[str]
) -> tuple[dict[str, EncodedColumn], dict[str, dict[str, str]]]:
    """Return the encoded columns, and for each the plain spellings of its formatted numbers."""
    selection = rows.selection

    @cache
    def get_rt_decimal_mark() -> str | None:
        return detect_decimal_mark(get_spellings(rows.table[selection.rt]) if selection.rt else [])

    columns = {}
    spellings = {}
    for name in names:
        values = rows.table[name]
        if selection.subject not in rows.aliases[name]:
            spellings[name] = resolve_number_spellings(
                values, get_rt_decimal_mark, partial(_build_separator_error, rows, name)
            )
            if spellings[name]:
                text = values.astype(str)
                values = text.map(spellings[name]).fillna(text)
        columns[name] = _unify_booleans(encode_labels(values))
    return columns, spellings


def relabel_categories(rows: Rows, spellings: Mapping[str, Mapping[str, str]]) -> Rows:
    """Normalise and rename the declared levels like the values of their columns.

    In the result, `ordered` is also true if the declared order is not the alphabetical default.
    """
    categories = {}
    for name, dtype in rows.categories.items():
        levels = [spellings.get(name, {}).get(level, level) for level in dtype.categories]
        mapping = rows.selection.labels.get(name, {})
        codes, labels = relabel(encode_labels(pd.Series(levels, dtype=object)), mapping)
        declared = list(map(str, dtype.categories))
        is_default = declared in (sorted(declared), sorted(declared, key=str.casefold))
        order = [str(labels[code]) for code in dict.fromkeys(codes) if code >= 0]
        categories[name] = pd.CategoricalDtype(order, bool(dtype.ordered) or not is_default)
    return replace(rows, categories=categories)


def mask_missing_markers(name: str, column: EncodedColumn, selection: Selection) -> EncodedColumn:
    """Treat text such as 'None' as missing on a numeric scale, and '.' in any other condition."""
    if name in (selection.response, selection.stimulus):  # Punctuation may be a response key.
        return column
    is_scale = name == selection.confidence or sum(map(is_number, column.labels)) > _MAX_LEVELS
    is_missing = match_rows(column, OMISSION_MARKERS if is_scale else {"."})
    return EncodedColumn(np.where(is_missing, -1, column.codes), column.labels)


def validate_numeric_predictor(
    rows: Rows, name: str, column: EncodedColumn, is_included: Array
) -> None:
    """Raise if text among numbers would turn a continuous predictor into a factor."""
    codes, labels = column
    used_codes = np.unique(codes[is_included])
    text_codes = [code for code in used_codes if not is_number(labels[code])]
    number_count = len(used_codes) - len(text_codes)
    if not text_codes or number_count < 2:
        return
    is_text = is_included & np.isin(codes, text_codes)
    is_mostly_numeric = number_count > max(2, len(text_codes))
    if is_mostly_numeric or is_text.sum() < _MAX_STRAY_FRACTION * is_included.sum():
        position = int(is_text.argmax())
        variable = name if name.isidentifier() else f"`{name}`"
        raise rows.build_error(
            position,
            name,
            "is text in a column of numbers. Correct it, or exclude its trials with "
            f"drop={{{name!r}: {labels[codes[position]]!r}}}. If the column is a factor, write "
            f"C({variable}).",
        )


def validate_subject_ids(rows: Rows, name: str) -> None:
    """Raise for IDs that are equal only as numbers, such as 0101 and 101, or 1.1 and 1.10."""

    def strip_zero_decimals(text: str) -> str:  # Software often writes the ID 2 as 2.0.
        return re.sub(r"\.0{1,2}$", "", text.replace(",", "."))

    if pd.api.types.is_numeric_dtype(rows.table[name]):
        return
    spellings = rows.table[name].astype(str).str.strip()
    first_by_number: dict[Any, str] = {}
    for spelling in spellings.dropna().unique():
        if not is_number(number := normalise_label(spelling)):
            continue
        first = first_by_number.setdefault(number, spelling)
        if strip_zero_decimals(first) != strip_zero_decimals(spelling):
            raise rows.build_error(
                int((spellings == spelling).argmax()),
                name,
                f"is the same number as the subject {first!r}. If they are one person, "
                "spell them alike. If not, put a letter before each subject's number.",
            )


def describe_case_merges(rows: Rows, name: str) -> list[str]:
    """Return a warning if labels are merged although the data use both cases systematically."""
    if not get_spellings(rows.table[name]):
        return []
    counts = rows.table[name].astype(str).str.strip().value_counts()
    counts = counts[[isinstance(normalise_label(spelling), str) for spelling in counts.index]]
    label_counts = counts.groupby(counts.index.str.casefold()).transform("sum")
    frequent = counts.index[counts > _MAX_TYPO_FRACTION * label_counts]
    merged = frequent[frequent.str.casefold().duplicated(keep=False)]
    if merged.empty:
        return []
    return [
        f"In {name!r}, labels that differ only in case are merged: {format_names(sorted(merged))}. "
        "If they are distinct, rename them in the data."
    ]
