"""The clock at the trials of several groups, stored as readings [row, trial]."""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline
from bayes_rt.kernels.prw.clock import ClockReading, Timing, read_clock
from bayes_rt.kernels.simd.elementary import LOG_ZERO, load_until, log
from bayes_rt.kernels.simd.lanes import WIDTH, load, maximum, reduce_max, splat, store
from bayes_rt.utils.typing import Array

# Rows of the readings [row, trial]: the fields of `ClockReading`, and two more.
LOG_Y = ClockReading._fields.index("log_y")
_TIME = ClockReading._fields.index("time")
Y = len(ClockReading._fields)
LOG_PREFACTOR = Y + 1  # log(s' / s).
ROW_COUNT = LOG_PREFACTOR + 1


class Coverage(NamedTuple):
    """The arguments at which a series must be accurate."""

    min_y: float
    max_y: float
    max_log_y: float
    max_log_growth: float
    """A bound on the log of the factor that each further count contributes, apart from c_n."""
    max_count: float
    """Later terms are zero."""


@inline
def fill_readings(times: Array, start: int, stop: int, timing: Timing, readings: Array) -> None:
    """Read the clock for a run of groups, whose trials fill vectors that a small group cannot."""
    for offset in range(0, stop - start, WIDTH):
        reading = read_clock(load_until(times, start + offset, stop), timing)
        for row, field in enumerate(reading):
            store(readings, (row, offset), field)
        store(readings, (Y, offset), reading.clock * reading.damping)
        store(readings, (LOG_PREFACTOR, offset), log(reading.grad_log_clock))


@inline
def load_reading(readings: Array, offset: int, stop: int) -> ClockReading:
    """Load one vector of trials. Only log y is defined in the lanes from `stop` on."""
    return ClockReading(
        load_until(readings[LOG_Y], offset, stop),
        load(readings, (1, offset)),
        load(readings, (2, offset)),
        load(readings, (3, offset)),
        load(readings, (4, offset)),
        load(readings, (5, offset)),
        load(readings, (6, offset)),
    )


@inline
def _find_row_max(readings: Array, row: int, start: int, stop: int, sign: float) -> float:
    """Return the maximum of `sign * readings[row, start:stop]`, ignoring NaN."""
    lane_max = splat(LOG_ZERO)
    for offset in range(start, stop, WIDTH):
        lane_max = maximum(load_until(readings[row], offset, stop) * sign, lane_max)
    return reduce_max(lane_max)


@inline
def compute_coverage(readings: Array, start: int, stop: int, timing: Timing) -> Coverage:
    """Return what the trials from `start` to `stop` require of their series."""
    max_y = max(_find_row_max(readings, Y, start, stop, 1.0), 0.0)
    max_log_y = _find_row_max(readings, LOG_Y, start, stop, 1.0)
    if not timing.step_time > 0.0:
        min_y = -_find_row_max(readings, Y, start, stop, -1.0)
        return Coverage(min_y, max_y, max_log_y, max_log_y, np.inf)
    # Each count delays its term. That lowers y, but it also lowers the cumulative hazard, by up to
    # step_hazard (1 - rate_scale y). The growth per count is largest at `worst_y`.
    step_hazard = timing.total_rate * timing.step_time
    worst_y = min(max_y, 1 / (step_hazard * timing.rate_scale))
    log_growth = max(math.log(worst_y), LOG_ZERO) + step_hazard * (1 - timing.rate_scale * worst_y)
    max_count = _find_row_max(readings, _TIME, start, stop, 1.0) / timing.step_time
    return Coverage(0.0, max_y, max_log_y, log_growth, max_count)
