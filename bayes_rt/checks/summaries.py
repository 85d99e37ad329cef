"""Posterior summaries of labelled draws, and contrasts between conditions."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from bayes_rt.checks.convergence import compute_r_hat_and_ess
from bayes_rt.checks.parameter_draws import LabelledDraws
from bayes_rt.checks.tables import INTERVAL_PROBABILITIES
from bayes_rt.trials.labels import find_label_indices
from bayes_rt.utils.errors import InputError, build_unknown_name_error

# Temporary columns with the quantity indices of a contrast's two sides. The leading space keeps
# them distinct from the user's columns.
_FIRST_INDEX = " first"
_SECOND_INDEX = " second"


def summarise_draws(quantities: LabelledDraws) -> pd.DataFrame:
    """Tabulate each quantity's labels, mean, SD and central 95% credible interval."""
    draws = quantities.draws
    lower, upper = np.quantile(draws, INTERVAL_PROBABILITIES, axis=(0, 1))
    statistics = {
        "mean": draws.mean(axis=(0, 1)),
        "sd": draws.std(axis=(0, 1)),
        "lower": lower,
        "upper": upper,
    }
    return pd.concat([quantities.labels.reset_index(drop=True), pd.DataFrame(statistics)], axis=1)


def summarise_with_diagnostics(quantities: LabelledDraws) -> pd.DataFrame:
    """Return the table of `summarise_draws` with columns for R-hat and ESS."""
    return pd.concat([summarise_draws(quantities), compute_r_hat_and_ess(quantities)], axis=1)


def _select_parameter_labels(labels: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """Return the rows of `parameter`, with only the columns that it depends on."""
    parameters = labels["parameter"]
    if parameter not in set(parameters):
        raise build_unknown_name_error("estimated parameter", parameter, parameters.unique())
    return labels[parameters == parameter].dropna(axis=1, how="all")


def _resolve_column(labels: pd.DataFrame, name: str, parameter: str) -> str:
    columns = [column for column in labels if column != "parameter"]
    index = find_label_indices([name.strip("`")], columns)[0]
    if index < 0:
        raise build_unknown_name_error("condition", name, columns, f"the formula for {parameter!r}")
    return columns[index]


def _resolve_levels(column: pd.Series, levels: Sequence[object]) -> list[object]:
    """Return the values of `column` that the user's `levels` refer to."""
    known_levels = column.unique().tolist()
    indices = find_label_indices(levels, known_levels)
    if (indices < 0).any():
        level = levels[int(indices.argmin())]
        raise build_unknown_name_error("level", level, known_levels, repr(column.name))
    return [known_levels[index] for index in indices]


def _pair_quantities(
    labels: pd.DataFrame, factor: str, level_pairs: Sequence[Sequence[object]], operator: str
) -> pd.DataFrame:
    """Join the rows at each pair of levels on all other columns, and add their two indices."""
    other_columns = [name for name in labels if name != factor]
    contrast_column = "comparison" if "contrast" in other_columns else "contrast"
    tables = []
    for first_level, second_level in level_pairs:
        first = labels.loc[labels[factor] == first_level, other_columns]
        second = labels.loc[labels[factor] == second_level, other_columns]
        table = first.reset_index(names=_FIRST_INDEX).merge(
            second.reset_index(names=_SECOND_INDEX), on=other_columns
        )
        table[contrast_column] = f"{first_level} {operator} {second_level}"
        tables.append(table)
    if all(table.empty for table in tables):
        message = (
            f"No two of the selected levels of {factor!r} share their other conditions, so "
            "nothing can be compared."
        )
        if "subject" in other_columns:
            message += " For a between-subject factor, omit `by_subject`."
        raise InputError(message)
    return pd.concat(tables, ignore_index=True)


def build_contrast_table(
    quantities: LabelledDraws,
    parameter: str,
    factor: str | None,
    conditions: Mapping[str, object],
    ratio: bool,
) -> pd.DataFrame:
    """Summarise contrasts between two levels, for each combination of the other conditions.

    Parameters
    ----------
    quantities : LabelledDraws
        Parameter values in natural units.
    parameter : str
        The parameter to compare.
    factor : str or None
        A column whose levels are all compared pairwise, unless `conditions` has a pair for it.
    conditions : mapping
        From a column to the pair of levels to compare, or to one level at which it is fixed.
    ratio : bool
        Compute first / second in place of first - second.

    Returns
    -------
    DataFrame
        The columns of `summarise_with_diagnostics`, and `p_greater` = P(first > second).
    """
    labels = _select_parameter_labels(quantities.labels, parameter)
    factors = {_resolve_column(labels, factor, parameter)} if factor else set()
    entries = {
        _resolve_column(labels, name, parameter): entry for name, entry in conditions.items()
    }
    pairs = {name: entry for name, entry in entries.items() if isinstance(entry, list | tuple)}
    factors.update(pairs)
    if len(factors) != 1 or any(len(pair) != 2 for pair in pairs.values()):
        raise InputError(
            f"Specify exactly one factor to compare: contrast({parameter!r}, 'group') for every "
            f"pair of levels, or contrast({parameter!r}, group=('old', 'young')) for one pair."
        )
    (factor,) = factors
    for name, level in entries.items():
        if name not in pairs:
            labels = labels[labels[name] == _resolve_levels(labels[name], [level])[0]]
    level_pairs: list[Sequence[object]]
    if pairs:
        level_pairs = [_resolve_levels(labels[factor], pairs[factor])]
    else:
        level_pairs = list(combinations(labels[factor].unique(), 2))
    table = _pair_quantities(labels, factor, level_pairs, "/" if ratio else "-")
    first = quantities.draws[..., table.pop(_FIRST_INDEX)]
    second = quantities.draws[..., table.pop(_SECOND_INDEX)]
    contrasts = LabelledDraws(table, first / second if ratio else first - second)
    probability_greater = (first > second).mean(axis=(0, 1))
    return summarise_with_diagnostics(contrasts).assign(p_greater=probability_greater)
