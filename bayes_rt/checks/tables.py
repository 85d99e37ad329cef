"""Conventions of all result tables: interval width, level order and column name collisions."""

from collections.abc import Iterable

import pandas as pd

from bayes_rt.trials.labels import find_label_indices
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import InputError

INTERVAL_PROBABILITIES = (0.025, 0.975)
"""The quantiles that bound a central 95% interval."""


def apply_level_order(column: pd.Series, trials: Trials) -> pd.Series:
    """Return the column as an ordered categorical if the input declared its levels."""
    declared = trials.level_order.get(str(column.name))
    if declared is None:
        return column
    levels = column.dropna().unique()
    categories = levels[find_label_indices(levels, declared).argsort(kind="stable")]
    return column.astype(pd.CategoricalDtype(categories, ordered=True))


def validate_new_columns(table: pd.DataFrame, names: Iterable[str]) -> None:
    """Raise if adding these columns would overwrite one of the user's conditions."""
    for name in names:
        if name in table:
            raise InputError(
                f"The condition column {name!r} has the same name as a column of this result. "
                "Rename it in the data, or omit it from `by`."
            )
