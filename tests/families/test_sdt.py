import numpy as np
import pytest
from scipy.special import ndtri

import bayes_rt as brt
from tests.support import build_prior_fit

LURES = {"item": "new"}


@pytest.fixture(scope="module")
def recognition_trials():
    data = brt.simulate("ratcliff_starns_2013_confidence", subjects=1, trials=450, seed=1)
    return data.query("frequency == 'low'")


def build_recognition_model(family, data, **parameters):
    return brt.Model(family, data, response="rating", parameters={"strength": "item", **parameters})


def test_probabilities_match_normal_table():
    actual = brt.SDT().probabilities(strength=1, criteria=[0, 1])
    np.testing.assert_allclose(actual, [0.158655, 0.341345, 0.5], atol=1e-6)


def test_zero_strength_sd_raises():
    with pytest.raises(brt.InputError, match="'strength_sd' must be above zero"):
        brt.SDT().probabilities(strength=0, strength_sd=0, criteria=[0, 1])


@pytest.mark.slow
def test_fits_to_unequal_variance_ratings_rank_models_and_predict_zroc(recognition_trials):
    sdt = brt.SDT(reference=LURES)
    models = {
        "equal": build_recognition_model(sdt, recognition_trials),
        "unequal": build_recognition_model(sdt, recognition_trials, strength_sd="item"),
        "dual": build_recognition_model(brt.DualProcess(lures=LURES), recognition_trials),
    }
    fits = {name: model.fit(seed=1, progress=False) for name, model in models.items()}
    assert brt.compare(fits).index[-1] == "equal"

    strength_sd = fits["unequal"].summary().query("parameter == 'strength_sd'")
    assert strength_sd.query("item == 'new'")["mean"].item() == 1
    weak_sd = strength_sd.query("item == 'weak'")["mean"].item()
    targets = {"item": "weak"}
    unequal_slope, unequal_curvature = fits["unequal"].zroc(LURES, targets)["predicted"]
    _, dual_curvature = fits["dual"].zroc(LURES, targets)["predicted"]
    assert unequal_slope == pytest.approx(1 / weak_sd, abs=0.07)
    assert dual_curvature > unequal_curvature + 0.03


@pytest.fixture(scope="module")
def dual_process_prior_fit(recognition_trials):
    family = brt.DualProcess(lures=LURES)
    return build_prior_fit(build_recognition_model(family, recognition_trials))


def test_plot_roc_shows_observed_rates(dual_process_prior_fit, recognition_trials):
    def compute_z_scores(item):
        ratings = recognition_trials.query(f"item == {item!r}")["rating"]
        proportions = ratings.value_counts(normalize=True).sort_index(ascending=False)
        return ndtri(proportions.cumsum().to_numpy()[:-1])

    lines = dual_process_prior_fit.plot_roc(LURES, z=True).axes[0].lines
    assert len(lines) == 5  # Predicted and observed for two kinds of target, and the diagonal.
    data_lines = [line for line in lines if line.get_marker() == "o"]
    for line, item in zip(data_lines, ["strong", "weak"], strict=True):
        # The tolerance allows for the correction that keeps extreme z-scores finite.
        np.testing.assert_allclose(np.sort(line.get_xdata()), compute_z_scores("new"), atol=0.1)
        np.testing.assert_allclose(np.sort(line.get_ydata()), compute_z_scores(item), atol=0.1)


def test_plot_roc_raises_for_unknown_lure_level(dual_process_prior_fit):
    with pytest.raises(brt.InputError, match="no level 'nwe'"):
        dual_process_prior_fit.plot_roc({"item": "nwe"})
