import pickle
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from numba.core import event

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.targets.trial import TrialTarget
from tests.support import (
    build_choice_trials,
    build_ddm_model,
    build_prw_model,
    build_rating_model,
    compute_central_differences,
    simulate_rating_trials,
    simulate_two_choice_trials,
)

pytestmark = pytest.mark.slow  # The kernels compile at the first call.


def build_word_trials():
    """Return trials of 5 words, in random order. One subject lacks one word."""
    trials = build_choice_trials().sample(frac=1, random_state=0)
    trials["word"] = [f"w{index % 5}" for index in range(len(trials))]
    trials["contrast"] = np.arange(len(trials)) % 4 / 4
    return trials[(trials["subject"] != "s2") | (trials["word"] != "w1")]


def build_derived_model():
    parts = (
        brt.Parameter("gain", brt.LOG, brt.Prior(0.5, 0.5)),
        brt.Parameter("exponent", brt.LOG, brt.Prior(0.0, 0.3)),
    )
    drift = brt.Derived(
        lambda xp, gain, exponent, contrast: gain * xp.tanh(contrast**exponent),
        parts,
        columns={"contrast": "contrast"},
    )
    return build_ddm_model(build_word_trials(), drift)


def build_counter_model():
    trials = build_choice_trials().drop(columns="rt")
    trials["exposure"] = np.where(trials["condition"] == "easy", 0.08, 0.02)
    return brt.Model(brt.PoissonCounter(), trials, stimulus="stimulus", exposure="exposure")


def build_rating_family_model(family):
    return build_rating_model(simulate_rating_trials(), family, parameters={"strength": "item"})


MODELS = {
    "ddm": lambda: build_ddm_model(build_choice_trials()),
    "ddm with limits": lambda: build_ddm_model(build_choice_trials(), rt_limits=(0.35, 1.0)),
    "ddm with items": lambda: build_ddm_model(
        build_word_trials(), "condition + (condition | word)"
    ),
    "derived": build_derived_model,
    "prw": lambda: brt.Model(brt.PRW(), simulate_two_choice_trials(3, 5), stimulus="stimulus"),
    "prw with items": lambda: build_prw_model(
        build_word_trials(), parameters={"rate": "match + (1 | word)", "threshold": "1"}
    ),
    "sdt": lambda: build_rating_family_model(brt.SDT()),
    "dual process": lambda: build_rating_family_model(brt.DualProcess(lures={"item": "new"})),
    "counter": build_counter_model,
}


def build_target(name):
    """Return a target that is conditioned on random item effects, and random coefficients."""
    problem = MODELS[name]().problem
    target = TrialTarget(problem, problem.exact_density)
    rng = np.random.default_rng(0)
    coefficients = problem.compute_initial_coefficients()
    coefficients += rng.normal(0, 0.05, coefficients.shape)
    if problem.hierarchy.items:
        target = target.condition_on_items(rng.normal(0, 0.2, target.crossed_coefficients.shape))
    return target, coefficients


def evaluate_trials(target, coefficients, item_effects):
    problem = target.problem
    item_effects = item_effects if item_effects.size else None
    values = compute_cell_values(problem.hierarchy, problem.matrices, coefficients, item_effects)
    return target.likelihood.evaluate_trials(values)


def assert_matches_trials(target, coefficients, compute_terms, trial_unit):
    log_likelihood, gradient = target.value_and_gradient(coefficients)
    assert np.isfinite(log_likelihood).all()
    expected = np.bincount(trial_unit, compute_terms(coefficients))
    np.testing.assert_allclose(log_likelihood, expected, rtol=1e-9)
    np.testing.assert_allclose(target.log_likelihood(coefficients), expected, rtol=1e-9)
    # An offset of 1 keeps the relative step from vanishing at a coefficient near zero.
    differences = compute_central_differences(
        lambda offset: compute_terms(coefficients + offset - 1).sum(), np.ones(coefficients.shape)
    )
    np.testing.assert_allclose(gradient, differences, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("name", MODELS)
def test_subjects_match_numpy_and_finite_differences(name):
    target, coefficients = build_target(name)
    assert_matches_trials(
        target,
        coefficients,
        lambda x: evaluate_trials(target, x, target.crossed_coefficients),
        target.problem.trial_subject,
    )


@pytest.mark.parametrize("name", ["ddm with items", "prw with items"])
def test_items_match_numpy_and_finite_differences(name):
    target, coefficients = build_target(name)
    assert_matches_trials(
        target.for_items(coefficients),
        target.crossed_coefficients,
        lambda effects: evaluate_trials(target, coefficients, effects),
        target.problem.matrices.item[target.problem.observed.cell],
    )


@pytest.mark.parametrize("are_units_items", [False, True])
def test_score_vectors_sum_to_gradient(are_units_items, monkeypatch):
    monkeypatch.setattr("bayes_rt.inference.targets.trial._MAX_BATCH_CELL_COUNT", 150)
    target, coefficients = build_target("ddm with items")
    if are_units_items:
        target, coefficients = target.for_items(coefficients), target.crossed_coefficients
    scores = target.compute_score_vectors(coefficients, np.eye(coefficients.shape[1]))
    actual = [scores[:, indices].sum(axis=1) for indices in target.trial_indices]
    np.testing.assert_allclose(actual, target.value_and_gradient(coefficients)[1], atol=0.01)


def test_conditioned_copies_share_one_closure():
    target, coefficients = build_target("ddm with items")
    other = target.condition_on_items(2 * target.crossed_coefficients)
    assert other.closure is target.closure
    assert other.for_items(coefficients).closure is target.for_items(coefficients + 1).closure
    assert (other.log_likelihood(coefficients) != target.log_likelihood(coefficients)).all()


def test_new_likelihood_applies_to_subjects_and_items():
    target, coefficients = build_target("ddm with items")
    effects = target.crossed_coefficients
    original = target.for_items(coefficients).log_likelihood(effects).sum()
    density = target.problem.exact_density
    changed = target.with_likelihood(lambda observed: density(observed.take(observed.rt > 0.5)))
    expected = evaluate_trials(target, coefficients, effects)[target.observed.rt > 0.5].sum()
    assert changed.log_likelihood(coefficients).sum() == pytest.approx(expected)
    assert changed.for_items(coefficients).log_likelihood(effects).sum() == pytest.approx(expected)
    assert target.log_likelihood(coefficients).sum() == pytest.approx(original)


@pytest.mark.parametrize("name", ["ddm with items", "counter"])
def test_unpickled_target_binds_new_closure(name):
    target, coefficients = build_target(name)
    expected = target.value_and_gradient(coefficients)
    restored = pickle.loads(cloudpickle.dumps(target))
    assert restored.closure is not target.closure
    np.testing.assert_equal(restored.value_and_gradient(coefficients), expected)


@pytest.mark.parametrize("name", ["ddm with items", "counter"])
def test_threads_evaluate_same_units_at_once(name):
    target, coefficients = build_target(name)
    points = [coefficients * scale for scale in np.linspace(1, 1.1, 200)]
    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(target.value_and_gradient, points))
    np.testing.assert_equal(actual, list(map(target.value_and_gradient, points)))


def test_non_finite_subject_has_zero_gradient_and_leaves_others_intact():
    target, coefficients = build_target("ddm")
    expected, _ = target.value_and_gradient(coefficients)
    coefficients[1, 0] = np.nan
    expected[1] = -np.inf
    log_likelihood, gradient = target.value_and_gradient(coefficients)
    np.testing.assert_array_equal(log_likelihood, expected)
    np.testing.assert_array_equal(gradient.any(axis=1), [True, False, True])


def test_coefficients_of_wrong_shape_raise():
    target, coefficients = build_target("ddm with items")
    with pytest.raises(ValueError, match="has the shape"):
        target.log_likelihood(coefficients[:, 1:])
    with pytest.raises(ValueError, match="has the shape"):
        target.condition_on_items(target.crossed_coefficients[1:])


def test_new_design_compiles_nothing():
    target, coefficients = build_target("ddm")
    target.value_and_gradient(coefficients)
    others = [build_target(name) for name in ("derived", "ddm with items")]
    with event.install_recorder("numba:compile") as recorder:
        for target, coefficients in others:
            target.value_and_gradient(coefficients)
            target.log_likelihood(np.asfortranarray(coefficients))
        target.for_items(coefficients).value_and_gradient(target.crossed_coefficients)
    assert not recorder.buffer
