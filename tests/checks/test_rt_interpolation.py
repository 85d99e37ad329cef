"""The interpolated log likelihood against its evaluation at every trial."""

import numpy as np
import pytest

from bayes_rt.checks.rt_interpolation import interpolate_log_likelihood
from bayes_rt.likelihood.base import Observations

DRAWS = np.arange(200)
RT = np.sort(0.25 + np.random.default_rng(0).wald(0.4, 1.2, 1500))[:, None]
T0 = np.random.default_rng(1).normal(0.25, 0.005, len(DRAWS))


def compute_wald_log_density(rt, t0):
    time = np.maximum(rt - t0, 1e-9)
    return np.logaddexp(-1.5 * np.log(time) - 3.75 * (time - 0.4) ** 2 / time, -6)


def interpolate(rt, expected):
    """Return the result for one cell and response, and the fraction of it that was evaluated."""
    is_evaluated = np.zeros(expected.shape, bool)

    def evaluate(trials, draws):
        is_evaluated[np.ix_(trials, draws)] = True
        return expected[np.ix_(trials, draws)]

    zeros = np.zeros(len(rt), int)
    actual = interpolate_log_likelihood(Observations(zeros, zeros, rt.ravel(), 2), DRAWS, evaluate)
    return actual, is_evaluated.mean()


def test_smooth_density_needs_few_evaluations():
    expected = compute_wald_log_density(RT, T0)
    actual, evaluated_fraction = interpolate(RT, expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=5e-4)
    assert evaluated_fraction < 0.12


IRREGULAR_CASES = {
    "one draw in another mode": compute_wald_log_density(RT, np.where(DRAWS == 7, 0.5, T0)),
    "narrow peak": compute_wald_log_density(RT, T0) + 3 * (np.abs(RT - 0.6) < 0.001),
    "kink": compute_wald_log_density(RT, T0) - np.abs(RT - 2 * T0),
    "impossible in one draw": np.where((DRAWS == 7) & (RT < 0.5), -np.inf, -RT),
}


@pytest.mark.parametrize("name", IRREGULAR_CASES)
def test_irregular_density_stays_accurate(name):
    actual, _ = interpolate(RT, IRREGULAR_CASES[name])
    np.testing.assert_allclose(actual, IRREGULAR_CASES[name], rtol=0, atol=2e-3)


def test_rts_that_differ_by_rounding_error():
    rt = (np.array([0.4, 0.5, 0.9])[:, None] + np.arange(30) * 2e-16).reshape(-1, 1)
    expected = compute_wald_log_density(rt, T0)
    np.testing.assert_allclose(interpolate(rt, expected)[0], expected, rtol=0, atol=1e-3)
