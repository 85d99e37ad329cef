"""The pipeline from the user's data to validated `Trials`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.trials import encoding
from bayes_rt.trials.columns import Selection
from bayes_rt.trials.copies import validate_no_copies
from bayes_rt.trials.entries import EntryMatcher
from bayes_rt.trials.exclusions import ExclusionMask
from bayes_rt.trials.labels import EncodedColumn, decode_labels, match_rows
from bayes_rt.trials.outcomes import Outcomes, read_outcomes
from bayes_rt.trials.responses import encode_responses, get_declared_levels
from bayes_rt.trials.sources import Rows, collect_rows
from bayes_rt.trials.table import Trials
from bayes_rt.trials.times import convert_rts
from bayes_rt.utils.typing import Array

_BUILT_IN_VARIABLES = ("match", "accumulator")


def _list_label_columns(rows: Rows, predictors: Sequence[str]) -> list[str]:
    """List the columns that hold labels: all but the RT, unless that is a predictor too."""
    return [name for name in rows.table if name != rows.selection.rt or name in predictors]


def _list_condition_columns(selection: Selection, predictors: Sequence[str]) -> list[str]:
    names = [selection.subject, selection.stimulus, *predictors]
    return list(dict.fromkeys(filter(None, names)))


def _apply_selection(
    rows: Rows, predictors: Sequence[str], exclusions: ExclusionMask
) -> tuple[Rows, dict[str, EncodedColumn], EntryMatcher]:
    """Encode the columns, exclude empty rows, and apply `labels`, `keep` and `drop`."""
    selection = rows.selection
    label_columns = _list_label_columns(rows, predictors)
    entry_columns = [
        alias
        for name in (*selection.keep, *selection.drop, *selection.labels)
        for alias in rows.aliases[name]
    ]
    names = dict.fromkeys([*label_columns, *entry_columns])
    columns, spellings = encoding.encode_columns(rows, names)
    if selection.subject:
        encoding.validate_subject_ids(rows, selection.subject)
    matcher = EntryMatcher(selection, spellings)
    selection = replace(selection, labels=matcher.apply_labels(columns, rows.aliases))
    rows = encoding.relabel_categories(replace(rows, selection=selection), spellings)
    masked_columns = {
        name: encoding.mask_missing_markers(name, column, selection)
        for name, column in columns.items()
    }
    is_empty = rows.is_blank
    # Without a condition column, an omission is indistinguishable from a row without labels.
    if _list_condition_columns(selection, predictors) or not selection.includes_omissions:
        is_missing = [masked_columns[name].codes < 0 for name in label_columns]
        is_empty = is_empty | np.all(is_missing, axis=0)
    exclusions.exclude(is_empty, "empty")
    matcher.apply_filters(columns, exclusions)  # Unmasked, since an entry may name a marker.
    return rows, masked_columns, matcher


def _label_catch_trials(rows: Rows, columns: dict[str, EncodedColumn]) -> Array:
    """Return the mask of catch trials, and fill their missing stimuli in `columns`."""
    selection = rows.selection
    if not (selection.exposure and selection.stimulus):
        return np.zeros(len(rows.table), bool)
    is_catch = match_rows(columns[selection.exposure], [0])
    codes, labels = columns[selection.stimulus]
    codes = np.where(is_catch & (codes < 0), len(labels), codes)
    columns[selection.stimulus] = EncodedColumn(codes, [*labels, "catch"])
    return is_catch


def _exclude_incomplete_rows(
    selection: Selection,
    columns: Mapping[str, EncodedColumn],
    condition_names: Sequence[str],
    is_omission: Array,
    exclusions: ExclusionMask,
) -> None:
    if not selection.includes_omissions:
        exclusions.exclude(is_omission, "without a response")
    for name in condition_names:
        exclusions.exclude(columns[name].codes < 0, f"without a value for {name}")
    if selection.confidence:
        is_missing = columns[selection.confidence].codes < 0
        exclusions.exclude(is_missing & ~is_omission, "without a confidence")


def _read_seconds(
    rows: Rows, columns: Mapping[str, EncodedColumn], outcomes: Outcomes, exclusions: ExclusionMask
) -> tuple[Array, str]:
    """Return validated RTs in seconds (NaN for omissions) and the data's unit."""
    selection = rows.selection
    is_invalid = outcomes.is_unreadable & exclusions.is_included & ~outcomes.is_omission
    if is_invalid.any():
        problem = "is not a number. Correct it, or leave it empty."
        raise rows.build_error(int(is_invalid.argmax()), str(selection.rt), problem)
    subject_codes = columns[selection.subject].codes if selection.subject else None
    rt, unit = convert_rts(rows, exclusions, outcomes.rt, outcomes.is_omission, subject_codes)
    if subject_codes is None or not rows.has_subject_column:  # A copy has another file name.
        subject_codes = np.zeros(len(rt), int)
    included_rt = np.where(exclusions.is_included, rt, np.nan)
    validate_no_copies(rows, included_rt, columns[selection.answer_column].codes, subject_codes)
    return rt, unit


def _decode_condition(column: EncodedColumn, is_included: Array) -> pd.Series:
    """Decode the included rows, so that only their labels determine the dtype."""
    used_codes, codes = np.unique(column.codes[is_included], return_inverse=True)
    return decode_labels(codes, [column.labels[code] for code in used_codes])


def _get_level_order(rows: Rows, conditions: Mapping[str, pd.Series]) -> dict[str, list[Any]]:
    return {
        name: get_declared_levels(rows, name, values.drop_duplicates().tolist()) or []
        for name, values in conditions.items()
        if name in rows.categories and name != rows.selection.exposure
    }


def _list_column_warnings(rows: Rows, condition_names: Sequence[str]) -> list[str]:
    """Warn about labels that differ only in case, and columns that a built-in variable shadows."""
    selection = rows.selection
    warnings = []
    for name in dict.fromkeys([*condition_names, *selection.keep, *selection.drop]):
        if name not in (selection.response, selection.stimulus, selection.rt):
            warnings += encoding.describe_case_merges(rows, name)
    return warnings + [
        f"In formulas, {name!r} is the built-in variable. To use your column instead, rename it."
        for name in _BUILT_IN_VARIABLES
        if name in rows.header
    ]


def read_trials(
    data: Any,
    selection: Selection,
    predictors: Sequence[str] = (),
    factor_columns: Collection[str] = (),
) -> Trials:
    """Read and validate trials. Every excluded row is counted in `Trials.excluded`.

    Parameters
    ----------
    data : data frame, dict of columns, path, glob or list of paths
        The trials, one per row.
    selection : Selection
        The columns' roles and the row filters.
    predictors : sequence of str
        Further columns to read as conditions.
    factor_columns : collection of str
        The predictors that may mix text and numbers.
    """
    rows = collect_rows(data, selection, predictors)
    exclusions = ExclusionMask(len(rows.table))
    rows, columns, matcher = _apply_selection(rows, predictors, exclusions)
    selection = rows.selection
    condition_names = _list_condition_columns(selection, predictors)

    outcomes = read_outcomes(rows, columns, exclusions)
    rt = outcomes.rt
    is_omission = outcomes.is_omission
    is_catch = _label_catch_trials(rows, columns)
    _exclude_incomplete_rows(selection, columns, condition_names, is_omission, exclusions)
    if selection.rt:
        rt, unit = _read_seconds(rows, columns, outcomes, exclusions)
        selection = replace(selection, rt_unit=unit)
        is_omission = np.isnan(rt)

    is_included = exclusions.is_included
    responses = encode_responses(rows, columns, is_included, is_omission, is_catch)
    for name in predictors:
        is_factor = name in factor_columns or name in rows.categories
        if not is_factor and name != selection.subject:
            encoding.validate_numeric_predictor(rows, name, columns[name], is_included)
    conditions = {name: _decode_condition(columns[name], is_included) for name in condition_names}
    return Trials(
        selection=selection,
        conditions=pd.DataFrame(conditions, index=pd.RangeIndex(is_included.sum())),
        rt=rt[is_included],
        response=responses.codes[is_included],
        responses=responses.labels,
        response_values=responses.values_by_column,
        excluded=exclusions.count_by_reason,
        warnings=[*rows.warnings, *matcher.warnings, *_list_column_warnings(rows, condition_names)],
        level_order=_get_level_order(rows, conditions),
        source_rows=rows.origins[is_included].reset_index(drop=True),
        selection_counts=matcher.counts,
    )
