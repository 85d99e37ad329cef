"""The scalar operations of a traced program, each with its partial derivatives."""

import math
from enum import IntEnum, auto

import numpy as np

from bayes_rt.kernels import inline

_ERF_DERIVATIVE_AT_ZERO = 2 / math.sqrt(math.pi)
_MIN_ASYMPTOTIC_DIGAMMA = 16.0
"""From this argument on, the digamma function's series below has an error under 1e-13."""
_SERIES_TOLERANCE = 1e-17
"""A series ends at a term below this fraction of its sum, which rounding would lose."""


class Opcode(IntEnum):
    """An instruction's operation. A unary operation ignores its right operand."""

    CONSTANT = 0
    """Loads the constant whose index is the left operand."""
    INPUT = auto()
    """Loads the input whose flat index is the left operand."""
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    LESS = auto()
    EQUAL = auto()
    SELECT = auto()
    """The right operand if the left is not zero, and otherwise zero."""
    FLOOR = auto()
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    SIN = auto()
    COS = auto()
    ARCTAN2 = auto()
    TANH = auto()
    ARCSINH = auto()
    ERF = auto()
    ERFC = auto()
    GAMMALN = auto()
    GAMMAINC = auto()
    """The gamma CDF at the right operand. The left is its shape, and has no derivative."""


@inline
def _compute_digamma(x: float) -> float:
    """Return the derivative of log gamma, by reflection, recurrence and the asymptotic series."""
    result = 0.0
    if x < 0:
        result = -math.pi / math.tan(math.pi * x)
        x = 1 - x
    while x < _MIN_ASYMPTOTIC_DIGAMMA:
        result -= 1 / x
        x += 1
    y = 1 / (x * x)
    return result + math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y / 240)))


@inline
def _compute_gamma_cdf(shape: float, x: float) -> tuple[float, float]:
    """Return the unit-rate gamma CDF, by its series of positive terms, and the density."""
    if x == 0:
        return 0.0, 0.0 ** (shape - 1)
    density = math.exp((shape - 1) * math.log(x) - x - math.lgamma(shape))
    if x == math.inf or (x > 2 * shape and density < _SERIES_TOLERANCE):
        return 1.0, 0.0
    term = x / shape
    total = term
    while term > _SERIES_TOLERANCE * total:
        shape += 1
        term *= x / shape
        total += term
    return density * total, density


@inline
def apply_operation(opcode: int, left: float, right: float) -> tuple[float, float, float]:
    """Return the result, and its derivatives with respect to `left` and to `right`."""
    if opcode == Opcode.ADD:
        return left + right, 1.0, 1.0
    if opcode == Opcode.SUBTRACT:
        return left - right, 1.0, -1.0
    if opcode == Opcode.MULTIPLY:
        return left * right, right, left
    if opcode == Opcode.DIVIDE:
        result = left / right
        return result, 1 / right, -result / right
    if opcode == Opcode.EXP:
        result = math.exp(left)
        return result, result, 0.0
    if opcode == Opcode.LOG:
        return math.log(left), 1 / left, 0.0
    if opcode == Opcode.LOG1P:
        return math.log1p(left), 1 / (1 + left), 0.0
    if opcode == Opcode.SELECT:
        return (right, 0.0, 1.0) if left != 0 else (0.0, 0.0, 0.0)
    if opcode == Opcode.LESS:
        return 1.0 if left < right else 0.0, 0.0, 0.0
    if opcode == Opcode.EQUAL:
        return 1.0 if left == right else 0.0, 0.0, 0.0
    if opcode == Opcode.MAXIMUM:  # As in NumPy, NaN propagates.
        return (left, 1.0, 0.0) if left >= right or left != left else (right, 0.0, 1.0)
    if opcode == Opcode.MINIMUM:
        return (left, 1.0, 0.0) if left <= right or left != left else (right, 0.0, 1.0)
    if opcode == Opcode.POWER:
        result = left**right
        grad_right = 0.0 if left == 0 else result * math.log(left)
        return result, right * left ** (right - 1), grad_right
    if opcode == Opcode.FLOOR:
        return np.floor(left), 0.0, 0.0
    if opcode == Opcode.SQRT:
        result = math.sqrt(left)
        return result, 0.5 / result, 0.0
    if opcode == Opcode.EXPM1:
        return math.expm1(left), math.exp(left), 0.0
    if opcode == Opcode.SIN:
        return math.sin(left), math.cos(left), 0.0
    if opcode == Opcode.COS:
        return math.cos(left), -math.sin(left), 0.0
    if opcode == Opcode.ARCTAN2:
        squared_norm = left * left + right * right
        return math.atan2(left, right), right / squared_norm, -left / squared_norm
    if opcode == Opcode.TANH:
        result = math.tanh(left)
        return result, 1 - result * result, 0.0
    if opcode == Opcode.ARCSINH:
        return math.asinh(left), 1 / math.sqrt(1 + left * left), 0.0
    if opcode == Opcode.ERF:
        return math.erf(left), _ERF_DERIVATIVE_AT_ZERO * math.exp(-left * left), 0.0
    if opcode == Opcode.ERFC:
        return math.erfc(left), -_ERF_DERIVATIVE_AT_ZERO * math.exp(-left * left), 0.0
    if opcode == Opcode.GAMMAINC:
        result, density = _compute_gamma_cdf(left, right)
        return result, 0.0, density
    return math.lgamma(left), _compute_digamma(left), 0.0
