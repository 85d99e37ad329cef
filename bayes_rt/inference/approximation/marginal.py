"""Each subject's likelihood with its coefficients integrated out, by importance sampling.

If the subject was fitted, its posterior draw is one of the importance samples. The estimate's
reciprocal, which is the importance weight for leaving the subject out, is then unbiased for any
number of samples, as in pseudo-marginal MCMC (Andrieu and Roberts 2009).
"""

import numpy as np
from scipy.special import logsumexp

from bayes_rt.execution.parallel import parallel_map
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.approximation.axes import find_profile_axes
from bayes_rt.inference.approximation.build import Approximation, build_approximation
from bayes_rt.inference.approximation.whitening import Whitening
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.population import Population
from bayes_rt.inference.targets.trial import TrialTarget
from bayes_rt.likelihood.base import LikelihoodFactory
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

# For each posterior draw. Each sample lowers the variance and costs one likelihood evaluation.
_IMPORTANCE_SAMPLE_COUNT = 12


def _estimate_log_marginal(
    target: Target,
    approximation: Approximation,
    population: Population,
    coefficients: Array,
    rng: np.random.Generator,
    *,
    is_fitted: bool,
) -> Array:
    """Return log mean(likelihood * population density / proposal density), [subject].

    The proposal draws a profiled coefficient from its table, and then z from a standard normal.
    If `is_fitted`, the first sample is `coefficients`.
    """
    profile = approximation.conditioning_profile
    shape = (_IMPORTANCE_SAMPLE_COUNT, len(coefficients))
    samples = np.tile(coefficients, (_IMPORTANCE_SAMPLE_COUNT, 1, 1))
    log_proposals = np.zeros(shape)
    if profile:
        column = profile.axis.coefficient_index
        quantiles = rng.random(shape)
        if is_fitted:
            # The proposal has no density outside the table, where the posterior has almost none.
            edges = profile.axis.edges
            samples[0, :, column] = coefficients[:, column].clip(edges[:, 0], edges[:, -1])
            quantiles[0] = np.nan
        samples[..., column], log_proposals = profile.draw_positions(
            population, quantiles, samples[0, :, column]
        )
        # The normal densities omit 1 / sqrt(2 pi) for each coefficient, so this one must too.
        log_proposals += np.log(2 * np.pi) / 2
    log_weights = []
    for sample_index, log_proposal in enumerate(log_proposals):
        coefficients = samples[sample_index]
        whitening = Whitening(approximation.group_table, population, coefficients)
        if sample_index > 0 or not is_fitted:
            z = rng.standard_normal((len(coefficients), len(whitening.free_indices)))
            coefficients = whitening.to_coefficients(z)
        log_proposal -= (whitening.to_z(coefficients) ** 2).sum(axis=1) / 2
        log_density = whitening.log_density(coefficients, target.log_likelihood(coefficients))
        log_weights.append(log_density - log_proposal)
    return logsumexp(log_weights, axis=0) - np.log(_IMPORTANCE_SAMPLE_COUNT)


def estimate_subject_marginals(
    problem: Problem,
    likelihood_factory: LikelihoodFactory,
    draws: Draws,
    rng: np.random.Generator,
    is_fitted: bool,
) -> Array:
    """Estimate each subject's log marginal likelihood given each draw's group and items.

    `draws` has no chain axis, and `is_fitted` says whether it is conditional on these subjects'
    trials. Returns [draw, subject].
    """
    target = TrialTarget(problem, likelihood_factory)
    hyperparameters = target.hyperparameters
    groups = hyperparameters.pack(draws.group_mean, draws.group_sd, draws.partial_correlation)
    item_effects = draws.item_effects
    mean_item_effects = None if item_effects is None else item_effects.mean(axis=0)
    axes = [axis for axis in find_profile_axes(problem) if axis.is_primary]
    with np.errstate(all="ignore"):
        approximation = build_approximation(
            target.condition_on_items(mean_item_effects),
            axes,
            np.median(draws.coefficients, axis=0),
            np.median(groups, axis=0),
        )
    draw_rngs = rng.spawn(len(groups))

    @np.errstate(all="ignore")
    def estimate_at_draw(index: int) -> Array:
        return _estimate_log_marginal(
            target.condition_on_items(None if item_effects is None else item_effects[index]),
            approximation,
            hyperparameters.get_population(groups[index]),
            draws.coefficients[index],
            draw_rngs[index],
            is_fitted=is_fitted,
        )

    return np.array(parallel_map(estimate_at_draw, range(len(groups))))
