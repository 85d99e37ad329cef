"""Validated trials, with a record of the excluded rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.trials.columns import SECONDS_PER_UNIT, Selection
from bayes_rt.trials.labels import EncodedColumn, decode_labels, encode_labels, find_label_indices
from bayes_rt.utils.typing import Array

NO_RESPONSE = -1


@dataclass(frozen=True)
class SelectionCount:
    """The number of input rows that one value of `keep`, `drop` or `labels` matched."""

    argument: str
    """One of "keep", "drop" and "labels"."""
    column: str
    value: str | int | float | bool | None
    """The entry's value, or for `labels` the old label. None denotes missing values."""
    row_count: int


@dataclass(frozen=True)
class Trials:
    """The trials that a model is fitted to. Every array has one element per trial."""

    selection: Selection
    """The user's selection, with the detected subject column and RT unit filled in."""
    conditions: pd.DataFrame
    """The subject, the stimulus and the predictors, under the user's names."""
    rt: Array
    """In seconds. NaN for an omission, or if the family models no RTs."""
    response: Array
    """An index into `responses`, or `NO_RESPONSE`."""
    responses: list[Any]
    """The label of each possible response."""
    response_values: dict[str, list[Any]]
    """For each of the user's response columns, its value for each response."""
    excluded: dict[str, int] = field(default_factory=dict)
    """The number of excluded rows, by reason."""
    warnings: list[str] = field(default_factory=list)
    """Messages about input that may not have been read as intended."""
    level_order: dict[str, list[Any]] = field(default_factory=dict)
    """The used levels, in declared order, of each condition that the input declares a factor."""
    source_rows: pd.DataFrame | None = None
    """Each trial's 0-based `row` among the data rows of its source. Also its `index` if the input
    frame has a non-default index, and its `file` if several files or sheets were read."""
    selection_counts: list[SelectionCount] = field(default_factory=list)
    """The number of rows that each value of `keep`, `drop` and `labels` matched."""

    def __len__(self) -> int:
        return len(self.response)

    @cached_property
    def _subject_column(self) -> EncodedColumn:
        if self.selection.subject is None:
            return EncodedColumn(np.zeros(len(self), int), ["all"])
        return encode_labels(self.conditions[self.selection.subject])

    @property
    def subject(self) -> Array:
        """Each trial's index into `subjects`."""
        return self._subject_column.codes

    @property
    def subjects(self) -> list[Any]:
        """The subjects' labels, in order of appearance."""
        return self._subject_column.labels

    @cached_property
    def correct(self) -> Array | None:
        """Each trial's correct response index (-1 in catch trials), or None if undefined."""
        if self.selection.stimulus is None or self.selection.is_rating:
            return None
        codes, labels = encode_labels(self.conditions[self.selection.stimulus])
        return find_label_indices(labels, self.responses)[codes]

    def to_table(self, rt: Array | None = None, response: Array | None = None) -> pd.DataFrame:
        """Convert trials to a table with the user's column names, labels and RT unit.

        Parameters
        ----------
        rt, response : array [replicate * trial], optional
            Simulated RTs in seconds and response indices, for one or more replicates of these
            trials. Unless both are given, the observed ones are used.

        Returns
        -------
        pandas.DataFrame
            One row per element of `response`.
        """
        if rt is None or response is None:
            rt = self.rt
            response = self.response
        trial_indices = np.tile(np.arange(len(self)), len(response) // len(self))
        table = self.conditions.iloc[trial_indices].reset_index(drop=True)
        for column, labels in self.response_values.items():
            table[column] = decode_labels(response, labels)
        if self.selection.accuracy and self.correct is not None:
            table[self.selection.accuracy] = (response == self.correct[trial_indices]).astype(int)
        if self.selection.rt:
            table[self.selection.rt] = rt / SECONDS_PER_UNIT[self.selection.rt_unit or "s"]
        return table
