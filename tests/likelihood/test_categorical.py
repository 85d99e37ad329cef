import pickle

import cloudpickle
import numpy as np
import pytest

import bayes_rt as brt
from tests.likelihood.support import (
    UNIT_CELLS,
    assert_units_match_trials,
    evaluate_unit,
    simulate_cells,
)

pytestmark = pytest.mark.slow  # The kernels compile at the first call.

RATING_VALUES = {"strength": 0.8, "strength_sd": 1.3, "criteria": [-0.5, 0.3, 1.0, 1.8]}
COUNTER_VALUES = {"rate": [30, 12, 8], "exposure": 0.08, "guess": [0.2, 0.3, 0.1], "min_count": 2.4}
FILTER_VALUES = {"encoding_rate": 90, "transient": 0.03, "transient_rate": 70, "rate_scale": 4}
CASES = {
    "sdt": (brt.SDT(), RATING_VALUES),
    "dual process": (brt.DualProcess(), RATING_VALUES | {"recollection": 0.3}),
    "counter": (brt.PoissonCounter(), COUNTER_VALUES),
    "filtered counter": (brt.PoissonCounter(), COUNTER_VALUES | FILTER_VALUES),
    "more counters than lanes": (
        brt.PoissonCounter(),
        COUNTER_VALUES | {"rate": np.linspace(5, 30, 9), "guess": np.full(9, 0.1)},
    ),
}


def build_likelihood(case, monkeypatch=None):
    family, values = CASES[case]
    if monkeypatch:  # So that every column has a derivative to compare.
        monkeypatch.setattr(type(family), "constant_parameters", ())
    packed, observed = simulate_cells(family, values)
    factory = family.get_likelihood_factory(observed.response_count, set(values))
    return factory(observed), observed, packed


@pytest.mark.parametrize("case", CASES)
def test_units_match_numpy_and_finite_differences(case, monkeypatch):
    likelihood, observed, values = build_likelihood(case, monkeypatch)
    assert_units_match_trials(likelihood, observed, values, gradient_tol=1e-7)
    terms = likelihood.evaluate_trials(values) * observed.weights
    expected = np.bincount(observed.cell, terms)
    np.testing.assert_allclose(likelihood.evaluate_cells(values)[0], expected, rtol=1e-10)


def test_constant_and_inactive_parameters_have_zero_gradient():
    likelihood, _, values = build_likelihood("counter")
    gradient = brt.PoissonCounter().unpack(likelihood.evaluate_cells(values)[1], 3)
    assert gradient["rate"].any()
    assert not gradient["exposure"].any()
    assert not gradient["transient"].any()


def test_unobserved_outcome_of_probability_zero_keeps_result_finite():
    likelihood, _, values = build_likelihood("sdt")  # No trial lacks a response.
    total, gradient = evaluate_unit(likelihood.bind_units(UNIT_CELLS), 0, values[UNIT_CELLS[0]])
    assert np.isfinite(total + gradient.sum())


def test_unpickled_likelihood_binds_its_calls_again():
    likelihood, _, values = build_likelihood("counter")
    expected = likelihood.evaluate_cells(values)
    payload = cloudpickle.dumps(likelihood)
    del likelihood
    np.testing.assert_equal(pickle.loads(payload).evaluate_cells(values), expected)
