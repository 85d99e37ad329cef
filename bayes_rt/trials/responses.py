"""Encode responses: from one column, from stimulus and accuracy, or from choice and confidence."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayes_rt.trials.labels import (
    EncodedColumn,
    find_label_indices,
    find_row_indices,
    get_label_key,
    is_number,
    normalise_label,
    sort_labels,
)
from bayes_rt.trials.sources import Rows
from bayes_rt.trials.table import NO_RESPONSE
from bayes_rt.utils import validation
from bayes_rt.utils.errors import InputError, format_names
from bayes_rt.utils.typing import Array

_ACCURACY_CODES = {"1": 1, "true": 1, "correct": 1, "0": 0, "false": 0, "error": 0, "incorrect": 0}


class EncodedResponses(NamedTuple):
    """The response of every row."""

    codes: Array
    """[row], an index into `labels`. It is undefined in excluded rows."""
    labels: list[Any]
    values_by_column: dict[str, list[Any]]
    """For each of the user's response columns, its value for each response."""


def _list_used_labels(column: EncodedColumn, row_mask: Array) -> list[Any]:
    return [column.labels[code] for code in np.unique(column.codes[row_mask])]


def _encode_required(
    rows: Rows,
    name: str,
    columns: Mapping[str, EncodedColumn],
    levels: list[Any],
    is_required: Array,
    problem: str,
) -> Array:
    """Return each row's index in `levels`. Raise with `problem` if a required row has none."""
    indices = find_row_indices(columns[name], levels)
    if (is_unknown := is_required & (indices < 0)).any():
        raise rows.build_error(int(is_unknown.argmax()), name, problem)
    return indices


def get_declared_levels(rows: Rows, name: str, used_labels: list[Any]) -> list[Any] | None:
    """Return `used_labels` in the declared order of column `name`, or None if it has none."""
    if name not in rows.categories:
        return None
    declared_indices = find_label_indices(rows.categories[name].categories, used_labels)
    indices = [index for index in dict.fromkeys(declared_indices) if index >= 0]
    undeclared_indices = set(range(len(used_labels))) - set(indices)
    undeclared = sort_labels(used_labels[index] for index in undeclared_indices)
    return [*(used_labels[index] for index in indices), *undeclared]


def _get_scale_order(rows: Rows, name: str, used_labels: list[Any]) -> list[Any] | None:
    """Return the declared order of text ratings, unless it is only the alphabetical default."""
    levels = get_declared_levels(rows, name, used_labels)
    is_text = not all(map(is_number, used_labels))
    return levels if levels and is_text and rows.categories[name].ordered else None


def _list_choices(
    rows: Rows, columns: Mapping[str, EncodedColumn], has_stimulus: Array, is_answered: Array
) -> list[Any]:
    """Return the alternatives: those of `responses`, else the stimuli, else the given responses."""
    selection = rows.selection
    if selection.responses is not None:
        choices = [normalise_label(label) for label in selection.responses]
        if len({get_label_key(label) for label in choices} - {""}) < len(choices):
            raise InputError(f"`responses` has a repeated or empty label: {format_names(choices)}.")
        return choices
    observed = []
    if not selection.accuracy:
        observed = _list_used_labels(columns[selection.response], is_answered)
    if selection.stimulus and (selection.accuracy or not selection.is_rating):
        stimuli = _list_used_labels(columns[selection.stimulus], has_stimulus)
        # The response column's spelling takes precedence, since predictions are written there.
        label_by_key = {get_label_key(label): label for label in [*stimuli, *observed]}
        if len(stimuli) > 1:
            return sort_labels(label_by_key[get_label_key(label)] for label in stimuli)
        return sort_labels(label_by_key.values())
    choices = sort_labels(observed)
    if selection.is_rating and not selection.confidence and not all(map(is_number, choices)):
        if levels := _get_scale_order(rows, selection.response, choices):
            return levels
        raise InputError(
            f"The ratings in {selection.response!r} are text ({format_names(choices)}), so their "
            "order is unknown. List them from low to high in `responses`."
        )
    return choices


def _validate_response_count(response_count: int) -> None:
    hint = "Check that the right column is named, or bin a continuous scale."
    validation.validate_limit(validation.MAX_RESPONSES, response_count, "different responses", hint)


def _encode_choices(
    rows: Rows, columns: Mapping[str, EncodedColumn], choices: list[Any], is_answered: Array
) -> Array:
    selection = rows.selection
    source = "`responses`" if selection.responses else f"the stimuli in {selection.stimulus!r}"
    problem = (
        f"is not among {source} ({format_names(choices)}). If it marks an invalid trial, exclude "
        "it with `drop`. Otherwise list every response in `responses`, or rename it in `labels`. "
        "If the column records correctness, pass it as `accuracy`."
    )
    return _encode_required(rows, selection.response, columns, choices, is_answered, problem)


def _encode_stimuli(
    rows: Rows, columns: Mapping[str, EncodedColumn], choices: list[Any], has_stimulus: Array
) -> Array:
    """Return the index of each row's correct choice."""
    problem = (
        f"is not one of the responses ({format_names(choices)}). `stimulus` must hold the correct "
        "response's label: rename it in `labels`."
    )
    name = str(rows.selection.stimulus)
    return _encode_required(rows, name, columns, choices, has_stimulus, problem)


def _infer_choices_from_accuracy(
    rows: Rows,
    columns: Mapping[str, EncodedColumn],
    correct_codes: Array,
    choice_count: int,
    is_answered: Array,
) -> Array:
    name = str(rows.selection.accuracy)
    if choice_count != 2:
        raise InputError(
            f"accuracy={name!r} determines the response only with two choices, but there are "
            f"{choice_count}. Name the response column instead."
        )
    problem = "is not an accuracy code. Use 1 or 0, or true or false."
    indices = _encode_required(rows, name, columns, list(_ACCURACY_CODES), is_answered, problem)
    is_correct = np.array(list(_ACCURACY_CODES.values()))[indices]
    return np.where(is_correct, correct_codes, 1 - correct_codes)


def _combine_with_confidence(
    rows: Rows, columns: Mapping[str, EncodedColumn], choices: EncodedResponses, is_answered: Array
) -> EncodedResponses:
    """Build one rating scale, from the most confident first choice to the most confident second."""
    name = str(rows.selection.confidence)
    if len(choices.labels) != 2:
        raise InputError(
            f"`confidence` needs two choices, but there are {format_names(choices.labels)}."
        )
    used_labels = _list_used_labels(columns[name], is_answered)
    levels = _get_scale_order(rows, name, used_labels)
    levels = levels or sort_labels(filter(is_number, used_labels))
    problem = "is not a number, so its rank is unknown. Give each confidence a number in `labels`."
    level_codes = _encode_required(rows, name, columns, levels, is_answered, problem)
    level_count = len(levels)
    choice_values = [choice for choice in choices.labels for _ in levels]
    level_values = [*levels[::-1], *levels]
    pairs = zip(choice_values, level_values, strict=True)
    return EncodedResponses(
        np.where(choices.codes == 0, level_count - 1 - level_codes, level_count + level_codes),
        [f"{choice} ({level})" for choice, level in pairs],
        {rows.selection.response: choice_values, name: level_values},
    )


def encode_responses(
    rows: Rows,
    columns: Mapping[str, EncodedColumn],
    is_included: Array,
    is_omission: Array,
    is_catch: Array,
) -> EncodedResponses:
    """Encode and validate the included rows' responses. An omission gets `NO_RESPONSE`."""
    selection = rows.selection
    is_answered = is_included & ~is_omission
    has_stimulus = is_included & ~is_catch  # A catch trial has no correct response.
    choices = _list_choices(rows, columns, has_stimulus, is_answered)
    _validate_response_count(len(choices))
    if selection.accuracy:
        correct_codes = _encode_stimuli(rows, columns, choices, has_stimulus)
        codes = _infer_choices_from_accuracy(
            rows, columns, correct_codes, len(choices), is_answered
        )
    else:
        codes = _encode_choices(rows, columns, choices, is_answered)
        if selection.stimulus and not selection.is_rating:
            _encode_stimuli(rows, columns, choices, has_stimulus)  # Only to validate them.
    responses = EncodedResponses(codes, choices, {selection.response: choices})
    if selection.confidence:
        responses = _combine_with_confidence(rows, columns, responses, is_answered)
        _validate_response_count(len(responses.labels))
    if len(responses.labels) < 2:
        raise InputError(
            f"Every response is {format_names(responses.labels)}. List all possible responses in "
            "`responses`."
        )
    return responses._replace(codes=np.where(is_omission, NO_RESPONSE, responses.codes))
