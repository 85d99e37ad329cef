import numpy as np
import pytest

from tests.support import build_prw_model, simulate_two_choice_trials

pytestmark = pytest.mark.slow


def test_fit_runs_when_only_threshold_varies(two_choice_trials):
    """The subjects' NUTS block then has no coefficient to move."""
    model = build_prw_model(
        two_choice_trials, parameters={"threshold": "1"}, pooled=["rate", "t0", "lapse"]
    )
    with pytest.warns(UserWarning, match="Not converged"):
        fit = model.fit(seed=1, chains=1, tune=20, draws=20, max_draws=20, progress=False)
    assert fit.parameters().query("parameter == 'threshold'")["mean"].between(2, 8).all()


def test_fit_recovers_free_threshold_despite_incomplete_subjects():
    """One subject makes no errors, and another lacks a condition."""
    data = simulate_two_choice_trials(5, 70, seed=3)
    is_s0_error = (data["subject"] == "s0") & (data["response"] != data["stimulus"])
    is_s1_hard = (data["subject"] == "s1") & (data["level"] == "hard")
    parameters = {"threshold": "1", "encoding_rate": "1"}
    model = build_prw_model(data[~is_s0_error & ~is_s1_hard], parameters=parameters)
    fit = model.fit(seed=2, progress=False)
    assert fit.converged, fit.verdict
    summary = fit.summary().groupby("parameter").first()
    for name, true_value in {"threshold": 4, "t0": 0.25, "encoding_rate": 40}.items():
        assert abs(summary["mean"][name] - true_value) < 3 * summary["sd"][name]


def test_extreme_rt_changes_no_estimate(two_choice_trials, prw_fit):
    data = two_choice_trials.copy()
    data.loc[data["rt"].idxmax(), "rt"] = 1175
    actual = build_prw_model(data).fit(seed=1, progress=False).summary()
    expected = prw_fit.summary()
    assert (np.abs(actual["mean"] - expected["mean"]) < 0.25 * expected["sd"]).all()
