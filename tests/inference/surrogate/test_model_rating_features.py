"""The surrogate's input features for a rating race, which pass through `Family.canonical`."""

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.surrogate.features import Features
from bayes_rt.kernels.observation import T0
from bayes_rt.likelihood.base import Observations
from tests.inference.surrogate.support import FLOAT32_RTOL, build_random_surrogate
from tests.likelihood.support import CELL_COUNT, assert_units_match_trials
from tests.support import compute_central_differences

MODEL_NAME = "ratcliff_starns_2013_confidence"
RESPONSE_COUNT = 6


@pytest.fixture(scope="module")
def problem():
    data = brt.simulate(MODEL_NAME, subjects=1, trials=5, seed=0)
    return brt.Model.from_file(MODEL_NAME, data).problem


def draw_packed_values(problem, rng):
    coefficients = problem.hierarchy.draw_prior(1, rng).select(0).coefficients
    packed = compute_cell_values(problem.hierarchy, problem.matrices, coefficients)[:2]
    slices = problem.family.get_slices(RESPONSE_COUNT)
    packed[:, slices["threshold"]] = [2.0, 1.5, 1.1, 1.3, 1.7, 2.2]
    packed[:, slices["threshold_range"]] = [[0.5], [3.0]]  # The second exceeds the limit.
    return packed


def test_feature_vjp_matches_finite_differences(problem):
    rng = np.random.default_rng(0)
    features = Features(problem)
    packed = draw_packed_values(problem, rng)
    feature_values, compute_vjp = features.compute_with_vjp(packed)
    weights = rng.standard_normal(feature_values.shape)
    expected = compute_central_differences(lambda point: (features(point) * weights).sum(), packed)
    np.testing.assert_allclose(compute_vjp(weights), expected, rtol=1e-4, atol=1e-6)


def test_features_are_invariant_to_common_shift_of_strength_and_criteria(problem):
    features = Features(problem)
    packed = draw_packed_values(problem, np.random.default_rng(0))
    expected, _ = features.compute_with_vjp(packed)
    slices = problem.family.get_slices(RESPONSE_COUNT)
    for name in ("strength", "criteria"):
        packed[:, slices[name]] += 2
    np.testing.assert_allclose(features(packed), expected, atol=1e-12)


def test_traced_features_give_gradient_of_trials(problem):
    rng = np.random.default_rng(0)
    packed = draw_packed_values(problem, rng)[np.arange(CELL_COUNT) % 2]
    packed *= rng.uniform(0.95, 1.05, packed.shape)
    surrogate = build_random_surrogate(problem, packed)
    assert surrogate.features._program is not None
    cell = rng.choice([0, 1, 4, 5, 6], 200)
    rt = packed[:, T0].max() + rng.lognormal(-0.5, 0.5, 200)
    observed = Observations(cell, rng.integers(RESPONSE_COUNT, size=200), rt, RESPONSE_COUNT)
    assert_units_match_trials(surrogate.build_likelihood(observed), observed, packed, FLOAT32_RTOL)
