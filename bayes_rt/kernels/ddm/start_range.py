"""The mean of the diffusion model's density over a uniform start.

The notation is that of `series`. Each term of the small-time series is a polynomial times a
Gaussian in w, which is integrated in closed form, however narrow it becomes at short times. The
large-time series is smooth in w, and a few Gauss-Legendre nodes integrate it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from bayes_rt.kernels import inline
from bayes_rt.kernels.ddm.series import (
    Series,
    TimeTerms,
    compute_decay_factors,
    sum_large_time_series,
)
from bayes_rt.kernels.simd.elementary import absolute, evaluate_polynomial, exp, fast_exp, zeros
from bayes_rt.kernels.simd.lanes import (
    Lanes,
    any_set,
    maximum,
    minimum,
    reduce_max,
    splat,
    sqrt,
    where,
)
from bayes_rt.utils.typing import Array

MAX_SMALL_TIME = 0.25
"""In u. Four small-time terms below it, and three large-time terms above, err by under 2e-7."""

_MIN_IMAGE_EXPONENT = -18.0  # Relative to the leading term. A smaller image is omitted.
_MIN_END_EXPONENT = -28.0  # Lower than that, since the two ends of a narrow range cancel.
_MIN_EXPONENT = -150.0  # Keeps products of exponentials from becoming subnormal, which is slow.

_MAX_NODE_COUNT = 24  # Enough for a drift whose exponent changes by 140 nats over the range.
# The node count is the intercept plus the factor times the root of the exponent's variation. These
# keep the relative error under 1e-6 for an exponential and for a Gaussian.
_NODE_COUNT_INTERCEPT = 2.8
_NODE_COUNT_FACTOR = 2.5
_SERIES_FREQUENCY = 1.25 * math.pi  # In w. The second term has at most 10% of the first's weight.

_MILLS_SHIFT = 5.0  # Near the value at which the polynomial below converges fastest.
_MILLS_DEGREE = 17  # For a relative error of 1e-12, which cancellation can multiply by 1e4.


def _compute_scaled_mills_ratio(position: Array) -> Array:
    """Return (y + shift) times the Mills ratio of y, where position = (y - shift) / (y + shift)."""
    y = _MILLS_SHIFT * (1 + position) / (1 - position)
    return (y + _MILLS_SHIFT) * math.sqrt(math.pi / 2) * erfcx(y / math.sqrt(2))


_MILLS_COEFFICIENTS = tuple(
    np.polynomial.Chebyshev.interpolate(_compute_scaled_mills_ratio, _MILLS_DEGREE)
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)


def _build_rules() -> tuple[Array, Array]:
    """Return nodes on [-1, 1] and weights that sum to 1, as [node count, node]."""
    nodes = np.zeros((_MAX_NODE_COUNT + 1, _MAX_NODE_COUNT))
    weights = np.zeros(nodes.shape)
    for count in range(1, _MAX_NODE_COUNT + 1):
        nodes[count, :count], weights[count, :count] = np.polynomial.legendre.leggauss(count)
    return nodes, weights / 2


_NODES, _WEIGHTS = _build_rules()


class StartMeans(NamedTuple):
    """Means over w of the series times the factors of f that depend on w, over exp(`log_scale`)."""

    log_scale: Lanes
    mass: Lanes
    grad_u: Lanes  # Through g only.
    grad_mean_start: Lanes
    grad_half_range: Lanes
    first_moment: Lanes  # With a further factor of w.
    second_moment: Lanes  # With a further factor of w^2.


@inline
def build_empty_means(log_scale: Lanes) -> StartMeans:
    """Return the means of no nodes."""
    return StartMeans(log_scale, zeros(), zeros(), zeros(), zeros(), zeros(), zeros())


@inline
def add_node(
    means: StartMeans, terms: TimeTerms, series: Series, w: Lanes, position: Lanes, weight: Lanes
) -> StartMeans:
    """Add the start `w`, whose `position` in the range is between -1 and 1."""
    term = series.value * weight
    grad_exponent = terms.quadratic_coefficient * 2.0 * w + terms.linear_coefficient
    grad_w = series.grad_w * weight + term * grad_exponent
    moment_term = term * w
    return StartMeans(
        log_scale=means.log_scale,
        mass=means.mass + term,
        grad_u=means.grad_u + series.grad_u * weight,
        grad_mean_start=means.grad_mean_start + grad_w,
        grad_half_range=means.grad_half_range + grad_w * position,
        first_moment=means.first_moment + moment_term,
        second_moment=means.second_moment + moment_term * w,
    )


@inline
def _compute_mills_ratio(y: Lanes) -> Lanes:
    """Return the standard normal's survival function over its density, for y >= 0."""
    reciprocal = 1.0 / (y + _MILLS_SHIFT)
    position = 1.0 - reciprocal * (2 * _MILLS_SHIFT)
    return reciprocal * evaluate_polynomial(position, _MILLS_COEFFICIENTS)


@inline
def average_small_time(
    terms: TimeTerms, mask: Lanes, mean_start: float, half_range: float
) -> StartMeans:
    """Integrate the small-time series. The result is accurate in the lanes of `mask`.

    Term k is (w + 2k) e(w), where e is a Gaussian. Integration by parts reduces the moments of e
    to its integral and its values at the ends, which also give the derivatives for the range.
    """
    lower = mean_start - half_range
    upper = mean_start + half_range
    inverse_u = terms.inverse_u
    precision = terms.shrinkage * inverse_u
    variance = 1.0 / precision
    sd = sqrt(variance)
    # The scale is the leading term's maximum in the range.
    origin = minimum(maximum(terms.linear_coefficient * variance, lower), upper)
    log_scale = (terms.linear_coefficient - precision * 0.5 * origin) * origin
    origin_slope = terms.linear_coefficient - precision * origin

    mass = zeros()
    cubic_sum = zeros()
    first_moment = zeros()
    second_moment = zeros()
    end_difference = zeros()
    end_sum = zeros()
    for k in range(-2, 2):
        shift = 2.0 * k
        # log e = intercept + (slope - precision * offset / 2) * offset, for offset = w - origin.
        intercept = inverse_u * -shift * (origin + k)
        slope = origin_slope - inverse_u * shift
        mode = origin + slope * variance
        offset = minimum(maximum(mode, lower), upper) - origin
        max_exponent = intercept + (slope - precision * 0.5 * offset) * offset
        if not any_set(mask * (max_exponent > _MIN_IMAGE_EXPONENT)):
            continue

        integral = zeros()
        has_mode = (mode > lower) * (1.0 - (mode > upper))
        if any_set(mask * has_mode):
            peak = exp(maximum(max_exponent, _MIN_EXPONENT))
            integral = has_mode * peak * math.sqrt(2 * math.pi)
        # The differences over the range of e, w e and w^2 e.
        difference_0 = zeros()
        difference_1 = zeros()
        difference_2 = zeros()
        for sign in range(-1, 2, 2):
            w = mean_start + sign * half_range
            offset = w - origin
            exponent = intercept + (slope - precision * 0.5 * offset) * offset
            if not any_set(mask * (exponent > _MIN_END_EXPONENT)):
                continue
            end_value = exp(maximum(exponent, _MIN_EXPONENT)) * float(sign)
            tail = end_value * _compute_mills_ratio(absolute(w - mode) * precision * sd)
            integral += where(mode > w, tail, 0.0 - tail)
            difference_0 += end_value
            difference_1 += end_value * w
            difference_2 += end_value * (w * w)
            end_difference += end_value * (w + shift)
            end_sum += end_value * (sign * (w + shift))

        moment_0 = integral * sd
        moment_1 = mode * moment_0 - variance * difference_0
        moment_2 = mode * moment_1 + variance * (moment_0 - difference_1)
        moment_3 = mode * moment_2 + variance * (moment_1 * 2.0 - difference_2)
        term_0 = moment_1 + moment_0 * shift
        term_1 = moment_2 + moment_1 * shift
        term_2 = moment_3 + moment_2 * shift
        mass += term_0
        first_moment += term_1
        second_moment += term_2
        cubic_sum += term_2 + (term_1 * 2.0 + term_0 * shift) * shift

    density = 0.5 / half_range  # Of the uniform start.
    return StartMeans(
        log_scale=log_scale,
        mass=mass * density,
        grad_u=(cubic_sum * (inverse_u * 0.5) - mass * 1.5) * inverse_u * density,
        grad_mean_start=end_difference * density,
        grad_half_range=(end_sum - mass * (2 * density)) * density,
        first_moment=first_moment * density,
        second_moment=second_moment * density,
    )


@inline
def average_large_time(
    terms: TimeTerms, mask: Lanes, mean_start: float, half_range: float
) -> StartMeans:
    """Integrate the large-time series. The result is accurate in the lanes of `mask`."""
    linear = terms.linear_coefficient
    quadratic = terms.quadratic_coefficient
    slope = linear + quadratic * (2 * mean_start)
    variation = (absolute(slope) + _SERIES_FREQUENCY + quadratic * (2 * half_range)) * half_range
    max_variation = reduce_max(where(mask, variation, 0.0))
    required_count = _NODE_COUNT_INTERCEPT + _NODE_COUNT_FACTOR * math.sqrt(max_variation)
    # In this form, NaN also gives a valid index.
    node_count = int(required_count) if required_count < _MAX_NODE_COUNT else _MAX_NODE_COUNT
    decay_factors = compute_decay_factors(terms.u)[:2]

    # The exponent is convex, so its maximum is at an end of the range.
    max_increase = (absolute(slope) + quadratic * half_range) * half_range
    means = build_empty_means((quadratic * mean_start + linear) * mean_start + max_increase)
    for node in range(node_count):
        position = _NODES[node_count, node]
        offset = half_range * position
        w = mean_start + offset
        exponent = (quadratic * offset + slope) * offset - max_increase
        weight = fast_exp(exponent) * _WEIGHTS[node_count, node]
        series = sum_large_time_series(decay_factors, w)
        means = add_node(means, terms, series, splat(w), splat(position), weight)
    return means
