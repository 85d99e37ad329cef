"""Sequential Monte Carlo from each subject's marginal prior to that subject's posterior.

This is the tempered SMC sampler of Del Moral, Doucet and Jasra (2006). Its targets are
prior * likelihood ** beta, where each subject's inverse temperature beta rises from 0 to 1.
Particles are [run, particle, subject, coefficient], with one run for each later MCMC chain.
"""

from dataclasses import replace

import numpy as np

from bayes_rt.hierarchy.draws import flatten_chains
from bayes_rt.hierarchy.pooling import compute_marginal_prior
from bayes_rt.inference.approximation.build import Approximation
from bayes_rt.inference.approximation.whitening import Gaussian
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.mcmc.chain import move_given_population
from bayes_rt.inference.mcmc.transitions.units import Nuts
from bayes_rt.inference.particles import find_temperature_step, resample
from bayes_rt.inference.surrogate.sequential_training import SurrogateTrainer
from bayes_rt.inference.targets.compressed import build_target
from bayes_rt.inference.targets.population import Population
from bayes_rt.inference.targets.trial import TrialTarget
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

_PARTICLE_COUNT = 12
"""Per run. Few suffice, since they only locate the posterior for the surrogate and the chains."""
_PRIOR_DRAW_COUNT = 400
"""The draws around which the first training round simulates. They cost no likelihood evaluation."""
_MAX_TEMPERATURE_COUNT = 60
"""Bounds the run time where the effective sample size allows only very small steps."""
_RETRAINING_TRIAL_COUNTS = (10, 200)
"""The surrogate is retrained when the median of beta * trial count passes each of these."""
_MIN_LOG_LIKELIHOOD = -1e12
"""Replaces -inf, which gives NaN weights if all of a run's particles have it."""


def _get_tempered_mask(problem: Problem) -> Array:
    """Return a mask of the coefficients that move. The lapse rate stays at its prior mean.

    At high temperatures lapses would explain the data best, and a particle with only lapses has no
    gradient in the other coefficients.
    """
    return np.array(
        [coefficient.parameter != "lapse" for coefficient in problem.hierarchy.coefficients]
    )


def _train_at_particles(trainer: SurrogateTrainer, particles: Array, context: RunContext) -> None:
    """Run a coarse training round around `particles`, with item effects from their prior."""
    coefficients = flatten_chains(particles)
    prior_draws = trainer.problem.hierarchy.draw_prior(len(coefficients), context.rng)
    trainer.train_round(replace(prior_draws, coefficients=coefficients[None]), is_fine=False)


def _draw_initial_particles(problem: Problem, context: RunContext) -> Array:
    """Draw from the marginal prior, with `t0` limited so that all trials are possible."""
    mean, sd = compute_marginal_prior(problem.hierarchy)
    shape = (context.settings.chains, _PARTICLE_COUNT, *mean.shape)
    particles = context.rng.normal(mean, sd * _get_tempered_mask(problem), shape)
    t0_index = problem.hierarchy.find_intercept("t0")
    if t0_index is not None and "lapse" not in problem.active_parameters:
        max_t0 = problem.compute_initial_coefficients()[:, t0_index]
        particles[..., t0_index] = np.minimum(particles[..., t0_index], max_t0)
    return particles


def _choose_temperature_step(
    log_likelihood: Array, inverse_temperature: Array, remaining_count: int
) -> Array:
    """Return the adaptive step [subject], or a larger one if needed to reach 1 in time."""
    adaptive_step = find_temperature_step(
        np.zeros_like(log_likelihood), log_likelihood, 1 - inverse_temperature
    )
    # The next value of a geometric schedule that reaches 1 in `remaining_count` steps.
    scheduled = np.maximum(inverse_temperature, 1e-6) ** (1 - 1 / remaining_count)
    return np.maximum(adaptive_step, scheduled - inverse_temperature)


def _move_particles(
    target: TrialTarget,
    particles: Array,
    inverse_temperature: Array,
    nuts: Nuts,
    context: RunContext,
) -> tuple[Array, Array]:
    """Apply one transition of `nuts` to every particle, and adapt its step sizes.

    Return the particles and their untempered log likelihoods [run, particle, subject].
    """
    centre = np.median(flatten_chains(particles), axis=0)
    population = Population(*compute_marginal_prior(target.pooling))
    information = inverse_temperature[:, None, None] * target.fisher_information(centre)
    # The shift makes the particles' centre the mode of the approximation.
    shift = np.matvec(information, centre) - population.log_density_grad(centre)
    approximation = Approximation(
        Gaussian(information, shift), _get_tempered_mask(target.problem), []
    )
    nuts.inverse_temperatures[:] = inverse_temperature

    def move_run(job: tuple[Array, np.random.Generator]) -> tuple[Array, Array, Array]:
        return move_given_population(target, approximation, nuts, population, *job)

    jobs = zip(particles, context.rng.spawn(len(particles)), strict=True)
    results = context.checkpoint.run_step(lambda: context.map(move_run, jobs))
    moved, log_likelihood, statistics = map(np.array, zip(*results, strict=True))
    nuts.restart_adaptation()  # The target changes at each step, so adaptation must not decay.
    nuts.adapt_step_sizes(statistics.sum(axis=0))
    return moved, log_likelihood


def temper_particles(trainer: SurrogateTrainer, context: RunContext) -> tuple[TrialTarget, Array]:
    """Move particles from the prior to each subject's posterior, retraining `trainer` around them.

    Return the target with the latest surrogate, and the particles. Their weights ignore changes of
    the surrogate, so they are initial values and not posterior draws.
    """
    problem = trainer.problem
    mean, sd = compute_marginal_prior(problem.hierarchy)
    prior_particles = context.rng.normal(mean, sd, (1, _PRIOR_DRAW_COUNT, *mean.shape))
    _train_at_particles(trainer, prior_particles, context)
    target = build_target(problem, trainer.surrogate.build_likelihood)

    particles = _draw_initial_particles(problem, context)
    log_likelihood = np.array(
        [target.value_and_gradient(particle)[0] for particle in flatten_chains(particles)]
    ).reshape(particles.shape[:3])
    inverse_temperature = np.zeros(len(mean))
    nuts = Nuts(len(mean))
    trial_counts = np.bincount(problem.trial_subject)
    thresholds = list(_RETRAINING_TRIAL_COUNTS)

    for remaining_count in range(_MAX_TEMPERATURE_COUNT, 0, -1):
        # The fourth root evens out the progress bar, since beta grows about geometrically.
        percent_done = int(100 * inverse_temperature.min() ** 0.25)
        context.progress.start_stage("Tempering", 100, percent_done)
        log_likelihood = np.maximum(log_likelihood, _MIN_LOG_LIKELIHOOD)
        step = _choose_temperature_step(log_likelihood, inverse_temperature, remaining_count)
        inverse_temperature = np.minimum(inverse_temperature + step, 1)
        particles = resample(particles, step * log_likelihood, context.rng)
        if thresholds and np.median(inverse_temperature * trial_counts) > thresholds[0]:
            thresholds.pop(0)
            _train_at_particles(trainer, particles, context)
            target = target.with_likelihood(trainer.surrogate.build_likelihood)
        particles, log_likelihood = _move_particles(
            target, particles, inverse_temperature, nuts, context
        )
        if inverse_temperature.min() > 1 - 1e-9:
            break
    _train_at_particles(trainer, particles, context)
    return target.with_likelihood(trainer.surrogate.build_likelihood), particles
