"""Plots for confidence ratings: ROCs, and thresholds by response."""

from collections.abc import Hashable, Sequence

import pandas as pd

from bayes_rt.plots.layout import (
    PRIMARY_COLOUR,
    Figure,
    Style,
    add_legend,
    assign_colours,
    create_facets,
    draw_data,
    format_title,
    list_facet_columns,
    list_levels,
    set_tick_labels,
    split_table,
)

_SUBJECT_COLOUR = "0.75"


def plot_roc(table: pd.DataFrame, by: Sequence[str], z: bool) -> Figure:
    """Plot hit against false alarm rates, with one curve for each combination of `by`.

    `table` has `observed`, `predicted`, `lower` and `upper` for the targets, and the same with the
    suffix " lure" for the lures. `z` states whether they are probit-transformed.
    """
    x_label = "z(false alarm rate)" if z else "False alarm rate"
    y_label = "z(hit rate)" if z else "Hit rate"
    figure, facets = create_facets(table, list_facet_columns(table), x_label, y_label)
    colours = assign_colours(list_levels(table, by))
    for panel, rows in facets:
        for levels, curve in split_table(rows, by):
            colour = colours[levels]
            false_alarms = curve["predicted lure"]
            hits = curve["predicted"]
            panel.plot(false_alarms, hits, color=colour, linewidth=1.2)
            style: Style = {"color": colour, "linewidth": 1.2, "alpha": 0.5}
            panel.vlines(false_alarms, curve["lower"], curve["upper"], **style)
            panel.hlines(hits, curve["lower lure"], curve["upper lure"], **style)
            draw_data(panel, curve["observed lure"], curve["observed"], colour)
        panel.axline((0, 0), slope=1, color="0.8", linewidth=0.8, zorder=0)
        if not z:
            panel.set(xlim=(0, 1), ylim=(0, 1.01))
        panel.set_aspect("equal")
    legend = {
        format_title(by, levels, is_single_line=True): colour for levels, colour in colours.items()
    }
    return add_legend(figure, legend if by else {})


def plot_thresholds(
    group: pd.DataFrame, subjects: pd.DataFrame, by: Sequence[str], responses: Sequence[Hashable]
) -> Figure:
    """Plot the group's and each subject's threshold by response, in a panel per level of `by`.

    Both tables have the columns `accumulator` and `mean`. `group` also has `lower` and `upper`.
    """
    figure, facets = create_facets(group, by, "Response", "Threshold")
    positions = {response: index for index, response in enumerate(responses)}
    for panel, rows in facets:
        panel_subjects = subjects.merge(rows[list(by)].head(1)) if by else subjects
        for _, subject_rows in split_table(panel_subjects, ["subject"]):
            x = subject_rows["accumulator"].map(positions)
            panel.plot(x, subject_rows["mean"], color=_SUBJECT_COLOUR, linewidth=0.7)
        x = rows["accumulator"].map(positions)
        panel.fill_between(
            x, rows["lower"], rows["upper"], color=PRIMARY_COLOUR, alpha=0.2, linewidth=0
        )
        panel.plot(x, rows["mean"], "o-", color=PRIMARY_COLOUR, markersize=4)
        set_tick_labels(panel, responses)
    legend = {"typical subject, 95% interval": PRIMARY_COLOUR, "subjects": _SUBJECT_COLOUR}
    return add_legend(figure, legend, predictive=False)
