"""Tables and helpers that the tests of `bayes_rt.trials` share."""

import numpy as np
import pandas as pd

from bayes_rt.trials.columns import Selection
from bayes_rt.trials.read import read_trials

LEVELS = ["low", "mid", "high"]
SMALL_TABLE = pd.DataFrame(
    {
        "subject": [1, 1, 1, 2, 2, 2],
        "größe": ["café", "none", "café", "none", "café", "none"],
        "stimulus": ["left", "right", "left", "right", "left", "right"],
        "response": ["left", "left", "right", "right", "left", "right"],
        "rt": [0.512, 0.7, 1.25, 0.43, 0.66, 0.9],
    }
)
SMALL_CSV = SMALL_TABLE.to_csv(index=False)


def build_table():
    """Return 144 trials: 3 subjects, 3 levels and 2 stimuli."""
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "subject": np.repeat(["s1", "s2", "s3"], 48),
            "level": np.tile(LEVELS[::-1], 48),
            "stimulus": np.tile(["left", "right"], 72),
            "response": rng.choice(["left", "right"], 144),
            "rt": (0.3 + rng.gamma(3, 0.1, 144)).round(3),
        }
    )


def read_table(data, *predictors, factor_columns=(), **selection):
    return read_trials(data, Selection(**selection), predictors, factor_columns)


def read_small_table(data, **selection):
    """Read a variant of `SMALL_TABLE` with all of its columns."""
    return read_table(data, "größe", stimulus="stimulus", **selection)


def assert_equals_small_table(trials):
    actual = trials.to_table()[list(SMALL_TABLE)]
    pd.testing.assert_frame_equal(actual, SMALL_TABLE, check_dtype=False)


def write_content(directory, content):
    path = directory / "trials.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_table(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path
