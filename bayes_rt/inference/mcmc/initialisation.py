"""Initial states and transitions of the chains, including those on any items."""

import numpy as np

from bayes_rt.inference.approximation import laplace
from bayes_rt.inference.approximation.axes import ProfileAxis
from bayes_rt.inference.approximation.build import (
    Approximation,
    build_approximation,
    estimate_group_covariance,
)
from bayes_rt.inference.approximation.pooled_optima import PooledOptima
from bayes_rt.inference.approximation.whitening import Whitening
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.mcmc.chain import LevelSampler
from bayes_rt.inference.mcmc.ensemble import Ensemble
from bayes_rt.inference.mcmc.level import LevelValues
from bayes_rt.inference.mcmc.transitions import selection
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.trial import TrialTarget
from bayes_rt.utils.typing import Array

# How far, in nats, a subject's initial log likelihood may lie below that of its estimate. A draw
# from a normal posterior lies 0.5 below for each coefficient on average.
_MAX_DEFICIT_PER_COEFFICIENT = 2
_DEFICIT_MARGIN = 10
# Halvings of z for a subject beyond that limit. Each costs one likelihood evaluation.
_MAX_HALVINGS = 6


def _draw_initial_group(
    target: Target, approximation: Approximation, estimate: Array, rng: np.random.Generator
) -> Array:
    """Draw the group vector around `estimate`, with the SDs lognormal and no correlations."""
    hyperparameters = target.hyperparameters
    covariance = estimate_group_covariance(target, approximation.gaussian, estimate)
    step = np.linalg.cholesky(covariance) @ rng.standard_normal(len(estimate))
    mean, sd, _ = hyperparameters.unpack(estimate)
    mean_step, sd_step, _ = hyperparameters.unpack(step)
    return hyperparameters.pack(mean + mean_step, sd * np.exp(sd_step / sd))


def _draw_initial_state(
    target: Target, approximation: Approximation, estimate: LevelValues, rng: np.random.Generator
) -> LevelValues:
    """Draw the group and then the subjects from the approximation around an estimate.

    A subject whose likelihood is far below the estimate's is shrunk toward its approximate mode.
    If its likelihood is still zero, its whitened coefficients start at the estimate.
    """
    subject_count, coefficient_count = estimate.coefficients.shape
    group = _draw_initial_group(target, approximation, estimate.group, rng)
    population = target.hyperparameters.get_population(group)
    coefficients = estimate.coefficients.copy()
    if profile := approximation.conditioning_profile:
        positions = coefficients[:, profile.axis.coefficient_index]
        quantiles = rng.random((1, subject_count))
        positions[:] = profile.draw_positions(population, quantiles, positions)[0]
    whitening = Whitening(approximation.group_table, population, coefficients)
    z = rng.standard_normal((subject_count, len(whitening.free_indices)))

    max_deficit = _MAX_DEFICIT_PER_COEFFICIENT * coefficient_count + _DEFICIT_MARGIN
    min_log_likelihood = target.log_likelihood(estimate.coefficients) - max_deficit
    for _ in range(_MAX_HALVINGS):
        is_plausible = target.log_likelihood(whitening.to_coefficients(z)) > min_log_likelihood
        z[~is_plausible] /= 2

    coefficients = whitening.to_coefficients(z)
    is_impossible = ~np.isfinite(target.log_likelihood(coefficients))
    replaced = np.ix_(is_impossible, whitening.free_indices)
    coefficients[replaced] = estimate.coefficients[replaced]
    return LevelValues(coefficients, group)


def _pack_estimate(target: Target, estimate: laplace.EmEstimate) -> LevelValues:
    group = target.hyperparameters.pack(estimate.group_mean, estimate.group_sd)
    return LevelValues(estimate.coefficients, group)


def draw_initial_states(
    target: Target, axes: list[ProfileAxis], estimate: laplace.EmEstimate, context: RunContext
) -> tuple[Approximation, list[LevelValues]]:
    """Build the approximation at `estimate`, and draw one state from it for each chain."""
    point = _pack_estimate(target, estimate)
    approximation = build_approximation(target, axes, *point)
    states = [
        _draw_initial_state(target, approximation, point, context.rng)
        for _ in range(context.settings.chains)
    ]
    return approximation, states


def _build_level(
    target: Target,
    approximation: Approximation,
    states: list[LevelValues],
    pooled_optima: PooledOptima | None = None,
) -> tuple[LevelSampler, LevelValues]:
    stacked = LevelValues(*map(np.array, zip(*states, strict=True)))
    group = stacked.group.mean(axis=0)
    transitions = selection.select_transitions(target, approximation, group, pooled_optima)
    return LevelSampler(target, approximation, transitions), stacked


def build_ensemble(
    target: Target,
    approximation: Approximation,
    states: list[LevelValues],
    pooled_optima: PooledOptima | None,
    context: RunContext,
) -> Ensemble:
    """Start one chain at each of the subjects' `states`, and initialise any items.

    With several optima, chain i starts at the i-th best, cyclically. A mode that the jumps cannot
    leave then raises R-hat. `states` must be near the best optimum.
    """
    states = states.copy()
    optima = pooled_optima.optima if pooled_optima else []
    for chain_index in range(len(states)):
        if len(optima) > 1 and (rank := chain_index % len(optima)):
            states[chain_index] = _pack_estimate(target, optima[rank].estimate)
    sampler, state = _build_level(target, approximation, states, pooled_optima)
    item_pooling = target.pooling.items
    if not (isinstance(target, TrialTarget) and item_pooling):
        return Ensemble([sampler], [state], context)

    item_target = target.for_items(np.median(state.coefficients, axis=0))
    prior_effects = item_pooling.compute_means(item_pooling.prior_mean)
    item_estimate = laplace.estimate_em(item_target, prior_effects)
    item_approximation, item_states = draw_initial_states(item_target, [], item_estimate, context)
    item_sampler, item_state = _build_level(item_target, item_approximation, item_states)
    return Ensemble([sampler, item_sampler], [state, item_state], context)
