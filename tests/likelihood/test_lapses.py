"""The consistency of the lapse distribution's density, mass and sampler."""

import numpy as np
import pytest
from scipy import integrate, stats

from bayes_rt.likelihood.lapses import compute_lapse_density, compute_lapse_mass, draw_lapses


def test_total_mass_is_one():
    assert compute_lapse_mass(0, np.inf) == pytest.approx(1)


@pytest.mark.parametrize("limits", [(0, 0.004), (0.004, 0.2), (0.2, 3), (3, 100)])
def test_density_integrates_to_mass(limits):
    integral, _ = integrate.quad(lambda rt: compute_lapse_density(np.array(rt)), *limits)
    assert integral == pytest.approx(compute_lapse_mass(*limits))


def test_draws_match_cdf():
    draws = draw_lapses(20_000, np.random.default_rng(0))
    cdf = np.vectorize(lambda rt: compute_lapse_mass(0, rt))
    assert stats.kstest(draws, cdf).pvalue > 0.001


def test_density_is_high_for_anticipations_and_zero_at_zero():
    anticipation, fast_guess, impossible = compute_lapse_density(np.array([1e-5, 0.2, 0]))
    assert anticipation > fast_guess > impossible == 0
