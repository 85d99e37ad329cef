"""The diffusion model's density, gradient and simulator, against independent references."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy.special import roots_hermitenorm, roots_legendre

import bayes_rt as brt
from bayes_rt.likelihood.base import Observations
from tests.families.ddm_oracle import compute_log_density
from tests.support import assert_gradient, assert_simulator_matches_cdf

DDM = brt.DDM()
BASIC = {"drift": 1.2, "threshold": 1.5, "start": 0.4, "t0": 0.3}
VARIANTS = {
    "basic": BASIC,
    "full": BASIC | {"drift_sd": 1.1, "start_range": 0.5, "t0_range": 0.15, "lapse": 0.02},
    "capped_start_range": BASIC | {"drift": -4.0, "start": 0.65, "start_range": 1.4},
}


def compute_lower_density(time, drift, threshold, start):
    """Return the density at the lower boundary, from the large-time series with 60 digits."""
    with mpmath.workdps(60):
        series = mpmath.fsum(
            k
            * mpmath.sinpi(k * mpmath.mpf(start))
            * mpmath.exp(-((k * mpmath.pi / threshold) ** 2) * time / 2)
            for k in range(1, 120)
        )
        drift_factor = mpmath.exp(-drift * threshold * start - drift**2 * time / 2)
        return float(mpmath.pi / threshold**2 * drift_factor * series)


@pytest.mark.parametrize("time", [0.02, 0.2, 0.33, 0.34, 5.0])  # The series changes at 0.3375.
def test_density_matches_high_precision_series(time):
    lower = compute_lower_density(time, 1.2, 1.5, 0.4)
    upper = compute_lower_density(time, -1.2, 1.5, 0.6)
    np.testing.assert_allclose(DDM.pdf(time + 0.3, [0, 1], **BASIC), [lower, upper], rtol=1e-9)


def test_density_with_variability_matches_average_of_basic_densities():
    rt = np.array([0.35, 0.6, 2.0])
    drift_sd = 1.1
    start_range = 0.5
    drift_nodes, drift_weights = roots_hermitenorm(40)
    start_nodes, start_weights = roots_legendre(20)
    drifts = BASIC["drift"] + drift_sd * drift_nodes
    starts = BASIC["start"] + start_range / (2 * BASIC["threshold"]) * start_nodes
    densities = [
        [DDM.pdf(rt, 0, **BASIC | {"drift": drift, "start": start}) for start in starts]
        for drift in drifts
    ]
    weights = np.outer(drift_weights / drift_weights.sum(), start_weights / 2)
    expected = np.tensordot(weights, densities)
    actual = DDM.pdf(rt, 0, **BASIC, drift_sd=drift_sd, start_range=start_range)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_start_range_and_its_gradient_match_dense_quadrature(seed):
    rng = np.random.default_rng(seed)
    threshold = rng.lognormal(0.3, 0.6)
    relative_range = rng.random() if seed % 2 else np.exp(rng.uniform(-16, 0))
    start = rng.uniform(0.05, 0.95)
    point = np.array([rng.normal(0, 6), rng.lognormal(), threshold, start, relative_range])
    point[-1] *= threshold
    time = threshold**2 * np.geomspace(1e-3, 5, 12)
    observed = Observations(np.zeros(len(time), int), np.zeros(len(time), int), time, 2)
    likelihood = DDM.get_likelihood_factory(2, {"start_range"})(observed)
    values = np.array([[*point, 0, 0, 0]])
    expected = compute_log_density(time, *point)
    np.testing.assert_allclose(likelihood.evaluate_trials(values), expected, atol=1e-6, rtol=0)

    differences = [
        compute_log_density(time, *point * (1 + step))
        - compute_log_density(time, *point * (1 - step))
        for step in 1e-6 * np.eye(len(point))
    ]
    _, gradient = likelihood.evaluate_cells(values)
    expected_gradient = np.sum(differences, axis=1) / 2e-6
    np.testing.assert_allclose(gradient[0, :5] * point, expected_gradient, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("name", VARIANTS)
def test_simulator_matches_cdf(name):
    assert_simulator_matches_cdf(DDM, VARIANTS[name])


@pytest.mark.parametrize("name", VARIANTS)
def test_gradient_matches_finite_differences(name):
    trials = DDM.simulate(300, seed=2, **VARIANTS[name] | {"t0": 0.31})
    cell = np.zeros(len(trials), int)
    observed = Observations(cell, trials["response"].to_numpy(), trials["rt"].to_numpy(), 2)
    row, _ = DDM.pack(VARIANTS[name])
    assert_gradient(DDM.get_likelihood_factory(2, set())(observed), row)


@pytest.mark.slow
def test_fit_recovers_drift_toward_correct_response():
    tables = []
    for subject in range(4):
        for side in (0, 1):
            values = BASIC | {"drift": 1.2 * (2 * side - 1), "lapse": 0.01}
            trials = DDM.simulate(150, seed=2 * subject + side, **values)
            tables.append(trials.assign(subject=subject, side=side))
    fit = brt.Model(DDM, pd.concat(tables), stimulus="side").fit(seed=1, progress=False)
    assert fit.converged, fit.verdict
    summary = fit.summary().set_index("parameter").loc[list(BASIC)]
    assert (np.abs(summary["mean"] - list(BASIC.values())) < 3 * summary["sd"]).all()
