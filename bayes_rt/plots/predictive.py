"""Plots of posterior predictive checks.

Each table has the columns `observed`, `predicted`, `lower` and `upper`, with one row for each
`outcome` and combination of the condition columns `by`. It may also have a `subject` column.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.typing import ColorType

from bayes_rt.plots.layout import (
    Figure,
    Style,
    add_legend,
    assign_colours,
    create_facets,
    draw_data,
    escape_label,
    format_title,
    list_facet_columns,
    list_levels,
    set_tick_labels,
    split_table,
)
from bayes_rt.utils.typing import Array

_RT_AXIS_LABEL = "RT quantiles .1 to .9 (s)"
_ELLIPSE_POINT_COUNT = 50
"""Enough for a smooth outline at the size of a panel."""
_MIN_NUMERIC_AXIS_LEVELS = 4
"""A numeric condition with fewer levels is more likely a code than a scale."""
_LINE_INDEX = " line"
"""A temporary column. The leading space keeps it distinct from the user's columns."""


def _choose_main_column(table: pd.DataFrame, by: Sequence[str]) -> str:
    """Return the condition with the most levels, which varies within each panel."""
    return max(by, key=lambda name: table[name].nunique())


def _list_other_facets(table: pd.DataFrame, by: Sequence[str], main_column: str) -> list[str]:
    return list_facet_columns(table, [name for name in by if name != main_column])


def _limit_y_axis_to_points(panel: Axes, rows: pd.DataFrame) -> None:
    """Crop the y axis near the points, since a rare response's tail interval can be very wide."""
    points = np.concatenate([rows["observed"].to_numpy(), rows["predicted"].to_numpy()])
    points = points[~np.isnan(points)]
    if len(points) and (point_range := np.ptp(points)) > 0:
        bottom, top = panel.get_ylim()
        bottom = max(bottom, points.min() - point_range / 10)
        top = min(top, points.max() + point_range / 2)
        panel.set_ylim(bottom, top)


def _draw_predictive_crosses(panel: Axes, rows: pd.DataFrame, colour: ColorType) -> None:
    style: Style = {"color": colour, "alpha": 0.55, "linewidth": 1.3}
    x = rows["predicted proportion"].to_numpy()
    y = rows["predicted"].to_numpy()
    vertical = [x, rows["lower"].to_numpy(), x, rows["upper"].to_numpy()]
    horizontal = [rows["lower proportion"].to_numpy(), y, rows["upper proportion"].to_numpy(), y]
    segments = np.hstack([vertical, horizontal]).T.reshape(-1, 2, 2)
    panel.add_collection(LineCollection(list(segments), **style))


def _draw_quantile_lines(panel: Axes, rows: pd.DataFrame) -> None:
    """Join the predictions of each outcome and quantile, as one artist with NaN between lines."""
    x = rows["predicted proportion"].to_numpy()
    line_index = rows[_LINE_INDEX].to_numpy()
    order = np.lexsort((x, line_index))
    points = np.array([x[order], rows["predicted"].to_numpy()[order]])
    points = np.insert(points, np.flatnonzero(np.diff(line_index[order])) + 1, np.nan, axis=1)
    panel.plot(*points, color="0.7", linewidth=0.8, zorder=1)


def _compute_ellipse_coordinate(rows: pd.DataFrame, statistic: str, phase: Array) -> Array:
    lower = rows[f"{statistic}_lower"].to_numpy()
    upper = rows[f"{statistic}_upper"].to_numpy()
    return (upper + lower + (upper - lower) * np.cos(phase)) / 2


def _draw_bootstrap_ellipses(panel: Axes, rows: pd.DataFrame, colour: ColorType) -> None:
    """Draw ellipses inscribed in the data's two 95% intervals, and the predictions as dots.

    The outline is (cos(t), cos(t + arccos(correlation))), scaled to the intervals.
    """
    phase = np.linspace(0, 2 * np.pi, _ELLIPSE_POINT_COUNT)[:, None]
    phase_shift = np.arccos(rows["correlation"].fillna(0).clip(-1, 1).to_numpy())
    x = _compute_ellipse_coordinate(rows, "response_share", phase)
    y = _compute_ellipse_coordinate(rows, "rt", phase + phase_shift)
    panel.plot(x, y, color=colour, alpha=0.6, linewidth=0.7)
    panel.plot(rows["predicted proportion"], rows["predicted"], ".", color="0.4", markersize=3)


def plot_quantile_probability(
    quantiles: pd.DataFrame, proportions: pd.DataFrame, by: Sequence[str]
) -> Figure:
    """Plot RT quantiles against response proportions.

    If `quantiles` has the columns of a bootstrap table, the data's ellipses replace the model's
    predictive intervals.
    """
    keys = [*list_facet_columns(quantiles, by), "outcome"]
    table = quantiles.merge(proportions, on=keys, suffixes=("", " proportion"))
    table[_LINE_INDEX] = table.groupby(["outcome", "quantile"], sort=False).ngroup()
    has_bootstrap = "response_share_lower" in quantiles
    draw_uncertainty = _draw_bootstrap_ellipses if has_bootstrap else _draw_predictive_crosses
    colour_columns = [_choose_main_column(table, by)] if by else []
    facet_columns = list_facet_columns(table, [name for name in by if name not in colour_columns])
    colours = assign_colours(list_levels(table.sort_values(colour_columns), colour_columns))
    x_label = "Response proportion"
    if "correct" in set(table["outcome"]):
        x_label += " (errors left, correct right)"
    figure, facets = create_facets(table, facet_columns, x_label, _RT_AXIS_LABEL, share_y=False)
    for panel, rows in facets:
        _draw_quantile_lines(panel, rows)
        for levels, points in split_table(rows, colour_columns):
            draw_uncertainty(panel, points, colours[levels])
            draw_data(panel, points["observed proportion"], points["observed"], colours[levels])
        panel.set_xlim(-0.03, 1.03)
        if not has_bootstrap:
            _limit_y_axis_to_points(panel, rows)
    legend = {format_title(colour_columns, key): colour for key, colour in colours.items() if key}
    if has_bootstrap:
        data_label = "data, 95% bootstrap ellipse"
        return add_legend(figure, legend, data_label=data_label, model_label="model")
    return add_legend(figure, legend)


def _draw_intervals(panel: Axes, x: Array, rows: pd.DataFrame, colour: ColorType) -> None:
    """Draw the data as points, over the predictive median and 95% interval, in order of `x`."""
    rows = rows.iloc[np.argsort(x)]
    x = np.sort(x)
    panel.fill_between(x, rows["lower"], rows["upper"], color=colour, alpha=0.12, linewidth=0)
    panel.vlines(x, rows["lower"], rows["upper"], color=colour, alpha=0.45, linewidth=1.5)
    panel.plot(x, rows["predicted"], color=colour, linewidth=1, marker="_")
    draw_data(panel, x, rows["observed"], colour)


def _plot_intervals(
    table: pd.DataFrame,
    *,
    x_column: str,
    x_levels: Sequence[Hashable],
    line_column: str | None,
    facet_columns: Sequence[str],
) -> Figure:
    """Plot intervals along `x_column`, with one line for each level of `line_column`.

    The values are RT quantiles if `line_column` is "quantile", and otherwise proportions.
    """
    is_quantile_plot = line_column == "quantile"
    is_response_axis = x_column == "outcome"
    is_numeric_axis = (
        not is_response_axis
        and len(x_levels) >= _MIN_NUMERIC_AXIS_LEVELS
        and pd.api.types.is_numeric_dtype(table[x_column])
    )
    x_label = "Response" if is_response_axis else x_column
    y_label = _RT_AXIS_LABEL if is_quantile_plot else "Proportion"
    figure, facets = create_facets(table, facet_columns, x_label, y_label)
    line_columns = [line_column] if line_column else []
    colours = assign_colours(list_levels(table, line_columns))
    positions = {level: level if is_numeric_axis else index for index, level in enumerate(x_levels)}
    for panel, rows in facets:
        for levels, line in split_table(rows, line_columns):
            x = np.array([positions[level] for level in line[x_column]])
            _draw_intervals(panel, x, line, colours[levels])
        if not is_quantile_plot:  # An axis of proportions includes zero.
            panel.update_datalim([(0, 0)], updatex=False)
            panel.autoscale_view()
        if not is_numeric_axis:
            set_tick_labels(panel, x_levels)
    if is_quantile_plot:
        first_panel, _ = facets[0]  # All panels share its y axis.
        _limit_y_axis_to_points(first_panel, table)
        legend = {format_title(line_columns, key): colour for key, colour in colours.items()}
    else:
        legend = {escape_label(key[0]): colour for key, colour in colours.items() if key}
    return add_legend(figure, legend)


def plot_quantiles_by_response(
    table: pd.DataFrame, by: Sequence[str], responses: Sequence[Hashable]
) -> Figure:
    """Plot RT quantiles along the responses, in a panel per condition."""
    return _plot_intervals(
        table,
        x_column="outcome",
        x_levels=responses,
        line_column="quantile",
        facet_columns=list_facet_columns(table, by),
    )


def plot_quantiles_by_condition(table: pd.DataFrame, by: Sequence[str]) -> Figure:
    """Plot RT quantiles along the condition with the most levels, in a panel per outcome."""
    if not by:
        return plot_quantiles_by_response(table, by, list(table["outcome"].unique()))
    main_column = _choose_main_column(table, by)
    return _plot_intervals(
        table,
        x_column=main_column,
        x_levels=list(table[main_column].sort_values().unique()),
        line_column="quantile",
        facet_columns=[*_list_other_facets(table, by, main_column), "outcome"],
    )


def plot_proportions_by_response(
    table: pd.DataFrame, by: Sequence[str], responses: Sequence[Hashable]
) -> Figure:
    """Plot proportions along the responses, in a panel per condition."""
    return _plot_intervals(
        table,
        x_column="outcome",
        x_levels=responses,
        line_column=None,
        facet_columns=list_facet_columns(table, by),
    )


def plot_proportions_by_condition(table: pd.DataFrame, by: Sequence[str]) -> Figure:
    """Plot each outcome's proportion along the condition with the most levels."""
    if not by:
        return plot_proportions_by_response(table, by, list(table["outcome"].unique()))
    main_column = _choose_main_column(table, by)
    return _plot_intervals(
        table,
        x_column=main_column,
        x_levels=list(table[main_column].sort_values().unique()),
        line_column="outcome",
        facet_columns=_list_other_facets(table, by, main_column),
    )


def plot_over_time(
    table: pd.DataFrame, by: Sequence[str], outcomes: Sequence[Hashable], statistic_name: str
) -> Figure:
    """Plot a density or a hazard against the column `rt`, with one line per outcome."""
    colours = assign_colours(outcomes)
    y_label = f"{statistic_name} (1/s)"
    figure, facets = create_facets(table, list_facet_columns(table, by), "RT (s)", y_label)
    for panel, rows in facets:
        for (outcome,), line in split_table(rows, ["outcome"]):
            colour = colours[outcome]
            panel.fill_between(
                line["rt"], line["lower"], line["upper"], color=colour, alpha=0.25, linewidth=0
            )
            panel.plot(line["rt"], line["predicted"], color=colour, linewidth=1)
            draw_data(panel, line["rt"], line["observed"], colour)
    legend = {escape_label(outcome): colour for outcome, colour in colours.items()}
    return add_legend(figure, legend)
