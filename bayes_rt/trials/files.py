"""Read a data file, in any supported format, into raw tables."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bayes_rt.trials.delimited import parse_delimited
from bayes_rt.trials.labels import get_label_key
from bayes_rt.trials.raw_table import (
    MAX_HEADER_ROW,
    RawTable,
    apply_header,
    number_rows,
    score_header,
)
from bayes_rt.utils import validation
from bayes_rt.utils.errors import InputError, format_names


def read_text(path: Path) -> str:
    """Decode a file by its byte-order mark, or else as UTF-8 or Windows-1252."""
    from bs4 import UnicodeDammit  # Imported here to keep the package's import time low.

    if not (content := path.read_bytes()):
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or decoded.contains_replacement_characters:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return text


def _read_workbook(path: Path, required_keys: set[str]) -> list[RawTable]:
    """Return a table for each sheet that is not empty."""
    sheets = pd.read_excel(
        path, sheet_name=None, engine="calamine", header=None, dtype=object, keep_default_na=False
    )
    tables = []
    for name, rows in sheets.items():
        scores = [score_header(row, required_keys) for row in rows.head(MAX_HEADER_ROW).to_numpy()]
        if scores:
            rows.index += 1
            tables.append(RawTable(apply_header(rows, scores.index(max(scores))), name))
    if not tables:
        raise InputError(f"{path} holds no table of trials.")
    return tables


def _read_spss(path: Path) -> pd.DataFrame:
    """Apply value labels. A variable is a factor only if all its values have labels."""
    import pyreadstat

    table, metadata = pyreadstat.read_sav(path)
    for name, labels in metadata.variable_value_labels.items():
        column = table[name]
        is_labelled = column.isin(labels)
        if (is_labelled | column.isna() | (column == "")).all():
            levels = list(dict.fromkeys(labels[code] for code in sorted(labels)))
            table[name] = pd.Categorical(column.map(labels), levels, ordered=True)
        elif is_labelled.any():
            table[name] = column.astype(object).mask(is_labelled, column.map(labels))
    return number_rows(table)


def _read_json(path: Path) -> pd.DataFrame:
    """Read JSON Lines, or JSON as records, as columns or in pandas' "split" orientation."""
    text = read_text(path)
    if path.suffix.lower() == ".json":
        content = json.loads(text)
    else:
        content = [json.loads(line) for line in text.splitlines() if line.strip()]
    if isinstance(content, dict) and "data" in content and "columns" in content:
        return number_rows(pd.DataFrame(content["data"], columns=content["columns"]))
    if isinstance(content, dict) and len(content) == 1:  # Such as {"trials": [...]}.
        (content,) = content.values()
    return number_rows(pd.DataFrame(content))


def read_r_data(path: Path, required_keys: set[str]) -> pd.DataFrame:
    """Return the data frame in an R file that has the most required columns. Raise for a tie."""
    from bayes_rt.trials.r_files import read_r_frames  # rdata imports xarray, which is slow.

    frames = read_r_frames(path)
    if not frames:
        raise InputError(f"{path} holds no table of trials.")
    match_counts = {
        name: score_header(frame.columns, required_keys).required_count
        for name, frame in frames.items()
    }
    max_count = max(match_counts.values())
    best_names = [name for name, count in match_counts.items() if count == max_count]
    if len(best_names) > 1 and max_count:
        raise InputError(
            f"{path} has trials in several data frames: {format_names(best_names)}. Save each in "
            "a separate file."
        )
    return number_rows(frames[best_names[0]])


def _read_by_extension(path: Path, required_keys: set[str]) -> list[RawTable]:
    match path.suffix.lower():
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            return _read_workbook(path, required_keys)
        case ".parquet" | ".pq":
            return [RawTable(number_rows(pd.read_parquet(path)))]
        case ".json" | ".jsonl" | ".ndjson":
            return [RawTable(_read_json(path))]
        case ".sav" | ".zsav":
            return [RawTable(_read_spss(path))]
        case ".rdata" | ".rda" | ".rds":
            return [RawTable(read_r_data(path, required_keys))]
        case _:
            return [parse_delimited(path, read_text(path), required_keys)]


def read_file(path: Path, required_columns: Sequence[str]) -> list[RawTable]:
    """Read a file's table, or one per sheet. The header is the row with `required_columns`."""
    validation.validate_limit(
        validation.MAX_FILE_BYTES, path.stat().st_size, f"bytes in {path}", "Split the file."
    )
    try:
        return _read_by_extension(path, set(map(get_label_key, required_columns)))
    except InputError:
        raise
    except Exception as error:  # Each library raises different types for a damaged file.
        raise InputError(
            f"{path} could not be read as a table ({str(error).strip()}). Check that it is "
            "complete and that its extension matches its format, or export it as CSV."
        ) from error
