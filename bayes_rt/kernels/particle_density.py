"""The `UNIT_LIKELIHOOD` of ABC: a ratio of normal mixtures (see `inference.abc.regression`)."""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import kernel
from bayes_rt.kernels.closures import Reference, dereference
from bayes_rt.kernels.unit_likelihood import replace_non_finite
from bayes_rt.utils.typing import Array

_MAX_Z = 2.5
"""Few particles lie beyond, where a quadratic regression can have a spurious second root."""
_BARRIER_PRECISION = 4.0
"""Of the normal decay of the likelihood beyond `_MAX_Z`. A higher one needs shorter NUTS steps."""


class Mixture(NamedTuple):
    """The density sum over k of exp(log_scale[k] - |whitening[k] @ point - offset[k]| ** 2 / 2)."""

    log_scale: Array
    """[..., component]."""
    whitening: Array
    """[..., component, axis, axis], lower triangular."""
    offset: Array
    """[..., component, axis]."""


class AdjustedLikelihood(NamedTuple):
    """The likelihood joint(z, -curvature @ products of z) / proposal(z)."""

    curvature: Array
    """[..., summary, term]. The terms are z[i] * z[j] for all j <= i."""
    joint: Mixture
    proposal: Mixture


class ParticleData(NamedTuple):
    """What `evaluate_particle_unit` is bound to. Each array's first axis is the subject."""

    mean: Array
    """[subject, coefficient]."""
    whitening: Array
    """[subject, coefficient, coefficient]: z = whitening @ (coefficients - mean)."""
    likelihood: AdjustedLikelihood


@kernel
def _evaluate_mixture(mixture: Mixture, unit: int, point: Array) -> tuple[float, Array]:
    """Return the log density of one unit's mixture at `point`, and its gradient."""
    size = len(point)
    gradient = np.zeros(size)
    residuals = np.zeros(size)
    log_density = -math.inf
    for component in range(mixture.log_scale.shape[1]):
        whitening = mixture.whitening[unit, component]
        log_term = mixture.log_scale[unit, component]
        for row in range(size):
            residual = -mixture.offset[unit, component, row]
            for column in range(row + 1):
                residual += whitening[row, column] * point[column]
            residuals[row] = residual
            log_term -= residual * residual / 2
        log_density = max(log_density, log_term) + math.log1p(
            math.exp(-abs(log_density - log_term))
        )
        # The gradient is a running mean over the components, weighted by their terms.
        fraction = math.exp(log_term - log_density)
        for row in range(size):
            gradient[row] *= 1 - fraction
            grad_residual = -fraction * residuals[row]
            for column in range(row + 1):
                gradient[column] += grad_residual * whitening[row, column]
    return log_density, gradient


@kernel
def evaluate_particle_unit(
    reference: Reference[ParticleData],
    unit: int,
    coefficients: Array,
    crossed: Array,
    gradient: Array,
    with_gradient: bool,
) -> float:
    """Return the log of the `AdjustedLikelihood` at z, with a penalty beyond the particles."""
    data = dereference(reference)
    whitening = data.whitening[unit]
    curvature = data.likelihood.curvature[unit]
    size = len(coefficients)
    summary_count, term_count = curvature.shape
    point = np.zeros(size + summary_count)  # z, and then the summaries less their curvature.
    products = np.zeros(term_count)
    term = 0
    for row in range(size):
        for column in range(size):
            point[row] += whitening[row, column] * (coefficients[column] - data.mean[unit, column])
        for column in range(row + 1):
            products[term] = point[row] * point[column]
            term += 1
    for summary in range(summary_count):
        total = 0.0
        for term in range(term_count):
            total += curvature[summary, term] * products[term]
        point[size + summary] = -total

    log_joint, grad_point = _evaluate_mixture(data.likelihood.joint, unit, point)
    log_proposal, grad_proposal = _evaluate_mixture(data.likelihood.proposal, unit, point[:size])
    for row in range(size):
        excess = point[row] - min(max(point[row], -_MAX_Z), _MAX_Z)
        log_joint -= _BARRIER_PRECISION * excess * excess / 2
        grad_point[row] -= _BARRIER_PRECISION * excess
    if with_gradient:
        grad_products = np.zeros(term_count)
        for summary in range(summary_count):
            grad_summary = grad_point[size + summary]
            for term in range(term_count):
                grad_products[term] -= grad_summary * curvature[summary, term]
        term = 0
        for row in range(size):
            gradient[row] = 0.0
            for column in range(row + 1):
                grad_point[row] += grad_products[term] * point[column]
                grad_point[column] += grad_products[term] * point[row]
                term += 1
        for row in range(size):
            for column in range(size):
                gradient[column] += (grad_point[row] - grad_proposal[row]) * whitening[row, column]
    return replace_non_finite(log_joint - log_proposal, gradient, with_gradient)
