"""The Poisson random walk with more than two responses, or with a step time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_rt as brt
from bayes_rt.likelihood.analytic import AnalyticLikelihood
from bayes_rt.likelihood.base import Observations
from tests.families import star_oracle
from tests.support import (
    FULL_PRW_VALUES,
    assert_gradient,
    assert_simulator_matches_cdf,
    compute_central_differences,
)

pytestmark = pytest.mark.slow  # Compiles the many-choice kernels.

PRW = brt.PRW()
TIMING = {"t0": 0.2, "lapse": 0.01, "encoding_rate": 30}


def build_likelihood(values, rt, responses, level=0):
    """Return the likelihood that a fit uses at quadrature `level`, and the packed `values`."""
    row, response_count = PRW.pack(values)
    cells = np.zeros(len(rt), int)
    observations = Observations(cells, np.asarray(responses), np.asarray(rt), response_count)
    densities = PRW.get_likelihood_factory(response_count, set(values)).densities
    return densities[min(level, len(densities) - 1)](observations), row


@pytest.mark.parametrize(
    "values",
    [
        FULL_PRW_VALUES | {"step_time": 0.004, "threshold": 3.3, "rate_scale": 0.5},
        {"rate": [40, 0, 20, 10], "threshold": [2.2, 3, 3.6, 1.5], "t0": 0.2, "t0_range": 0.1},
    ],
    ids=["step time", "four arms"],
)
def test_simulator_matches_cdf(values):
    assert_simulator_matches_cdf(PRW, values, 50_000)


def test_simulator_marks_walk_beyond_max_counts_as_unfinished():
    trials = PRW.simulate(5, seed=1, rate=[10] * 4, threshold=35, t0=0.2)
    assert (trials["response"] == -1).all()
    assert np.isinf(trials["rt"]).all()


def test_pdf_is_continuous_at_zero_step_time():
    rt = np.array([0.3, 0.5, 1.2])
    values = FULL_PRW_VALUES | {"threshold": [3.2, 4.7]}
    expected = PRW.pdf(rt, [[0], [1]], **values)
    actual = PRW.pdf(rt, [[0], [1]], **values, step_time=1e-12)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_pdf_with_silent_third_response_matches_two_choice_kernel():
    rt = np.array([0.3, 0.5, 1.2, 4])
    values = FULL_PRW_VALUES | {"start": None, "step_time": 0.002, "threshold": [3.2, 4.7]}
    three_choice_values = values | {"rate": [52.9, 0, 25.4], "threshold": [3.2, 2, 4.7]}
    expected = PRW.pdf(rt, [[0], [1]], **values)
    np.testing.assert_allclose(PRW.pdf(rt, [[0], [2]], **three_choice_values), expected, rtol=1e-5)


@pytest.mark.parametrize("strong_rates", [[40], [40, 20]])
@pytest.mark.parametrize("weak_rate", [1e-12, 1e-15, 1e-17, 1e-30])
def test_negligible_rivals_act_as_silent_responses(strong_rates, weak_rate):
    rt = np.array([0.1, 0.3])
    values = {"rate": [*strong_rates, weak_rate, 2 * weak_rate], "threshold": 3, "rate_scale": 2.0}
    silent_values = values | {"rate": [*strong_rates, 0, 0]}
    expected = PRW.logpdf(rt, 0, **silent_values)
    np.testing.assert_allclose(PRW.logpdf(rt, 0, **values), expected, atol=1e-4)
    likelihood, row = build_likelihood(values, rt, [0, 0])
    assert_gradient(likelihood, row, only=row != 3)  # An integer threshold has no derivative.


@pytest.mark.parametrize(
    "values",
    [
        FULL_PRW_VALUES | {"threshold": [3.2, 4.7], "step_time": 0.004},
        TIMING | {"rate": [50, 20, 12], "threshold": [2.3, 3.6, 4.45], "rate_scale": 2.0},
        TIMING | {"rate": [50, 20, 12, 9], "threshold": [2.3, 3.6, 4.45, 1.1]},
        TIMING
        | {
            "rate": [50, 20, 12, 0, 5, 3, 1],
            "threshold": np.linspace(1.2, 3.8, 7),
            "rate_scale": 2.0,
            "step_time": 0.003,
            "t0_range": 0.1,
        },
    ],
    ids=["step time", "three responses", "fixed rates", "all parameters"],
)
@pytest.mark.parametrize("level", [0, 1, 2])
def test_gradient_matches_finite_differences(values, level):
    trials = PRW.simulate(150, seed=1, **values)
    likelihood, row = build_likelihood(values, trials["rt"], trials["response"], level)
    # The adaptive rule for `t0_range` jumps within its tolerance, and a finite difference divides
    # the jump by its step. A tighter tolerance keeps that error out of the expected gradient.
    reference = AnalyticLikelihood(likelihood.density, likelihood.observed, t0_tolerance=1e-9)
    assert_gradient(likelihood, row, reference=reference)


def test_symmetric_quadrature_is_accurate_for_identical_rivals():
    values = TIMING | {"rate": [60, 15, 15, 15], "threshold": 4.4, "rate_scale": 35.0}
    trials = PRW.simulate(200, seed=1, **values).query("rt < 10")
    likelihood, row = build_likelihood(values, trials["rt"], trials["response"])
    error = likelihood.evaluate_trials(row) - PRW.logpdf(trials["rt"], trials["response"], **values)
    assert abs(error.mean()) < 0.003
    # Tied arms have a different rule from untied ones, so only a fine level gives equal gradients.
    likelihood, row = build_likelihood(values, trials["rt"], trials["response"], level=4)
    symmetric_gradient = likelihood.evaluate_cells(row)[1][0]
    row[0, 2:4] *= 1 - np.array([1e-12, 2e-12])  # Breaks the tie, and preserves the arms' order.
    np.testing.assert_allclose(symmetric_gradient, likelihood.evaluate_cells(row)[1][0], atol=1e-4)


@pytest.mark.parametrize("response_count", [4, 5, 6])
def test_finest_usable_quadrature_has_accurate_gradient_for_similar_rates(response_count):
    """A log rate's posterior SD is under 0.1, so an error of 0.5 shifts it by under 0.05 SD."""
    values = {"rate": [20, *[12] * (response_count - 1)], "threshold": 3, "rate_scale": 3}
    trials = PRW.simulate(1500, seed=1, t0=0.2, **values).query("rt < 5")
    responses = np.minimum(trials["response"], 1)
    gradients = []
    for level in (3, 4):
        likelihood, row = build_likelihood(values | {"t0": 0.2}, trials["rt"], responses, level)
        gradient = (likelihood.evaluate_cells(row)[1] * row)[0]
        gradients.append([gradient[0], gradient[1:response_count].sum()])
    np.testing.assert_allclose(*gradients, atol=0.5)


def test_gradients_of_equal_thresholds_sum_to_common_derivative():
    values = TIMING | {"rate": [50, 20, 12], "rate_scale": 2.0}
    trials = PRW.simulate(150, seed=1, threshold=3.4, **values)

    def evaluate_cell(threshold):
        cell_values = values | {"threshold": threshold}
        likelihood, row = build_likelihood(cell_values, trials["rt"], trials["response"])
        log_likelihoods, gradients = likelihood.evaluate_cells(row)
        return log_likelihoods[0], gradients[0]

    expected = compute_central_differences(lambda threshold: evaluate_cell(threshold)[0], [3.4])[0]
    _, gradient = evaluate_cell(3.4)
    assert gradient[PRW.get_slices(3)["threshold"]].sum() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "values",
    [
        {"rate": [40, 14, 14, *[3] * 9], "threshold": 3, "rate_scale": 2.0},
        {"rate": [30, 15, 15, 5, 5, 2, 2, 1, 1, 0.5, 0.5, 0.2], "threshold": 4, "rate_scale": 3.0},
        {"rate": [12, *[6] * 11], "threshold": 2, "rate_scale": 4.0},
    ],
    ids=["two strong rivals", "decreasing rates", "nearly equal rates"],
)
def test_logpdf_with_twelve_responses_matches_oracle(values):
    times = np.array([0.08, 0.25, 0.7])
    for response in (0, 1, 7):
        expected = np.log(star_oracle.compute_density(times, response, **values, point_count=2**12))
        np.testing.assert_allclose(PRW.logpdf(times, response, **values), expected, atol=0.01)


def test_pdf_with_twelve_responses_matches_simulation():
    values = {"rate": [40, 14, 14, *[3] * 9], "threshold": 2, "rate_scale": 2.0}
    trial_count = 2_000_000
    trials = PRW.simulate(trial_count, seed=1, **values)
    rt = np.linspace(0.05, 0.1, 11)
    for response in (0, 1, 5):
        observed_count = (trials["rt"].between(0.05, 0.1) & (trials["response"] == response)).sum()
        expected_count = np.trapezoid(PRW.pdf(rt, response, **values), rt) * trial_count
        tolerance = 0.005 + 3 / np.sqrt(observed_count)
        assert np.log(expected_count / observed_count) == pytest.approx(0, abs=tolerance)


@given(st.integers(3, 8), st.floats(1, 12), st.floats(-6, 1.3), st.integers(0, 99))
def test_log_likelihood_and_gradient_are_finite(response_count, threshold, log10_scale, seed):
    rate = 10 ** np.random.default_rng(seed).uniform(-1, 2.5, response_count)
    values = {"rate": rate, "threshold": threshold, "rate_scale": 10**log10_scale}
    likelihood, row = build_likelihood(values, [0.01, 0.4, 30], [0, 1, 2])
    log_likelihood, gradient = likelihood.evaluate_cells(row)
    assert np.isfinite(log_likelihood).all()
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("threshold", [2.5, 7.5, 15.7])
def test_coarsest_quadrature_matches_logpdf_across_thresholds(threshold):
    rate = 3 * threshold**2 * np.array([np.exp(3.5 / threshold), 0.85, 0.85])
    values = TIMING | {"rate": rate, "threshold": threshold, "rate_scale": 0.2}
    trials = PRW.simulate(300, seed=1, **values)
    likelihood, row = build_likelihood(values, trials["rt"], trials["response"])
    expected = PRW.logpdf(trials["rt"], trials["response"], **values)
    np.testing.assert_allclose(likelihood.evaluate_trials(row), expected, atol=0.002)


def test_nuts_recovers_three_choice_parameters():
    true_values = {"threshold": 3, "rate_scale": 2.0, "encoding_rate": 30, "t0": 0.25}
    trials_by_side = [
        PRW.simulate(500, side, rate=np.roll([50, 20, 20], side), **true_values).assign(side=side)
        for side in range(3)
    ]
    parameters = {"threshold": 3, "lapse": None}
    model = brt.Model(PRW, pd.concat(trials_by_side), stimulus="side", parameters=parameters)
    fit = model.fit(seed=1, progress=False)
    summary = fit.summary().query("parameter in ['rate', 'rate_scale', 'encoding_rate', 't0']")
    assert fit.facts["method"] == "nuts"
    assert (np.abs(summary["mean"] - [50, 20, 2, 30, 0.25]) < 3 * summary["sd"]).all()
    observed, predicted = (axes.images[0].get_array() for axes in fit.plot_confusion().axes[:2])
    assert observed[1, 1] == pytest.approx((trials_by_side[1]["response"] == 1).mean())
    np.testing.assert_allclose(observed, predicted, atol=0.04)
