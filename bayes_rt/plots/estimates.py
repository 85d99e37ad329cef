"""Plots of parameter estimates, posterior correlations and model comparisons."""

import math
from collections.abc import Sequence
from textwrap import shorten

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedFormatter, FixedLocator

from bayes_rt.plots.layout import PRIMARY_COLOUR, Figure, create_grid, create_heat_map, escape_label
from bayes_rt.utils.errors import InputError

_MAX_NAME_CHARACTERS = 75
"""Longer coefficient names are shortened, so that they leave room for the matrix."""
_MAX_SUBJECT_TICKS = 50
"""More labels would overlap at the largest panel height."""
_LOG_SCALE_RATIO = 50
"""Positive intervals that span a larger ratio get a logarithmic axis."""
_SUMMARY_COLUMNS = ["parameter", "mean", "sd", "lower", "upper"]


def _format_forest_title(rows: pd.DataFrame, group: pd.DataFrame) -> str:
    """Name the parameter, and the conditions that `rows` share and that it depends on."""
    parameter = rows["parameter"].iloc[0]
    group_labels = group[group["parameter"] == parameter].drop(columns=_SUMMARY_COLUMNS)
    conditions = [
        f"{column}={rows[column].iloc[0]}"
        for column in group_labels.dropna(axis=1, how="all")
        if rows[column].nunique() == 1
    ]
    return escape_label(f"{parameter}\n{', '.join(conditions)}" if conditions else parameter)


def plot_forest(subjects: pd.DataFrame, quantities: Sequence[str], group: pd.DataFrame) -> Figure:
    """Plot each subject's posterior mean and 95% credible interval, in a panel per quantity.

    Parameters
    ----------
    subjects : DataFrame
        The columns `subject`, `parameter`, `mean`, `lower` and `upper`, and the conditions.
    quantities : sequence of str
        For each row of `subjects`, the key of its panel.
    group : DataFrame
        The summary of the typical subject, indexed by the same keys. A panel whose key is present
        shows that estimate as a grey band.
    """
    positions = {subject: index for index, subject in enumerate(subjects["subject"].unique())}
    subject_count = len(positions)
    tick_step = math.ceil(subject_count / _MAX_SUBJECT_TICKS)
    tick_labels = [escape_label(subject) for subject in positions][::tick_step]
    by_quantity = subjects.groupby(np.array(quantities), sort=False)
    height = float(np.clip(0.13 * subject_count + 0.7, 1.6, 7))
    figure, panels = create_grid(len(by_quantity), "", "Subject", share=False, size=(2.6, height))
    first_panel_by_parameter: dict[str, Axes] = {}
    for panel, (quantity, rows) in zip(panels, by_quantity, strict=True):
        first_panel = first_panel_by_parameter.setdefault(rows["parameter"].iloc[0], panel)
        if panel is not first_panel:
            panel.sharex(first_panel)  # A common axis makes conditions and groups comparable.
        if quantity in group.index:
            typical = group.loc[quantity]
            panel.axvspan(typical["lower"], typical["upper"], color="0.88", linewidth=0)
            panel.axvline(typical["mean"], color="0.55", linewidth=0.8)
        y = [positions[subject] for subject in rows["subject"]]
        panel.hlines(y, rows["lower"], rows["upper"], color=PRIMARY_COLOUR, linewidth=1.2)
        panel.plot(rows["mean"], y, "o", color=PRIMARY_COLOUR, markersize=3)
        if 0 < _LOG_SCALE_RATIO * rows["lower"].min() < rows["upper"].max():
            panel.set_xscale("log")
        # Unlike `set_yticks`, this creates no artist for each tick.
        panel.yaxis.set_major_locator(FixedLocator(range(0, subject_count, tick_step)))
        panel.yaxis.set_major_formatter(FixedFormatter(tick_labels))
        panel.tick_params("y", labelsize=7)
        panel.set_ylim(subject_count - 0.3, -0.7)
        panel.set_title(_format_forest_title(rows, group), fontsize=8, wrap=True)
    figure.supxlabel(
        "Posterior mean and 95% interval, with times in s. Grey: the typical subject.", fontsize=9
    )
    return figure


def plot_comparison(table: pd.DataFrame) -> Figure:
    """Plot each model's elpd difference and its 95% interval, from the table of `compare`."""
    model_count = len(table)
    x_label = "elpd difference from the best model (bars: 95% interval)"
    figure, (panel,) = create_grid(1, x_label, "", size=(5.5, 0.4 * model_count + 0.3))
    y = range(model_count)
    panel.hlines(y, table["diff_lower"], table["diff_upper"], color=PRIMARY_COLOUR)
    panel.plot(table["elpd_diff"], y, "o", color=PRIMARY_COLOUR)
    panel.axvline(0, color="0.6", linewidth=0.8)
    panel.set_yticks(y, [escape_label(name) for name in table.index])
    panel.set_ylim(model_count - 0.5, -0.5)
    return figure


def plot_correlation_matrix(correlations: pd.DataFrame) -> Figure:
    """Plot the strict lower triangle of a correlation matrix as a heat map."""
    if len(correlations) < 2:
        raise InputError("Trade-offs need at least 2 coefficients per subject. This model has 1.")
    names = [shorten(name, _MAX_NAME_CHARACTERS, placeholder="...") for name in correlations]
    triangle = np.where(np.tri(len(names), k=-1), correlations, np.nan)[1:, :-1]
    figure, panel = create_heat_map(triangle, names[1:], names[:-1], "RdBu_r", (-1, 1))
    panel.set_title("Posterior correlation within a subject", fontsize=9)
    return figure
