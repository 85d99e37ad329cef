"""Scatter plots and confusion matrices of predicted against observed statistics."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bayes_rt.plots.layout import (
    Figure,
    Style,
    add_legend,
    assign_colours,
    create_grid,
    draw_heat_map,
    escape_label,
    format_title,
    list_facet_columns,
    set_tick_labels,
    split_table,
)
from bayes_rt.trials.labels import find_label_indices

_QUANTILE_PROBABILITIES = (0.1, 0.5, 0.9)
"""The leading edge, the median and the tail."""
_MAX_ANNOTATED_RESPONSES = 6
"""With more, a confusion matrix's cells have no room for their values."""
_MIN_RESIDUAL_LIMIT = 0.01
"""Keeps negligible residuals from being drawn in saturated colours."""
_CONFUSION_TITLES = {"observed": "Data", "predicted": "Model", "residual": "Data minus model"}


def plot_agreement(proportions: pd.DataFrame, quantiles: pd.DataFrame | None) -> Figure:
    """Plot `predicted` against `observed`, in a panel for proportions and for each RT quantile."""
    tables = {"Proportion": proportions}
    if quantiles is not None:
        for probability in _QUANTILE_PROBABILITIES:
            tables[f"{probability} quantile (s)"] = quantiles[quantiles["quantile"] == probability]
    colours = assign_colours(list(proportions["outcome"].unique()))
    figure, panels = create_grid(len(tables), "Observed", "Predicted", share=False, size=(2.7, 2.2))
    for panel, (title, table) in zip(panels, tables.items(), strict=True):
        for (outcome,), rows in split_table(table, ["outcome"]):
            style: Style = {"color": colours[outcome], "markersize": 2.5, "alpha": 0.6}
            panel.plot(rows["observed"], rows["predicted"], "o", **style)
        limits = [*panel.get_xlim(), *panel.get_ylim()]
        diagonal = [min(limits), max(limits)]
        panel.plot(diagonal, diagonal, color="0.6", linewidth=0.8, zorder=0)
        panel.set_title(title, fontsize=9)
    legend = {escape_label(outcome): colour for outcome, colour in colours.items()}
    return add_legend(figure, legend, predictive=False)


def plot_confusion(
    table: pd.DataFrame, by: Sequence[str], stimulus_column: str, responses: Sequence[Hashable]
) -> Figure:
    """Plot observed, predicted and residual confusion matrices for each combination of `by`.

    `table` has the `observed` and `predicted` proportion of each stimulus and `outcome`.
    """
    facet_columns = list_facet_columns(table, by)
    groups = list(split_table(table, facet_columns))
    proportions = table[["observed", "predicted"]].assign(
        residual=table["observed"] - table["predicted"]
    )
    residual_limit = max(proportions["residual"].abs().max(), _MIN_RESIDUAL_LIMIT)
    stimuli = table[stimulus_column].unique()
    stimuli = stimuli[np.argsort(find_label_indices(stimuli, responses), kind="stable")]
    annotate = len(responses) <= _MAX_ANNOTATED_RESPONSES
    column_count = len(_CONFUSION_TITLES)
    panel_count = column_count * len(groups)
    figure, panels = create_grid(
        panel_count, "Response", stimulus_column, size=(3.0, 2.6), columns=column_count
    )
    for group_index, (levels, rows) in enumerate(groups):
        stimulus_indices = find_label_indices(rows[stimulus_column], stimuli)
        response_indices = find_label_indices(rows["outcome"], responses)
        conditions = format_title(facet_columns, levels)
        for column_index, (column, title) in enumerate(_CONFUSION_TITLES.items()):
            panel = panels[group_index * column_count + column_index]
            matrix = np.full((len(stimuli), len(responses)), np.nan)
            matrix[stimulus_indices, response_indices] = proportions.loc[rows.index, column]
            if column == "residual":
                limits = (-residual_limit, residual_limit)
                image = draw_heat_map(panel, matrix, "RdBu", limits, annotate)
            else:
                image = draw_heat_map(panel, matrix, "Blues", (0, 1), annotate)
            if column != "observed":  # It shares the colour bar of "predicted".
                figure.colorbar(image, ax=panel).ax.tick_params(labelsize=7)
            panel.set_title(f"{title}: {conditions}" if conditions else title, fontsize=9)
            set_tick_labels(panel, responses)
            panel.set_xlim(-0.5, len(responses) - 0.5)
            panel.set_yticks(range(len(stimuli)), [escape_label(label) for label in stimuli])
    return figure
