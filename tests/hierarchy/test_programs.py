import numpy as np
import pytest
from scipy import special

import bayes_rt as brt
from bayes_rt.hierarchy.programs import TracedValues
from bayes_rt.hierarchy.values import compute_cell_values
from tests.hierarchy.support import build_problem, draw_coefficients, draw_group_mean
from tests.support import build_choice_trials, build_ddm_model, compute_central_differences
from tests.tracing.support import run_unit


def build_derived_problem(function):
    parts = tuple(brt.Parameter(name, brt.LOG, brt.Prior(0.0, 1.0)) for name in ("gain", "cap"))
    return build_ddm_model(build_choice_trials(), brt.Derived(function, parts)).problem


def build_subject_program(problem):
    subjects = range(problem.hierarchy.subject_count)
    unit_cells = [np.flatnonzero(problem.matrices.cells.subject == unit) for unit in subjects]
    values = TracedValues(problem.hierarchy, problem.matrices)
    return values.build_program(unit_cells, are_units_items=False), unit_cells


def compute_probit_drift(xp, gain, cap):
    if xp is np:
        return cap * special.erf(gain)
    return cap * xp.erf(gain)


LINK_PRIORS = {"rate": [20, 60], "rate:match": {"mean": 0.5}, "t0": [0.15, 0.4]}
PROBLEMS = {
    "link means": lambda: build_problem(
        "prw", {"threshold": "group", "t0": "group"}, priors=LINK_PRIORS
    ),
    "ratings": lambda: build_problem("ratings"),
    "tva": lambda: build_problem("prw", {"rate": brt.tva("age")}),
    "fixed capacity": lambda: build_problem("prw", {"rate": brt.fixed_capacity()}),
    "spare capacity": lambda: build_problem("prw", {"rate": brt.spare_capacity()}),
    "ebrw": lambda: build_problem("prw", {"rate": brt.ebrw({"age": [20, 30, 40]}, [0, 0, 1])}),
    "list argument": lambda: build_derived_problem(
        lambda xp, gain, cap: xp.min([gain, cap], axis=0)
    ),
    "test of namespace": lambda: build_derived_problem(compute_probit_drift),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_program_matches_numpy_and_finite_differences(name):
    problem = PROBLEMS[name]()
    hierarchy = problem.hierarchy
    coefficients = draw_coefficients(hierarchy, draw_group_mean(hierarchy))
    program, unit_cells = build_subject_program(problem)
    values = compute_cell_values(hierarchy, problem.matrices, coefficients)
    weights = np.random.default_rng(2).normal(size=values.shape)
    expected = compute_central_differences(
        lambda x: (compute_cell_values(hierarchy, problem.matrices, x) * weights).sum(),
        coefficients,
    )
    for unit, cells in enumerate(unit_cells):
        outputs, gradient = run_unit(program, unit, coefficients[unit], grad_outputs=weights[cells])
        np.testing.assert_allclose(outputs, values[cells].ravel(), rtol=1e-12)
        np.testing.assert_allclose(gradient, expected[unit], rtol=1e-4, atol=1e-4)


def test_unsupported_function_raises_with_its_name():
    problem = build_derived_problem(lambda xp, gain, cap: cap * xp.i0(gain))
    with pytest.raises(brt.InputError, match="uses the function 'i0'"):
        build_subject_program(problem)


def test_function_that_couples_subjects_raises():
    problem = build_derived_problem(lambda xp, gain, cap: cap * (gain - gain.mean()))
    with pytest.raises(brt.InputError, match="depend on another subject's"):
        build_subject_program(problem)
