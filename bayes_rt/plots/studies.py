"""Plots of simulation studies: parameter recovery, rank histograms and model recovery."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.stats import binom

from bayes_rt.plots.layout import (
    PRIMARY_COLOUR,
    Figure,
    create_grid,
    create_heat_map,
    escape_label,
    get_colours,
)

_REPLICATES_PER_BIN = 15
"""Trades the resolution of a rank histogram against the noise in each bar."""
_MIN_BIN_COUNT = 5
"""Enough to tell a skewed histogram from a U-shaped one."""
_MAX_BIN_COUNT = 20
"""More bars would be too narrow for a panel."""
_TITLE_CHARACTERS = 36
"""The width of a panel, at which titles wrap."""
_LOG_SCALE_RATIO = 30
"""Positive true values that span a larger ratio get logarithmic axes."""


def _set_title(panel: Axes, name: str, statistics: str) -> None:
    panel.set_title(escape_label(f"{fill(name, _TITLE_CHARACTERS)}\n{statistics}"), fontsize=7.5)


def plot_recovery(table: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    """Plot posterior means and 95% intervals against true values, in a panel per `parameter`.

    `summary` has each parameter's `correlation` and `coverage`, for the titles.
    """
    by_parameter = table.groupby("parameter", sort=False)
    figure, panels = create_grid(
        len(by_parameter), "True value", "Estimate", share=False, size=(2.5, 2.4)
    )
    for panel, (name, rows) in zip(panels, by_parameter, strict=True):
        truth = rows["truth"]
        panel.vlines(
            truth, rows["lower"], rows["upper"], color=PRIMARY_COLOUR, alpha=0.2, linewidth=0.8
        )
        panel.plot(truth, rows["mean"], "o", color=PRIMARY_COLOUR, markersize=2.5)
        diagonal = [truth.min(), truth.max()]
        panel.plot(diagonal, diagonal, color="black", linewidth=0.7)
        if rows["lower"].min() > 0 and 0 < _LOG_SCALE_RATIO * truth.min() < truth.max():
            panel.set(xscale="log", yscale="log")
        correlation, coverage = summary.loc[name, ["correlation", "coverage"]]
        _set_title(panel, name, f"r = {correlation:.2f}, {coverage:.0%} covered")
    caption = "Posterior means and 95% intervals. The line is the identity."
    if table["subject"].nunique() > 1:
        caption += " r is within replicates."
    figure.supxlabel(caption, fontsize=9)
    return figure


def plot_ranks(table: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    """Plot each `parameter`'s histogram of `rank`, over the 99% band of a uniform histogram.

    `summary` has each parameter's `p` and `passed`.
    """
    by_parameter = table.groupby("parameter", sort=False)
    figure, panels = create_grid(
        len(by_parameter), "Rank of the true value", "Replicates", size=(2.5, 1.8)
    )
    passed_colour, failed_colour, *_ = get_colours(2)
    for panel, (name, rows) in zip(panels, by_parameter, strict=True):
        bin_count = int(np.clip(len(rows) // _REPLICATES_PER_BIN, _MIN_BIN_COUNT, _MAX_BIN_COUNT))
        p_value, passed = summary.loc[name, ["p", "passed"]]
        panel.axhspan(*binom.interval(0.99, len(rows), 1 / bin_count), color="0.88", linewidth=0)
        colour = passed_colour if passed else failed_colour
        panel.hist(rows["rank"], bin_count, range=(0, 1), color=colour, rwidth=0.85)
        _set_title(panel, name, f"p = {p_value:.2g}" if passed else f"p = {p_value:.2g}, failed")
    figure.supxlabel("If calibrated, 99% of the bars end in the grey band.", fontsize=9)
    return figure


def plot_model_confusion(proportions: pd.DataFrame) -> Figure:
    """Plot how often each model (column) ranked first on data from each model (row)."""
    figure, panel = create_heat_map(
        proportions.to_numpy(), list(proportions.index), list(proportions.columns), "Blues", (0, 1)
    )
    panel.set_xlabel("Best by LOO", fontsize=9)
    panel.set_ylabel("Simulated from", fontsize=9)
    return figure
