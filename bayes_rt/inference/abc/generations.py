"""Sequential ABC for each subject, with an adaptive normal proposal and tolerance.

Each generation does the following for all subjects at once:

1. Draw particles from the subject's proposal, and simulate a data set for each.
2. Weight them by a Gaussian kernel of the summaries' distance from the data. The tolerance is the
   smallest that keeps half of the effective sample size (Del Moral, Doucet and Jasra, 2012).
3. Move the proposal toward the posterior that the weighted particles imply.

Small generations continue until the proposals stop moving, and the last one spends the remaining
budget. Its particles represent proposal * likelihood. The proposal is later divided out as a
density, since importance weights for it would have too high a variance.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayes_rt.hierarchy.draws import Draws, flatten_chains
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.inference.abc.regression import WeightedParticles, adjust_linearly
from bayes_rt.inference.abc.summaries import Summaries
from bayes_rt.inference.abc.target import Normal
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.particles import compute_weighted_moments, find_temperature_step
from bayes_rt.utils.typing import Array

MIN_TOTAL_PARTICLE_COUNT = 1600
"""In all generations, so that each small one can fit a linear regression."""
_SMALL_GENERATION_FRACTION = 0.05
"""Of the budget. Only the last generation is used for inference: the others find its proposal."""
_MIN_SMALL_GENERATION_COUNT = 2
_MAX_SMALL_GENERATION_COUNT = 8
"""Leaves most of the budget to the last generation."""
_MAX_FINAL_STEP = 1.5
"""In proposal SDs. The small generations continue while a posterior mean lies further away."""
_PROPOSAL_COVARIANCE_FACTOR = 2.0
"""Times the posterior's. A wider proposal covers more of the tails, with fewer nearby particles."""
_MIN_TOLERANCE = 1.0
"""In posterior SDs. A smaller tolerance costs particles, and adds little to the adjustment."""
_MAX_FINAL_TOLERANCE = 3.0
"""In posterior SDs, as the adjustment must be local. Too few particles then fail the verdict."""
_REFERENCE_SUMMARY_COUNT = 12
"""Beyond it, that limit grows as the count's fourth root, so that it costs no more particles."""


class Generation(NamedTuple):
    """Weighted particles from each subject's proposal * likelihood."""

    proposal: Normal
    z: Array
    """[subject, particle, coefficient]: the particles, whitened by the proposal."""
    differences: Array
    """[subject, particle, summary]: the simulated minus the observed summaries."""
    tolerance: Array
    """[subject]: the kernel's SD, in posterior SDs."""

    def compute_log_weights(self) -> Array:
        """Return the log kernel [run, particle, subject], for one run."""
        return _compute_log_kernel(self.differences) / self.tolerance**2

    def split_subjects(self) -> list[WeightedParticles]:
        """Return each subject's particles."""
        weights = softmax(self.compute_log_weights()[0], axis=0).T
        return list(map(WeightedParticles, self.z, self.differences, weights, strict=True))

    def reduce_tolerance(self) -> Generation:
        """Return the same particles, at a tolerance that halves the effective sample size."""
        precision = self.tolerance**-2 + find_temperature_step(
            self.compute_log_weights(),
            _compute_log_kernel(self.differences),
            np.full(len(self.tolerance), _MIN_TOLERANCE**-2),
        )
        return self._replace(tolerance=precision**-0.5)


def _compute_log_kernel(differences: Array) -> Array:
    """Return the log kernel [run, particle, subject] at a tolerance of 1."""
    return -np.vecdot(differences, differences).T[None] / 2


def _compute_moments(coefficients: Array) -> Normal:
    """Return the moments of draws [chain, draw, subject, coefficient]."""
    draws = flatten_chains(coefficients)
    return Normal(*compute_weighted_moments(draws, np.zeros(draws.shape[:2])))


def _estimate_subject_prior(pooling: Pooling, draws: Draws, rng: np.random.Generator) -> Normal:
    """Return each subject's prior, with the group level integrated over `draws`."""
    if pooling.has_group:
        return _compute_moments(pooling.draw_subjects(draws, rng))
    return Normal(pooling.prior_mean[None], np.diag(pooling.prior_sd**2)[None])


def _simulate_generation(
    summaries: Summaries, proposal: Normal, particle_count: int, context: RunContext
) -> Generation:
    """Draw, simulate and weight the particles, as one step of the checkpoint."""
    rng = context.rng.spawn(1)[0]
    z = rng.standard_normal((particle_count, *proposal.mean.shape))
    particles = proposal.mean + np.matvec(np.linalg.cholesky(proposal.covariance), z)
    simulate = partial(summaries.simulate_differences, particles, rng)
    differences = context.checkpoint.run_step(simulate)
    tolerance = np.full(len(differences), np.inf)
    return Generation(proposal, z.swapaxes(0, 1), differences, tolerance).reduce_tolerance()


def _update_proposal(generation: Generation, prior: Normal) -> tuple[Normal, Array]:
    """Return the next proposal, and the posterior mean's distance [subject] in proposal SDs."""
    proposal = generation.proposal
    likelihoods = map(adjust_linearly, generation.split_subjects())
    information, gradient = map(np.array, zip(*likelihoods, strict=True))
    # The kernel shrinks the regression's information by the inverse of this factor.
    correction = 1 + generation.tolerance[:, None] ** -2
    factor = np.linalg.cholesky(proposal.covariance)
    prior_shift = factor.mT @ np.linalg.inv(prior.covariance)
    covariance = np.linalg.inv(correction[..., None] * information + prior_shift @ factor)
    gradient = correction * gradient + np.matvec(prior_shift, prior.mean - proposal.mean)
    step = np.matvec(covariance, gradient)

    # A small generation is noisy. So take the moments of an equal mixture of both proposals.
    mixed_covariance = (np.eye(step.shape[1]) + _PROPOSAL_COVARIANCE_FACTOR * covariance) / 2
    mixed_covariance += step[:, :, None] * step[:, None] / 4
    mean = proposal.mean + np.matvec(factor, step / 2)
    return Normal(mean, factor @ mixed_covariance @ factor.mT), np.linalg.norm(step, axis=1)


def run_generations(
    summaries: Summaries,
    pooling: Pooling,
    pilot_draws: Draws,
    total_particle_count: int,
    context: RunContext,
) -> Generation:
    """Return the last generation. The first proposal lies around `pilot_draws`."""
    prior = _estimate_subject_prior(pooling, pilot_draws, context.rng)
    mean, covariance = _compute_moments(pilot_draws.coefficients)
    proposal = Normal(mean, _PROPOSAL_COVARIANCE_FACTOR * covariance)
    small_count = int(_SMALL_GENERATION_FRACTION * total_particle_count)
    remaining_count = total_particle_count
    for generation_count in range(1, _MAX_SMALL_GENERATION_COUNT + 1):
        generation = _simulate_generation(summaries, proposal, small_count, context)
        proposal, distance = _update_proposal(generation, prior)
        remaining_count -= small_count
        if generation_count >= _MIN_SMALL_GENERATION_COUNT and distance.max() <= _MAX_FINAL_STEP:
            break
    generation = _simulate_generation(summaries, proposal, remaining_count, context)
    count_ratio = max(generation.differences.shape[-1] / _REFERENCE_SUMMARY_COUNT, 1)
    max_tolerance = _MAX_FINAL_TOLERANCE * count_ratio**0.25
    return generation._replace(tolerance=generation.tolerance.clip(max=max_tolerance))
