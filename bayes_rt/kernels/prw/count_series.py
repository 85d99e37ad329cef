"""The density of a Poisson random walk, given the coefficients of its series over counts.

With s the encoding clock, y = s / (1 + rate_scale s) and R the total rate,

    density = s' / s * (1 + rate_scale s)^(-R / rate_scale) * sum of c_n y^n.

Without a step time, `paired_sums` computes the sum. With a positive one, term n is evaluated at
time - n * step_time. This module sums those terms, from log c_n and its derivatives as a series
[row, term] with the rows of `series_sums`.
"""

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.prw.clock import (
    MIN_TIME,
    BlockResult,
    Timing,
    compute_clock_gradients,
    compute_log_term,
    read_clock,
)
from bayes_rt.kernels.prw.series_sums import (
    COUNT,
    DERIVATIVES,
    LOG_COEFFICIENT,
    ROW_COUNT,
    TRUNCATION_NATS,
)
from bayes_rt.kernels.simd.elementary import (
    LOG_ZERO,
    fast_exp,
    load_until,
    log,
    zeros,
)
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    any_set,
    load,
    maximum,
    splat,
    store,
    where,
)
from bayes_rt.utils.typing import Array

# Parts of the workspace [part, row, lane].
SUMS = 0
POLYNOMIALS = 1
_CLOCK_GRADIENTS = 1  # Only with a step time, when there are no polynomials.

MAX_RATE_SCALE = 1e10
"""The density, which decreases as 1 / rate_scale, is treated as zero above this value.

Much larger values cancel in the quadrature over the rates, and then overflow their moments.
"""


@kernel
def allocate_workspace() -> Array:
    """Allocate the workspace [part, row, lane] for one vector of trials."""
    return np.empty((2, ROW_COUNT, WIDTH))


@kernel
def _sum_with_step_time(
    series: Array, term_count: int, times: Array, offset: int, stop: int, timing: Timing,
    workspace: Array,
) -> None:  # fmt: skip
    """Sum the density's terms, each at its delayed time, by a streaming log-sum-exp.

    The part `SUMS` of `workspace` receives the log density and the mean derivatives of log c_n.
    The part `_CLOCK_GRADIENTS` receives the five derivatives of a `BlockResult`, in that order.
    """
    time = load_until(times, offset, stop)
    log_max = splat(LOG_ZERO)
    total = zeros()
    workspace[:] = 0.0
    for term in range(term_count):
        count = series[COUNT, term]
        reading = read_clock(time - count * timing.step_time, timing)
        if not any_set(reading.time > MIN_TIME):
            break
        log_term = compute_log_term(reading, count, timing.total_rate)
        log_term += series[LOG_COEFFICIENT, term]
        is_positive = log_term > LOG_ZERO / 2
        if not any_set((log_term > log_max - TRUNCATION_NATS) * is_positive):
            continue
        new_log_max = maximum(log_max, log_term)
        rescaling = fast_exp(log_max - new_log_max)
        weight = where(is_positive, fast_exp(log_term - new_log_max), 0.0)
        log_max = new_log_max
        total = total * rescaling + weight
        grad_log_speed, grad_encoding, grad_time = compute_clock_gradients(
            reading, splat(count), timing
        )
        grad_rate = 0.0 - reading.exposure
        gradients = (grad_rate, grad_log_speed, grad_encoding, grad_time * -count, grad_time)
        for row, gradient in enumerate(gradients):
            index = (_CLOCK_GRADIENTS, row, 0)
            rescaled = load(workspace, index) * rescaling
            store(workspace, index, rescaled + where(weight, weight * gradient, 0.0))
        for row in range(DERIVATIVES, len(series)):
            rescaled = load(workspace, (SUMS, row, 0)) * rescaling
            store(workspace, (SUMS, row, 0), rescaled + weight * series[row, term])
    inverse_total = where(total, 1.0 / total, 0.0)
    for part in range(2):
        for row in range(len(series)):
            store(workspace, (part, row, 0), load(workspace, (part, row, 0)) * inverse_total)
    store(workspace, (SUMS, LOG_COEFFICIENT, 0), where(total, log_max + log(total), LOG_ZERO))


@inline
def evaluate_with_step_time(
    series: Array, term_count: int, times: Array, offset: int, stop: int, timing: Timing,
    workspace: Array,
) -> BlockResult:  # fmt: skip
    """Evaluate the density for one vector of trials, with a positive step time.

    Parameters
    ----------
    series : [row, term]
        Its first `term_count` terms are summed.
    times : [trial]
        Decision times. The vector starts at `offset`, and its group of trials ends at `stop`.
    workspace : [part, row, lane]
        The part `SUMS` receives the mean derivatives of log c_n. Callers add those to the result.
    """
    _sum_with_step_time(series, term_count, times, offset, stop, timing, workspace)
    gradients = workspace[_CLOCK_GRADIENTS]
    return BlockResult(
        log_density=load(workspace, (SUMS, LOG_COEFFICIENT, 0)),
        grad_total_rate=load(gradients, (0, 0)),
        grad_log_speed=load(gradients, (1, 0)),
        grad_encoding_rate=load(gradients, (2, 0)),
        grad_step_time=load(gradients, (3, 0)),
        grad_time=load(gradients, (4, 0)),
    )
