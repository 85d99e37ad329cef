"""The compiled R-hat and ESS against ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayes_rt.kernels.diagnostics import compute_diagnostics

AXES = {"chain_axis": 0, "draw_axis": 1}


def simulate_draws(chain_count, draw_count):
    """Return antithetic to nearly stuck chains, also with ties, offsets and unequal scales."""
    rng = np.random.default_rng(draw_count)
    noise = rng.normal(size=(5, chain_count, draw_count))
    correlations = (-0.9, 0.0, 0.5, 0.95, 0.999)
    series = [lfilter([1], [1, -rho], x) for rho, x in zip(correlations, noise, strict=True)]
    draws = np.stack(series, axis=-1)
    chain = np.arange(chain_count)[:, None, None]
    repeated = draws[:, np.sort(rng.integers(draw_count, size=draw_count))]
    variants = [draws, repeated, draws.round(), draws + chain, np.exp(draws / 9) * (1 + chain)]
    return np.concatenate(variants, axis=-1)


@pytest.mark.parametrize("chain_count", [1, 2, 4])
@pytest.mark.parametrize("draw_count", [4, 5, 11, 21, 100, 667, 1500])
def test_ess_equals_arviz(chain_count, draw_count):
    draws = simulate_draws(chain_count, draw_count)
    actual = compute_diagnostics(draws)
    expected_tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **AXES)
    np.testing.assert_allclose(actual.ess_bulk, array_stats.ess(draws, **AXES), rtol=1e-9)
    np.testing.assert_allclose(actual.ess_tail, expected_tail, rtol=1e-9)


@pytest.mark.parametrize("chain_count", [2, 4])
@pytest.mark.parametrize("draw_count", [11, 21, 100, 667, 1500])
def test_r_hat_equals_arviz(chain_count, draw_count):
    draws = simulate_draws(chain_count, draw_count)
    expected = array_stats.rhat(draws, **AXES)
    np.testing.assert_allclose(compute_diagnostics(draws).r_hat, expected, rtol=1e-12)


def test_r_hat_treats_one_chain_as_two():
    draws = simulate_draws(1, 201)
    expected = array_stats.rhat(draws[0, :200].reshape(2, 100, -1), **AXES)
    np.testing.assert_allclose(compute_diagnostics(draws).r_hat, expected, rtol=1e-12)


def test_chains_stuck_at_different_values_fail():
    draws = np.broadcast_to(np.arange(4.0)[:, None, None], (4, 100, 1))
    actual = compute_diagnostics(draws)
    assert actual.r_hat[0] > 1e6
    assert actual.ess_bulk == pytest.approx(array_stats.ess(draws, **AXES))


def test_nan_affects_only_its_quantity():
    draws = simulate_draws(2, 50)
    expected = np.array(compute_diagnostics(draws))
    draws[1, 7, 3] = np.nan
    expected[:, 3] = np.nan
    np.testing.assert_array_equal(compute_diagnostics(draws), expected)


def test_three_draws_give_nan():
    assert np.isnan(compute_diagnostics(simulate_draws(4, 3))).all()
