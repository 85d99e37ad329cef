"""Extract the data frames from R's .RData and .rds files."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata.conversion import DEFAULT_CLASS_MAP, SimpleConverter
from rdata.parser import RObjectType, parse_file

_CODE_TYPES = {RObjectType.CLO, RObjectType.ENV, RObjectType.LANG, RObjectType.BCODE}


class _DataConverter(SimpleConverter):
    """Converts code and unsupported objects, such as a fitted model's formula, to None."""

    def _convert_next(self, data: Any) -> Any:
        if hasattr(data, "info") and data.info.type in _CODE_TYPES:
            return None
        try:
            return super()._convert_next(data)
        except Exception:  # rdata raises many types. A required column is reported as missing.
            return None


def _build_factor(codes: Any, attributes: Mapping[str, Any]) -> pd.Categorical:
    """Build a Categorical, in which the NA level that `addNA` creates is a missing value."""
    level_codes, levels = pd.factorize(np.asarray(attributes["levels"], object))
    masked_codes = np.ma.masked_invalid(getattr(codes, "values", codes))
    indices = np.ma.filled(masked_codes, 0).astype(int)  # R's codes start at 1.
    return pd.Categorical.from_codes(
        np.append(-1, level_codes)[indices.clip(0)],
        levels,
        ordered="ordered" in attributes["class"],
    )


def _build_frame(columns: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
    """Build a frame. Matrix columns are split, and list columns are omitted."""
    vectors: dict[str, Any] = {}
    for name, column in columns.items():
        if isinstance(column, pd.DataFrame):
            vectors |= {f"{name}.{inner}": column[inner].array for inner in column}
        elif isinstance(column, pd.Categorical):
            vectors[name] = column
        elif hasattr(column, "shape"):
            array = column if isinstance(column, np.ndarray) else column.to_numpy()
            if array.ndim == 1 or array.shape[1:] == (1,):  # scale() returns one matrix column.
                vectors[name] = array.ravel()
            elif array.ndim == 2:
                vectors |= {f"{name}.{index + 1}": part for index, part in enumerate(array.T)}
    row_count = max(map(len, vectors.values()), default=0)
    return DEFAULT_CLASS_MAP["data.frame"](
        {name: vector for name, vector in vectors.items() if len(vector) == row_count},
        {"row.names": np.arange(row_count)},
    ).rename(columns=str)


def _find_frames(value: Any, name: str) -> dict[str, pd.DataFrame]:
    """Return the outermost data frames in nested lists, by their R expression."""
    if isinstance(value, pd.DataFrame):
        return {name: value}
    if isinstance(value, list):
        value = dict(enumerate(value, 1))
    if not isinstance(value, dict):
        return {}
    children = {f"{name}${child}".lstrip("$"): item for child, item in value.items()}
    frames = {child: item for child, item in children.items() if isinstance(item, pd.DataFrame)}
    return frames or {
        path: frame
        for child, item in children.items()
        for path, frame in _find_frames(item, child).items()
    }


def read_r_frames(path: Path) -> dict[str, pd.DataFrame]:
    """Return the file's data frames by name."""
    constructors: dict[Any, Any] = {
        "data.frame": _build_frame,
        "factor": _build_factor,
        "ordered": _build_factor,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # rdata warns about each class without a constructor.
        return _find_frames(_DataConverter(constructors).convert(parse_file(path)), "")
