"""Select the sheets of a workbook that hold trials."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bayes_rt.trials.columns import Selection, list_values
from bayes_rt.trials.labels import get_label_key
from bayes_rt.trials.raw_table import RawTable
from bayes_rt.utils.errors import InputError, format_names

SHEET_COLUMN = "sheet"
"""The implicit column that holds each row's sheet name."""

# A sheet with fewer rows, and under half of those of a trial sheet, holds notes or a summary.
_MIN_TRIAL_ROWS = 20


def _is_excluded(sheet: str | None, selection: Selection) -> bool:
    """Return whether `keep` or `drop` excludes this sheet."""

    def match_entries(entries: Mapping[str, Any]) -> list[bool]:
        return [
            get_label_key(sheet) in map(get_label_key, list_values(values))
            for column, values in entries.items()
            if get_label_key(column) == SHEET_COLUMN
        ]

    return not all(match_entries(selection.keep)) or any(match_entries(selection.drop))


def select_sheets(
    path: Path,
    sheets: list[RawTable],
    selection: Selection,
    required_columns: Sequence[str],
    warnings: list[str],
) -> list[RawTable]:
    """Return the sheets with the required columns. Raise if another sheet also holds trials."""
    required_keys = set(map(get_label_key, required_columns))
    headers = [set(map(get_label_key, raw.table.columns)) - {""} for raw in sheets]
    scores = [len(header & required_keys) for header in headers]
    selected = [raw for raw, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if not max(scores):
        return selected[:1]  # The caller reports the missing column.
    reference_header = headers[scores.index(max(scores))]
    has_sheet_column = SHEET_COLUMN in reference_header
    half_row_count = min(len(raw.table) for raw in selected) / 2
    answer_key = get_label_key(selection.answer_column)
    for raw, header, score in zip(sheets, headers, scores, strict=True):
        if score == max(scores) or (not has_sheet_column and _is_excluded(raw.sheet, selection)):
            continue
        row_count = len(raw.table)
        is_long = row_count >= min(_MIN_TRIAL_ROWS, half_row_count)
        has_comparable_length = row_count >= half_row_count
        has_answer = answer_key in header
        is_wide = raw.table.shape[1] >= len(reference_header)
        is_similar = 2 * len(header & reference_header) >= len(reference_header)
        hint = f"To skip it, pass keep={{'sheet': {[other.sheet for other in selected]!r}}}."
        if has_sheet_column:
            hint = "To skip it, move it to another workbook."
        missing_names = format_names(sorted((reference_header & required_keys) - header))
        has_trials = (
            (is_long and has_answer)
            or (is_wide and is_similar and (is_long or has_answer))
            or (is_wide and has_comparable_length)
        )
        if has_trials:
            raise InputError(
                f"{path}, sheet {raw.sheet!r}, appears to hold trials but has no column "
                f"{missing_names}. Name its columns as in sheet {selected[0].sheet!r}. {hint}"
            )
        if has_comparable_length:
            warnings.append(
                f"{path.name}, sheet {raw.sheet!r}, was not read: it has no column {missing_names}."
            )
    return selected
