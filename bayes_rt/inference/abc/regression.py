"""Regression adjustment: from one subject's weighted particles to a likelihood at tolerance 0.

The weighted particles have the density proposal(z) * p(x | z) * kernel(x), where z is the whitened
coefficients and x the simulated minus the observed summaries. That density at x = 0, divided by
the proposal, is proportional to the likelihood of the observed summaries.

1. A quadratic regression removes the summaries' curvature in z, as along a curved ridge.
2. A normal mixture is fitted to z and the remainder. Its conditional at x = 0 is the linear
   adjustment of Beaumont, Zhang and Balding (2002) within each component. Several components
   follow skewed summaries, such as that of a rare lapse (Bonassi, You and West, 2011).
3. The proposal is estimated from the unweighted particles, with the same components. Its sampling
   error then cancels in the ratio, and does not accumulate over subjects.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayes_rt.kernels.particle_density import AdjustedLikelihood, Mixture
from bayes_rt.utils.typing import Array

_COMPONENT_ESS_PER_COEFFICIENT = 200
"""The effective particles of each mixture component. Fewer add more noise than they remove bias."""
_MAX_COMPONENT_COUNT = 3
"""Further particles then reduce the noise. Each component also costs time in MCMC."""
_MIN_ESS_PER_TERM = 2
"""Below this, the quadratic regression nearly interpolates the particles, and is omitted."""
_EM_START_COUNT = 3
"""The mixtures of several random starts are averaged, since their local optima differ."""
_EM_ITERATION_COUNT = 10
"""The mixture needs to be a good density, not an exact optimum."""
_PRIOR_PARTICLE_COUNT = 5.0
"""Each component is shrunk to the overall covariance by this many particles, against collapse."""
_JITTER = 1e-9
"""Keeps a covariance positive definite if a summary is constant."""


class WeightedParticles(NamedTuple):
    """One subject's particles."""

    z: Array
    """[particle, coefficient], in coordinates where the proposal is a standard normal."""
    differences: Array
    """[particle, summary]: the simulated minus the observed summaries."""
    weights: Array
    """[particle], with a sum of 1."""


class NormalLikelihood(NamedTuple):
    """The log likelihood gradient @ z - z @ information @ z / 2."""

    information: Array
    gradient: Array


def choose_component_count(effective_size: float, coefficient_count: int) -> int:
    """Return the number of mixture components that `effective_size` particles can determine."""
    count = effective_size // (_COMPONENT_ESS_PER_COEFFICIENT * coefficient_count)
    return int(np.clip(count, 1, _MAX_COMPONENT_COUNT))


def _compute_whitening(points: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weighted mean of `points` [point, axis], and the inverse Cholesky factor."""
    mean = weights @ points
    centred = points - mean
    covariance = (weights[:, None] * centred).T @ centred + _JITTER * np.eye(len(mean))
    return mean, np.linalg.inv(np.linalg.cholesky(covariance))


def _compute_products(z: Array) -> Array:
    """Return [particle, term]: z[i] * z[j] for all j <= i, in the kernel's order."""
    rows, columns = np.tril_indices(z.shape[1])
    return z[:, rows] * z[:, columns]


def _fit_curvature(particles: WeightedParticles) -> Array:
    """Return the summaries' regression weights [summary, term] on the products of z.

    Few combinations of summaries are curved. So the singular values of the standardised weights are
    shrunk, and those at the level of noise become 0 (Gavish and Donoho, 2017).
    """
    z, differences, weights = particles
    products = _compute_products(z)
    linear = np.column_stack([np.ones(len(z)), z])
    predictors = np.hstack([linear, products])
    effective_size = 1 / (weights @ weights)
    if effective_size < _MIN_ESS_PER_TERM * predictors.shape[1]:
        return np.zeros((differences.shape[1], products.shape[1]))

    weighted = weights[:, None] * predictors
    orthonormalise = np.linalg.inv(np.linalg.cholesky(weighted.T @ predictors))
    slopes = orthonormalise @ (weighted.T @ differences)
    _, whitening = _compute_whitening(differences - predictors @ orthonormalise.T @ slopes, weights)
    quadratic = slice(linear.shape[1], None)
    left, singular_values, right = np.linalg.svd(whitening @ slopes[quadratic].T, False)

    noise_scale = np.sqrt(products.shape[1] / (effective_size - predictors.shape[1]))
    aspect_ratio = len(singular_values) / products.shape[1]
    ratios = np.maximum(singular_values / noise_scale, 1 + np.sqrt(aspect_ratio))
    discriminant = (ratios**2 - aspect_ratio - 1) ** 2 - 4 * aspect_ratio
    shrunk = noise_scale * np.sqrt(discriminant.clip(0)) / ratios
    curvature = np.linalg.solve(whitening, (left * shrunk) @ right)
    return curvature @ orthonormalise[quadratic, quadratic]


def _fit_components(points: Array, weights: Array, responsibilities: Array) -> Mixture:
    """Return the mixture of one M step, given `responsibilities` [point, component]."""
    overall_mean, overall_whitening = _compute_whitening(points, weights)
    standardised = (points - overall_mean) @ overall_whitening.T
    prior_weight = _PRIOR_PARTICLE_COUNT * (weights @ weights)
    components = []
    for component_weights in weights * responsibilities.T:
        total_weight = component_weights.sum() + prior_weight
        mean = component_weights @ standardised / total_weight
        centred = standardised - mean
        scatter = (component_weights[:, None] * centred).T @ centred
        covariance = (scatter + prior_weight * np.eye(len(mean))) / total_weight
        inverse_factor = np.linalg.inv(np.linalg.cholesky(covariance))
        whitening = inverse_factor @ overall_whitening
        log_scale = np.log(total_weight) + np.log(np.diag(whitening)).sum()
        components.append((log_scale, whitening, whitening @ overall_mean + inverse_factor @ mean))
    return Mixture(*map(np.array, zip(*components, strict=True)))


def _compute_responsibilities(mixture: Mixture, points: Array) -> Array:
    """Return each point's posterior probabilities [point, component]."""
    residuals = points @ mixture.whitening.mT - mixture.offset[:, None]
    return softmax(mixture.log_scale - np.vecdot(residuals, residuals).T / 2, axis=1)


def _run_em(points: Array, weights: Array, component_count: int, rng: np.random.Generator) -> Array:
    """Return the responsibilities [point, component] after EM from random centres."""
    mean, whitening = _compute_whitening(points, weights)
    standardised = (points - mean) @ whitening.T
    centres = standardised[rng.choice(len(points), component_count, p=weights)]
    responsibilities = softmax(standardised @ centres.T / 2, axis=1)
    for _ in range(_EM_ITERATION_COUNT):
        mixture = _fit_components(points, weights, responsibilities)
        responsibilities = _compute_responsibilities(mixture, points)
    return responsibilities


def fit_likelihood(
    particles: WeightedParticles, component_count: int, rng: np.random.Generator
) -> AdjustedLikelihood:
    """Estimate the likelihood of the observed summaries, as a function of `particles.z`."""
    z, differences, weights = particles
    curvature = _fit_curvature(particles)
    points = np.hstack([z, differences - _compute_products(z) @ curvature.T])
    responsibilities = np.ones((len(z), 1))
    if component_count > 1:
        runs = [_run_em(points, weights, component_count, rng) for _ in range(_EM_START_COUNT)]
        responsibilities = np.hstack(runs) / _EM_START_COUNT
    joint = _fit_components(points, weights, responsibilities)
    proposal = _fit_components(z, np.full(len(z), 1 / len(z)), responsibilities)
    return AdjustedLikelihood(curvature, joint, proposal)


def adjust_linearly(particles: WeightedParticles) -> NormalLikelihood:
    """Approximate the likelihood by a linear regression of the summaries on z."""
    z, differences, weights = particles
    size = z.shape[1]
    mean, whitening = _compute_whitening(np.hstack([z, differences]), weights)
    # These rows give the standardised residuals of the summaries given z.
    jacobian = whitening[size:, :size]
    return NormalLikelihood(jacobian.T @ jacobian, jacobian.T @ whitening[size:] @ mean)
