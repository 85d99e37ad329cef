"""The compiled sampler's density is that of the hierarchy, and its approximations are coherent."""

import numpy as np
import pytest

from bayes_rt.inference.mcmc.level import allocate_level
from bayes_rt.inference.targets.population import Population
from bayes_rt.kernels import kernel
from bayes_rt.kernels.mcmc import population as compiled
from tests.inference.mcmc import invariance
from tests.inference.mcmc.support import build_trial_target

pytestmark = pytest.mark.slow


@kernel
def fill_population(layout, group, arrays):
    """Also return the group's log prior."""
    compiled.fill_population(layout, group, arrays)
    return compiled.compute_log_prior(layout, group)


@pytest.mark.parametrize("model_name", ["walk", "diffusion"])
def test_compiled_prior_and_population_equal_those_of_the_hierarchy(model_name):
    model = invariance.MODELS[model_name]()
    target = build_trial_target(model)
    pooling = target.pooling
    draws = pooling.draw_prior(5, np.random.default_rng(0)).map(lambda array: array[0])
    groups = target.hyperparameters.pack(
        draws.group_mean, draws.group_sd, draws.partial_correlation
    )
    level = allocate_level(target, None, draws.coefficients[0], np.zeros((0, 0)))
    arrays = level.current.population
    log_priors = []
    for group in groups:
        log_priors.append(fill_population(level.layout, group, arrays))
        expected_arrays = target.hyperparameters.get_population(group).to_arrays()
        for actual_field, expected_field in zip(arrays, expected_arrays, strict=True):
            np.testing.assert_allclose(actual_field, expected_field, rtol=1e-8, atol=1e-10)
    assert np.ptp(log_priors - pooling.compute_log_prior(draws)) < 1e-9


@pytest.mark.parametrize("sd", [0.01, 1.0])
def test_position_density_is_the_derivative_of_its_inverted_cdf(sd):
    posterior = invariance.sample_posterior("walk")
    (profile,) = invariance.build_sampler(posterior, 0, "Gibbs").approximation.profiles
    population = Population(profile.population.mean, sd * (profile.population.sd > 0))
    quantiles = np.tile(np.random.default_rng(0).random((200, 1)), len(population.mean))
    unused = np.zeros(len(population.mean))
    step = 1e-8
    lower, log_density = profile.draw_positions(population, quantiles, unused)
    upper, _ = profile.draw_positions(population, quantiles + step, unused)
    np.testing.assert_allclose(np.exp(log_density), step / (upper - lower), rtol=1e-3)
