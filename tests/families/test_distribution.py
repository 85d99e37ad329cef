import warnings

import numpy as np
import pymc as pm
import pytest

import bayes_rt as brt
from bayes_rt.inference.targets.trial import TrialTarget
from tests.support import FULL_PRW_VALUES, build_prw_model


def invert_softplus(sd):
    return np.log(np.expm1(sd))


def evaluate_sampler_target(target, hierarchy, draw):
    """Return PyMC's values at `draw`, the log posterior, and its gradient for the subjects."""
    coefficients = draw.coefficients
    subject_level = target.hyperparameters
    item_level = target.for_items(coefficients).hyperparameters
    group_vector = subject_level.pack(draw.group_mean, draw.group_sd, draw.partial_correlation)
    item_vector = item_level.pack(np.empty(0), draw.item_sd)

    conditional_target = target.condition_on_items(draw.item_effects)
    log_likelihood, grad_likelihood = conditional_target.value_and_gradient(coefficients)
    # `test_density` holds the compiled prior and population equal to these.
    log_posterior = (
        log_likelihood.sum()
        + hierarchy.compute_log_prior(draw)
        + subject_level.get_population(group_vector).log_density(coefficients).sum()
        + item_level.get_population(item_vector).log_density(draw.item_effects).sum()
    )
    grad_prior = subject_level.get_population(group_vector).log_density_grad(coefficients)
    gradient = (grad_likelihood + grad_prior)[:, hierarchy.is_varying].ravel()

    pymc_values = [
        draw.group_mean,
        invert_softplus(draw.group_sd),
        2 * np.arctanh(draw.partial_correlation),
        coefficients[:, hierarchy.is_varying],
        invert_softplus(draw.item_sd),
        draw.item_effects,
    ]
    return pymc_values, log_posterior, gradient


@pytest.mark.slow
def test_pymc_model_compiles_natively_and_matches_sampler_target(two_choice_trials):
    model = build_prw_model(
        two_choice_trials,
        parameters={"rate": "match + (1 | level)", "threshold": "group", "start": "1"},
        pooled=["lapse"],
        correlated=["threshold", "t0", "rate:match"],
    )
    hierarchy = model.problem.hierarchy
    target = TrialTarget(model.problem, model.problem.exact_density)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*object mode.*")
        compute_logp = model.pymc.compile_logp(jacobian=False)
        compute_gradient = model.pymc.compile_dlogp([model.pymc["subject_coefficient"]])
    variable_names = [variable.name for variable in model.pymc.value_vars]

    prior_draws = hierarchy.draw_prior(3, np.random.default_rng(1))
    for index in range(3):
        draw = prior_draws.select(index)
        pymc_values, log_posterior, gradient = evaluate_sampler_target(target, hierarchy, draw)
        point = dict(zip(variable_names, pymc_values, strict=True))
        # The sampler omits the constant of each normal density of a subject or an item.
        constant = -(gradient.size + draw.item_effects.size) * np.log(2 * np.pi) / 2
        # PyMC's density is of (correlation + 1) / 2.
        constant += hierarchy.pair_count * np.log(2)
        np.testing.assert_allclose(compute_logp(point) - log_posterior, constant, atol=1e-6)
        # The two truncate their series at different terms, and an entry can nearly cancel.
        np.testing.assert_allclose(
            compute_gradient(point), gradient, rtol=1e-6, atol=1e-8 * abs(gradient).max()
        )
    assert pm.draw(model.pymc["trials"], random_seed=1).shape == (len(two_choice_trials), 2)


@pytest.mark.slow
def test_map_estimate_of_user_model_recovers_rates():
    data = brt.PRW().simulate(4000, seed=1, **FULL_PRW_VALUES)
    with pm.Model():
        rate = pm.LogNormal("rate", 3.5, 1, shape=2)
        brt.PRW().distribution("trials", observed=data, **FULL_PRW_VALUES | {"rate": rate})
        estimate = pm.find_MAP(progressbar=False)
    np.testing.assert_allclose(estimate["rate"], FULL_PRW_VALUES["rate"], rtol=0.05)
