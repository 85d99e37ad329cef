"""The factors of a Poisson random walk's density that depend on time. See `count_series`.

`grad_log_speed` is a derivative with respect to the log of a common factor on all rates and
`rate_scale`. Callers obtain the derivative with respect to `rate_scale` from it.
"""

from typing import NamedTuple

from bayes_rt.kernels import inline
from bayes_rt.kernels.prw.encoding import compute_encoding_clock
from bayes_rt.kernels.simd.elementary import LOG_ZERO, log, log1p, zeros
from bayes_rt.kernels.simd.lanes import Lanes, maximum, where

MIN_TIME = 1e-30
"""The density is zero up to this time, so that log s stays finite."""


class Timing(NamedTuple):
    """The parameters that determine when counts occur, as opposed to which response they favour."""

    total_rate: float
    rate_scale: float
    encoding_rate: float
    step_time: float


class BlockResult(NamedTuple):
    """The log density of a vector of trials, and its derivatives at fixed c_n."""

    log_density: Lanes
    grad_total_rate: Lanes
    grad_log_speed: Lanes
    grad_encoding_rate: Lanes
    grad_step_time: Lanes
    grad_time: Lanes


class ClockReading(NamedTuple):
    """Functions of the encoding clock s at a vector of times."""

    log_y: Lanes
    exposure: Lanes
    """log(1 + rate_scale s) / rate_scale. Times R, the cumulative hazard of the first count."""
    grad_log_clock: Lanes
    """s' / s."""
    time: Lanes
    """The time, clipped to at least `MIN_TIME`."""
    clock: Lanes
    damping: Lanes
    """1 / (1 + rate_scale s)."""
    grad_log_gain: Lanes
    """s'' / s'."""


@inline
def read_clock(time: Lanes, timing: Timing) -> ClockReading:
    """Evaluate the clock, which depends only on `rate_scale` and `encoding_rate`."""
    rate_scale = timing.rate_scale
    time = maximum(time, MIN_TIME)
    clock, gain, grad_gain = compute_encoding_clock(time, timing.encoding_rate)
    damping = 1.0 / (1.0 + rate_scale * clock)
    exposure = clock if rate_scale == 0.0 else log1p(rate_scale * clock) * (1 / rate_scale)
    log_y = log(clock * damping)
    return ClockReading(log_y, exposure, gain / clock, time, clock, damping, grad_gain / gain)


@inline
def compute_log_term(reading: ClockReading, count: float, total_rate: float) -> Lanes:
    """Return the log of the density's term for n = `count`, without the factor c_n."""
    log_term = reading.log_y * count - reading.exposure * total_rate + log(reading.grad_log_clock)
    return where(reading.time > MIN_TIME, log_term, LOG_ZERO)


@inline
def compute_clock_gradients(
    reading: ClockReading, count: Lanes, timing: Timing
) -> tuple[Lanes, Lanes, Lanes]:
    """Differentiate a log term with respect to the log speed, the encoding rate and the time."""
    grad_log_speed = (count - timing.total_rate * reading.clock) * reading.damping
    grad_time = (grad_log_speed - 1.0) * reading.grad_log_clock + reading.grad_log_gain
    grad_encoding_rate = zeros()
    if timing.encoding_rate > 0.0:
        # Multiplying time by a factor and dividing every rate by it divides the density by it.
        grad_log_encoding_rate = grad_time * reading.time + 1.0 - grad_log_speed
        grad_encoding_rate = grad_log_encoding_rate * (1 / timing.encoding_rate)
    return grad_log_speed, grad_encoding_rate, grad_time


@inline
def complete_block(
    reading: ClockReading, log_density: Lanes, mean_count: Lanes, timing: Timing
) -> BlockResult:
    """Mask the impossible times in `log_density` and add its derivatives, without a step time."""
    log_density = where(reading.time > MIN_TIME, log_density, LOG_ZERO)
    # The derivatives of a log term are linear in n, so their means follow from the mean count.
    grad_log_speed, grad_encoding, grad_time = compute_clock_gradients(reading, mean_count, timing)
    grad_rate = 0.0 - reading.exposure
    return BlockResult(log_density, grad_rate, grad_log_speed, grad_encoding, zeros(), grad_time)
