"""The activation function of the surrogate's network."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.simd.elementary import evaluate_polynomial, exp
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, load, maximum, minimum, reinterpret, store
from bayes_rt.utils.typing import Array

_VECTOR_BYTES = 8 * WIDTH

_LOG_2 = math.log(2)
_MANTISSA_BIT_COUNT = 23  # Of a float32.
_ROUNDING_OFFSET = 1.5 * 2.0**_MANTISSA_BIT_COUNT  # Adding this leaves an integer in the low bits.
_MAX_EXPONENT = 30.0  # The sigmoid has saturated, and its products are not yet subnormal.
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(6, -1, -1))


@inline
def _exp_float32(x: Lanes) -> Lanes:
    """Compute exp(x) = 2^n exp(r) as `elementary.exp` does, to a relative error of about 2e-7."""
    x = minimum(maximum(x, -_MAX_EXPONENT), _MAX_EXPONENT)
    offset_exponent = x * (1 / _LOG_2) + _ROUNDING_OFFSET
    remainder = x - (offset_exponent - _ROUNDING_OFFSET) * _LOG_2
    remainder_exp_bits = reinterpret(evaluate_polynomial(remainder, _EXP_COEFFICIENTS))
    return reinterpret(remainder_exp_bits + (reinterpret(offset_exponent) << _MANTISSA_BIT_COUNT))


def _exp(x: Any) -> Lanes:
    """Return exp(x) in the precision of the vector `x`. Only compiled code can call this."""
    raise NotImplementedError


@overload(_exp, jit_options={"forceinline": True})
def _select_exp(x: Any) -> Callable[..., Lanes]:
    implementation = _exp_float32 if x.dtype == types.float32 else exp

    def call_implementation(x: Any) -> Lanes:
        return implementation(x)

    return call_implementation


@inline
def compute_silu(z: Lanes) -> tuple[Lanes, Lanes]:
    """Return silu(z) = z * sigmoid(z), and silu'(z) = sigmoid(z) + silu(z) * (1 - sigmoid(z))."""
    sigmoid = 1.0 / (1.0 + _exp(0.0 - z))
    value = z * sigmoid
    return value, sigmoid + value * (1.0 - sigmoid)


@kernel
def apply_silu(x: Array, bias: Array) -> Array:
    """Replace `x` by silu(x + bias) in place, and return the derivatives [row, unit].

    Parameters
    ----------
    x : [row, unit]
        In float32 or float64. Each row must be a whole number of SIMD vectors.
    bias : [unit]
        Of the same type.
    """
    derivatives = np.empty_like(x)
    for row in range(len(x)):
        for unit in range(0, len(bias), _VECTOR_BYTES // x.itemsize):
            value, derivative = compute_silu(load(x, (row, unit)) + load(bias, unit))
            store(x, (row, unit), value)
            store(derivatives, (row, unit), derivative)
    return derivatives
