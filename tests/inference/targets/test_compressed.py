import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.approximation import laplace
from bayes_rt.inference.approximation.whitening import Whitening
from bayes_rt.inference.targets.base import WARMUP_TOLERANCE_FACTOR
from bayes_rt.inference.targets.compressed import CompressedTarget, build_exact_target
from bayes_rt.inference.targets.trial import TrialTarget
from tests.support import build_prw_model, compute_central_differences, simulate_two_choice_trials

pytestmark = pytest.mark.slow  # Every target compiles a PyTensor graph.


def draw_from_laplace_approximation(target, draw_count=20):
    initial_coefficients = target.problem.compute_initial_coefficients()
    estimate = laplace.estimate_em(target, initial_coefficients, iteration_count=8)
    group = target.hyperparameters.pack(estimate.group_mean, estimate.group_sd)
    population = target.hyperparameters.get_population(group)
    table = estimate.gaussian.to_table(target.pooling.is_varying)
    whitening = Whitening(table, population, estimate.coefficients)
    z = np.random.default_rng(0).standard_normal(
        (draw_count, *whitening.to_z(whitening.mode).shape)
    )
    coefficients = np.array([[whitening.to_coefficients(draw) for draw in z]])
    empty = coefficients[..., 0, :0]
    return Draws(coefficients, group_mean=empty, group_sd=empty)


def compute_errors(target, draws):
    """Return the log likelihood minus that of the uncompressed trials, as [draw, subject]."""
    exact = TrialTarget(target.problem, target.likelihood_factory)
    return np.array(
        [
            target.value_and_gradient(coefficients)[0] - exact.value_and_gradient(coefficients)[0]
            for coefficients in draws.coefficients[0]
        ]
    )


def build_deadline_model(data, deadline=0.9):
    response = data["response"].where(data["rt"] < deadline)
    censored = data.assign(response=response, rt=data["rt"].clip(0, deadline))
    return build_prw_model(censored, deadline=deadline)


@pytest.mark.parametrize(
    "build_model",
    [
        build_prw_model,
        lambda data: build_prw_model(data, rt_limits=(0.35, 1.0)),
        build_deadline_model,
        lambda data: brt.Model(brt.DDM(), data, stimulus="stimulus"),
    ],
    ids=["plain", "limits", "deadline", "sharp onset"],
)
def test_nodes_reproduce_log_likelihood_gradient_and_information(build_model):
    problem = build_model(simulate_two_choice_trials(2, 300)).problem
    target = build_exact_target(problem)
    draws = draw_from_laplace_approximation(target)
    target = target.refine(draws)
    assert len(target.observed) < len(problem.observed) / 3
    assert target.observed.weights.sum() == pytest.approx(len(problem.observed))
    assert np.abs(compute_errors(target, draws)).max() < 0.05

    coefficients = draws.coefficients[0, 0]
    _, gradient = target.value_and_gradient(coefficients)
    expected = compute_central_differences(lambda x: target.log_likelihood(x).sum(), coefficients)
    np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=0.05)

    exact = TrialTarget(problem, problem.exact_density)
    np.testing.assert_allclose(
        np.linalg.diagonal(target.fisher_information(coefficients)),
        np.linalg.diagonal(exact.fisher_information(coefficients)),
        rtol=0.1,
    )


@pytest.fixture(scope="module")
def fast_guess_trials():
    """A fifth of one subject's trials are fast guesses, so the onset lies among the nodes."""
    data = simulate_two_choice_trials(2, 300)
    guess_rows = data.index[data["subject"] == "s0"][::5]
    data.loc[guess_rows, "rt"] = np.random.default_rng(0).uniform(0.05, 0.25, len(guess_rows))
    return data


def test_refine_adds_nodes_only_for_inaccurate_subject(fast_guess_trials):
    problem = build_prw_model(fast_guess_trials).problem
    draws = draw_from_laplace_approximation(TrialTarget(problem, problem.exact_density))
    coarse = build_exact_target(problem)
    fine = coarse.refine(draws)
    assert compute_errors(coarse, draws).std(axis=0)[0] > 0.04
    assert compute_errors(fine, draws).std(axis=0).max() <= 0.01
    assert len(fine.trial_indices[1]) == len(coarse.trial_indices[1])
    assert fine.refine(draws) is fine


@pytest.mark.parametrize("threshold", [4, "1"], ids=["fixed", "free"])
def test_draws_from_inaccurate_nodes_are_discarded(threshold, fast_guess_trials, monkeypatch):
    final_checks = []
    original_refine = CompressedTarget.refine

    def refine_from_first_final_check(target, draws, tolerance_factor=WARMUP_TOLERANCE_FACTOR):
        if tolerance_factor != WARMUP_TOLERANCE_FACTOR:
            final_checks.append((target, draws))
        return original_refine(target, draws, tolerance_factor) if final_checks else target

    monkeypatch.setattr(CompressedTarget, "refine", refine_from_first_final_check)
    model = build_prw_model(fast_guess_trials, parameters={"threshold": threshold})
    with pytest.warns(UserWarning, match="Not converged"):
        fit = model.fit(seed=1, chains=2, tune=40, draws=30, max_draws=30, progress=False)
    first_target, discarded_draws = final_checks[0]
    last_target, returned_draws = final_checks[-1]
    assert compute_errors(first_target, discarded_draws).std(axis=0).max() > 0.04
    assert compute_errors(last_target, returned_draws).std(axis=0).max() < 0.04
    np.testing.assert_array_equal(fit.posterior.draws.coefficients, returned_draws.coefficients)


def test_fastest_trial_of_each_cell_is_preserved_without_lapses():
    data = simulate_two_choice_trials(1, 300)
    data["rt"] += 0.3 * (data["level"] == "hard")
    problem = build_prw_model(data, parameters={"t0": "level", "lapse": None}).problem
    nodes = build_exact_target(problem).observed
    trials = problem.deduplicated
    for cell in np.unique(nodes.cell):
        assert nodes.rt[nodes.cell == cell].min() == trials.rt[trials.cell == cell].min()
