"""Censoring and truncation, against the families' `pdf` and `cdf` and in whole models."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.kernels.tails import evaluate_integral
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.censoring import ObservationWindow
from bayes_rt.likelihood.tails import bind_short_rule
from tests.likelihood.support import apply_window, assert_units_match_trials, simulate_cells
from tests.support import FULL_PRW_VALUES, assert_gradient, build_prw_model

PRW = brt.PRW()


def test_likelihood_censors_misses_and_truncates_at_limits():
    values = FULL_PRW_VALUES | {"lapse": 0.02}
    observed = Observations(np.zeros(2, int), np.array([1, -1]), np.array([0.5, np.nan]), 2)
    window = ObservationWindow(lower_limit=0.35, deadline=0.7)
    likelihood = window.apply(PRW.get_likelihood_factory(2, set(values)), observed)
    row, _ = PRW.pack(values)

    def compute_survival(rt):
        return 1 - PRW.cdf(rt, [0, 1], **values).sum()

    untruncated = np.array([PRW.pdf(0.5, 1, **values), compute_survival(0.7)])
    expected = untruncated / compute_survival(0.35)
    np.testing.assert_allclose(np.exp(likelihood.evaluate_trials(row)), expected, rtol=1e-4)
    assert_gradient(likelihood, row)


@pytest.mark.parametrize("t0", [0.1, 0.149, 0.151, 0.42, 0.73])
@pytest.mark.parametrize(
    ("family", "values"),
    [
        (brt.DDM(), {"drift": 2, "threshold": 0.8}),
        (brt.DDM(), {"drift": 1, "threshold": 1.5, "t0_range": 0.1}),
        (PRW, {"rate": [50, 25], "threshold": 4.3, "start": [1.2, 1.5], "rate_scale": 3}),
    ],
)
def test_truncation_matches_cdf_for_any_onset(family, values, t0):
    values = values | {"t0": t0, "lapse": 0.02}
    observed = Observations(np.zeros(1, int), np.ones(1, int), np.array([0.9]), 2)
    window = ObservationWindow(lower_limit=0.15, upper_limit=1.5)
    likelihood = window.apply(family.get_likelihood_factory(2, set(values)), observed)
    row, _ = family.pack(values)
    window_probability = np.diff(family.cdf([[0.15], [1.5]], [0, 1], **values).sum(axis=1))
    expected = family.logpdf(0.9, 1, **values) - np.log(window_probability)
    np.testing.assert_allclose(likelihood.evaluate_trials(row), expected, atol=5e-5)
    assert_gradient(likelihood, row)


@pytest.mark.slow
def test_fit_recovers_parameters_with_20_percent_censoring():
    trials = PRW.simulate(6000, seed=1, rate=[48, 32], threshold=4, t0=0.25, encoding_rate=40)
    deadline = trials["rt"].quantile(0.8)
    model = build_prw_model(
        trials.assign(stimulus=0), deadline=deadline, parameters={"rate": "match"}
    )
    fit = model.fit(seed=1, progress=False)
    summary = fit.summary().query("parameter in ['rate', 't0']")
    assert (np.abs(summary["mean"] - [48, 32, 0.25]) < 3 * summary["sd"]).all()
    assert (summary["sd"] < 0.03 * summary["mean"]).all()
    predicted = fit.predict(draws=20)
    assert predicted["rt"].max() <= deadline
    assert predicted["response"].isna().mean() == pytest.approx(0.2, abs=0.03)


def test_prior_predictive_rts_are_within_limits(two_choice_trials):
    model = build_prw_model(two_choice_trials, rt_limits=(0.2, 3))
    predicted = model.prior_predictive(5, seed=1)
    assert predicted["rt"].between(0.2, 3).all()


WINDOWS = {
    "deadline": ObservationWindow(deadline=0.7),
    "limits": ObservationWindow(lower_limit=0.3, upper_limit=1.0),
    "both": ObservationWindow(lower_limit=0.35, deadline=0.7),
    "direct": ObservationWindow(lower_limit=0.8, upper_limit=0.9),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_units_match_trials(name):
    window = WINDOWS[name]
    values = {"drift": 1.0, "threshold": 1.2, "t0": 0.3, "lapse": 0.03}
    packed, observed = simulate_cells(brt.DDM(), values, trial_count=300)
    observed = apply_window(observed, window)
    likelihood = window.apply(brt.DDM().get_likelihood_factory(2, set(values)), observed)
    assert_units_match_trials(likelihood, observed, packed)
    copy = pickle.loads(pickle.dumps(likelihood))
    np.testing.assert_array_equal(copy.evaluate_trials(packed), likelihood.evaluate_trials(packed))


@pytest.mark.parametrize("tail_level", [0, 2])
@pytest.mark.parametrize("seed", range(12))
def test_probabilities_match_cdf_with_limits_at_any_quantile(seed, tail_level):
    """Limits in the tails use the short rules, and those near the mode fail their checks."""
    rng = np.random.default_rng(seed)
    family = brt.DDM()
    values = {
        "drift": rng.uniform(0, 6),
        "threshold": rng.uniform(0.5, 3),
        "drift_sd": rng.uniform(0, 2),
        "t0": rng.uniform(0.1, 0.6),
    }
    rt = family.simulate(2000, seed=seed, **values)["rt"]
    factory = replace(family.get_likelihood_factory(2, set(values)), tail_level=tail_level)
    row, _ = family.pack(values)
    response = Observations(np.zeros(1, int), np.ones(1, int), rt.values[:1], 2)
    miss = replace(response, response=np.array([-1]))
    for lower, upper in rt.quantile([0, 1, 0.002, 0.99, 0.05, 0.8, 0.2, 0.5]).values.reshape(-1, 2):
        lower_cdf, upper_cdf = family.cdf([[lower], [upper]], [0, 1], **values).sum(axis=1)
        truncated = ObservationWindow(lower, upper).apply(factory, response).evaluate_trials(row)
        probability = np.exp(factory(response).evaluate_trials(row) - truncated)
        np.testing.assert_allclose(probability, upper_cdf - lower_cdf, atol=2e-5)
        for deadline, cdf in ((lower, lower_cdf), (upper, upper_cdf)):
            censored = ObservationWindow(deadline=deadline).apply(factory, miss)
            np.testing.assert_allclose(np.exp(censored.evaluate_trials(row)), 1 - cdf, 1e-4, 1e-8)


@brt.kernel
def call_integral(handle, row, time):
    return evaluate_integral(handle, row, time, np.empty(2), np.empty((1, len(row))), False)


def test_short_rule_rejects_narrow_mode_between_its_nodes():
    values = {"drift": 100.0, "threshold": 200.0, "t0": 0.3}  # RTs of 1.3 s, with an SD of 10 ms.
    family = brt.DDM()
    quadrature = replace(family.get_likelihood_factory(2, set(values)), tail_level=0)
    row, _ = family.pack(values)
    for limit in np.linspace(0.4, 1.2, 9):
        rule = bind_short_rule(quadrature, 2, limit, is_upper=True, min_mass=0.1)
        assert np.isnan(call_integral(rule.handle, row[0], limit))
