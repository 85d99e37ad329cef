"""The analytic likelihood's closure for one unit at a time."""

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.likelihood.analytic import AnalyticLikelihood
from tests.custom_family import build_exponential_family
from tests.likelihood.support import (
    UNIT_CELLS,
    assert_units_match_trials,
    evaluate_unit,
    simulate_cells,
)

DDM_VALUES = {"drift": 1.0, "threshold": 1.2, "start": 0.45, "t0": 0.3, "lapse": 0.03}
CASES = {
    "ddm": (brt.DDM(), DDM_VALUES),
    "t0_range": (brt.DDM(), DDM_VALUES | {"threshold": 0.6, "t0_range": 0.3}),
    "vjp": (brt.PRW(), {"rate": [20.0, 10.0, 8.0], "threshold": 3.4, "t0": 0.2, "lapse": 0.03}),
    "user": (build_exponential_family(), {"rate": 3.0, "t0": 0.2}),
}


@pytest.mark.parametrize("case", CASES)
def test_units_match_trials(case):
    family, values = CASES[case]
    packed, observed = simulate_cells(family, values)
    likelihood = family.get_likelihood_factory(observed.response_count, set(values))(observed)
    assert_units_match_trials(likelihood, observed, packed)


def test_impossible_trial_affects_only_its_unit():
    packed, observed = simulate_cells(brt.DDM(), DDM_VALUES | {"lapse": 0.0})
    packed[1, -3] = 100.0
    closure = AnalyticLikelihood(brt.DDM().density(2, set()), observed).bind_units(UNIT_CELLS)
    totals = [evaluate_unit(closure, u, packed[cells])[0] for u, cells in enumerate(UNIT_CELLS)]
    assert np.isfinite(totals[:4]).all()
    assert totals[4] == -np.inf


def test_kernel_that_returns_value_raises():
    def return_value(values, groups, time, tables, log_density, derivatives, with_gradient):
        return 1.0

    _, observed = simulate_cells(brt.DDM(), DDM_VALUES)
    with pytest.raises(TypeError, match="return_value returns float64"):
        AnalyticLikelihood(brt.Density(return_value), observed).bind_units(UNIT_CELLS)
