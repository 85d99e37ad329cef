"""Apply the entries of `labels`, `keep` and `drop`, and count the rows that each matches."""

import difflib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.trials.columns import Selection, list_values
from bayes_rt.trials.exclusions import ExclusionMask
from bayes_rt.trials.labels import (
    EncodedColumn,
    encode_labels,
    get_label_key,
    is_number,
    normalise_label,
)
from bayes_rt.trials.table import SelectionCount
from bayes_rt.utils.errors import InputError, build_unknown_name_error, format_names
from bayes_rt.utils.typing import Array

_BOOLEAN_EQUIVALENTS = {"true": "1", "false": "0", "1": "true", "0": "false"}
# Covers the rounding error of a label that was stored as float32.
_RELATIVE_TOLERANCE = 2e-7
# Above the default of `difflib`, so that only a likely typing error is suggested.
_MIN_SUGGESTION_SIMILARITY = 0.7
_COMPARISON_OPERATORS = ("<", ">", "!=", "==")


def match_labels(labels: list[Any], values: list[Any]) -> list[list[int]]:
    """Return the label indices that each value matches. Index -1 denotes missing values."""
    index_by_key = {get_label_key(label): index for index, label in enumerate(labels)} | {"": -1}

    def match_value(value: Any) -> list[int]:
        key = get_label_key(value)
        for candidate in (key, _BOOLEAN_EQUIVALENTS.get(key, key)):
            if candidate in index_by_key:
                return [index_by_key[candidate]]
        if not isinstance(number := normalise_label(value), float):
            return []
        return [
            index
            for index, label in enumerate(labels)
            if is_number(label) and math.isclose(label, number, rel_tol=_RELATIVE_TOLERANCE)
        ]

    return [match_value(value) for value in values]


def relabel(column: EncodedColumn, mapping: Mapping[Any, Any]) -> EncodedColumn:
    """Rename labels. A missing key fills missing values, and a missing value removes a label."""
    codes, labels = column
    new_labels = [*labels, None]  # The last is for code -1.
    matches = match_labels(labels, list(mapping))
    for indices, new_label in zip(matches, mapping.values(), strict=True):
        for index in indices:
            new_labels[index] = new_label
    merged = encode_labels(pd.Series(new_labels, dtype=object))
    return EncodedColumn(merged.codes[codes], merged.labels)


def _validate_consistent_mapping(name: str, mapping: Mapping[Any, Any]) -> None:
    """Raise if `mapping` gives two spellings of one label different new labels."""
    first_by_key: dict[str, Any] = {}
    for old_label, new_label in mapping.items():
        first = first_by_key.setdefault(get_label_key(old_label), old_label)
        if get_label_key(mapping[first]) != get_label_key(new_label):
            raise InputError(
                f"`labels` renames {first!r} and {old_label!r} in {name!r} differently, but "
                "they are one label, since case and number format are ignored. Give them "
                "distinct names in the data."
            )


class EntryMatcher:
    """Matches entries against encoded columns, and accumulates their counts and warnings.

    `spellings` holds each column's plain spellings of formatted numbers, such as "1000" for
    "1,000", so that an entry may use either.
    """

    def __init__(self, selection: Selection, spellings: Mapping[str, Mapping[str, str]]) -> None:
        self.counts: list[SelectionCount] = []
        self.warnings: list[str] = []
        self._selection = selection
        self._spellings = spellings
        self._original_columns: dict[str, EncodedColumn] = {}

    def _is_outcome(self, name: str) -> bool:
        """Return whether unmatched entries for this column are expected.

        A model file lists codes for invalid responses that a clean data set does not contain.
        """
        return name in (self._selection.response, self._selection.accuracy, self._selection.rt)

    def _normalise_value(self, name: str, value: Any) -> Any:
        return self._spellings.get(name, {}).get(value, value) if isinstance(value, str) else value

    def _match_values(
        self, argument: str, name: str, values: list[Any], *encodings: EncodedColumn
    ) -> tuple[Array, list[Any]]:
        """Return the mask of matched rows and the unmatched values. Try `encodings` in order."""
        normalised = [self._normalise_value(name, value) for value in values]
        matches = [match_labels(encoding.labels, normalised) for encoding in encodings]
        mask = np.zeros(len(encodings[0].codes), bool)
        unmatched = []
        for value_index, value in enumerate(normalised):
            for encoding, indices in zip(encodings, matches, strict=True):
                is_match = np.isin(encoding.codes, indices[value_index])
                if is_match.any():
                    break
            else:
                unmatched.append(values[value_index])
            mask |= is_match
            self.counts.append(
                SelectionCount(argument, name, normalise_label(value), int(is_match.sum()))
            )
        return mask, unmatched

    def _warn_unmatched(
        self, argument: str, name: str, values: list[Any], labels: list[Any]
    ) -> None:
        text_keys = [get_label_key(label) for label in labels if not is_number(label)]
        for value in filter(get_label_key, values):
            closest = difflib.get_close_matches(
                get_label_key(value), text_keys, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY
            )
            if not closest and self._is_outcome(name):
                continue
            hint = f"Did you mean {closest[0]!r}?" if closest else f"It has {format_names(labels)}."
            self.warnings.append(
                f"`{argument}` names {str(value)!r}, which never occurs in {name!r}. {hint}"
            )

    def _validate_drop_types(self, name: str, values: list[Any], labels: list[Any]) -> None:
        """Raise if no value could match, as with text or an expression for a numeric column."""
        for value in filter(get_label_key, values):
            is_comparison = get_label_key(value).startswith(_COMPARISON_OPERATORS)
            is_text = isinstance(normalise_label(value), str)
            is_other_type = {isinstance(label, str) for label in labels} == {not is_text}
            if callable(value) or is_comparison or (is_other_type and not self._is_outcome(name)):
                raise InputError(
                    f"`drop` names {value!r:.60}, which cannot match column {name!r}. List "
                    f"values from {format_names(labels)}, or use `rt_limits` for a range of RTs."
                )

    def apply_labels(
        self, columns: dict[str, EncodedColumn], aliases: Mapping[str, list[str]]
    ) -> dict[str, dict[Any, Any]]:
        """Rename labels in `columns`. Return `labels` under every alias of each column."""
        mappings: dict[str, dict[Any, Any]] = {}
        for name, mapping in self._selection.labels.items():
            labels = columns[name].labels
            mask, unmatched = self._match_values("labels", name, list(mapping), columns[name])
            if not mask.any() and (name != self._selection.rt or not mapping):
                raise build_unknown_name_error(
                    "label", next(iter(mapping), ""), labels, f"column {name!r}"
                )
            self._warn_unmatched("labels", name, unmatched, labels)
            normalised = {self._normalise_value(name, old): new for old, new in mapping.items()}
            for alias in aliases[name]:
                mappings.setdefault(alias, {}).update(normalised)
        for name, mapping in mappings.items():
            _validate_consistent_mapping(name, mapping)
            self._original_columns[name] = columns[name]
            columns[name] = relabel(columns[name], mapping)
        return mappings

    def apply_filters(
        self, columns: Mapping[str, EncodedColumn], exclusions: ExclusionMask
    ) -> None:
        """Apply `keep` and `drop`. A value may be a label from before or after `labels`."""

        def match_entry(argument: str, name: str, values: list[Any]) -> tuple[Array, list[Any]]:
            original = self._original_columns.get(name, columns[name])
            return self._match_values(argument, name, values, columns[name], original)

        for name, entry in self._selection.keep.items():
            values = list_values(entry)
            mask, unmatched = match_entry("keep", name, values)
            if absent := list(filter(get_label_key, unmatched)):
                raise build_unknown_name_error(
                    "value", absent[0], columns[name].labels, f"column {name!r}"
                )
            exclusions.exclude(~mask, f"where {name} is not {format_names(values)}")
        for name, entry in self._selection.drop.items():
            values = list_values(entry)
            mask, unmatched = match_entry("drop", name, values)
            if not mask.any():
                self._validate_drop_types(name, values, columns[name].labels)
            self._warn_unmatched("drop", name, unmatched, columns[name].labels)
            exclusions.exclude(mask, f"where {name} is {format_names(values)}")
