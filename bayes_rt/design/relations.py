"""Relations: formula variables with a value for each pair of a stimulus and an accumulator."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from bayes_rt.trials.labels import find_label_indices, normalise_label
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array


def normalise_relation(relation: object) -> object:
    """Convert a pandas object to dictionaries, so that it is aligned by label, not by position."""
    if isinstance(relation, pd.DataFrame):
        return relation.to_dict("index")
    if isinstance(relation, pd.Series):
        return relation.to_dict()
    return relation


def build_relation_table(name: str, relation: Any, responses: list[Any]) -> Array:
    """Return a relation's [stimulus, accumulator] values, in the order of `responses`.

    `relation` is "line", "circle", one value per response, or one such row per stimulus. Values
    and rows are either sequences in the order of `responses`, or dictionaries by response label.
    """
    response_count = len(responses)
    if isinstance(relation, str):
        return _build_distance_table(relation, response_count)
    try:
        elements = relation.values() if isinstance(relation, dict) else relation
        if not any(map(is_list_like, elements)):  # The same row applies to every stimulus.
            relation = [relation] * response_count
        rows = [_align_values(row, responses) for row in _align_values(relation, responses)]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The relation {name!r} must be 'line', 'circle', a value for each of the "
            f"{response_count} responses, or a table with such a row for each stimulus."
        ) from error
    return np.array([[normalise_label(value) for value in row] for row in rows])


def _build_distance_table(shape: str, response_count: int) -> Array:
    """Return the absolute distance on a "line", or the signed shortest distance on a "circle"."""
    offset = np.arange(response_count) - np.arange(response_count)[:, None]
    max_backward_distance = (response_count - 1) // 2
    tables = {
        "line": np.abs(offset),
        "circle": (offset + max_backward_distance) % response_count - max_backward_distance,
    }
    if shape not in tables:
        raise build_unknown_name_error("relation", shape, tables)
    return tables[shape]


def _align_values(values: Any, responses: list[Any]) -> list[Any]:
    """Return one value per response, from a sequence or from a dictionary by response label."""
    if isinstance(values, dict):
        indices = find_label_indices(responses, values)
        unordered_values = list(values.values())
        values = [unordered_values[index] for index in indices if index >= 0]
    if len(values) != len(responses):
        raise ValueError(f"Expected {len(responses)} values, got {len(values)}.")
    return list(values)
