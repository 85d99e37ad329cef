"""The sustained encoding filter, under which all rates rise from zero as a gamma CDF of shape 5.

A common factor on the rates is a change of time. With x = encoding_rate * t, that factor (the
gain) and its integral (the encoding clock) are

    s'(t) = 1 - exp(-x) (1 + x + x^2 / 2 + x^3 / 6 + x^4 / 24),
    s(t) = (x - 5 + exp(-x) (5 + 4 x + 3 x^2 / 2 + x^3 / 3 + x^4 / 24)) / encoding_rate.
"""

import math

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.simd.elementary import evaluate_polynomial, exp, zeros
from bayes_rt.kernels.simd.lanes import Lanes, any_set, reduce_max, splat, where

ENCODING_STAGE_COUNT = 5
"""The shape of the gamma CDF. The polynomials in this module are written out for this value."""

_GAIN_POLYNOMIAL = (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0)
_CLOCK_POLYNOMIAL = (1 / 24, 2 / 6, 3 / 2, 4.0, 5.0)

# Below this x the closed forms cancel, so the tail of the exponential series is summed instead.
_SERIES_LIMIT = 1.0
_SERIES_POWERS = range(13, -1, -1)  # Higher powers are below 1e-14 of the sum at `_SERIES_LIMIT`.
_GAIN_SERIES = tuple(1 / math.factorial(ENCODING_STAGE_COUNT + power) for power in _SERIES_POWERS)
_CLOCK_SERIES = tuple(
    (power + 1) / math.factorial(ENCODING_STAGE_COUNT + 1 + power) for power in _SERIES_POWERS
)

_MAX_NEWTON_STEPS = 200  # Convergence is only linear for a clock near 0, where s grows as t^6.
_NEWTON_TOLERANCE = 1e-9  # Relative to the time, and far below the resolution of any RT.


@inline
def compute_encoding_clock(time: Lanes, encoding_rate: float) -> tuple[Lanes, Lanes, Lanes]:
    """Return s, s' and s'' at `time`. An `encoding_rate` of 0 disables the filter, so s = time."""
    if encoding_rate == 0.0:
        return time, splat(1.0), zeros()
    x = time * encoding_rate
    decay = exp(0.0 - x)
    gamma_kernel = decay * (x * x) * (x * x)
    gain = 1.0 - decay * evaluate_polynomial(x, _GAIN_POLYNOMIAL)
    scaled_clock = x - ENCODING_STAGE_COUNT + decay * evaluate_polynomial(x, _CLOCK_POLYNOMIAL)
    is_early = x < _SERIES_LIMIT
    if any_set(is_early):
        gain = where(is_early, gamma_kernel * x * evaluate_polynomial(x, _GAIN_SERIES), gain)
        early_clock = gamma_kernel * x * x * evaluate_polynomial(x, _CLOCK_SERIES)
        scaled_clock = where(is_early, early_clock, scaled_clock)
    return scaled_clock * (1 / encoding_rate), gain, gamma_kernel * (encoding_rate / 24)


@kernel
def invert_encoding_clock(clock: float, encoding_rate: float) -> float:
    """Solve s(time) = `clock` by Newton's method.

    s is convex and the initial time is an upper bound, so the iteration never overshoots.
    """
    if encoding_rate == 0.0 or not math.isfinite(clock):
        return clock
    time = clock + ENCODING_STAGE_COUNT / encoding_rate
    for _ in range(_MAX_NEWTON_STEPS):
        current_clock, gain, _ = compute_encoding_clock(splat(time), encoding_rate)
        step = reduce_max((current_clock - clock) / gain)
        time -= step
        if step < _NEWTON_TOLERANCE * time:
            break
    return time
