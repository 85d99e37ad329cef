"""A Laplace approximation of the hierarchy, by EM with Gauss-Newton steps for the subjects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.inference.approximation.whitening import Gaussian, Whitening
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.population import Population
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

# The estimate only starts the chains, so EM runs a fixed number of iterations.
_EM_ITERATION_COUNT = 20
# The group stays at its prior for this many, while the subjects leave their initial values.
_FIXED_GROUP_ITERATION_COUNT = 5
# The SD of pooled coefficients shrinks over this range, so that subjects agree on them gradually.
_POOLED_SD_RANGE = (0.5, 0.002)
# A precision large enough to treat a subject's coefficients as observed.
_POINT_MASS_PRECISION = 1e10

# Newton steps that share one Fisher information, which costs far more than a gradient.
_STEPS_PER_ITERATION = 3
# Each halving in the line search costs one evaluation of the likelihood.
_MAX_HALVINGS = 7
# On the link scale. The quadratic model is unreliable further out.
_MAX_STEP = 1.0
# In nats. A subject with a smaller expected improvement takes no step.
_STEP_TOLERANCE = 0.02
# In nats. A subject with a larger expected improvement has not converged.
_CONVERGENCE_TOLERANCE = 1.0


@dataclass(frozen=True)
class EmEstimate:
    """A point estimate of the hierarchy, with each subject's approximate likelihood there."""

    coefficients: Array
    """[subject, coefficient]."""
    group_mean: Array
    group_sd: Array
    gaussian: Gaussian


class NewtonResult(NamedTuple):
    """The subjects' conditional posterior modes."""

    coefficients: Array
    """[subject, coefficient]."""
    log_likelihood: Array
    """[subject]."""
    gaussian: Gaussian
    """The second-order expansion of the log likelihood at `coefficients`."""


def maximise_newton(
    target: Target,
    initial_coefficients: Array,
    population: Population,
    free_mask: Array,
    max_iterations: int = 1,
    subject_mask: Array | None = None,
) -> NewtonResult:
    """Maximise each subject's posterior density by Gauss-Newton steps with backtracking.

    Parameters
    ----------
    target : Target
        The subjects' likelihoods.
    initial_coefficients : array, [subject, coefficient]
        The starting point, which is not modified.
    population : Population
        The subjects' prior.
    free_mask : array of bool, [coefficient]
        The coefficients to optimise.
    max_iterations : int
        The maximum number of evaluations of the Fisher information.
    subject_mask : array of bool, [subject], optional
        The subjects to optimise. Defaults to all.
    """
    coefficients = initial_coefficients.copy()
    log_likelihood, gradient = target.value_and_gradient(coefficients)

    def compute_step(precision: Array) -> tuple[Array, Array]:
        """Return the step to the quadratic model's mode, and its expected improvement."""
        gaussian = Gaussian(precision, np.matvec(precision, coefficients) + gradient)
        mode = Whitening(gaussian.to_table(free_mask), population, coefficients).mode
        step = mode - coefficients
        improvement = np.vecdot(step, gradient + population.log_density_grad(coefficients)) / 2
        return step, improvement if subject_mask is None else improvement * subject_mask

    def search_line(step: Array, is_pending: Array) -> None:
        """Move each pending subject, in place, by the longest halving of `step` that improves."""
        log_prior = population.log_density(coefficients)
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _MAX_STEP, 1)
        for _ in range(_MAX_HALVINGS):
            if not is_pending.any():
                break
            candidate = coefficients + step
            new_log_likelihood, new_gradient = target.value_and_gradient(candidate, is_pending)
            new_log_density = new_log_likelihood + population.log_density(candidate)
            is_improved = is_pending & (new_log_density - log_likelihood - log_prior > 0)
            coefficients[is_improved] = candidate[is_improved]
            log_likelihood[is_improved] = new_log_likelihood[is_improved]
            gradient[is_improved] = new_gradient[is_improved]
            is_pending &= ~is_improved
            step /= 2

    for _ in range(max_iterations):
        precision = target.fisher_information(coefficients)
        step, expected_improvement = compute_step(precision)
        for _ in range(_STEPS_PER_ITERATION):
            search_line(step, expected_improvement > _STEP_TOLERANCE)
            step, expected_improvement = compute_step(precision)
        is_unconverged = expected_improvement > _CONVERGENCE_TOLERANCE
        if not is_unconverged.any():
            break

    # Proposals would centre on a predicted mode that the search could not reach. So for those
    # subjects, use the gradient that makes the current point the mode.
    stationary_gradient = -population.log_density_grad(coefficients)
    final_gradient = np.where(is_unconverged[:, None] & free_mask, stationary_gradient, gradient)
    shift = np.matvec(precision, coefficients) + final_gradient
    return NewtonResult(coefficients, log_likelihood, Gaussian(precision, shift))


def compute_group_mean_posterior(
    pooling: Pooling, gaussian: Gaussian, sd: Array
) -> tuple[Array, Array]:
    """Return the normal posterior of the group means, with the subjects integrated out.

    A subject with precision P and shift h contributes (I + P D)^-1 P and (I + P D)^-1 h, where
    D = diag(sd^2) and `sd` is [coefficient]. Correlations between coefficients are ignored.

    Returns
    -------
    mean : array, [group coefficient]
    covariance : array, [group coefficient, group coefficient]
    """
    inflation = np.eye(len(sd)) + gaussian.precision * sd**2
    # The shift is the last column, so that one solve serves both.
    augmented = np.concatenate([gaussian.precision, gaussian.shift[..., None]], axis=-1)
    marginal = pooling.group_to_coefficient @ np.linalg.solve(inflation, augmented)
    subject_precision = marginal[..., :-1] @ pooling.group_to_coefficient.T
    subject_shift = marginal[..., -1]

    design = pooling.group_design
    prior_precision = pooling.prior_sd**-2.0
    data_precision = np.einsum("si,sij,sj->ij", design, subject_precision, design)
    covariance = np.linalg.inv(data_precision + np.diag(prior_precision))
    shift = (design * subject_shift).sum(axis=0) + prior_precision * pooling.prior_mean
    return covariance @ shift, covariance


def _update_group(
    pooling: Pooling, population: Population, modes: NewtonResult
) -> tuple[Array, Array]:
    """Return the group means and SDs of one M step, given the subjects' conditional modes."""
    coefficients = modes.coefficients
    subject_count, coefficient_count = coefficients.shape
    point_masses = Gaussian(
        np.tile(_POINT_MASS_PRECISION * np.eye(coefficient_count), (subject_count, 1, 1)),
        _POINT_MASS_PRECISION * coefficients,
    )
    group_mean, _ = compute_group_mean_posterior(pooling, point_masses, population.sd)

    table = modes.gaussian.to_table(np.ones(coefficient_count, bool))
    posterior = Whitening(table, population, coefficients)
    expected_squares = (coefficients - pooling.compute_means(group_mean)) ** 2
    expected_squares += posterior.compute_variances()
    sd_index = pooling.sd_index[pooling.is_varying]
    sum_of_squares = np.bincount(sd_index, expected_squares.sum(axis=0)[pooling.is_varying])
    # One pseudo-observation, of half the prior's scale, keeps each SD away from zero.
    sum_of_squares = sum_of_squares + pooling.sd_prior_scale**2 / 4
    observation_count = np.bincount(sd_index) * subject_count + 1
    return group_mean, np.sqrt(sum_of_squares / observation_count)


def estimate_em(
    target: Target, initial_coefficients: Array, iteration_count: int = _EM_ITERATION_COUNT
) -> EmEstimate:
    """Estimate the hierarchy by EM (Dempster, Laird and Rubin 1977).

    The E step is a Laplace approximation of each subject's posterior.

    Raises
    ------
    InputError
        If the likelihood is zero at `initial_coefficients` [subject, coefficient].
    """
    pooling = target.pooling
    log_likelihood, _ = target.value_and_gradient(initial_coefficients)
    if not np.isfinite(log_likelihood).all():
        raise InputError(
            "Some trials are impossible under this model: their likelihood is zero, as for an RT "
            "below a fixed 't0' or a silent response. Leave 'lapse' on, or set `rt_limits`."
        )
    coefficients = initial_coefficients
    group_mean = pooling.prior_mean
    group_sd = pooling.sd_prior_scale
    all_free_mask = np.ones_like(pooling.is_varying)
    for iteration, pooled_sd in enumerate(np.geomspace(*_POOLED_SD_RANGE, iteration_count)):
        if pooling.has_group:
            sd = np.where(pooling.is_varying, pooling.compute_sds(group_sd), pooled_sd)
        else:
            sd = pooling.prior_sd
        population = Population(pooling.compute_means(group_mean), sd)
        modes = maximise_newton(target, coefficients, population, all_free_mask)
        coefficients = modes.coefficients
        if pooling.has_group and iteration >= _FIXED_GROUP_ITERATION_COUNT:
            group_mean, group_sd = _update_group(pooling, population, modes)
    coefficients = np.where(pooling.is_varying, coefficients, pooling.compute_means(group_mean))
    return EmEstimate(coefficients, group_mean, group_sd, modes.gaussian)
