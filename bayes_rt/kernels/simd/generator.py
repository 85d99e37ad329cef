"""A random number generator with an independent stream in each of 16 float32 lanes."""

import math

from bayes_rt.kernels import inline
from bayes_rt.kernels.simd.elementary import evaluate_polynomial
from bayes_rt.kernels.simd.lanes import Lanes, load, reinterpret, sqrt, store
from bayes_rt.utils.typing import Array

type GeneratorState = tuple[Lanes, Lanes, Lanes, Lanes]
"""The four uint32 words of each lane's xoshiro128++ state."""

STATE_WORD_COUNT = 4

# The layout of an IEEE 754 float32.
_MANTISSA_BIT_COUNT = 23
_EXPONENT_BIAS = 127
_MANTISSA_MASK = 2**_MANTISSA_BIT_COUNT - 1
_ONE_BITS = _EXPONENT_BIAS << _MANTISSA_BIT_COUNT
_SQRT_HALF_BITS = 0x3F3504F3
_TWO_POWER_23_BITS = (_EXPONENT_BIAS + 23) << _MANTISSA_BIT_COUNT

# Taylor coefficients in x^2, highest power first, of sin(x) / x, cos(x) and 2 atanh(x) / x.
_SINE_COEFFICIENTS = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(5, -1, -1))
_COSINE_COEFFICIENTS = tuple((-1) ** k / math.factorial(2 * k) for k in range(5, -1, -1))
_ATANH_COEFFICIENTS = (2 / 7, 2 / 5, 2 / 3, 2.0)


@inline
def load_state(words: Array) -> GeneratorState:
    """Read the generator's state from a uint32 array [word, lane]."""
    return load(words, (0, 0)), load(words, (1, 0)), load(words, (2, 0)), load(words, (3, 0))


@inline
def store_state(words: Array, state: GeneratorState) -> None:
    """Write the generator's state to a uint32 array [word, lane]."""
    for word in range(STATE_WORD_COUNT):
        store(words, (word, 0), state[word])


@inline
def _rotate_left(bits: Lanes, shift: int) -> Lanes:
    return (bits << shift) | (bits >> (32 - shift))


@inline
def _draw_bits(state: GeneratorState) -> tuple[Lanes, GeneratorState]:
    """Return 32 random bits per lane and the next state (xoshiro128++; Blackman & Vigna, 2021)."""
    s0, s1, s2, s3 = state
    bits = _rotate_left(s0 + s3, 7) + s0
    s2 = s2 ^ s0
    s3 = s3 ^ s1
    return bits, (s0 ^ s3, s1 ^ s2, s2 ^ (s1 << 9), _rotate_left(s3, 11))


@inline
def _convert_to_uniform(bits: Lanes) -> Lanes:
    """Map the 23 high bits to the midpoints of 2^23 equal intervals of (0, 1)."""
    return reinterpret((bits >> (32 - _MANTISSA_BIT_COUNT)) | _ONE_BITS) - 1.0 + 2.0**-24


@inline
def _compute_log(x: Lanes) -> Lanes:
    """Return log(x) for positive float32 lanes, by the method of `elementary.log`."""
    shifted_bits = reinterpret(x) + (_ONE_BITS - _SQRT_HALF_BITS)
    offset_exponent = reinterpret((shifted_bits >> _MANTISSA_BIT_COUNT) | _TWO_POWER_23_BITS)
    exponent = offset_exponent - (2.0**23 + _EXPONENT_BIAS)
    mantissa = reinterpret((shifted_bits & _MANTISSA_MASK) + _SQRT_HALF_BITS)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent * math.log(2) + ratio * evaluate_polynomial(ratio * ratio, _ATANH_COEFFICIENTS)


@inline
def fill_uniform(out: Array, state: GeneratorState) -> GeneratorState:
    """Fill `out` [row, lane] with uniform variates on (0, 1), and return the next state."""
    for row in range(len(out)):
        bits, state = _draw_bits(state)
        store(out, (row, 0), _convert_to_uniform(bits))
    return state


@inline
def fill_normal(out: Array, state: GeneratorState) -> GeneratorState:
    """Fill `out` [row, lane] with standard normal variates, and return the next state.

    The number of rows must be even, since the transform of Box and Muller (1958) generates pairs.
    The resolution of the uniform variates limits the radius to 5.8.
    """
    for row in range(0, len(out), 2):
        bits, state = _draw_bits(state)
        radius = sqrt(_compute_log(_convert_to_uniform(bits)) * -2.0)
        bits, state = _draw_bits(state)
        # The angle covers a half circle. The lowest bit, which it does not use, selects the half.
        angle = (_convert_to_uniform(bits) - 0.5) * math.pi
        unsigned_cosine = evaluate_polynomial(angle * angle, _COSINE_COEFFICIENTS)
        cosine = reinterpret(reinterpret(unsigned_cosine) ^ (bits << 31))
        store(out, (row, 0), radius * cosine)
        sine_over_angle = evaluate_polynomial(angle * angle, _SINE_COEFFICIENTS)
        store(out, (row + 1, 0), radius * angle * sine_over_angle)
    return state
