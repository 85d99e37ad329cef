"""The Poisson random walk with two responses, and its reference values."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_rt as brt
from bayes_rt.likelihood.base import Observations
from tests.families import prw_oracle
from tests.support import FULL_PRW_VALUES, assert_gradient, assert_simulator_matches_cdf

PRW = brt.PRW()
REFERENCE_CASES = json.loads(Path(__file__).with_name("prw_reference.json").read_text())
VARIANTS = {
    "full": FULL_PRW_VALUES | {"lapse": 0.03},
    "fixed": {"rate": [60, 30], "threshold": 3.4, "t0": 0.2},
    "unequal": {"rate": [45, 35], "threshold": [3.25, 5.5], "t0": 0.2, "rate_scale": 2.0},
    "variable t0": FULL_PRW_VALUES | {"t0_range": 0.15},
    "uniform start": FULL_PRW_VALUES | {"start": None, "start_range": 3.7, "threshold": [4.6, 3.3]},
    "wide": FULL_PRW_VALUES | {"rate": [400, 330], "threshold": 14.5},
}


def build_log_uniform_strategy(lower_bound, upper_bound):
    return st.floats(np.log(lower_bound), np.log(upper_bound)).map(np.exp)


VALUES_STRATEGY = st.fixed_dictionaries(
    {
        "rate": st.lists(build_log_uniform_strategy(0.1, 500), min_size=2, max_size=2),
        "threshold": st.floats(1, 30),
        "rate_scale": build_log_uniform_strategy(1e-6, 50),
    },
    optional={
        "start": st.lists(build_log_uniform_strategy(0.2, 200), min_size=2, max_size=2),
        "encoding_rate": build_log_uniform_strategy(2, 500),
    },
)


def build_reference_parameter(case):
    marks = [pytest.mark.slow] if len(case["pdf"]) > 2 else []  # Compiles the many-choice kernel.
    return pytest.param(case, id=case["name"], marks=marks)


@pytest.mark.parametrize("case", [build_reference_parameter(case) for case in REFERENCE_CASES])
def test_pdf_and_cdf_match_reference_values(case):
    responses = np.arange(len(case["pdf"]))[:, None]
    tolerance = 1e-6 if len(responses) == 2 else 1e-4
    for method in ("pdf", "cdf"):
        actual = getattr(PRW, method)(case["rt"], responses, **case["values"])
        np.testing.assert_allclose(actual, case[method], rtol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("time", "values"),
    [
        (30, {"rate": [500, 400], "threshold": 30}),
        (30, {"rate": [500, 0.1], "threshold": 1.5, "rate_scale": 50}),
        (30, {"rate": [0.1, 0.1], "threshold": 29.5, "rate_scale": 1e-6}),
        (30, {"rate": [300, 500], "threshold": 2, "rate_scale": 1e-6}),
        (30, {"rate": [20, 10], "threshold": 12.3, "rate_scale": 50, "start": [0.5, 2]}),
        (0.2, {"rate": [500, 0.1], "threshold": 30, "start": [3, 3]}),
        (1e-6, {"rate": [50, 20], "threshold": 30, "rate_scale": 3, "encoding_rate": 50}),
        (1e-3, {"rate": [0.1, 500], "threshold": 1, "encoding_rate": 5}),
        (2.0, {"rate": [500, 100], "threshold": 20.5, "rate_scale": 0.3}),
    ],
)
def test_logpdf_matches_oracle_at_extreme_values(time, values):
    for response in (0, 1):
        expected = prw_oracle.compute_log_density(time, response, **values)
        assert PRW.logpdf(time, response, **values) == pytest.approx(expected, abs=2e-6, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("step_time", [0.0002, 0.0058, 0.018])
def test_pdf_with_step_time_matches_sum_over_every_count(step_time):
    transitions = np.diag(np.full(14, 0.52), 1) + np.diag(np.full(14, 0.48), -1)
    counts = np.arange(1, 2000)
    times = np.array([0.5, 2.2, 2.9])
    end_probabilities = [
        0.52 * np.linalg.matrix_power(transitions, count - 1)[7, -1] for count in counts
    ]
    count_densities = stats.gamma(counts, scale=1 / 500).pdf(times[:, None] - counts * step_time)
    actual = PRW.pdf(times, 0, rate=[260, 240], threshold=8, step_time=step_time)
    np.testing.assert_allclose(actual, count_densities @ end_probabilities, rtol=1e-6)


def test_log_likelihood_is_independent_of_other_cells():
    cell_count = 200
    rng = np.random.default_rng(0)
    slices = PRW.get_slices(2)
    values = PRW.pack(FULL_PRW_VALUES)[0].repeat(cell_count, axis=0)
    rt = rng.lognormal(-0.5, 0.6, cell_count) + 0.25
    values[:, slices["rate"]] *= rng.lognormal(0, 0.3, (cell_count, 2))
    values[:, slices["threshold"]] = rng.choice([2.5, 4, 7.2], (cell_count, 2))
    values[:, slices["start"].start] = rng.choice([1, 4], cell_count)
    responses = rng.integers(2, size=cell_count)
    likelihood_factory = PRW.get_likelihood_factory(2, set(FULL_PRW_VALUES))
    likelihood = likelihood_factory(Observations(np.arange(cell_count), responses, rt, 2))
    for cell, batched in enumerate(likelihood.evaluate_trials(values)):
        trial = Observations(np.zeros(1, int), responses[[cell]], rt[[cell]], 2)
        unbatched = likelihood_factory(trial).evaluate_trials(values[[cell]])
        assert unbatched == pytest.approx([batched], abs=1e-12)


@pytest.mark.slow
@given(VALUES_STRATEGY)
def test_logpdf_is_finite_and_independent_of_batching(values):
    times = np.geomspace(1e-5, 30, 2000)
    batched = PRW.logpdf(times, 0, **values)
    assert np.isfinite(batched).all()
    unbatched = [PRW.logpdf(time, 0, **values) for time in times[::199]]
    np.testing.assert_allclose(batched[::199], unbatched, atol=1e-6, rtol=1e-9)


@given(VALUES_STRATEGY)
def test_logpdf_is_symmetric_in_responses(values):
    swapped = {
        name: value[::-1] if isinstance(value, list) else value for name, value in values.items()
    }
    assert PRW.logpdf(0.4, 0, **values) == pytest.approx(PRW.logpdf(0.4, 1, **swapped))


@pytest.mark.parametrize("variant", VARIANTS)
def test_simulator_matches_normalised_cdf(variant):
    assert_simulator_matches_cdf(PRW, VARIANTS[variant])
    assert PRW.cdf(np.inf, [0, 1], **VARIANTS[variant]).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_gradient_matches_finite_differences(variant):
    values = VARIANTS[variant]
    trials = PRW.simulate(400, seed=2, **values)
    row, response_count = PRW.pack(values)
    row[0, 3] += 0.13  # The density is not differentiable where the two thresholds are equal.
    active = {name for name, value in values.items() if value is not None}
    observations = Observations(
        np.zeros(400, int), trials["response"].to_numpy(), trials["rt"].to_numpy(), response_count
    )
    assert_gradient(PRW.get_likelihood_factory(response_count, active)(observations), row)


def test_logpdf_is_minus_infinity_outside_support():
    assert PRW.logpdf([0.1, 0.239, -1, np.inf], 0, **FULL_PRW_VALUES).tolist() == [-np.inf] * 4


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"treshold": 3}, "Did you mean 'threshold'"),
        ({"threshold": 0.5}, "from 1 to 40"),
        ({"rate": [1, 2, 3]}, "agree on the number of responses"),
        ({"rate": [1, 2, 3], "start": 2}, "defined for two responses"),
        ({"start_range": 2}, "rival start models"),
        ({"rate": None}, "needs a value for 'rate'"),
        ({"t0": [0.1, 0.2]}, "takes one value"),
    ],
)
def test_pdf_raises_for_invalid_values(overrides, message):
    with pytest.raises(brt.InputError, match=message):
        PRW.pdf(0.5, 0, **FULL_PRW_VALUES | overrides)
