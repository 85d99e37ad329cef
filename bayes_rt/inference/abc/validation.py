"""Measure the error of the regression adjustment, and decide whether ABC has converged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.hierarchy.draws import Draws, flatten_chains
from bayes_rt.inference.abc.generations import Generation
from bayes_rt.inference.abc.regression import WeightedParticles
from bayes_rt.inference.abc.target import ParticleTarget
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.criteria import MIN_ESS
from bayes_rt.inference.particles import compute_effective_size
from bayes_rt.inference.targets.accuracy import select_draws
from bayes_rt.utils.typing import Array

_MIN_ESS_PER_COEFFICIENT = 100
"""With fewer effective particles the regression is noisy, and the fit is not converged."""
_HALF_SAMPLE_COUNT = 3
"""Each costs one fit of all subjects' regressions."""
_CHECK_DRAW_COUNT = 2000
"""The draws at which the regressions are compared. Fewer add noise to the estimated error."""
_MIN_SD = 1e-9
"""Keeps the shift of a constant quantity at 0."""
_MAX_ADJUSTMENT_ERROR = 0.75
"""In posterior SDs, as for the bias of a surrogate likelihood."""
_MAX_DISTANCE = 1.5
"""In proposal SDs. A posterior mean further from the proposal's has too few particles near it."""


@dataclass(frozen=True)
class AbcValidation:
    """The worst value of each diagnostic, over all subjects or quantities."""

    effective_size: float
    required_size: int
    tolerance: float
    distance: float
    """Of a subject's posterior mean from the mean of its proposal, on any whitened axis."""
    monte_carlo_error: float
    """The typical largest shift of a posterior mean by other simulations, in posterior SDs."""
    tolerance_error: float
    """The largest shift of a posterior mean at a smaller tolerance, in posterior SDs."""

    @property
    def adjustment_error(self) -> float:
        """The sum of both errors, which estimates the largest true shift and is no bound."""
        return self.monte_carlo_error + self.tolerance_error

    def build_metadata(self, simulated_trial_count: int) -> FitMetadata:
        """Report the diagnostics, with an error for each that fails."""
        hint = (
            f"Increase the budget (simulations={4 * simulated_trial_count}), or use method 'smc'."
        )
        errors = []
        if self.effective_size < self.required_size:
            errors.append(
                "A subject's particles have collapsed to an effective sample size of "
                f"{self.effective_size:.0f}, below {self.required_size}. {hint}"
            )
        if self.distance > _MAX_DISTANCE:
            errors.append(
                f"A subject's posterior mean lies {self.distance:.1f} SDs from the mean of its "
                f"particles, above {_MAX_DISTANCE:g}. {hint}"
            )
        if self.adjustment_error > _MAX_ADJUSTMENT_ERROR:
            errors.append(
                f"The regression adjustment may shift an estimate by {self.adjustment_error:.2f} "
                f"posterior SD, above {_MAX_ADJUSTMENT_ERROR}. {hint}"
            )
        note = (
            f"ABC used {simulated_trial_count / 1e6:.0f} million simulated trials, reaching a "
            f"tolerance of {self.tolerance:.1f} posterior SDs with at least "
            f"{self.effective_size:,.0f} effective particles per subject. The error of the "
            f"regression adjustment is about {self.adjustment_error:.2f} posterior SD for the "
            "worst quantity."
        )
        return FitMetadata(
            tolerance=self.tolerance,
            effective_particles=self.effective_size,
            errors=tuple(errors),
            notes=(note,),
        )


def _draw_half_sample(particles: WeightedParticles, rng: np.random.Generator) -> WeightedParticles:
    indices = rng.permutation(len(particles.z))[::2]
    z, differences, weights = (array[indices] for array in particles)
    # The offset keeps the sum positive if the other half has all of the weight.
    weights = weights + np.finfo(float).tiny
    return WeightedParticles(z, differences, weights / weights.sum())


def _estimate_shift(draws: Draws, log_ratios: Array) -> float:
    """Return the largest shift of a mean in SDs, if each subject's likelihood is multiplied.

    `log_ratios` is [draw, subject], for `draws` without a chain axis. Each subject's ratio is an
    importance weight. The group's shifts are summed over subjects, since joint weights degenerate.
    """
    weight_changes = softmax(log_ratios, axis=0) - 1 / len(log_ratios)

    def standardise(values: Array) -> Array:
        return (values - values.mean(axis=0)) / values.std(axis=0).clip(_MIN_SD)

    subject_shifts = np.einsum("ns,nsc->sc", weight_changes, standardise(draws.coefficients))
    group = [draws.group_mean, draws.group_sd]
    if draws.partial_correlation is not None:
        group.append(draws.partial_correlation)
    group_shifts = weight_changes.sum(axis=1) @ standardise(np.hstack(group))
    return float(np.abs(np.append(subject_shifts, group_shifts)).max())


def validate_adjustment(
    generation: Generation, target: ParticleTarget, draws: Draws, context: RunContext
) -> AbcValidation:
    """Refit the regressions, and find how far that would move the posterior means of `draws`.

    An estimate from a random half of the particles differs from the full estimate by as much as
    that differs from its limit. A smaller tolerance shows where the regression's form is wrong.
    """
    coefficients = flatten_chains(draws.coefficients)
    selected = draws.select(select_draws(draws, _CHECK_DRAW_COUNT))

    def evaluate_draws(other: ParticleTarget) -> Array:
        return np.array([other.log_likelihood(draw) for draw in selected.coefficients])

    log_likelihood = evaluate_draws(target)

    def estimate_refit_shift(particles: Sequence[WeightedParticles]) -> float:
        refitted = ParticleTarget(
            target.pooling, generation.proposal, particles, target.component_count, context
        )
        context.progress.advance()
        return _estimate_shift(selected, evaluate_draws(refitted) - log_likelihood)

    context.progress.start_stage("Checking the regression adjustment", _HALF_SAMPLE_COUNT + 1)
    particles = generation.split_subjects()
    shifts = [
        estimate_refit_shift([_draw_half_sample(member, context.rng) for member in particles])
        for _ in range(_HALF_SAMPLE_COUNT)
    ]
    deviations = coefficients.mean(axis=0) - generation.proposal.mean
    mean_z = np.matvec(generation.proposal.compute_whitening(), deviations)
    return AbcValidation(
        effective_size=float(compute_effective_size(generation.compute_log_weights()).min()),
        required_size=max(MIN_ESS, _MIN_ESS_PER_COEFFICIENT * coefficients.shape[-1]),
        tolerance=float(generation.tolerance.max()),
        distance=float(np.abs(mean_z).max()),
        monte_carlo_error=float(np.mean(shifts)),
        tolerance_error=estimate_refit_shift(generation.reduce_tolerance().split_subjects()),
    )
