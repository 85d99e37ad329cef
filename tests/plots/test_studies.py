import numpy as np
import pandas as pd
import pytest

from bayes_rt.plots.layout import PRIMARY_COLOUR
from bayes_rt.studies.model_recovery import ModelRecovery
from bayes_rt.studies.recovery import Calibration, Recovery
from tests.plots.artists import (
    assert_same_rows,
    get_matrix,
    get_panels,
    get_points,
    get_tick_positions,
    get_vertical_bars,
)

REPLICATE_COUNT = 90


@pytest.fixture(scope="module")
def replicate_table():
    """Rows of two coefficients, of which `threshold` has ranks that are far too low."""
    rng = np.random.default_rng(0)
    levels = {"replicate": range(REPLICATE_COUNT), "parameter": ["drift", "threshold"]}
    table = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    truth = rng.normal(size=len(table))
    mean = rng.normal(truth, 0.5)
    max_rank = np.where(table["parameter"] == "drift", 1, 0.4)
    table = table.assign(level="coefficient", subject=None, is_effect=False, sd=0.4, truth=truth)
    return table.assign(
        mean=mean, lower=mean - 0.7, upper=mean + 0.9, rank=rng.uniform(0, max_rank)
    )


def test_recovery_plot_matches_table(replicate_table):
    study = Recovery(replicate_table, failures={}, planned=REPLICATE_COUNT, seed=0)
    panels = get_panels(study.plot("coefficient"))
    assert len(panels) == 2
    for name, rows in replicate_table.groupby("parameter"):
        correlation = rows["truth"].corr(rows["mean"])
        coverage = rows.eval("lower <= truth <= upper").mean()
        panel = panels[f"{name}\nr = {correlation:.2f}, {coverage:.0%} covered"]
        assert_same_rows(get_points(panel, "o", PRIMARY_COLOUR), rows[["truth", "mean"]])
        bars = get_vertical_bars(panel, PRIMARY_COLOUR)
        assert_same_rows(bars, rows[["truth", "lower", "upper"]])


def test_rank_histograms_match_table(replicate_table):
    study = Calibration(replicate_table, failures={}, planned=REPLICATE_COUNT, seed=0)
    panels = get_panels(study.plot())
    p_values = study.summary()["p"]
    titles = {
        "drift": f"drift\np = {p_values['drift']:.2g}",
        "threshold": f"threshold\np = {p_values['threshold']:.2g}, failed",
    }
    assert list(panels) == list(titles.values())
    for name, rows in replicate_table.groupby("parameter"):
        (bars,) = panels[titles[name]].containers
        expected_counts, _ = np.histogram(rows["rank"], bins=6, range=(0, 1))
        assert [bar.get_height() for bar in bars] == expected_counts.tolist()


def test_model_recovery_heat_map_has_row_per_generating_model():
    best_models = {"prw": ["prw", "prw", "prw", "ddm"], "ddm": ["ddm"] * 4}
    rows = [
        {"replicate": replicate, "truth": truth, "model": model, "rank": int(model != best)}
        for truth, winners in best_models.items()
        for replicate, best in enumerate(winners)
        for model in best_models
    ]
    panel, _ = ModelRecovery(pd.DataFrame(rows), failures={}, planned=4, seed=0).plot().axes
    np.testing.assert_array_equal(get_matrix(panel), [[0.75, 0.25], [0, 1]])
    assert list(get_tick_positions(panel.xaxis)) == ["prw", "ddm"]
    assert list(get_tick_positions(panel.yaxis)) == ["prw", "ddm"]
    assert panel.get_ylabel() == "Simulated from"
