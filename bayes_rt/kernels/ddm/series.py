"""The two series of the diffusion model's first-passage density, for a noise SD of 1.

Notation, relative to the boundary of the observed response: t is the decision time, a the
separation of the boundaries (`threshold`), w the distance of the start as a fraction of a, v the
mean drift away from the boundary, s its SD (`drift_sd`), and u = t / a^2. With the normal drift
integrated out (Ratcliff, 1978), the density is

    f(t | w) = g(u, w) exp((s^2 a^2 w^2 - 2 a v w - v^2 t) / (2 (1 + s^2 t)))
               / (a^2 sqrt(1 + s^2 t)),

where g is the density for zero drift and unit separation. It has a small-time and a large-time
series (Navarro & Fuss, 2009):

    g(u, w) = (2 pi u^3)^(-1/2) * sum over all integers k of (w + 2k) exp(-(w + 2k)^2 / (2u))
            = pi * sum over k >= 1 of k sin(k pi w) exp(-k^2 pi^2 u / 2).

Each SIMD lane holds one time.
"""

import math
from typing import NamedTuple

from bayes_rt.kernels import inline
from bayes_rt.kernels.simd.elementary import evaluate_polynomial, exp, fast_exp
from bayes_rt.kernels.simd.lanes import Lanes, maximum, splat

DECAY_RATE = math.pi**2 / 2
"""In u, of the first large-time term."""

_MIN_TIME = 1e-20  # Keeps 1 / u finite in the lanes of impossible times.
_MIN_IMAGE_EXPONENT = -150.0  # Keeps products of exponentials from becoming subnormal and slow.
_MIN_DECAY_EXPONENT = -15.0  # The same for the 24th power. The cube is already below rounding.
# Of sin(pi x) / x in x^2, highest power first. The error is 2e-16 for |x| <= 1/2.
_SINE_COEFFICIENTS = tuple(
    (-1) ** (power // 2) * math.pi**power / math.factorial(power) for power in range(19, 0, -2)
)


class TimeTerms(NamedTuple):
    """The terms that depend on the time, but not on the start."""

    t: Lanes
    u: Lanes
    inverse_u: Lanes
    shrinkage: Lanes  # 1 / (1 + s^2 t)
    is_small_time: Lanes
    # The drift's exponent is (quadratic_coefficient * w + linear_coefficient) * w + a constant.
    linear_coefficient: Lanes
    quadratic_coefficient: Lanes


class Series(NamedTuple):
    """g and its derivatives, each divided by the series' prefactor and leading exponential."""

    value: Lanes
    grad_u: Lanes
    grad_w: Lanes


@inline
def compute_time_terms(
    time: Lanes, drift: float, drift_variance: float, threshold: float, max_small_time: float
) -> TimeTerms:
    """Compute the `TimeTerms`, with the small-time series for u below `max_small_time`."""
    t = maximum(time, _MIN_TIME)
    u = t * (1 / (threshold * threshold))
    shrinkage = 1.0 / (1.0 + drift_variance * t)
    return TimeTerms(
        t=t,
        u=u,
        inverse_u=1.0 / u,
        shrinkage=shrinkage,
        is_small_time=u < max_small_time,
        linear_coefficient=shrinkage * (-threshold * drift),
        quadratic_coefficient=shrinkage * (drift_variance * threshold * threshold / 2),
    )


@inline
def sum_small_time_series(inverse_u: Lanes, w: float) -> Series:
    """Sum the terms k = 0, -1 and 1."""
    # The terms 0 and -1 cancel as w approaches 1, so the latter needs the accurate `exp`.
    near_factor = exp(maximum(inverse_u * (2 * w - 2), _MIN_IMAGE_EXPONENT))
    far_factor = fast_exp(inverse_u * (-2 * w - 2))
    near_term = near_factor * (w - 2)
    far_term = far_factor * (w + 2)
    value = near_term + far_term + w
    square_sum = near_term * (w - 2) + far_term * (w + 2) + w * w
    cubic_sum = near_term * ((w - 2) * (w - 2)) + far_term * ((w + 2) * (w + 2)) + w * w * w
    return Series(
        value=value,
        grad_u=(cubic_sum * (inverse_u * 0.5) - value * 1.5) * inverse_u,
        grad_w=near_factor + far_factor + 1.0 - square_sum * inverse_u,
    )


@inline
def compute_decay_factors(u: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the exponentials of the large-time terms 2 to 5, over that of term 1."""
    decay = exp(maximum(u * -DECAY_RATE, _MIN_DECAY_EXPONENT))
    power_2 = decay * decay
    power_3 = power_2 * decay
    power_4 = power_2 * power_2
    power_8 = power_4 * power_4
    return power_3, power_8, power_8 * power_4 * power_3, power_8 * power_8 * power_8


@inline
def _compute_sin_pi(x: float) -> float:
    """Return sin(pi x) for |x| <= 1/2. Unlike a call of `math.sin`, this spills no registers."""
    return x * evaluate_polynomial(x * x, _SINE_COEFFICIENTS)


@inline
def sum_large_time_series(decay_factors: tuple[Lanes, ...], w: float) -> Series:
    """Sum term 1, and one more for each of `decay_factors`. The angles follow by recurrence."""
    sine = _compute_sin_pi(min(w, 1 - w))
    cosine = _compute_sin_pi(0.5 - w)
    twice_cosine = 2 * cosine
    previous_sine = 0.0
    previous_cosine = 1.0
    value = splat(sine)
    cubic_sum = value
    cosine_sum = splat(cosine)
    for index in range(len(decay_factors)):
        next_sine = twice_cosine * sine - previous_sine
        next_cosine = twice_cosine * cosine - previous_cosine
        previous_sine = sine
        previous_cosine = cosine
        sine = next_sine
        cosine = next_cosine
        k = index + 2.0
        factor = decay_factors[index]
        value += factor * (k * sine)
        cosine_sum += factor * (k * k * cosine)
        cubic_sum += factor * (k * k * k * sine)
    return Series(value=value, grad_u=cubic_sum * -DECAY_RATE, grad_w=cosine_sum * math.pi)
