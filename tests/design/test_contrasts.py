import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_cell_values
from tests.support import build_choice_trials, build_ddm_model, build_prw_model


def compute_values_by_trial(model):
    """Return each trial's parameter values at fixed, distinct group coefficients."""
    problem = model.problem
    hierarchy = problem.hierarchy
    coefficients = hierarchy.compute_means(np.linspace(0.1, 0.9, len(hierarchy.group_coefficients)))
    return compute_cell_values(hierarchy, problem.matrices, coefficients)[problem.observed.cell]


@pytest.mark.slow
@settings(max_examples=10)
@given(st.permutations(range(144)))
def test_coefficients_do_not_depend_on_row_order(order):
    trials = build_choice_trials()
    trials["block"] = np.tile(["c", "a", "b"], 48)
    trials["soa"] = np.tile([0.1, 0.1, 0.25, 0.8], 36)
    trials["group"] = np.where(trials["subject"] == "s1", "young", "old")
    parameters = {"rate": "accumulator * condition + block", "threshold": "soa", "lapse": "group"}
    original = brt.Model(brt.PRW(), trials, stimulus="stimulus", parameters=parameters)
    shuffled = brt.Model(brt.PRW(), trials.iloc[order], stimulus="stimulus", parameters=parameters)
    assert original.problem.hierarchy.get_coords([]) == shuffled.problem.hierarchy.get_coords([])
    np.testing.assert_allclose(
        compute_values_by_trial(shuffled), compute_values_by_trial(original)[order]
    )


@pytest.mark.parametrize(("formula", "transform"), [("soa", np.asarray), ("log(soa)", np.log)])
def test_slope_is_standardised_over_trials(formula, transform):
    trials = build_choice_trials()
    trials["soa"] = np.tile([0.5, 0.5, 0.5, 0.5, 4.5, 20.5], 24)
    values = transform(trials["soa"].to_numpy())
    description = str(build_ddm_model(trials, formula))
    assert f"slope per SD ({values.std():.3g}) around {values.mean():.3g}" in description


def test_integer_codes_used_as_a_slope_warn(two_choice_trials):
    with pytest.warns(UserWarning, match=r"write C\(age\)"):
        model = build_prw_model(two_choice_trials, parameters={"t0": "age"})
    assert "age: slope" in str(model)
    assert "age: factor" in str(build_prw_model(two_choice_trials, parameters={"t0": "C(age)"}))
