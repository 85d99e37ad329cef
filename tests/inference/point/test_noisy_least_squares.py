"""Fit a shifted lognormal to binned RTs by simulation, as for a family without a density."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.stats import norm

from bayes_rt.inference.point.noisy_least_squares import minimise_noisy_least_squares
from bayes_rt.utils.statistics import compute_deviance_residuals

TRUE_POSITION = np.array([0.3, -1.2, -0.7])
"""The shift, and the mean and log SD of log time."""
INITIAL_POSITION = np.array([0.15, -0.6, -0.4])
SCALE = np.array([0.1, 0.5, 0.5])
BOUNDS = (INITIAL_POSITION - 5 * SCALE, INITIAL_POSITION + 5 * SCALE)
PROBABILITIES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
TRIAL_COUNT = 1000
OBSERVED_COUNTS = TRIAL_COUNT * np.diff(PROBABILITIES, prepend=0, append=1)


def compute_rt(position, z):
    shift, mean, log_sd = position
    return shift + np.exp(mean + np.exp(log_sd) * z)


EDGES = compute_rt(TRUE_POSITION, norm.ppf(PROBABILITIES))


def simulate_residuals(z, position):
    """With common random numbers `z`, the residuals are a step function of `position`."""
    counts = np.bincount(np.searchsorted(EDGES, compute_rt(position, z)), minlength=6) + 0.25
    return compute_deviance_residuals(OBSERVED_COUNTS, TRIAL_COUNT * counts / counts.sum())


def compute_exact_cost(position):
    shift, mean, log_sd = position
    cdf = norm.cdf(np.log(EDGES - shift), mean, np.exp(log_sd))
    expected_counts = TRIAL_COUNT * np.diff(cdf, prepend=0, append=1)
    return (compute_deviance_residuals(OBSERVED_COUNTS, expected_counts) ** 2).sum()


@pytest.mark.parametrize("seed", range(5))
def test_optimum_is_found_where_scipy_defaults_stall(seed):
    z = np.random.default_rng(seed).standard_normal(20_000)
    compute_residuals = partial(simulate_residuals, z)

    # SciPy's finite differences move no trial across an edge, so its Jacobian is 0.
    scipy_result = least_squares(compute_residuals, INITIAL_POSITION, bounds=BOUNDS, x_scale=SCALE)
    assert scipy_result.success
    assert compute_exact_cost(scipy_result.x) > 100

    noise_norm = np.sqrt(len(OBSERVED_COUNTS) * TRIAL_COUNT / 5000)
    _, position = minimise_noisy_least_squares(
        compute_residuals,
        partial(simulate_residuals, z[:5000]),
        noise_norm,
        INITIAL_POSITION,
        SCALE,
        BOUNDS,
    )
    # The minimum is 0, and a difference of 1 in G-squared is one standard error.
    assert compute_exact_cost(position) < 1
