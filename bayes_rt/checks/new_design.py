"""Read the table of conditions for which a fit predicts new trials."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_rt.design.cells import number_distinct_rows
from bayes_rt.design.design import Design
from bayes_rt.trials.entries import relabel
from bayes_rt.trials.inputs import convert_frame
from bayes_rt.trials.labels import (
    EncodedColumn,
    decode_labels,
    encode_labels,
    find_label_indices,
    get_label_key,
)
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import InputError, build_unknown_name_error


def read_new_design(data: object, fitted: Trials, design: Design) -> Trials:
    """Convert `data` to trials with the columns and labels of `fitted`, and zeros as outcomes.

    `data` is a data frame, or a dict or list that converts to one, with one row per trial. A
    missing subject or item column is filled with new subjects or items.
    """
    table = pd.DataFrame(data) if isinstance(data, dict | list) else convert_frame(data)
    if table is None:
        raise InputError(
            "The new design must be a data frame with one row per trial to simulate, not a "
            f"{type(data).__name__}."
        )
    if not len(table):
        raise InputError("The new design has no rows. Pass one row per trial to simulate.")
    between_columns = _list_between_subject_columns(design)
    table = _add_missing_subjects(table, fitted, between_columns)
    if design.items and not _has_column(table, design.items.column):
        item_labels = [f"new {index + 1}" for index in range(len(table))]
        table = table.assign(**{design.items.column: item_labels})
    zeros = np.zeros(len(table), int)
    trials = replace(fitted, conditions=_read_conditions(table, fitted), rt=zeros, response=zeros)
    _validate_stimuli(trials)
    _validate_constant_within_subjects(trials, between_columns)
    return trials


def _list_between_subject_columns(design: Design) -> list[str]:
    blocks = [block for effect in design.effects for block in effect.between_blocks]
    return sorted({variable for block in blocks for variable in block.variables})


def _has_column(table: pd.DataFrame, name: str) -> bool:
    return find_label_indices([name], table.columns)[0] >= 0


def _add_missing_subjects(
    table: pd.DataFrame, fitted: Trials, between_columns: list[str]
) -> pd.DataFrame:
    """Assign the rows to the only fitted subject, or else to one new subject per group."""
    subject_column = fitted.selection.subject
    if not subject_column or _has_column(table, subject_column):
        return table
    if len(fitted.subjects) == 1:
        return table.assign(**{subject_column: fitted.subjects[0]})
    is_between = find_label_indices(table.columns, between_columns) >= 0
    groups = number_distinct_rows(table.loc[:, is_between])
    return table.assign(**{subject_column: [f"new {group + 1}" for group in groups]})


def _read_conditions(table: pd.DataFrame, fitted: Trials) -> pd.DataFrame:
    conditions = {}
    column_indices = find_label_indices(fitted.conditions, table.columns)
    for name, index in zip(fitted.conditions, column_indices, strict=True):
        if index < 0:
            raise build_unknown_name_error("column", name, table.columns, "the new design")
        codes, labels = _apply_fitted_labels(encode_labels(table.iloc[:, index]), fitted, name)
        if (codes < 0).any():
            raise InputError(
                f"Row {codes.argmin() + 1} of the new design has no value in column {name!r}. "
                "Fill it in."
            )
        conditions[name] = decode_labels(codes, labels)
    return pd.DataFrame(conditions, index=range(len(table)))


def _apply_fitted_labels(column: EncodedColumn, fitted: Trials, name: str) -> EncodedColumn:
    """Apply the model's `labels` mapping, unless the column already has the renamed labels.

    Raises InputError if both readings are possible and differ, as when two labels are swapped.
    """
    _, labels = column
    mapping = fitted.selection.labels.get(name, {})
    changed_labels = [
        old for old, new in mapping.items() if get_label_key(old) != get_label_key(new)
    ]
    is_fitted_level = find_label_indices(labels, fitted.conditions[name].unique()) >= 0
    is_changed = find_label_indices(labels, changed_labels) >= 0
    if not is_fitted_level.all() or not is_changed.any():
        return relabel(column, mapping)
    is_old_label = find_label_indices(labels, mapping) >= 0
    is_new_label = find_label_indices(labels, mapping.values()) >= 0
    if (is_new_label & ~is_old_label).any():
        return column
    raise InputError(
        f"In the new design, {name!r} could hold the labels before or after `labels` renamed "
        "them. Include every level, or rename them to labels that the data do not use."
    )


def _validate_stimuli(trials: Trials) -> None:
    """Raise if a stimulus with nonzero exposure is not one of the responses."""
    if trials.correct is None:
        return
    is_unknown = trials.correct < 0
    if trials.selection.exposure:
        is_unknown &= trials.conditions[trials.selection.exposure].to_numpy() != 0
    if is_unknown.any():
        label = trials.conditions[trials.selection.stimulus].iloc[is_unknown.argmax()]
        raise build_unknown_name_error("stimulus", label, trials.responses)


def _validate_constant_within_subjects(trials: Trials, between_columns: list[str]) -> None:
    for name in between_columns:
        if trials.conditions[name].groupby(trials.subject).nunique().max() > 1:
            raise InputError(
                f"{name!r} is a between-subject predictor, but varies within one subject in the "
                "new design. Use a separate subject for each of its values."
            )
