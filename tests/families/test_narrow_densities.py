"""The adaptive rules over `t0_range` and `start_range`, against SciPy's adaptive quadrature."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy.integrate import quad
from scipy.stats import gamma

import bayes_rt as brt
from bayes_rt.likelihood.base import Observations
from tests.support import assert_gradient

DDM = brt.DDM()
NARROW = {"drift": 0.6, "threshold": 0.6, "start": 0.15, "t0": 0.35, "t0_range": 0.3}
CASES = {
    "mode_at_onset": NARROW,
    "start_near_boundary": NARROW | {"start": 0.02},
    "mode_inside_range": NARROW | {"drift": -40.0, "threshold": 3.0, "start": 0.5},
}


def compute_lower_density(time, drift, threshold, start):
    """Return the first-passage density at the lower boundary, by the method of images."""
    distance = threshold * (start + 2 * np.arange(-20, 21))
    exponent = -(distance**2) / (2 * time) - drift * threshold * start - drift**2 * time / 2
    return (distance * np.exp(exponent)).sum() / np.sqrt(2 * np.pi * time**3)


def integrate_adaptively(function, lower, upper):
    """Integrate with breakpoints that are graded toward `lower`, where the integrand is steep."""
    breakpoints = lower + (upper - lower) * np.geomspace(1e-6, 0.9, 40)
    integral, _ = quad(function, lower, upper, points=breakpoints, epsabs=0, epsrel=1e-9, limit=500)
    return integral


def build_likelihood(family, values, rt, response):
    row, response_count = family.pack(values)
    observed = Observations(np.zeros(len(rt), int), np.array(response), np.array(rt), 2)
    return family.get_likelihood_factory(response_count, set(values))(observed), row


@pytest.mark.parametrize("name", CASES)
def test_t0_range_matches_adaptive_quadrature(name):
    values = CASES[name]
    t0_range = values["t0_range"]
    rt = np.array([0.23, 0.3, 0.41, 0.499, 0.502, 0.54])
    max_times = rt - (values["t0"] - t0_range / 2)

    def compute_decision_density(time):
        return compute_lower_density(time, values["drift"], values["threshold"], values["start"])

    def compute_rt_density(max_time):
        min_time = max(max_time - t0_range, 0)
        return integrate_adaptively(compute_decision_density, min_time, max_time) / t0_range

    def compute_rt_cdf(max_time):
        def compute_integrand(time):
            return min((max_time - time) / t0_range, 1) * compute_decision_density(time)

        return integrate_adaptively(compute_integrand, 0, max_time)

    density = [compute_rt_density(max_time) for max_time in max_times]
    probability = [compute_rt_cdf(max_time) for max_time in max_times]
    likelihood, row = build_likelihood(DDM, values, rt, [0] * len(rt))
    np.testing.assert_allclose(likelihood.evaluate_trials(row), np.log(density), atol=2e-4)
    np.testing.assert_allclose(DDM.logpdf(rt, 0, **values), np.log(density), atol=2e-5)
    np.testing.assert_allclose(DDM.cdf(rt, 0, **values), probability, atol=1e-5)


def test_prw_t0_range_matches_gamma_cdf():
    """With one nonzero rate, the decision time is the sum of `threshold` exponential times."""
    values = {"rate": [1500, 0], "threshold": 30, "t0": 0.35, "t0_range": 0.4}
    rt = np.linspace(0.165, 0.575, 30)
    decision = gamma(30, scale=1 / 1500)
    expected = (decision.cdf(rt - 0.15) - decision.cdf(rt - 0.55)) / 0.4
    np.testing.assert_allclose(brt.PRW().pdf(rt, 0, **values), expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("threshold", [25, 35, 39])
def test_nearly_deterministic_many_choice_walk_has_unit_mass(threshold):
    """Nearly all walks end on count `threshold`, so the series must not skip counts there."""
    mass = brt.PRW().cdf(50, [0, 1, 2], rate=[100, 1, 1], threshold=threshold, t0=0).sum()
    assert mass == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("time", [1e-4, 1e-3, 0.005, 0.02, 0.3])
def test_start_range_matches_adaptive_quadrature(time):
    values = {"drift": 1.0, "threshold": 2.0, "start_range": 1.9, "t0": 0.2}
    integral = integrate_adaptively(partial(compute_lower_density, time, 1.0, 2.0), 0.025, 0.975)
    expected = integral / 0.95
    assert DDM.pdf(time + 0.2, 0, **values) == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("overrides", [{}, {"start_range": 0.15, "lapse": 0.01}])
def test_refined_trials_have_exact_gradient(overrides):
    values = NARROW | overrides
    data = DDM.simulate(200, seed=1, **values)
    likelihood, row = build_likelihood(DDM, values | {"t0": 0.34}, data.rt, data.response)
    assert_gradient(likelihood, row, rtol=2e-3)


@pytest.mark.slow
def test_distribution_equals_logpdf_with_wide_t0_range():
    data = DDM.simulate(1500, seed=1, **NARROW)
    with pm.Model() as model:
        DDM.distribution("trials", observed=data, **NARROW | {"drift": pm.Flat("drift")})
    expected = DDM.logpdf(data.rt, data.response, **NARROW).sum()
    assert model.compile_logp()({"drift": np.array(0.6)}) == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Not converged")
def test_fit_recovers_start_and_equals_logpdf_with_wide_t0_range():
    data = DDM.simulate(1500, seed=1, **NARROW)
    fixed = {"threshold": 0.6, "t0": 0.35, "t0_range": 0.3}
    model = brt.Model(DDM, data, parameters=fixed | {"lapse": None})
    fit = model.fit(seed=1, chains=2, tune=60, draws=100, max_draws=100, progress=False)
    start = fit.summary().set_index("parameter").loc["start"]
    assert abs(start["mean"] - 0.15) < 2.5 * start["sd"] < 0.04
    draw = {name: fit.idata.posterior[name].values[0, 0].item() for name in ("drift", "start")}
    actual = fit.add_log_likelihood().log_likelihood["trials"].values[0, 0].sum()
    expected = DDM.logpdf(data.rt, data.response, **draw, **fixed).sum()
    assert actual == pytest.approx(expected, abs=0.02)
