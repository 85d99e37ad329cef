import numpy as np
import pandas as pd

from bayes_rt.checks.cell_statistics import CellStatistics
from bayes_rt.checks.predictive import build_proportion_table
from tests.plots.artists import (
    assert_same_rows,
    get_legend_colours,
    get_matrix,
    get_panels,
    get_points,
    get_tick_positions,
)


def test_agreement_plot_matches_subject_tables(choice_fit):
    figure = choice_fit.plot_agreement()
    panels = get_panels(figure)
    quantiles = choice_fit.predictive_quantiles(subject="each")
    tables = {"Proportion": choice_fit.predictive_proportions(subject="each")}
    for probability in (0.1, 0.5, 0.9):
        tables[f"{probability} quantile (s)"] = quantiles[quantiles["quantile"] == probability]
    assert list(panels) == list(tables)
    for title, table in tables.items():
        for outcome, rows in table.groupby("outcome"):
            points = get_points(panels[title], "o", get_legend_colours(figure)[outcome])
            assert_same_rows(points, rows[["observed", "predicted"]])


def test_confusion_matrices_match_trials_and_predictions(
    choice_fit, choice_replications, two_choice_trials
):
    panels = get_panels(choice_fit.plot_confusion(by="level"))
    assert len(panels) == 2 * 3
    cells = CellStatistics(choice_replications, ["level", "stimulus"], None, by_response=True)
    for level, rows in build_proportion_table(cells).groupby("level"):
        # The design is balanced, so pooled proportions equal the means over subjects.
        trials = two_choice_trials[two_choice_trials["level"] == level]
        observed = pd.crosstab(trials["stimulus"], trials["response"], normalize="index")
        predicted = rows.pivot(index="stimulus", columns="outcome", values="predicted")
        matrices = {"Data": observed, "Model": predicted, "Data minus model": observed - predicted}
        for name, matrix in matrices.items():
            panel = panels[f"{name}: level = {level}"]
            np.testing.assert_allclose(get_matrix(panel), matrix)
            annotations = [float(text.get_text()) for text in panel.texts]
            np.testing.assert_allclose(annotations, matrix.to_numpy().ravel(), atol=0.00501)
    last_row_panel = panels["Data: level = hard"]
    assert list(get_tick_positions(last_row_panel.xaxis)) == list(observed.columns)
    assert list(get_tick_positions(last_row_panel.yaxis)) == list(observed.index)
