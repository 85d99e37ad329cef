"""Cells, which are sets of trials with equal parameter values, and their rows by accumulator."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Parameter
from bayes_rt.utils.typing import Array

# The leading space avoids a clash with the data's columns, whose names are stripped.
_SUBJECT_COLUMN = " subject"


@dataclass(frozen=True)
class Cells:
    """The predictors of each cell."""

    conditions: pd.DataFrame
    """The condition columns, with one row per cell."""
    subject: Array
    """[cell] subject indices."""
    correct: Array | None
    """[cell] indices of the correct response, or None if the data have no stimulus column."""

    def __len__(self) -> int:
        return len(self.subject)

    def take(self, indices: Array) -> Cells:
        """Return the cells at `indices`, in that order."""
        conditions = self.conditions.iloc[indices].reset_index(drop=True)
        correct = None if self.correct is None else self.correct[indices]
        return Cells(conditions, self.subject[indices], correct)

    def deduplicate(self) -> tuple[Cells, Array]:
        """Return the distinct cells, sorted by subject, and each cell's index among them."""
        table = self.conditions.assign(**{_SUBJECT_COLUMN: self.subject})
        distinct_index = number_distinct_rows(table)
        _, first_indices = np.unique(distinct_index, return_index=True)
        order = np.argsort(self.subject[first_indices], kind="stable")
        return self.take(first_indices[order]), np.argsort(order)[distinct_index]

    def build_rows(
        self, parameter: Parameter, responses: list[Any], relations: Mapping[str, Array]
    ) -> pd.DataFrame:
        """Tabulate the variables that are available to the formula of `parameter`.

        Parameters
        ----------
        parameter : Parameter
            Determines the number of slots per cell.
        responses : list
            The response labels.
        relations : mapping of str to array
            Each relation's [stimulus, accumulator] table.

        Returns
        -------
        pandas.DataFrame
            One row per cell and slot, with the slot varying fastest.
        """
        width = parameter.get_width(len(responses))
        cell_index, slot_index = np.divmod(np.arange(len(self) * width), width)
        rows = self.conditions.iloc[cell_index].reset_index(drop=True)
        if not parameter.per_response:
            return rows
        rows[ACCUMULATOR] = get_slot_labels(parameter, responses, parameter.mirrored)[slot_index]
        if self.correct is not None and not parameter.width_reduction:
            correct = self.correct[cell_index]
            rows[MATCH] = correct == slot_index
            for name, table in relations.items():
                rows[name] = table[correct, slot_index]
        return rows


def get_slot_labels(parameter: Parameter, responses: list[Any], mirrored: bool = False) -> Array:
    """Return a label for each slot of a per-response parameter.

    An accumulator is labelled by its response, a criterion by the two adjacent responses, and a
    gap between criteria by the response within it. If `mirrored`, the second half of the slots
    repeats the labels of the first half in reverse order.
    """
    labels = list(responses)
    if parameter.width_reduction == 1:
        labels = [f"{lower} | {upper}" for lower, upper in pairwise(labels)]
    elif parameter.width_reduction == 2:
        labels = labels[1:-1]
    indices = np.arange(len(labels))
    if mirrored:
        indices = np.minimum(indices, indices[::-1])
    return np.array(labels, object)[indices]


def number_distinct_rows(table: pd.DataFrame) -> Array:
    """Return each row's index among the distinct rows, in order of first appearance."""
    if table.columns.empty:
        return np.zeros(len(table), int)
    return table.groupby(list(table.columns), sort=False, dropna=False).ngroup().to_numpy()
