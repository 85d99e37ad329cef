"""Moments of a gamma-distributed rate, which are rising factorials.

For the mean `rate` and the scale `scale`, the moment of real order n is

    M(n) = scale^n Gamma(rate / scale + n) / Gamma(rate / scale),

which for an integer n is rate (rate + scale) ... (rate + (n - 1) scale). Both gamma functions are
expanded by Stirling's series and the leading terms are subtracted analytically, so log M(n) stays
accurate as `scale` tends to 0.
"""

from typing import NamedTuple

from bayes_rt.kernels import inline
from bayes_rt.kernels.simd.elementary import evaluate_polynomial, log, log1p, zeros
from bayes_rt.kernels.simd.lanes import Lanes, any_set, splat

# A smaller argument is first shifted by this many steps of Gamma(x + 1) = x Gamma(x). A larger
# value costs more steps, and makes the truncated series below more accurate.
_MIN_STIRLING_ARGUMENT = 8
# Coefficients of the asymptotic series, as polynomials in 1 / x^2 with the highest power first.
_LOG_GAMMA_SERIES = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_DIGAMMA_SERIES = (1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


class RisingOrigin(NamedTuple):
    """The expansion of Gamma(rate / scale), which the moments of all orders have in common."""

    shifted_rate: Lanes
    log_shifted_rate: Lanes
    inverse_shifted_rate: Lanes
    remainder: Lanes
    grad_remainder: Lanes


@inline
def _expand_stirling(rate: Lanes, scale: float) -> tuple[Lanes, Lanes, Lanes]:
    """Expand log Gamma(rate / scale), shifting all lanes if any is too small for the series.

    Returns
    -------
    shifted_rate
        `rate`, plus `_MIN_STIRLING_ARGUMENT * scale` if it was shifted.
    remainder
        The series without its leading terms, minus the log of the factors of the shift.
    grad_remainder
        The corresponding part of the derivative with respect to `rate`.
    """
    log_shift = zeros()
    grad_log_shift = zeros()
    if any_set(rate < _MIN_STIRLING_ARGUMENT * scale):
        product = splat(1.0)
        grad_product = zeros()
        for _ in range(_MIN_STIRLING_ARGUMENT):
            grad_product = grad_product * rate + product
            product = product * rate
            rate = rate + scale
        log_shift = log(product)
        grad_log_shift = grad_product / product
    inverse_rate = 1.0 / rate
    inverse_x = inverse_rate * scale
    log_gamma_tail = inverse_x * evaluate_polynomial(inverse_x * inverse_x, _LOG_GAMMA_SERIES)
    digamma_tail = 0.5 + inverse_x * evaluate_polynomial(inverse_x * inverse_x, _DIGAMMA_SERIES)
    return rate, log_gamma_tail - log_shift, 0.0 - inverse_rate * digamma_tail - grad_log_shift


@inline
def compute_rising_origin(rate: float, scale: float) -> RisingOrigin:
    """Precompute the part of `compute_log_rising` that does not depend on the order."""
    shifted_rate, remainder, grad_remainder = _expand_stirling(splat(rate), scale)
    return RisingOrigin(
        shifted_rate, log(shifted_rate), 1.0 / shifted_rate, remainder, grad_remainder
    )


@inline
def compute_log_rising(
    rate: float, scale: float, origin: RisingOrigin, order: Lanes
) -> tuple[Lanes, Lanes]:
    """Return log M(`order`) and its derivative with respect to `rate`."""
    if scale == 0.0:
        return order * origin.log_shifted_rate, order * origin.inverse_shifted_rate
    end_rate = order * scale + rate
    shifted_end_rate, remainder, grad_remainder = _expand_stirling(end_rate, scale)
    # Each end is shifted by all steps or none. Comparing, unlike dividing, has no rounding error.
    is_end_shifted = shifted_end_rate - end_rate > scale
    is_origin_shifted = origin.shifted_rate - rate > scale
    shifted_order = order + (is_end_shifted - is_origin_shifted) * _MIN_STIRLING_ARGUMENT
    log_ratio = log1p(shifted_order * scale * origin.inverse_shifted_rate)
    leading_terms = (
        shifted_order * (origin.log_shifted_rate + log_ratio - 1.0)
        + (origin.shifted_rate * (1 / scale) - 0.5) * log_ratio
    )
    log_moment = leading_terms + remainder - origin.remainder
    grad_rate = log_ratio * (1 / scale) + grad_remainder - origin.grad_remainder
    return log_moment, grad_rate
