"""NumPy's and SciPy's elementwise functions, in terms of those that the interpreter has."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayes_rt.utils.typing import Tensor


def _compute_sign(x: Tensor) -> Tensor:
    return 1.0 * (x > 0) - (x < 0)


def _compute_log_add_exp(x: Tensor, y: Tensor) -> Tensor:
    # One condition orders both operands, so that the gradient is also right where they are equal.
    is_ordered = x > y
    larger = np.where(is_ordered, x, y)
    result = larger + np.log1p(np.exp(np.where(is_ordered, y, x) - larger))
    return np.where(np.isinf(x) & (x == y), x, result)


def _round_half_to_even(x: Tensor) -> Tensor:
    rounded = np.floor(x + 0.5)
    return np.where(rounded - x == 0.5, rounded - rounded % 2, rounded)


PREDICATES: dict[np.ufunc, Callable[..., Tensor] | None] = {
    np.less: None,
    np.equal: None,
    np.greater: lambda x, y: y < x,
    np.less_equal: lambda x, y: (x < y) + (x == y),
    np.greater_equal: lambda x, y: y <= x,
    np.not_equal: lambda x, y: 1 - (x == y),
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == np.inf,
    np.isfinite: lambda x: abs(x) < np.inf,
    np.logical_not: lambda x: x == 0,
    np.logical_and: lambda x, y: (x != 0) * (y != 0),
    np.logical_or: lambda x, y: (x != 0) + (y != 0),
    np.logical_xor: lambda x, y: (x == 0) != (y == 0),
    np.invert: np.logical_not,
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
}
"""The functions with a boolean result. Those without a definition are instructions."""

COMPOSITE_UFUNCS: dict[np.ufunc, Callable[..., Tensor] | None] = PREDICATES | {
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.negative: lambda x: 0 - x,
    np.reciprocal: lambda x: 1 / x,
    np.square: lambda x: x * x,
    np.float_power: np.power,
    np.sign: lambda x: np.where(np.isnan(x), x, _compute_sign(x)),
    np.absolute: lambda x: x * _compute_sign(x),
    np.fabs: np.absolute,
    np.hypot: lambda x, y: np.sqrt(x * x + y * y),
    np.ceil: lambda x: -np.floor(-x),
    np.trunc: lambda x: np.sign(x) * np.floor(abs(x)),
    np.rint: _round_half_to_even,
    np.floor_divide: lambda x, y: np.floor(x / y),
    np.remainder: lambda x, y: x - y * (x // y),
    np.exp2: lambda x: 2.0**x,
    np.log2: lambda x: np.log(x) / np.log(2),
    np.log10: lambda x: np.log(x) / np.log(10),
    np.logaddexp: _compute_log_add_exp,
    np.deg2rad: lambda x: x * (np.pi / 180),
    np.rad2deg: lambda x: x * (180 / np.pi),
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.arctan: lambda x: np.arctan2(x, 1),
    np.arcsin: lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x))),
    np.arccos: lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x),
    np.sinh: lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) / 2,
    np.arccosh: lambda x: np.arcsinh(np.sqrt(x - 1) * np.sqrt(x + 1)),
    np.arctanh: lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    special.expit: lambda x: 1 / (1 + np.exp(-x)),
    special.log_expit: lambda x: -np.logaddexp(0, -x),
    special.logit: lambda x: np.log(x / (1 - x)),
    special.ndtr: lambda x: special.erfc(x * -np.sqrt(0.5)) / 2,
    special.gamma: lambda x: np.exp(special.gammaln(x)) * (1 - 2 * (x < 0) * (np.floor(x) % 2)),
}
"""Each takes traced arrays of floats."""
