"""The table over `t0_range`, against distribution functions and dense quadrature."""

import math
from functools import partial

import numpy as np
import pytest
from scipy import stats

import bayes_rt as brt
from bayes_rt.kernels import kernel
from bayes_rt.kernels.interfaces import evaluate_unit_cells
from bayes_rt.likelihood.analytic import AnalyticLikelihood
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.lapses import compute_lapse_density
from tests.families.ddm_oracle import compute_log_density, integrate_log
from tests.support import assert_gradient

EXPONENTIAL, UNIFORM, SHIFTED_GAMMA, NARROW_LOG_NORMAL, NOISY_EXPONENTIAL = range(5)
DISTRIBUTIONS = {
    EXPONENTIAL: stats.expon(scale=1 / 5),
    UNIFORM: stats.uniform(0.1, 0.25),
    SHIFTED_GAMMA: stats.gamma(2, loc=0.07, scale=1 / 5),
    NARROW_LOG_NORMAL: stats.lognorm(0.005, scale=0.09),
    NOISY_EXPONENTIAL: stats.expon(scale=1 / 5),
}
DDM_DENSITY = brt.DDM().density(2, {"t0_range"})


@kernel
def evaluate_test_density(values, groups, time, _tables, log_density, derivatives, _with_gradient):
    """Evaluate the distribution that the response selects, with the rate `values[cell, 0]`."""
    for cell, kind, start, stop in groups:
        rate = values[cell, 0]
        for point in range(start, stop):
            t = time[point]
            value = math.log(rate) - rate * t
            derivatives[0, point] = 1 / rate - t
            if kind == UNIFORM:
                value = math.log(4) if 0.1 < t < 0.35 else -math.inf
                derivatives[0, point] = 0 if 0.1 < t < 0.35 else math.nan
            elif kind == SHIFTED_GAMMA:
                value = np.log(rate * rate * (t - 0.07)) - rate * (t - 0.07)  # NaN before 0.07.
                derivatives[0, point] = 2 / rate - (t - 0.07) if t > 0.07 else math.nan
            elif kind == NARROW_LOG_NORMAL:
                z = math.log(t / 0.09) / 0.005
                value = -z * z / 2 - math.log(t * 0.005 * math.sqrt(2 * math.pi))
                derivatives[0, point] = 0
            elif kind == NOISY_EXPONENTIAL:
                value += 1e-3 * math.sin(1e9 * t)
            log_density[point] = value


def build_likelihood(density, rt, response=0, response_count=2, **options):
    response = np.broadcast_to(response, len(rt))
    observed = Observations(np.zeros(len(rt), int), response, rt, response_count)
    return AnalyticLikelihood(density, observed, **options)


build_test_likelihood = partial(
    build_likelihood, brt.Density(evaluate_test_density), response_count=len(DISTRIBUTIONS)
)


@pytest.mark.parametrize("lapse", [0, 0.01])
@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_density_matches_difference_of_distribution_functions(kind, lapse):
    rt = np.concatenate([np.linspace(0.103, 1.2, 45), [0.2 + 1e-9, 0.4 + 1e-9, 0.271]])
    distribution = DISTRIBUTIONS[kind]
    decision = (distribution.cdf(rt - 0.2) - distribution.cdf(rt - 0.4)) / 0.2
    expected = (1 - lapse) * decision + lapse * compute_lapse_density(rt) / len(DISTRIBUTIONS)
    actual = build_test_likelihood(rt, kind).evaluate_trials(np.array([[5, 0.3, 0.2, lapse]]))
    tolerance = 2e-3 if kind == NOISY_EXPONENTIAL else 1e-4
    np.testing.assert_allclose(np.exp(actual), expected, rtol=tolerance, atol=1e-14)


def test_gradient_ignores_undefined_derivatives_of_zero_density():
    rt = np.tile(np.linspace(0.113, 0.9, 11), 3)
    likelihood = build_test_likelihood(rt, np.repeat([EXPONENTIAL, UNIFORM, SHIFTED_GAMMA], 11))
    values = np.array([[5, 0.3, 0.2, 0.01]])
    _, gradient = likelihood.evaluate_cells(values)

    def compute_expected(rate, t0, t0_range, lapse):
        times = rt[:11] - t0 + np.array([[t0_range / 2], [-t0_range / 2]])
        cumulative = [
            stats.expon.cdf(times, scale=1 / rate),
            DISTRIBUTIONS[UNIFORM].cdf(times),
            stats.gamma.cdf(times, 2, 0.07, 1 / rate),
        ]
        decision = -np.diff(cumulative, axis=1).ravel() / t0_range
        lapse_density = compute_lapse_density(rt) / len(DISTRIBUTIONS)
        return np.log((1 - lapse) * decision + lapse * lapse_density).sum()

    steps = 1e-7 * np.eye(4)
    expected = [compute_expected(*values[0] + h) - compute_expected(*values[0] - h) for h in steps]
    np.testing.assert_allclose(gradient[0], np.array(expected) / 2e-7, rtol=1e-3)


def test_group_does_not_depend_on_refinement_of_other_groups():
    rt = np.linspace(0.21, 0.9, 11)
    values = np.array([[5, 0.3, 0.2, 0.01]])
    kinds = np.array(list(DISTRIBUTIONS))
    joint = build_test_likelihood(np.tile(rt, len(kinds)), kinds.repeat(len(rt)))
    separate = [build_test_likelihood(rt, kind).evaluate_trials(values) for kind in kinds]
    np.testing.assert_array_equal(joint.evaluate_trials(values), np.concatenate(separate))


@pytest.mark.parametrize("seed", range(12))
def test_ddm_matches_dense_quadrature_from_onset_to_far_tail(seed):
    rng = np.random.default_rng(seed)
    threshold = rng.lognormal(0.4, 0.6)
    start_range = threshold * rng.random() * (seed % 3 == 0)
    decision = (rng.normal(0, 4), rng.lognormal(), threshold, rng.uniform(0.1, 0.9), start_range)
    t0_range = np.exp(rng.uniform(-7, 0))
    max_times = np.append(threshold**2 * np.array([1e-3, 0.03, 0.4, 30]), t0_range * 1.001)
    compute_integrand = lambda time: compute_log_density(time, *decision)  # noqa: E731
    integrals = [integrate_log(compute_integrand, max(t - t0_range, 0), t) for t in max_times]
    values = np.array([[*decision, 0.2 + t0_range / 2, t0_range, 0]])
    actual = build_likelihood(DDM_DENSITY, max_times + 0.2).evaluate_trials(values)
    np.testing.assert_allclose(actual, integrals - np.log(t0_range), atol=1e-4, rtol=0)


@pytest.mark.parametrize("t0_range", [1e-300, 1e-9, 1e-6, 1e-4])
def test_narrow_range_approaches_constant_t0(t0_range):
    likelihood = build_likelihood(DDM_DENSITY, np.linspace(0.35, 3, 20))
    values = np.array([[-2, 1, 1.2, 0.5, 0.4, 0.3, 0, 0.01]])
    expected, expected_gradient = likelihood.evaluate_cells(values)
    values[0, -2] = t0_range
    actual, gradient = likelihood.evaluate_cells(values)
    assert actual == pytest.approx(expected, abs=1e-3)
    gradient[0, -2] *= t0_range  # On the log scale, as for the sampler.
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-3, atol=1e-3)


def test_log_likelihood_has_no_jumps_along_t0():
    """The table changes with `t0`, but each step agrees with the integral of the gradient."""
    parameters = {"drift": 2.5, "drift_sd": 1, "threshold": 0.8, "start_range": 0.6, "lapse": 0.01}
    trials = brt.DDM().simulate(200, seed=1, t0=0.3, t0_range=0.15, **parameters)
    likelihood = build_likelihood(DDM_DENSITY, trials["rt"].to_numpy(), trials["response"])
    values = np.array([[2.5, 1, 0.8, 0.5, 0.6, 0.3, 0.15, 0.01]])
    step = 2e-5
    totals = []
    derivatives = []
    for t0 in np.arange(0.28, 0.3, step):
        values[0, -3] = t0
        total, gradient = likelihood.evaluate_cells(values)
        totals.append(total[0])
        derivatives.append(gradient[0, -3])
    expected = np.convolve(derivatives, [step / 2, step / 2], "valid")
    np.testing.assert_allclose(np.diff(totals), expected, atol=2e-3, rtol=0)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("column", range(8))
def test_undefined_value_terminates(column):
    values = np.array([[1, 1, 1, 0.5, 0.4, 0.3, 0.1, 0]] * 3)
    values[:, column] = [np.nan, np.inf, -np.inf]
    rt = np.array([0.1, 0.3, 0.8] * 3)
    observed = Observations(np.arange(3).repeat(3), np.zeros(9, int), rt, 2)
    log_likelihood, _ = AnalyticLikelihood(DDM_DENSITY, observed).evaluate_cells(values)
    assert not np.isfinite(log_likelihood[0])


@pytest.mark.slow
def test_gradient_through_vjp_matches_finite_differences():
    values = {"rate": [20, 8, 5], "threshold": 3, "t0": 0.3, "t0_range": 0.15, "lapse": 0.01}
    trials = brt.PRW().simulate(60, seed=1, **values)
    density = brt.PRW().density(3, set(values))
    likelihood = build_likelihood(density, trials["rt"].to_numpy(), trials["response"], 3)
    # The density has a kink where two thresholds have the same fractional part.
    row, _ = brt.PRW().pack(values | {"threshold": [3.4, 3.2, 3.7]})
    assert_gradient(likelihood, row, only=np.isfinite(row))


def test_closure_without_t0_range_rejects_one():
    likelihood = build_likelihood(DDM_DENSITY, np.array([0.5]), allows_t0_range=False)
    closure = likelihood.bind_units([np.array([0])])
    values = np.array([[1, 1, 1, 0.5, 0.4, 0.3, 0.1, 0]])

    @kernel
    def evaluate(handle, values):
        return evaluate_unit_cells(handle, 0, values, values.copy(), False)

    with pytest.raises(ValueError, match="t0_range is not zero"):
        evaluate(closure.handle, values)
