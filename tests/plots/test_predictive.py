import numpy as np
import pandas as pd
import pytest

from bayes_rt.checks import predictive
from bayes_rt.checks.cell_statistics import CellStatistics
from bayes_rt.plots.layout import PRIMARY_COLOUR
from bayes_rt.plots.predictive import plot_proportions_by_condition
from tests.plots.artists import (
    assert_same_rows,
    get_band,
    get_horizontal_bars,
    get_legend_colours,
    get_panels,
    get_points,
    get_tick_positions,
    get_vertical_bars,
)
from tests.support import build_ddm_model


def assert_intervals_match(panel, colour, x, rows):
    assert_same_rows(get_points(panel, "o", colour), x, rows["observed"])
    assert_same_rows(get_points(panel, "_", colour), x, rows["predicted"])
    assert_same_rows(get_vertical_bars(panel, colour), x, rows["lower"], rows["upper"])


def build_quantile_probability_table(fit, subject=None):
    quantiles = fit.predictive_quantiles(subject=subject)
    proportions = fit.predictive_proportions(subject=subject)
    keys = ["level", "outcome", "subject"] if subject else ["level", "outcome"]
    return quantiles.merge(proportions, on=keys, suffixes=("", "_x"))


def test_quantile_probability_plot_matches_tables(choice_fit):
    figure = choice_fit.plot_quantiles(kind="probability")
    (panel,) = figure.axes
    table = build_quantile_probability_table(choice_fit)
    for level, rows in table.groupby("level"):
        colour = get_legend_colours(figure)[f"level = {level}"]
        assert_same_rows(get_points(panel, "o", colour), rows[["observed_x", "observed"]])
        assert_same_rows(get_vertical_bars(panel, colour), rows[["predicted_x", "lower", "upper"]])
        horizontal_bars = get_horizontal_bars(panel, colour)
        assert_same_rows(horizontal_bars, rows[["predicted", "lower_x", "upper_x"]])
    assert_same_rows(get_points(panel, "None", "0.7"), table[["predicted_x", "predicted"]])


def test_quantile_plot_shows_each_subject_in_its_panel(choice_fit):
    figure = choice_fit.plot_quantiles(subject="each")
    panels = get_panels(figure)
    assert list(panels) == [f"subject = s{index}" for index in range(4)]
    table = build_quantile_probability_table(choice_fit, "each")
    for (subject, level), rows in table.groupby(["subject", "level"]):
        colour = get_legend_colours(figure)[f"level = {level}"]
        points = get_points(panels[f"subject = {subject}"], "o", colour)
        assert_same_rows(points, rows[["observed_x", "observed"]])


def test_bootstrap_ellipses_match_intervals_and_correlation(choice_fit, two_choice_trials):
    figure = choice_fit.plot_quantiles(kind="bootstrap")
    (panel,) = figure.axes
    model = build_ddm_model(two_choice_trials, drift="level")
    for level, rows in model.bootstrap(seed=choice_fit.facts["seed"]).groupby("level"):
        colour = get_legend_colours(figure)[f"level = {level}"]
        assert_same_rows(get_points(panel, "o", colour), rows[["response_share", "rt"]])
        ellipses = get_points(panel, "None", colour).reshape(len(rows), -1, 2)
        lower = rows[["response_share_lower", "rt_lower"]]
        upper = rows[["response_share_upper", "rt_upper"]]
        # The outline is a polygon, whose vertices fall slightly short of the extremes.
        np.testing.assert_allclose(ellipses.min(axis=1), lower, atol=1e-3)
        np.testing.assert_allclose(ellipses.max(axis=1), upper, atol=1e-3)
        correlations = [np.corrcoef(ellipse[:-1].T)[0, 1] for ellipse in ellipses]
        np.testing.assert_allclose(correlations, rows["correlation"], atol=1e-9)
    table = build_quantile_probability_table(choice_fit)
    assert_same_rows(get_points(panel, ".", "0.4"), table[["predicted_x", "predicted"]])


def test_quantiles_by_condition_match_table(choice_fit):
    figure = choice_fit.plot_quantiles(kind="condition")
    panels = get_panels(figure)
    assert list(panels) == ["outcome = correct", "outcome = error"]
    table = choice_fit.predictive_quantiles()
    for (outcome, probability), rows in table.groupby(["outcome", "quantile"]):
        panel = panels[f"outcome = {outcome}"]
        colour = get_legend_colours(figure)[f"quantile = {probability}"]
        x = rows["level"].map(get_tick_positions(panel.xaxis))
        assert_intervals_match(panel, colour, x, rows)


def test_quantiles_by_response_match_table(choice_fit, choice_replications):
    figure = choice_fit.plot_quantiles(kind="response")
    panels = get_panels(figure)
    assert list(panels) == ["level = easy", "level = hard"]
    cells = CellStatistics(choice_replications, None, None, by_response=True)
    table = predictive.build_quantile_table(cells)
    for (level, probability), rows in table.groupby(["level", "quantile"]):
        panel = panels[f"level = {level}"]
        colour = get_legend_colours(figure)[f"quantile = {probability}"]
        x = rows["outcome"].map(get_tick_positions(panel.xaxis))
        assert_intervals_match(panel, colour, x, rows)


def test_proportions_by_condition_match_table(choice_fit):
    figure = choice_fit.plot_proportions()
    (panel,) = figure.axes
    for outcome, rows in choice_fit.predictive_proportions().groupby("outcome"):
        x = rows["level"].map(get_tick_positions(panel.xaxis))
        assert_intervals_match(panel, get_legend_colours(figure)[outcome], x, rows)


def test_proportions_by_response_match_table(rating_fit):
    panels = get_panels(rating_fit.plot_proportions())
    assert list(panels) == ["item = new", "item = old"]
    for item, rows in rating_fit.predictive_proportions().groupby("item"):
        panel = panels[f"item = {item}"]
        x = rows["outcome"].astype(str).map(get_tick_positions(panel.xaxis))
        assert_intervals_match(panel, PRIMARY_COLOUR, x, rows)


def test_numeric_condition_is_drawn_to_scale_and_proportions_include_zero():
    table = pd.DataFrame({"contrast": [40, 5, 20, 10], "observed": [0.9, 0.6, 0.8, 0.7]})
    table = table.assign(outcome="correct", predicted=0.75, lower=0.5, upper=0.95)
    (panel,) = plot_proportions_by_condition(table, ["contrast"]).axes
    assert_intervals_match(panel, PRIMARY_COLOUR, table["contrast"], table)
    assert panel.get_ylim()[0] <= 0 < panel.get_xlim()[0]


@pytest.mark.parametrize(
    ("method_name", "build_table"),
    [
        ("plot_densities", predictive.build_density_table),
        ("plot_hazards", predictive.build_hazard_table),
    ],
)
def test_curves_over_rt_match_table(choice_fit, choice_replications, method_name, build_table):
    figure = getattr(choice_fit, method_name)()
    panels = get_panels(figure)
    assert list(panels) == ["level = easy", "level = hard"]
    table = build_table(CellStatistics(choice_replications, None, None))
    for (level, outcome), rows in table.groupby(["level", "outcome"]):
        panel = panels[f"level = {level}"]
        colour = get_legend_colours(figure)[outcome]
        assert_same_rows(get_points(panel, "o", colour), rows[["rt", "observed"]])
        assert_same_rows(get_points(panel, "None", colour), rows[["rt", "predicted"]])
        assert_same_rows(get_band(panel, colour), rows[["rt", "lower", "upper"]])
