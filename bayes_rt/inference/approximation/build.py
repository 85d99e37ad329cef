"""The approximation of the posterior that transitions propose from and chains start from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_rt.execution.parallel import parallel_map
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.inference.approximation.axes import ProfileAxis
from bayes_rt.inference.approximation.laplace import compute_group_mean_posterior, maximise_newton
from bayes_rt.inference.approximation.profile import Expansion, ProfileLikelihood
from bayes_rt.inference.approximation.score_matching import EvaluatedDraws, match_scores
from bayes_rt.inference.approximation.tabulation import tabulate_profile
from bayes_rt.inference.approximation.whitening import Gaussian, Whitening
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.population import Population
from bayes_rt.kernels.mcmc.whitening import GaussianTable
from bayes_rt.utils.typing import Array

# A second search measures the Fisher information at the mode that the first one reached.
_NEWTON_SEARCH_COUNT = 2
# For each search. The starting point is an estimate already, so few are needed.
_MAX_NEWTON_ITERATIONS = 2
# Keeps the scale of a pooled coefficient positive, if it has not moved in any chain.
_MIN_POOLED_VARIANCE = 1e-8


@dataclass(frozen=True)
class Approximation:
    """Each unit's approximate likelihood, on one level."""

    gaussian: Gaussian
    """Near its mode."""
    is_varying: Array
    """[coefficient]: whether it varies by unit."""
    profiles: list[ProfileLikelihood]
    """One table for each coefficient along which `gaussian` is inadequate."""

    @property
    def conditioning_profile(self) -> ProfileLikelihood | None:
        """The profile whose coefficient the group's steps condition on, unless there is none."""
        return max(self.profiles, key=lambda profile: profile.axis.is_primary, default=None)

    @cached_property
    def group_table(self) -> GaussianTable:
        """The approximation of the coefficients that follow the group's steps."""
        profile = self.conditioning_profile
        return profile.table if profile else self.gaussian.to_table(self.is_varying)

    @cached_property
    def nuts_table(self) -> GaussianTable:
        """The approximation of the coefficients that NUTS moves.

        These include the coefficient of a smooth profile, in case its table is inaccurate.
        """
        profile = self.conditioning_profile
        if profile and profile.axis.is_multimodal:
            return profile.table
        return self.gaussian.to_table(self.is_varying)

    @property
    def nuts_mask(self) -> Array:
        """[coefficient]: whether NUTS moves it."""
        return np.isin(np.arange(len(self.is_varying)), self.nuts_table.free_indices)


def _widen_population(
    pooling: Pooling, population: Population, gaussian: Gaussian, min_variance: Array | float
) -> Population:
    """Add the posterior variance of the group means, at least `min_variance`, to the SDs."""
    _, covariance = compute_group_mean_posterior(pooling, gaussian, population.sd)
    group_variance = np.maximum(np.diag(covariance), min_variance)
    subject_variance = pooling.compute_means(group_variance, pooling.group_design**2)
    added_variance = pooling.is_varying * subject_variance.mean(axis=0)
    return replace(population, sd=np.sqrt(population.sd**2 + added_variance))


def build_approximation(
    target: Target,
    axes: list[ProfileAxis],
    coefficients: Array,
    group: Array,
    group_mean_variance: Array | float = 0.0,
) -> Approximation:
    """Approximate every subject's likelihood near its conditional mode.

    Parameters
    ----------
    target : Target
        The subjects' likelihoods.
    axes : list of ProfileAxis
        The coefficients to tabulate a profile likelihood along.
    coefficients : array, [subject, coefficient]
        Where the search for the modes starts.
    group : array, [group entry]
        The group vector to condition on.
    group_mean_variance : array [group coefficient] or float
        The variance of the group means in the draws so far, which the tables must cover.
    """
    pooling = target.pooling
    population = target.hyperparameters.get_population(group)
    coefficients = np.where(pooling.is_varying, coefficients, population.mean)
    for _ in range(_NEWTON_SEARCH_COUNT):
        coefficients, _, gaussian = maximise_newton(
            target, coefficients, population, pooling.is_varying, _MAX_NEWTON_ITERATIONS
        )
    wide_population = population
    if pooling.has_group and axes:
        wide_population = _widen_population(pooling, population, gaussian, group_mean_variance)

    variances = np.zeros_like(coefficients)
    posterior = Whitening(gaussian.to_table(pooling.is_varying), population, coefficients)
    variances[:, pooling.is_varying] = posterior.compute_variances()
    fixed_indices = [axis.coefficient_index for axis in axes if axis.is_primary]
    profiles = []
    for axis in axes:
        if not axis.is_primary:
            column = axis.coefficient_index
            axis = axis.concentrate_bins(coefficients[:, column], np.sqrt(variances[:, column]))
        free_mask = pooling.is_varying.copy()
        free_mask[[axis.coefficient_index, *fixed_indices]] = False
        profiles.append(
            tabulate_profile(target, axis, free_mask, coefficients, population, wide_population)
        )
    return Approximation(gaussian, pooling.is_varying, profiles)


def correct_approximation(
    approximation: Approximation, target: Target, draws: Array, population: Population
) -> Approximation:
    """Match the approximation to the likelihood's gradients at `draws` [draw, unit, coefficient].

    `population` is a typical one for those draws.
    """
    is_varying = approximation.is_varying
    values, gradients = zip(*parallel_map(target.value_and_gradient, draws), strict=True)
    unit_draws = draws.swapaxes(0, 1)
    first_bins = np.zeros(unit_draws.shape[:2], int)
    evaluated = EvaluatedDraws(unit_draws, np.stack(values, 1), np.stack(gradients, 1), first_bins)
    pooled_variance = draws.var(axis=0).mean(axis=0) + _MIN_POOLED_VARIANCE
    prior_precision = population.precision + np.diag(~is_varying / pooled_variance)

    precision, shift = approximation.gaussian
    mode = Whitening(approximation.gaussian.to_table(is_varying), population, population.mean).mode
    at_origin = Expansion(np.zeros_like(mode), np.zeros(len(mode)), shift, precision)
    one_bin = Expansion(*(field[:, None] for field in at_origin.move_to(mode)))
    all_mask = np.ones_like(is_varying)
    corrected = match_scores(
        one_bin, np.zeros((len(mode), 1)), evaluated, prior_precision, all_mask
    )
    gaussian = Gaussian(*(field[:, 0] for field in corrected.gaussian))

    profiles = []
    for profile in approximation.profiles:
        axis = profile.axis
        inner_edges = axis.edges[:, 1:-1]
        positions = unit_draws[..., axis.coefficient_index]
        bin_indices = np.array(list(map(np.searchsorted, inner_edges, positions, strict=True)))
        corrected = match_scores(
            profile.expansion,
            axis.centres,
            evaluated._replace(bin_indices=bin_indices),
            prior_precision,
            profile.free_mask | ~is_varying,
        )
        profiles.append(replace(profile, expansion=corrected, population=population))
    return Approximation(gaussian, is_varying, profiles)


def estimate_group_covariance(target: Target, gaussian: Gaussian, group: Array) -> Array:
    """Estimate the posterior covariance of the group vector, before there are any draws.

    The means get their Laplace covariance. An SD's coefficient of variation, and the SD of a
    partial correlation, are those of an estimate from observed coefficients.
    """
    pooling = target.pooling
    hyperparameters = target.hyperparameters
    scales = np.ones(len(group))
    scales[hyperparameters.sd_entries] = group[hyperparameters.sd_entries]
    covariance = np.diag(scales**2 / pooling.subject_count)
    if mean_count := len(hyperparameters.mean_entries):
        sd = hyperparameters.get_population(group).sd
        _, mean_covariance = compute_group_mean_posterior(pooling, gaussian, sd)
        covariance[:mean_count, :mean_count] = mean_covariance
    return covariance
