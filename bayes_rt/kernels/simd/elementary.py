"""Elementary functions on vectors of float64, accurate to about 1e-14."""

import math

import numpy as np

from bayes_rt.kernels import inline
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    load,
    maximum,
    minimum,
    reinterpret,
    splat,
    where,
)
from bayes_rt.utils.typing import Array

LOG_ZERO = -1e300
"""A finite substitute for log(0) in kernels, where inf - inf would give NaN."""

_LANE_INDICES = np.arange(float(WIDTH))
_LOG_2 = math.log(2)

# The layout of an IEEE 754 float64.
_MANTISSA_BIT_COUNT = 52
_EXPONENT_BIAS = 1023
_MANTISSA_MASK = 2**_MANTISSA_BIT_COUNT - 1
_ONE_BITS = _EXPONENT_BIAS << _MANTISSA_BIT_COUNT
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.uint64))
_TWO_POWER_52_BITS = (_EXPONENT_BIAS + 52) << _MANTISSA_BIT_COUNT
_ROUNDING_OFFSET = 1.5 * 2.0**52  # Adding this leaves the nearest integer in the low bits.

# Polynomial coefficients, highest power first.
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_FAST_EXP_COEFFICIENTS = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp, 6, [-_LOG_2 / 2, _LOG_2 / 2])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)
_ATANH_COEFFICIENTS = tuple(2 / power for power in range(17, 0, -2))  # Of 2 atanh(r) / r, in r^2.


@inline
def evaluate_polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """Evaluate a polynomial whose `coefficients` start with the highest power.

    Horner's rule is applied in x^2, to pairs of coefficients, which halves the dependency chain.
    """
    value = x * coefficients[0] + coefficients[1]
    x_squared = x * x
    for index in range(2, len(coefficients) - 1, 2):
        value = value * x_squared + (x * coefficients[index] + coefficients[index + 1])
    return value * x + coefficients[-1] if len(coefficients) % 2 else value


@inline
def _compute_exp(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """Compute exp(x) = 2^n exp(r), with n = round(x / log 2) and a polynomial for exp(r)."""
    offset_exponent = x * (1 / _LOG_2) + _ROUNDING_OFFSET
    remainder = x - (offset_exponent - _ROUNDING_OFFSET) * _LOG_2
    remainder_exp_bits = reinterpret(evaluate_polynomial(remainder, coefficients))
    return reinterpret(remainder_exp_bits + (reinterpret(offset_exponent) << _MANTISSA_BIT_COUNT))


@inline
def exp(x: Lanes) -> Lanes:
    """Return exp(x), with `x` clipped to [-600, 600] so that no result is inf or subnormal."""
    return _compute_exp(minimum(maximum(x, -600.0), 600.0), _EXP_COEFFICIENTS)


@inline
def fast_exp(x: Lanes) -> Lanes:
    """Return exp(x) for x <= 0, to a relative error of 3e-9. `x` is clipped at -100."""
    return _compute_exp(maximum(x, -100.0), _FAST_EXP_COEFFICIENTS)


@inline
def log(x: Lanes) -> Lanes:
    """Return log(x), or `LOG_ZERO` where `x` is not positive.

    For x = 2^n m with m in [sqrt(1/2), sqrt(2)), log(x) = n log 2 + 2 atanh((m - 1) / (m + 1)).
    """
    shifted_bits = reinterpret(x) + (_ONE_BITS - _SQRT_HALF_BITS)
    # An integer in the low bits of 2^52 becomes a float when 2^52 is subtracted.
    offset_exponent = reinterpret((shifted_bits >> _MANTISSA_BIT_COUNT) | _TWO_POWER_52_BITS)
    exponent = offset_exponent - (2.0**52 + _EXPONENT_BIAS)
    mantissa = reinterpret((shifted_bits & _MANTISSA_MASK) + _SQRT_HALF_BITS)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    value = exponent * _LOG_2 + ratio * evaluate_polynomial(ratio * ratio, _ATANH_COEFFICIENTS)
    return where(x > 0.0, value, LOG_ZERO)


@inline
def log1p(x: Lanes) -> Lanes:
    """Return log(1 + x), with a first-order correction for the rounding error of 1 + x."""
    rounded_sum = x + 1.0
    return log(rounded_sum) + (x - (rounded_sum - 1.0)) / rounded_sum


@inline
def absolute(x: Lanes) -> Lanes:
    """Return the absolute value of each lane."""
    return maximum(x, 0.0 - x)


@inline
def zeros() -> Lanes:
    """Return a float64 vector of zeros."""
    return splat(0.0)


@inline
def get_lane_indices() -> Lanes:
    """Return the float64 vector (0, 1, ..., WIDTH - 1)."""
    return load(_LANE_INDICES, 0)


@inline
def mask_first_lanes(count: int) -> Lanes:
    """Return a mask that is 1 in the first `count` lanes and 0 in the others."""
    return get_lane_indices() < count


@inline
def load_until(array: Array, start: int, stop: int) -> Lanes:
    """Load a vector at `start`, with `array[start]` in the lanes at or after `stop`.

    The memory after `stop` is still read, so `array` must be padded.
    """
    return where(mask_first_lanes(stop - start), load(array, start), array[start])
