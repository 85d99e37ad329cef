"""The surrogate likelihood with a random network, against SciPy and its own closures."""

from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
from scipy import stats

import bayes_rt as brt
from bayes_rt.kernels.observation import LAPSE, T0
from bayes_rt.likelihood.censoring import ObservationWindow
from bayes_rt.likelihood.lapses import compute_lapse_density, compute_lapse_mass
from bayes_rt.likelihood.tails import TailQuadrature, get_onset
from tests.inference.surrogate.support import FLOAT32_RTOL, build_random_surrogate
from tests.likelihood.support import (
    apply_window,
    assert_units_match_trials,
    evaluate_unit,
    simulate_cells,
)

VALUES = {"drift": 1.0, "threshold": 1.2, "start": 0.45, "t0": 0.3, "t0_range": 0.1, "lapse": 0.03}


class ScaledDDM(brt.DDM):
    """Its canonical form has a condition on the values, which cannot be traced."""

    def canonical(self, packed, response_count):
        factor = 2.0 if (packed[:, 2] > 0).all() else 1.0
        return packed * factor, lambda gradient: gradient * factor


def build_ddm_case(family=None):
    family = family or brt.DDM()
    data = family.simulate(50, seed=0, **VALUES)
    problem = brt.Model(family, data, parameters={"t0_range": "1"}).problem
    packed, observed = simulate_cells(family, VALUES, trial_count=300)
    return build_random_surrogate(problem, packed), packed, observed


def compute_scipy_mixtures(surrogate, packed):
    """Return the weights and the distributions of the RT, [cell, response, component]."""
    log_weight, mean, log_sd = np.split(surrogate.predict_mixtures(packed), 3, axis=-1)
    onset = get_onset(packed)[:, None, None]
    return np.exp(log_weight), stats.lognorm(np.exp(log_sd), onset, np.exp(mean))


@pytest.mark.parametrize("lapse", [0.0, 0.03])
def test_trials_match_scipy(lapse):
    surrogate, packed, observed = build_ddm_case()
    packed[:, T0] += 0.1  # Some RTs precede the onset.
    packed[:, LAPSE] = lapse
    weights, distributions = compute_scipy_mixtures(surrogate, packed)
    densities = (weights * distributions.pdf(observed.rt[:, None, None, None])).sum(axis=-1)
    density = densities[np.arange(len(observed)), observed.cell, observed.response]
    assert (density == 0).any()
    expected = (1 - lapse) * density + lapse * compute_lapse_density(observed.rt) / 2
    actual = surrogate.build_likelihood(observed).evaluate_trials(packed)
    np.testing.assert_allclose(np.exp(actual), expected, rtol=1e-7)


def test_tails_match_scipy():
    surrogate, packed, observed = build_ddm_case()
    weights, distributions = compute_scipy_mixtures(surrogate, packed)
    tails = TailQuadrature(surrogate.build_likelihood, 2)
    for time in (0.0, 0.7):
        survival = (weights * distributions.sf(time)).sum(axis=-1)
        np.testing.assert_allclose(tails.compute_survival(packed, time), survival, rtol=1e-10)

    window = ObservationWindow(deadline=0.7)
    observed = apply_window(observed, window)
    lapse = packed[:, LAPSE]
    expected = (1 - lapse) * survival.sum(axis=1) + lapse * compute_lapse_mass(0.7, np.inf)
    actual = window.apply(surrogate.build_likelihood, observed).evaluate_trials(packed)
    is_missed = observed.response < 0
    np.testing.assert_allclose(np.exp(actual[is_missed]), expected[observed.cell[is_missed]])


@pytest.mark.parametrize(
    "window",
    [
        ObservationWindow(),
        ObservationWindow(lower_limit=0.35, deadline=0.8),
        ObservationWindow(lower_limit=0.6, upper_limit=0.7),
    ],
)
def test_units_match_trials(window):
    surrogate, packed, observed = build_ddm_case()
    observed = apply_window(observed, window)
    likelihood = window.apply(surrogate.build_likelihood, observed)
    assert_units_match_trials(likelihood, observed, packed, FLOAT32_RTOL)
    copy = cloudpickle.loads(cloudpickle.dumps(likelihood))
    np.testing.assert_array_equal(copy.evaluate_trials(packed), likelihood.evaluate_trials(packed))


@pytest.mark.slow
def test_units_match_trials_with_untraceable_features():
    surrogate, packed, observed = build_ddm_case(ScaledDDM())
    assert surrogate.features._program is None
    assert_units_match_trials(surrogate.build_likelihood(observed), observed, packed, FLOAT32_RTOL)


@pytest.mark.parametrize("cell_count", range(1, 15))
def test_unit_of_any_size_matches_single_cells(cell_count):
    """The network takes its rows in blocks of 2, 4 and 6."""
    surrogate, packed, observed = build_ddm_case()
    packed = packed[0] * np.random.default_rng(0).uniform(0.95, 1.05, (cell_count, packed.shape[1]))
    likelihood = surrogate.build_likelihood(
        replace(observed, cell=np.arange(len(observed)) % cell_count)
    )
    total, gradient = evaluate_unit(likelihood.bind_units([np.arange(cell_count)]), 0, packed)
    expected_totals, expected_gradient = likelihood.evaluate_cells(packed)
    assert total == pytest.approx(expected_totals.sum(), rel=1e-12)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-10)
