"""The method `smc`: MCMC on a neural surrogate likelihood, initialised by tempered SMC.

1. Each subject's particles are tempered under that subject's marginal prior, while the surrogate
   is trained on simulations around them (`smc.tempering`).
2. One particle of each run initialises an MCMC chain on the whole hierarchy.
3. Short pilot runs of the chains alternate with training rounds at their draws, until the
   surrogate passes validation against new simulations or the budget is spent.
4. The chains finish warm-up and sample. If the surrogate is invalid at those draws, and the budget
   allows, the draws are discarded and step 3 resumes.

All returned draws come from the chains. Training at the current posterior is sequential neural
likelihood estimation (Papamakarios, Sterratt and Murray, 2019).
"""

from dataclasses import replace
from functools import lru_cache
from typing import cast

import numpy as np

from bayes_rt.hierarchy.draws import Draws, flatten_chains
from bayes_rt.inference.approximation import laplace
from bayes_rt.inference.approximation.axes import find_profile_axes
from bayes_rt.inference.approximation.build import build_approximation
from bayes_rt.inference.approximation.pooled_optima import find_pooled_optima
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.mcmc import driver, warmup
from bayes_rt.inference.mcmc.ensemble import Ensemble
from bayes_rt.inference.mcmc.initialisation import build_ensemble
from bayes_rt.inference.mcmc.level import LevelValues
from bayes_rt.inference.mcmc.resets import reset_outlier_chains
from bayes_rt.inference.smc.tempering import temper_particles
from bayes_rt.inference.surrogate.sequential_training import SurrogateTrainer
from bayes_rt.inference.surrogate.validation import SurrogateValidation
from bayes_rt.inference.targets.trial import TrialTarget
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

_SAMPLER_NAME = (
    "NUTS within Gibbs on a neural surrogate likelihood (Papamakarios, Sterratt & Murray, 2019), "
    "initialised by tempered sequential Monte Carlo (Del Moral, Doucet & Jasra, 2006)"
)
_MAX_PILOT_SWEEP_COUNT = 60
"""A longer pilot run covers the posterior better, but is repeated after every training round."""
_NEWTON_ITERATION_COUNT = 4
"""Moves a particle toward its mode under the population prior. Warm-up does the remainder."""


class SmcBackend:
    """MCMC on a surrogate likelihood, initialised from tempered particles."""

    method = "smc"

    def validate(self, problem: Problem) -> None:
        """Require RTs, since the surrogate is a density over response and RT."""
        if not problem.family.has_rt:
            raise InputError(
                f"Method 'smc' trains a surrogate density of RTs, and {problem.family.name} has "
                "no RTs. Use method 'nuts'."
            )

    def sample(self, problem: Problem, context: RunContext) -> Draws:
        """Train the surrogate, and sample until the chains have converged."""
        trainer = SurrogateTrainer(problem, context)
        target, particles = temper_particles(trainer, context)
        ensemble = _initialise_chains(target, particles, context)
        # The particles count as the first pilot run, repeated to the length of one.
        particle_indices = np.arange(_get_pilot_sweep_count(context)) % particles.shape[1]
        pilot_traces = [particles[:, particle_indices]]
        # Validation spends simulations, and the driver may have validated the last draws already.
        validate_at = lru_cache(maxsize=1)(trainer.validate)

        def needs_retraining(draws: Draws) -> bool:
            result = validate_at(draws)
            return result.is_out_of_distribution and trainer.needs_another_round(result)

        validation = None
        while True:
            _train_at_posterior(trainer, ensemble, pilot_traces, validation)
            warmup.warm_up(ensemble, warmup.LATE_STAGE_INDEX)
            draws = driver.sample_until_converged(ensemble, needs_retraining)
            validation = validate_at(draws)
            if not needs_retraining(draws):
                break
            ensemble.clear_traces()
        metadata = replace(
            validation.build_metadata(trainer.simulated_trial_count, is_used_for_sampling=True),
            sampler=_SAMPLER_NAME,
            warmup_resets=ensemble.resets,
        )
        return replace(draws, metadata=metadata, surrogate_arrays=trainer.surrogate.to_arrays())


def _initialise_chains(target: TrialTarget, particles: Array, context: RunContext) -> Ensemble:
    """Start one chain on the whole hierarchy from the first particle of each run."""
    context.progress.start_stage("Initialising the chains")
    estimate = laplace.estimate_em(target, np.median(flatten_chains(particles), axis=0))
    axes = find_profile_axes(target.problem, include_pooled=True)
    pooled_optima = find_pooled_optima(target, axes, estimate, context.rng)
    if pooled_optima:
        estimate = pooled_optima.optima[0].estimate
    group = target.hyperparameters.pack(estimate.group_mean, estimate.group_sd)
    approximation = build_approximation(
        target, find_profile_axes(target.problem), estimate.coefficients, group
    )
    population = target.hyperparameters.get_population(group)
    is_varying = target.pooling.is_varying
    states = []
    for particle in particles[:, 0]:
        # The particles were fitted without pooling, so shrink them toward the population.
        coefficients = np.where(is_varying, particle, population.mean)
        coefficients = laplace.maximise_newton(
            target, coefficients, population, is_varying, _NEWTON_ITERATION_COUNT
        )[0]
        states.append(LevelValues(coefficients, group))
    return build_ensemble(target, approximation, states, pooled_optima, context)


def _get_pilot_sweep_count(context: RunContext) -> int:
    return min(_MAX_PILOT_SWEEP_COUNT, context.settings.tune)


def _run_pilot(ensemble: Ensemble) -> Draws:
    """Advance the chains with adaptation, and return their draws after the first quarter."""
    context = ensemble.context
    sweep_count = _get_pilot_sweep_count(context)
    context.progress.start_stage(
        "Exploring the joint posterior", sweep_count * ensemble.chain_count
    )
    warmup.run_tuning_sweeps(ensemble, sweep_count)
    return ensemble.collect_draws().map(lambda array: array[:, sweep_count // 4 :].copy())


def _adapt_after_pilot(ensemble: Ensemble, pilot_traces: list[Array]) -> None:
    """Reset outlying chains, adapt to the latest pilot run, and append it to `pilot_traces`.

    Chains are attracted to regions where the surrogate overestimates the likelihood. So this is
    called after training at their draws, and a chain may be reset to any of `pilot_traces`.
    """
    latest_trace = ensemble.get_trace().coefficients.copy()
    reset_outlier_chains(ensemble, pilot_traces)
    pilot_traces.append(latest_trace)
    adaptation = warmup.Adaptation(rebuilds_approximation=True, corrects_approximation=True)
    warmup.adapt_transitions(ensemble, adaptation)
    ensemble.clear_traces()


def _train_at_posterior(
    trainer: SurrogateTrainer,
    ensemble: Ensemble,
    pilot_traces: list[Array],
    validation: SurrogateValidation | None,
) -> None:
    """Alternate pilot runs and training rounds, while a round is needed and within the budget."""
    draws = _run_pilot(ensemble)
    while validation is None or trainer.needs_another_round(validation):
        trainer.train_round(draws, is_fine=True, last_validation=validation)
        target = cast(TrialTarget, ensemble.target)
        ensemble.set_target(target.with_likelihood(trainer.surrogate.build_likelihood))
        _adapt_after_pilot(ensemble, pilot_traces)
        draws = _run_pilot(ensemble)
        validation = trainer.validate(draws)
    _adapt_after_pilot(ensemble, pilot_traces)
