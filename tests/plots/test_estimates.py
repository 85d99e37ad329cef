import numpy as np
import pandas as pd
import pytest

from bayes_rt.plots.estimates import plot_comparison, plot_forest
from bayes_rt.plots.layout import PRIMARY_COLOUR
from tests.plots.artists import (
    assert_same_rows,
    get_horizontal_bars,
    get_matrix,
    get_panels,
    get_points,
    get_tick_positions,
)
from tests.support import build_prior_fit, build_prw_model


def test_forest_plot_matches_subject_and_group_tables(two_choice_trials):
    fit = build_prior_fit(build_prw_model(two_choice_trials))
    panels = get_panels(fit.plot_subjects("rate"))
    assert len(panels) == 4
    subjects = fit.parameters().query("parameter == 'rate' and stimulus == 'left'")
    group = fit.summary().query("parameter == 'rate'").set_index(["match", "level"])
    for (match, level), rows in subjects.groupby(["match", "level"]):
        panel = panels[f"rate\nmatch={match}, level={level}"]
        y = rows["subject"].map(get_tick_positions(panel.yaxis))
        assert_same_rows(get_points(panel, "o", PRIMARY_COLOUR), rows["mean"], y)
        assert_same_rows(get_horizontal_bars(panel, PRIMARY_COLOUR), y, rows[["lower", "upper"]])
        typical = group.loc[(match, level)]
        (band,) = panel.patches
        assert band.get_bbox().intervalx == pytest.approx([typical["lower"], typical["upper"]])
        assert get_points(panel, "None", "0.55")[:, 0] == pytest.approx(typical["mean"])


def test_forest_title_preserves_brackets_in_names():
    group = pd.DataFrame({"parameter": ["gain[1]"], "mean": 1, "sd": 1, "lower": -1, "upper": 3})
    figure = plot_forest(group.assign(subject="s1"), ["gain[1]"], group.set_axis(["gain[1]"]))
    assert list(get_panels(figure)) == ["gain[1]"]


def test_tradeoff_heat_map_matches_table(choice_fit):
    (panel,) = get_panels(choice_fit.plot_tradeoffs()).values()
    table = choice_fit.tradeoffs()
    rows = table["second"].map(get_tick_positions(panel.yaxis))
    columns = table["first"].map(get_tick_positions(panel.xaxis))
    matrix = get_matrix(panel)
    np.testing.assert_allclose(matrix[rows, columns], table["correlation"])
    assert np.isfinite(matrix).sum() == len(table)


def test_comparison_plot_matches_table():
    table = pd.DataFrame(
        {"elpd_diff": [0, -4, -30], "diff_lower": [0, -9, -41], "diff_upper": [0, 1, -19]},
        index=["prw", "ddm", "counter"],
    )
    (panel,) = plot_comparison(table).axes
    y = table.index.map(get_tick_positions(panel.yaxis))
    assert_same_rows(get_points(panel, "o", PRIMARY_COLOUR), table["elpd_diff"], y)
    bars = get_horizontal_bars(panel, PRIMARY_COLOUR)
    assert_same_rows(bars, y[1:], table[["diff_lower", "diff_upper"]][1:])
    assert panel.yaxis_inverted()
