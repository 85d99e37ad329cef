"""The method `abc`: sequential ABC for each subject, followed by MCMC on the hierarchy.

1. A short pilot fit under an auxiliary likelihood, the exact density or a surrogate, defines the
   summaries (`abc.summaries`) and the first proposal.
2. Generations of weighted particles approximate each subject's posterior (`abc.generations`).
3. Regression adjustment of the last generation gives the likelihood of each subject's summaries
   (`abc.regression`). The auxiliary likelihood is no part of it.
4. MCMC samples the hierarchy on those likelihoods. R-hat and ESS describe only this step.
5. Refits of the regression measure its error (`abc.validation`).
"""

import math
from dataclasses import replace

import numpy as np

from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.hierarchy.draws import Draws, flatten_chains
from bayes_rt.inference.abc.generations import MIN_TOTAL_PARTICLE_COUNT, run_generations
from bayes_rt.inference.abc.regression import choose_component_count
from bayes_rt.inference.abc.summaries import Summaries
from bayes_rt.inference.abc.target import ParticleTarget
from bayes_rt.inference.abc.validation import validate_adjustment
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.mcmc.backend import NutsBackend, sample_target
from bayes_rt.inference.particles import compute_effective_size
from bayes_rt.inference.smc.backend import SmcBackend
from bayes_rt.inference.surrogate import sequential_training
from bayes_rt.inference.surrogate.model import Surrogate
from bayes_rt.likelihood.base import LikelihoodFactory
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.validation import validate_limit

DEFAULT_SIMULATIONS = 150_000_000
"""The default of `simulations`: the number of simulated trials in all generations."""
_DEFAULT_PARTICLES_PER_COEFFICIENT = 300
"""The default budget rises to give this many, which the verdict's effective size needs."""
_MAX_TOTAL_PARTICLE_COUNT = 80_000
"""In all generations. It bounds time and memory for data with few trials."""
_MAX_DEFAULT_PARTICLE_COUNT = 20_000
"""With few trials the regressions cost more than the simulations, so the default stops here."""
_MIN_PARTICLES_PER_COEFFICIENT = 100
"""In all generations, so that each small one can fit a linear regression."""
_MAX_CELL_COUNT = 100
"""Per subject. The summaries need a table of densities for each cell."""
_MIN_PILOT_DRAW_COUNT = 200
"""In all chains. The summaries regress on these draws."""
_SURROGATE_BUDGET_FRACTION = 0.6
"""Of `simulations`, and in addition to it. At the defaults it is the budget of `smc`."""
_SAMPLER_DESCRIPTION = (
    "sequential ABC (Del Moral, Doucet & Jasra, 2012) for each subject, on summaries that "
    "approximate the posterior mean (Fearnhead & Prangle, 2012) under {auxiliary}, with regression "
    "adjustment (Beaumont, Zhang & Balding, 2002) by a normal mixture, and then MCMC for the "
    "hierarchy on the adjusted likelihoods"
)


class AbcBackend:
    """Sequential ABC for each subject, followed by MCMC on the hierarchy."""

    method = "abc"

    def validate(self, problem: Problem) -> None:
        """Require no items, a moderate number of cells, and an auxiliary likelihood."""
        if problem.hierarchy.items:
            raise InputError(
                "Method 'abc' cannot estimate item effects, since it fits each subject's summaries "
                "separately. Use method 'smc' or 'nuts'."
            )
        cell_subjects = problem.matrices.cells.subject[np.unique(problem.deduplicated.cell)]
        validate_limit(
            _MAX_CELL_COUNT,
            int(np.bincount(cell_subjects).max()),
            "cells per subject for ABC",
            "Use method 'smc', which needs no summaries.",
        )
        _get_pilot_backend(problem).validate(problem)

    def sample(self, problem: Problem, context: RunContext) -> Draws:
        """Run the pilot fit and all generations, and then sample the hierarchy."""
        particle_count = count_particles(problem, context.settings.simulations)
        pilot = _run_pilot(problem, context)
        auxiliary = problem.exact_density or (
            Surrogate.from_arrays(problem, pilot.surrogate_arrays).build_likelihood
        )
        draws = sample_abc(problem, auxiliary, pilot, particle_count, context)
        metadata = draws.metadata.merge(_describe_auxiliary(pilot))
        return replace(draws, metadata=metadata, surrogate_arrays=pilot.surrogate_arrays)


def count_particles(problem: Problem, simulations: int | None) -> int:
    """Return the number of particles in all generations that a budget of `simulations` allows."""
    trial_count = len(problem.observed)
    coefficient_count = len(problem.hierarchy.coefficients)
    min_count = max(MIN_TOTAL_PARTICLE_COUNT, _MIN_PARTICLES_PER_COEFFICIENT * coefficient_count)
    if simulations is None:
        count = min(DEFAULT_SIMULATIONS // trial_count, _MAX_DEFAULT_PARTICLE_COUNT)
        return max(count, min_count, _DEFAULT_PARTICLES_PER_COEFFICIENT * coefficient_count)
    if simulations < min_count * trial_count:
        raise InputError(
            f"ABC needs at least simulations={min_count * trial_count} for {trial_count:,} trials, "
            f"but has {simulations}. Increase it, or use method 'smc'."
        )
    return min(simulations // trial_count, _MAX_TOTAL_PARTICLE_COUNT)


def sample_abc(
    problem: Problem,
    auxiliary: LikelihoodFactory,
    pilot: Draws,
    particle_count: int,
    context: RunContext,
) -> Draws:
    """Sample by ABC, given `pilot` draws from the posterior under the `auxiliary` likelihood."""
    hierarchy = problem.hierarchy
    summaries = Summaries(problem, auxiliary, flatten_chains(pilot.coefficients), context)
    generation = run_generations(summaries, hierarchy, pilot, particle_count, context)

    context.progress.start_stage("Fitting the regression adjustment")
    effective_size = np.median(compute_effective_size(generation.compute_log_weights()))
    component_count = choose_component_count(effective_size, len(hierarchy.coefficients))
    target = ParticleTarget(
        hierarchy, generation.proposal, generation.split_subjects(), component_count, context
    )
    draws = sample_target(target, generation.proposal.mean, [], context)
    validation = validate_adjustment(generation, target, draws, context)
    metadata = validation.build_metadata(particle_count * len(problem.observed))
    return replace(draws, metadata=draws.metadata.merge(metadata))


def _get_pilot_backend(problem: Problem) -> NutsBackend | SmcBackend:
    return NutsBackend() if problem.exact_density else SmcBackend()


def _run_pilot(problem: Problem, context: RunContext) -> Draws:
    """Fit the auxiliary likelihood without extending the chains, which need not converge."""
    settings = context.settings
    draw_count = max(settings.draws, math.ceil(_MIN_PILOT_DRAW_COUNT / settings.chains))
    simulations = settings.simulations
    if simulations is not None:
        simulations = min(
            math.ceil(_SURROGATE_BUDGET_FRACTION * simulations),
            sequential_training.DEFAULT_SIMULATIONS,
        )
    settings = replace(settings, draws=draw_count, max_draws=draw_count, simulations=simulations)
    return _get_pilot_backend(problem).sample(problem, replace(context, settings=settings))


def _describe_auxiliary(pilot: Draws) -> FitMetadata:
    """Name the method, and report the error of any surrogate, which affects only LOO."""
    if not pilot.surrogate_arrays:
        return FitMetadata(sampler=_SAMPLER_DESCRIPTION.format(auxiliary="the analytic likelihood"))
    metadata = pilot.metadata
    note = (
        "The summaries and LOO use a surrogate likelihood, from a further "
        f"{(metadata.simulated_trials or 0) / 1e6:.0f} million simulated trials. It may shift "
        f"elpd by about {metadata.likelihood_error:.1f}."
    )
    return FitMetadata(
        sampler=_SAMPLER_DESCRIPTION.format(auxiliary="a neural surrogate likelihood"),
        likelihood_error=metadata.likelihood_error,
        likelihood_error_per_trial=metadata.likelihood_error_per_trial,
        simulated_trials=metadata.simulated_trials,
        notes=(note,),
    )
