"""ROCs of confidence ratings, and the slope and curvature of z-ROCs."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_rt.checks.cell_statistics import CellStatistics, add_predictive_intervals
from bayes_rt.trials.labels import find_label_indices
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array

type Conditions = Mapping[str, object]
"""From a column's name to a level, or to a list of levels."""


class _RocRates(NamedTuple):
    """Rates as [replication, subject, condition, criterion], NaN except in target conditions."""

    hits: Array
    false_alarms: Array
    is_reversed: bool
    """Whether the criteria run from the last response to the first."""


def _match_conditions(table: pd.DataFrame, conditions: Conditions) -> Array:
    """Return a mask of the rows that satisfy every entry of `conditions`."""
    if not isinstance(conditions, Mapping):
        raise InputError(
            "`lures` and `targets` must map a column to a level, as in {'item': 'new'}, not "
            f"{conditions!r:.60}."
        )
    is_match = np.ones(len(table), bool)
    for name, entry in conditions.items():
        if name not in table:
            raise build_unknown_name_error("column", name, table.columns, "the model")
        levels = entry if isinstance(entry, list | tuple) else [entry]
        is_unknown = find_label_indices(levels, table[name]) < 0
        if is_unknown.any():
            level = levels[is_unknown.argmax()]
            raise build_unknown_name_error("level", level, table[name].unique(), repr(name))
        is_match &= find_label_indices(table[name], levels) >= 0
    return is_match


def _is_scale_reversed(cells: CellStatistics, is_lure: Array, is_target: Array) -> bool:
    """Return whether lures have the higher mean rating, unless `responses` declares the order."""
    trials = cells.replications.trials
    if trials.selection.responses is not None:
        return False
    ratings = pd.Series(trials.response).where(trials.response >= 0)
    return ratings[is_lure[cells.condition]].mean() > ratings[is_target[cells.condition]].mean()


def _find_paired_lures(cells: CellStatistics, is_lure: Array, is_target: Array) -> Array:
    """Return the index of each target condition's lure condition, as [condition].

    A pair agrees in every column whose target levels all occur among the lures.
    """
    conditions = cells.conditions
    shared_columns = [
        name
        for name in cells.by
        if set(conditions[name][is_target]) <= set(conditions[name][is_lure])
    ]
    levels = conditions[shared_columns].to_numpy()
    is_pair = (levels[:, None] == levels).all(axis=-1) & is_lure
    if not is_target.any() or (is_pair[is_target].sum(axis=1) != 1).any():
        raise InputError(
            "Each target condition needs exactly one lure condition. Narrow `lures`, or pool "
            "conditions with `by`."
        )
    return is_pair.argmax(axis=1)


def _compute_rates(
    cells: CellStatistics, lures: Conditions, targets: Conditions | None, z: bool
) -> _RocRates:
    is_lure = _match_conditions(cells.conditions, lures)
    is_target = ~is_lure if targets is None else _match_conditions(cells.conditions, targets)
    lure_indices = _find_paired_lures(cells, is_lure, is_target)
    is_reversed = _is_scale_reversed(cells, is_lure, is_target)
    statistic = partial(cells.compute_upper_tails, is_reversed=is_reversed)
    rates = cells.evaluate_statistic(statistic)[..., 1:, 0]  # The first tail is always 1.
    if z:
        rates = ndtri(np.where((rates > 0) & (rates < 1), rates, np.nan))
    return _RocRates(
        hits=np.where(is_target[:, None], rates, np.nan),
        false_alarms=np.where(is_target[:, None], rates[:, :, lure_indices], np.nan),
        is_reversed=is_reversed,
    )


def build_roc_table(
    cells: CellStatistics, lures: Conditions, targets: Conditions | None, z: bool
) -> pd.DataFrame:
    """Tabulate P(rating >= outcome) for each target condition, or its probit if `z`.

    The paired lure condition's columns end in " lure". `targets` defaults to all but the lures.
    """
    rates = _compute_rates(cells, lures, targets, z)
    outcomes = cells.outcomes[::-1] if rates.is_reversed else cells.outcomes
    labels = cells.build_labels(rates.hits.shape[1:], outcome=outcomes[1:])
    hits = add_predictive_intervals(labels, rates.hits)
    false_alarms = add_predictive_intervals(labels, rates.false_alarms)
    return hits.merge(false_alarms, on=list(labels), suffixes=("", " lure"))


def fit_zroc_shape(z_false_alarms: Array, z_hits: Array) -> list[float]:
    """Return the slope of a linear fit and the leading coefficient of a quadratic fit.

    Points that are not finite are ignored. A coefficient is NaN if too few points remain.
    """
    is_finite = np.isfinite(z_false_alarms + z_hits)
    x = z_false_alarms[is_finite]
    y = z_hits[is_finite]
    point_count = len(np.unique(x))
    return [np.polyfit(x, y, degree)[0] if point_count > degree else np.nan for degree in (1, 2)]


def build_zroc_shape_table(
    cells: CellStatistics, lures: Conditions, targets: Conditions | None
) -> pd.DataFrame:
    """Tabulate each z-ROC's slope and curvature, with predictive intervals."""
    rates = _compute_rates(cells, lures, targets, z=True)
    curve_shape = rates.hits.shape[:-1]
    statistics = np.empty((*curve_shape, 2))
    for index in np.ndindex(curve_shape):
        statistics[index] = fit_zroc_shape(rates.false_alarms[index], rates.hits[index])
    labels = cells.build_labels(statistics.shape[1:], statistic=["slope", "curvature"])
    return add_predictive_intervals(labels, statistics)
