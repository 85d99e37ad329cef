"""Multi-start search for the posterior's local optima along pooled multimodal coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_rt.inference.approximation.axes import ProfileAxis
from bayes_rt.inference.approximation.laplace import (
    EmEstimate,
    compute_group_mean_posterior,
    maximise_newton,
)
from bayes_rt.inference.approximation.whitening import Gaussian, Whitening
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.population import Population
from bayes_rt.utils.typing import Array

# Limits of one Newton optimisation. The tolerance is in nats, and the step is on the link scale.
_MAX_ITERATIONS = 6
_MAX_HALVINGS = 5
_TOLERANCE = 0.05
_MAX_STEP = 1.0
# Optima this many nats below the best are dropped. The margin allows for the Laplace error.
_MAX_LOG_MASS_DEFICIT = 40.0
_MAX_OPTIMUM_COUNT = 12
# A grid scan ends after this many consecutive optima that are dropped and decreasing.
_MAX_POOR_START_COUNT = 3
# Optima closer than this Mahalanobis distance are duplicates.
_MIN_DISTANCE = 2.0
# Random restarts for each pooled effect, and the range of their SDs on the link scale.
_RESTARTS_PER_EFFECT = 16
_MAX_RESTART_COUNT = 64
_RESTART_SD_RANGE = (0.1, 0.5)


@dataclass(frozen=True)
class Optimum:
    """A Laplace approximation at a local optimum, with the group SDs fixed."""

    estimate: EmEstimate
    covariance: Array
    """Of the group means, with the subjects integrated out."""
    log_mass: float

    def compute_squared_distance(self, group_mean: Array, entries: Array) -> float:
        """Return the squared Mahalanobis distance of `group_mean[entries]` from this optimum."""
        offset = (group_mean - self.estimate.group_mean)[entries]
        return offset @ np.linalg.solve(self.covariance[np.ix_(entries, entries)], offset)


@dataclass(frozen=True)
class PooledOptima:
    """The distinct local optima that carry posterior mass."""

    optima: list[Optimum]
    """In decreasing order of `log_mass`."""
    entries: Array
    """The indices of the group means that set the pooled multimodal coefficients."""


def _optimise(target: Target, start: EmEstimate, entries: Array, entry_values: Array) -> Optimum:
    """Maximise the posterior with the group means `entries` at `entry_values`, then over all."""
    pooling = target.pooling
    sd = pooling.compute_sds(start.group_sd)

    def build_population(group_mean: Array) -> Population:
        return Population(pooling.compute_means(group_mean), sd)

    def predict_subjects(group_mean: Array, gaussian: Gaussian) -> Whitening:
        population = build_population(group_mean)
        return Whitening(gaussian.to_table(pooling.is_varying), population, population.mean)

    def compute_log_posterior(group_mean: Array, coefficients: Array) -> float:
        log_prior = pooling.group_mean_prior.logp(group_mean).sum()
        log_prior += build_population(group_mean).log_density(coefficients).sum()
        return target.log_likelihood(coefficients).sum() + log_prior

    def predict_means(gaussian: Gaussian, is_constrained: bool) -> Array:
        mean, covariance = compute_group_mean_posterior(pooling, gaussian, sd)
        if is_constrained:
            block = covariance[np.ix_(entries, entries)]
            mean += covariance[:, entries] @ np.linalg.solve(block, entry_values - mean[entries])
        return mean

    # The first guess follows the regression of the other means on `entries`.
    covariance = compute_group_mean_posterior(pooling, start.gaussian, sd)[1]
    offset = entry_values - start.group_mean[entries]
    step = covariance[:, entries] @ np.linalg.solve(covariance[np.ix_(entries, entries)], offset)
    group_mean = start.group_mean + step.clip(-_MAX_STEP, _MAX_STEP)
    group_mean[entries] = entry_values
    coefficients = start.coefficients + pooling.compute_means(group_mean - start.group_mean)
    for is_constrained in (True, False):
        for _ in range(_MAX_ITERATIONS):
            population = build_population(group_mean)
            coefficients, _, gaussian = maximise_newton(
                target, coefficients, population, pooling.is_varying, 2
            )
            log_posterior = compute_log_posterior(group_mean, coefficients)
            mean_step = predict_means(gaussian, is_constrained) - group_mean
            step = predict_subjects(group_mean + mean_step, gaussian).mode - coefficients
            improvement = 0.0
            fraction = _MAX_STEP / max(np.abs(step).max(), _MAX_STEP)
            for _ in range(_MAX_HALVINGS):
                candidate = group_mean + fraction * mean_step, coefficients + fraction * step
                if (difference := compute_log_posterior(*candidate) - log_posterior) > 0:
                    group_mean, coefficients = candidate
                    improvement = difference
                    break
                fraction /= 2
            if improvement < _TOLERANCE:
                break
    covariance = compute_group_mean_posterior(pooling, gaussian, sd)[1]
    log_volume = predict_subjects(group_mean, gaussian).log_volume.sum()
    log_mass = log_posterior + improvement + log_volume + np.linalg.slogdet(covariance)[1] / 2
    return Optimum(
        EmEstimate(coefficients, group_mean, start.group_sd, gaussian), covariance, log_mass
    )


def _build_grid(axis: ProfileAxis) -> Array:
    """Return starting values on the link scale: the ends of periods, or else the bin edges."""
    if axis.is_primary:
        return np.median(axis.edges, axis=0)[1:][axis.is_period_end]
    # A pooled shift of the RTs is bounded by the fastest subjects, so the grid extends to theirs.
    return np.linspace(axis.edges.min(), np.median(axis.edges[:, -1]), axis.edges.shape[1])


def find_pooled_optima(
    target: Target, axes: Sequence[ProfileAxis], estimate: EmEstimate, rng: np.random.Generator
) -> PooledOptima | None:
    """Scan each pooled intercept's grid, then restart any pooled effects at random.

    Returns None if no parameter of `axes` has a pooled coefficient.
    """
    pooling = target.pooling
    names = {pooling.coefficients[axis.coefficient_index].parameter for axis in axes}
    is_multimodal = np.array(
        [member.parameter in names and not member.is_auxiliary for member in pooling.coefficients]
    )
    entries = np.flatnonzero(pooling.group_to_coefficient @ (is_multimodal & ~pooling.is_varying))
    if not (pooling.has_group and entries.size):
        return None
    optima: list[Optimum] = []

    def add_optimum(start: EmEstimate, entry_values: Array) -> Optimum | None:
        try:
            optimum = _optimise(target, start, entries, entry_values)
        except np.linalg.LinAlgError:
            return None
        if not np.isfinite(optimum.log_mass):
            return None
        optima.append(optimum)
        optima.sort(key=lambda member: -member.log_mass)
        return optimum

    def scan_grid(start: EmEstimate, column: int, values: Array) -> None:
        design = (pooling.group_design * pooling.group_to_coefficient[:, column])[:, entries]
        direction = np.linalg.lstsq(design, np.ones(pooling.subject_count))[0]
        poor_start_count = 0
        previous_log_mass = np.inf
        for value in values:
            offset = value - start.coefficients[:, column].mean()
            optimum = add_optimum(start, start.group_mean[entries] + offset * direction)
            if optimum is None:
                continue
            floor = min(optima[0].log_mass - _MAX_LOG_MASS_DEFICIT, previous_log_mass)
            poor_start_count = poor_start_count + 1 if optimum.log_mass < floor else 0
            if poor_start_count == _MAX_POOR_START_COUNT:
                break
            start = optimum.estimate
            previous_log_mass = optimum.log_mass

    if add_optimum(estimate, estimate.group_mean[entries]) is None:
        return None
    pooled_intercepts = [axis for axis in axes if not pooling.is_varying[axis.coefficient_index]]
    for axis in pooled_intercepts:
        start = optima[0].estimate
        grid = _build_grid(axis)
        is_above = grid > start.coefficients[:, axis.coefficient_index].mean()
        scan_grid(start, axis.coefficient_index, grid[~is_above][::-1])
        scan_grid(start, axis.coefficient_index, grid[is_above])
    effect_count = len(entries) - len(pooled_intercepts)
    for _ in range(min(_RESTARTS_PER_EFFECT * effect_count, _MAX_RESTART_COUNT)):
        start = optima[0].estimate
        offset = rng.normal(0, rng.uniform(*_RESTART_SD_RANGE), len(entries))
        add_optimum(start, start.group_mean[entries] + offset)
    return PooledOptima(_select_distinct(optima, entries), entries)


def _select_distinct(optima: list[Optimum], entries: Array) -> list[Optimum]:
    selected: list[Optimum] = []
    for optimum in optima:
        group_mean = optimum.estimate.group_mean
        if optimum.log_mass >= optima[0].log_mass - _MAX_LOG_MASS_DEFICIT and all(
            other.compute_squared_distance(group_mean, entries) > _MIN_DISTANCE**2
            for other in selected
        ):
            selected.append(optimum)
    return selected[:_MAX_OPTIMUM_COUNT]
