"""Deduplication of cells that differ only in the order of exchangeable responses."""

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_cell_values


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "max_groups_per_subject"),
    [({"rate": "match"}, 2), ({"rate": "match * angle"}, 6), ({"threshold": "accumulator"}, 16)],
)
def test_deduplication_preserves_trial_log_likelihoods(parameters, max_groups_per_subject):
    subject_count = 2
    trials = brt.simulate("blurton_2020_exp2", subjects=subject_count, trials=150, seed=1)
    problem = brt.Model(brt.PRW(), trials, stimulus="stimulus", parameters=parameters).problem
    coefficients = problem.hierarchy.draw_prior(1, np.random.default_rng(2)).coefficients[0][0]
    values = compute_cell_values(problem.hierarchy, problem.matrices, coefficients)
    actual = problem.build_exact_likelihood(None).evaluate_trials(values)
    expected = problem.build_exact_likelihood(problem.observed).evaluate_trials(values)
    assert len(problem.deduplicated.groups) <= subject_count * max_groups_per_subject
    np.testing.assert_allclose(actual, expected, atol=0.02)
