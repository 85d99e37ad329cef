import pandas as pd
import pytest
from scipy.special import ndtri

import bayes_rt as brt
from bayes_rt.checks.cell_statistics import CellStatistics, Replications
from bayes_rt.checks.roc import build_roc_table
from tests.plots.artists import (
    assert_same_rows,
    get_band,
    get_horizontal_bars,
    get_legend_colours,
    get_points,
    get_tick_positions,
    get_vertical_bars,
)
from tests.support import build_prior_fit

LURES = {"item": "new"}


@pytest.mark.parametrize("z", [False, True])
def test_roc_plot_matches_trials_and_predictions(rating_fit, rating_trials, z):
    figure = rating_fit.plot_roc(LURES, z=z)
    (panel,) = figure.axes
    colour = get_legend_colours(figure)["item = old"]
    # The design is balanced, so pooled proportions equal the means over subjects.
    proportions = pd.crosstab(rating_trials["response"], rating_trials["item"], normalize="columns")
    rates = 1 - proportions[["new", "old"]].cumsum().to_numpy()[:-1]
    assert_same_rows(get_points(panel, "o", colour), ndtri(rates) if z else rates)

    replications = Replications.from_posterior(rating_fit.posterior, rating_fit.facts["seed"])
    cells = CellStatistics(replications, None, None, by_response=True)
    table = build_roc_table(cells, LURES, None, z)
    assert_same_rows(get_points(panel, "None", colour), table[["predicted lure", "predicted"]])
    assert_same_rows(get_vertical_bars(panel, colour), table[["predicted lure", "lower", "upper"]])
    horizontal_bars = get_horizontal_bars(panel, colour)
    assert_same_rows(horizontal_bars, table[["predicted", "lower lure", "upper lure"]])


def test_threshold_plot_matches_group_and_subject_tables(rating_trials):
    fit = build_prior_fit(brt.Model(brt.RTCON2(), rating_trials, parameters={"strength": "item"}))
    figure = fit.plot_thresholds()
    (panel,) = figure.axes
    group_colour, subject_colour = get_legend_colours(figure).values()
    positions = {int(label): index for label, index in get_tick_positions(panel.xaxis).items()}
    group = fit.summary().query("parameter == 'threshold'")
    x = group["accumulator"].map(positions)
    assert_same_rows(get_points(panel, "o", group_colour), x, group["mean"])
    assert_same_rows(get_band(panel, group_colour), x, group["lower"], group["upper"])
    subjects = fit.parameters().query("parameter == 'threshold'")
    x = subjects["accumulator"].map(positions)
    assert_same_rows(get_points(panel, "None", subject_colour), x, subjects["mean"])
