from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.execution.settings import Settings
from bayes_rt.inference.abc.backend import count_particles, sample_abc
from bayes_rt.inference.context import open_run_context
from bayes_rt.kernels.observation import T0
from tests.support import build_prw_model


def compute_largest_shift(actual, expected):
    """Return the largest difference of means over draws, in the SDs of `expected`."""
    return np.abs((actual.mean((0, 1)) - expected.mean((0, 1))) / expected.std((0, 1))).max()


def simulate_misspecified_trials(subject_count):
    """Simulate variability in drift and non-decision time, which the default DDM lacks."""
    rng = np.random.default_rng(0)
    tables = []
    for subject in range(subject_count):
        values = {
            "threshold": rng.lognormal(np.log(1.1), 0.05),
            "t0": rng.lognormal(np.log(0.35), 0.03),
            "t0_range": 0.25,
            "drift_sd": 1.0,
        }
        drift = rng.normal(2.0, 0.2)
        for stimulus, sign in enumerate((-1, 1)):
            table = brt.DDM().simulate(100, rng.integers(2**31), drift=sign * drift, **values)
            tables.append(table.assign(subject=subject, stimulus=stimulus))
    return pd.concat(tables)


@pytest.mark.slow
def test_misspecified_posterior_agrees_with_nuts():
    model = brt.Model(brt.DDM(), simulate_misspecified_trials(6), stimulus="stimulus")
    fit = model.fit("abc", seed=1, simulations=6_000_000, progress=False)
    actual = fit.posterior.draws
    expected = model.fit(seed=2, progress=False).posterior.draws
    assert fit.converged, fit.verdict
    assert compute_largest_shift(actual.group_mean, expected.group_mean) < 0.5
    assert compute_largest_shift(actual.group_sd, expected.group_sd) < 0.5
    sd_ratios = actual.group_mean.std((0, 1)) / expected.group_mean.std((0, 1))
    assert sd_ratios.min() > 0.7 and sd_ratios.max() < 1.5
    assert "regression adjustment" in str(fit.verdict)
    assert "sequential ABC" in fit.methods()


class ShiftedLikelihood:
    """A wrong auxiliary likelihood, whose non-decision time is too long by `SHIFT` seconds."""

    SHIFT = 0.02

    def __init__(self, likelihood):
        self._likelihood = likelihood

    def evaluate_trials(self, values):
        shifted = values.copy()
        shifted[:, T0] += self.SHIFT
        return self._likelihood.evaluate_trials(shifted)


@pytest.mark.slow
def test_wrong_auxiliary_likelihood_does_not_bias_posterior():
    trials = brt.DDM().simulate(300, seed=0, drift=1.0, threshold=1.5, t0=0.3)
    model = brt.Model(brt.DDM(), trials, parameters={"start": 0.5, "lapse": 0.01})
    problem = model.problem
    expected = model.fit(seed=1, progress=False).posterior.draws
    wrong_coefficients = expected.coefficients.copy()
    t0_index = problem.hierarchy.find_intercept("t0")
    wrong_t0 = np.exp(wrong_coefficients[..., t0_index]) - ShiftedLikelihood.SHIFT
    wrong_coefficients[..., t0_index] = np.log(wrong_t0)
    assert compute_largest_shift(wrong_coefficients, expected.coefficients) > 2

    with open_run_context(Settings(seed=1, progress=False), lambda _: True) as context:
        actual = sample_abc(
            problem,
            lambda observed: ShiftedLikelihood(problem.exact_density(observed)),
            replace(expected, coefficients=wrong_coefficients),
            4000,
            context,
        )
    assert compute_largest_shift(actual.coefficients, expected.coefficients) < 0.5


def test_insufficient_budget_raises_with_required_value(two_choice_trials):
    model = build_prw_model(two_choice_trials)
    with pytest.raises(brt.InputError, match="at least simulations=1536000"):
        model.fit("abc", seed=1, simulations=1_000_000, progress=False)


def test_budget_is_the_number_of_simulated_trials(two_choice_trials):
    problem = build_prw_model(two_choice_trials).problem
    assert count_particles(problem, 5000 * len(two_choice_trials)) == 5000
