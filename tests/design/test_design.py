import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_cell_values
from tests.support import build_prw_model

FORMULA_TOKENS = ["level", "group", "match", "C(", *"+*:-/()01~.`^ {'"]


def compute_log_likelihoods(model):
    """Return each trial's log likelihood at a seeded draw from the prior."""
    problem = model.problem
    coefficients = problem.hierarchy.draw_prior(1, np.random.default_rng(0)).coefficients[0, 0]
    values = compute_cell_values(problem.hierarchy, problem.matrices, coefficients)
    return problem.build_exact_likelihood().evaluate_trials(values)


@pytest.mark.filterwarnings(r"ignore:.*C\(age\)")
def test_likelihood_does_not_depend_on_level_names_or_units(two_choice_trials):
    parameters = {"t0": "age + group"}
    recoded_trials = two_choice_trials.replace({"easy": "a", "hard": "z", "old": "1st"})
    recoded_trials["age"] = two_choice_trials["age"] * 12 + 5
    recoded_trials["rt"] = two_choice_trials["rt"] * 1000
    actual = compute_log_likelihoods(build_prw_model(recoded_trials, parameters=parameters))
    expected = compute_log_likelihoods(build_prw_model(two_choice_trials, parameters=parameters))
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def test_nested_factors_lose_only_dependent_columns(two_choice_trials):
    trials = two_choice_trials.assign(
        kind=two_choice_trials["level"] + two_choice_trials["stimulus"]
    )
    model = build_prw_model(trials, parameters={"rate": "match * kind + accumulator"})
    parameters = [coefficient.parameter for coefficient in model.problem.hierarchy.coefficients]
    assert parameters.count("rate") == 8


def test_nested_between_subject_factors_lose_only_dependent_columns(two_choice_trials):
    hierarchy = build_prw_model(
        two_choice_trials, parameters={"t0": "group + C(age)"}
    ).problem.hierarchy
    coefficient_indices = [member.coefficient_index for member in hierarchy.group_coefficients]
    assert coefficient_indices.count(hierarchy.find_intercept("t0")) == hierarchy.subject_count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"parameters": {"treshold": "level"}}, "Did you mean 'threshold'"),
        ({"parameters": {"t0": "levle"}}, "Did you mean 'level'"),
        ({"parameters": {"threshold": "match"}}, "does not know the correct response"),
        ({"parameters": {"t0": "accumulator"}}, "one value for all accumulators"),
        ({"parameters": {"threshold": "accumulator", "start": "1"}}, "only the sum"),
        ({"parameters": {"t0": "level + copy"}}, "cannot identify 'copy'"),
        ({"parameters": {"rate": None}}, "cannot be switched off"),
        ({"parameters": {"t0": "rt"}}, "what the model predicts"),
        ({"parameters": {"t0": "(1 | subject)"}}, "already varies by subject"),
        ({"parameters": {"t0": "(level + group)**99999"}}, "at most 4"),
        ({"parameters": {"t0": "*".join("abcdefghijklmnopqrstuvwxyz")}}, "limit is 8"),
        ({"responses": ["left", "up"]}, "'right' is not among"),
    ],
)
def test_invalid_design_raises(two_choice_trials, arguments, message):
    trials = two_choice_trials.assign(copy=two_choice_trials["level"])
    with pytest.raises(brt.InputError, match=message):
        build_prw_model(trials, **arguments)


@given(st.lists(st.sampled_from(FORMULA_TOKENS), max_size=7).map("".join))
def test_any_formula_gives_a_finite_likelihood_or_an_input_error(two_choice_trials, formula):
    with contextlib.suppress(brt.InputError):
        model = build_prw_model(two_choice_trials[::15], parameters={"rate": formula})
        assert np.isfinite(compute_log_likelihoods(model)).all()
