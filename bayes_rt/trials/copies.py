"""Detect trials that occur in two files or sheets."""

import numpy as np
import pandas as pd

from bayes_rt.trials.sources import Rows
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

# Two independent recordings never share this many consecutive trials with varying RTs.
_WINDOW_LENGTH = 10
# The same holds for all the trials of a subject, given this many distinct RTs.
_MIN_DISTINCT_RTS = 5
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # An odd base for the polynomial rolling hash.


def validate_no_copies(rows: Rows, rt: Array, answer_codes: Array, subject_codes: Array) -> None:
    """Raise if a source repeats a run of another's trials, or all of a subject's in any order.

    The arrays have one element per row, and `rt` is NaN in the rows to ignore.
    """
    indices = np.flatnonzero(np.isfinite(rt))
    sources = rows.source_codes[indices]
    if len(np.unique(sources)) < 2:
        return
    rt = rt[indices].round(6)
    subjects = subject_codes[indices]
    values = pd.DataFrame({"rt": rt, "answer": answer_codes[indices], "subject": subjects})
    hashes = pd.util.hash_pandas_object(values, index=False).to_numpy()
    trials = pd.DataFrame({"hash": hashes, "source": sources, "position": indices, "rt": rt})
    # A sum of hashes is independent of the trials' order.
    groups = trials.groupby([sources, subjects]).agg(
        {"hash": "sum", "source": "first", "position": "first", "rt": "nunique"}
    )
    candidates = [groups[groups["rt"] >= _MIN_DISTINCT_RTS]]
    if (window_count := len(indices) - _WINDOW_LENGTH + 1) > 0:
        window_hashes = np.zeros(window_count, np.uint64)
        for offset in range(_WINDOW_LENGTH):
            window_hashes = window_hashes * _HASH_MULTIPLIER + hashes[offset:][:window_count]
        windows = trials[:window_count].assign(hash=window_hashes)
        candidates.append(windows[sources[:window_count] == sources[_WINDOW_LENGTH - 1 :]])
    for candidate in candidates:
        distinct = candidate.drop_duplicates(["hash", "source"])
        for _, copies in distinct[distinct.duplicated("hash", keep=False)].groupby("hash"):
            start = np.searchsorted(indices, copies["position"].iloc[0])
            if len(set(rt[start : start + _WINDOW_LENGTH])) < _MIN_DISTINCT_RTS:
                continue
            locations = rows.table.index[copies["position"].to_numpy()[:2]]
            first, second = (f"{source} (from row {row})" for source, row in locations)
            raise InputError(
                f"{first} and {second} hold the same trials, which would count twice. Remove one "
                "file from `data`, or select sheets with keep={'sheet': [...]}."
            )
