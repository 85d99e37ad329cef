import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.abc import summaries
from bayes_rt.inference.abc.trial_grid import TrialGrid
from tests.support import build_rating_model


def test_tilt_of_linear_log_ratio_is_its_slope():
    rng = np.random.default_rng(0)
    z = summaries._whiten_draws(rng.standard_normal((300, 4)))
    slopes = rng.normal(0, 5, (10, 4)).astype(np.float32)
    np.testing.assert_allclose(summaries.solve_tilts(slopes @ z.T + 7, z), slopes, atol=1e-3)


def test_tilt_restores_the_mean_when_a_mode_is_excluded():
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((500, 2))
    draws[:25, 0] += 10
    z = summaries._whiten_draws(draws)
    log_ratios = np.where(np.arange(500) < 25, -60, 0).astype(np.float32)[None]
    tilts = summaries.solve_tilts(log_ratios, z)
    weights = softmax(summaries._NONLINEAR_EXPONENT * (log_ratios - tilts @ z.T), axis=1)
    np.testing.assert_allclose(weights @ z, 0, atol=0.02)


def test_constant_coefficient_has_zero_summary():
    rng = np.random.default_rng(0)
    z = summaries._whiten_draws(np.column_stack([rng.standard_normal(200), np.ones(200)]))
    tilts = summaries.solve_tilts(rng.standard_normal((3, 200), np.float32), z)
    assert np.isfinite(tilts).all()
    assert not tilts[:, 1].any()


def build_ddm_model(trials, **arguments):
    return brt.Model(brt.DDM(), trials, stimulus="stimulus", **arguments)


def build_deadline_model(trials):
    is_missed = trials["rt"] > 0.6
    trials = trials.assign(
        rt=trials["rt"].mask(is_missed), response=trials["response"].mask(is_missed)
    )
    return build_ddm_model(trials, deadline=0.6)


def build_untimed_model(_):
    ratings = np.random.default_rng(0).integers(1, 5, 200)
    return build_rating_model(pd.DataFrame({"rating": ratings}))


@pytest.mark.parametrize(
    "build_model", [build_ddm_model, build_deadline_model, build_untimed_model]
)
def test_counts_reproduce_the_log_likelihood(two_choice_trials, build_model):
    problem = build_model(two_choice_trials).problem
    observed = problem.deduplicated
    grid = TrialGrid(problem)
    counts = grid.count_trials(observed.rt[None], observed.response[None])[0]
    coefficients = problem.compute_initial_coefficients()
    values = compute_cell_values(problem.hierarchy, problem.matrices, coefficients)
    log_density = problem.build_exact_likelihood(grid.build_points()).evaluate_trials(values)
    expected = problem.build_exact_likelihood().evaluate_trials(values).mean()
    assert counts.sum() == pytest.approx(len(observed))
    actual = np.average(log_density[counts > 0], weights=counts[counts > 0])
    assert actual == pytest.approx(expected, abs=2e-3)
