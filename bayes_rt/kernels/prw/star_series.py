"""The many-choice series over counts for one group of trials, and its derivative for p_n.

The total of gamma rates with a common scale is independent of their proportions, so the
coefficients of `count_series` factorise:

    c_n = p_n * weight_n * M(n) / Gamma(n).

p_n is the probability of ending at count n, from `star_integration`. M is the moment of the total
rate, from `rising_factorial`. The nodes and weights are those of `star_counts`, and the series has
the rows of `paired_sums`, whose `ODD` and `EVEN` hold the parities 0 and 1.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline
from bayes_rt.kernels.prw import paired_sums, series_sums
from bayes_rt.kernels.prw.clock import (
    BlockResult,
    Timing,
    complete_block,
    compute_log_term,
    read_clock,
)
from bayes_rt.kernels.prw.paired_sums import COUNT, EVEN, LOG_MAGNITUDE, NORMALISER, ODD
from bayes_rt.kernels.prw.rising_factorial import compute_log_rising, compute_rising_origin
from bayes_rt.kernels.prw.series_sums import TRUNCATION_NATS
from bayes_rt.kernels.prw.star_counts import CountTable
from bayes_rt.kernels.simd.elementary import (
    LOG_ZERO,
    fast_exp,
    get_lane_indices,
    load_until,
    log,
    zeros,
)
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    any_set,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    store,
    where,
)
from bayes_rt.utils.typing import Array

# The series extends past the slowest trial's mean count. Larger margins cost more terms.
_MARGIN_SDS = 7  # Standard deviations of the count.
_MARGIN_TAIL_LENGTHS = 20  # Multiples of rate_scale * clock, the length of its geometric tail.
_MARGIN_COUNTS = 20  # A constant, for mean counts near 0.

_PROBABILITY_FLOOR = 1e-300  # Added to p_n, so that its logarithm can be interpolated.
_MIN_LOG_PROBABILITY = -600.0  # A smaller p_n may be affected by that floor, and counts as zero.


class Extent(NamedTuple):
    """The part of a `CountTable` that a group of trials needs."""

    rule: int
    length: int
    """The floor of the target's threshold."""
    vector_count: int
    """An upper bound on the vectors of nodes."""
    sample_count: int
    max_time: float
    max_y: float
    max_log_y: float


@inline
def find_extent(
    table: CountTable, timing: Timing, threshold: float, times: Array, start: int, stop: int
) -> Extent:
    """Return the extent for `times[start:stop]` and a target with this `threshold`."""
    lane_times = zeros()
    for offset in range(start, stop, WIDTH):
        lane_times = maximum(lane_times, load_until(times, offset, stop))
    max_time = reduce_max(lane_times)
    reading = read_clock(splat(max_time), timing)
    clock = reduce_max(reading.clock)
    length = int(threshold)
    # The number of counts up to a given clock is negative binomial.
    mean_count = timing.total_rate * clock
    tail_length = timing.rate_scale * clock
    margin = _MARGIN_SDS * math.sqrt(mean_count * (1 + tail_length))
    margin += _MARGIN_TAIL_LENGTHS * tail_length + length + _MARGIN_COUNTS
    max_steps = (mean_count + margin) / 2

    rule = 0
    shape = timing.total_rate / (2 * timing.rate_scale) + length
    while shape > table.shape_limits[rule]:
        rule += 1
    vector_count = 1
    while vector_count < table.stencils.shape[1]:
        if not table.steps[rule, vector_count * WIDTH - 1] < min(max_steps, table.steps[rule, -1]):
            break
        vector_count += 1
    return Extent(
        rule=rule,
        length=length,
        vector_count=vector_count,
        sample_count=table.stencils[rule, vector_count - 1, 1],
        max_time=max_time,
        max_y=clock / (1 + tail_length),
        max_log_y=reduce_max(reading.log_y),
    )


@inline
def _interpolate(table: CountTable, rule: int, vector: int, samples: Array) -> tuple[Lanes, Lanes]:
    """Interpolate both rows of `samples` [parity, sample] to one vector of nodes."""
    first = zeros()
    second = zeros()
    start = np.uint64(table.stencils[rule, vector, 0])  # Unsigned, so without wraparound.
    for sample in range(start, np.uint64(table.stencils[rule, vector, 1])):
        coefficient = load(table.coefficients, (rule, vector, sample - start, 0))
        first += coefficient * samples[0, sample]
        second += coefficient * samples[1, sample]
    return first, second


@inline
def fill_series(
    table: CountTable,
    extent: Extent,
    timing: Timing,
    probabilities: Array,
    log_probabilities: Array,
    series: Array,
) -> int:
    """Fill `series` [row, node] from `probabilities` [parity, sample]. Return the number of nodes.

    Its first derivative is that for the total rate, and the others are zero. `log_probabilities`
    [parity, sample] is scratch space.
    """
    for parity in range(2):
        for offset in range(0, extent.sample_count, WIDTH):
            probability = load(probabilities, (parity, offset)) + _PROBABILITY_FLOOR
            store(log_probabilities, (parity, offset), log(probability))
    total_rate = timing.total_rate
    origin = compute_rising_origin(total_rate, timing.rate_scale)
    log_max = LOG_ZERO
    for vector in range(extent.vector_count):
        offset = vector * WIDTH
        count = 2.0 * load(table.steps, (extent.rule, offset)) + extent.length
        log_moment, grad_log_moment = compute_log_rising(
            total_rate, timing.rate_scale, origin, count
        )
        log_first, log_second = _interpolate(table, extent.rule, vector, log_probabilities)
        log_larger = maximum(log_first, log_second)
        is_positive = log_larger > _MIN_LOG_PROBABILITY
        first = where(is_positive, fast_exp(log_first - log_larger), 0.0)
        second = where(is_positive, fast_exp(log_second - log_larger) / count, 0.0)
        next_rate = count * timing.rate_scale + total_rate  # M(n + 1) / M(n).
        store(series, (COUNT, offset), count)
        store(series, (ODD, offset), first)
        store(series, (ODD + 1, offset), first * grad_log_moment)
        store(series, (EVEN, offset), second * next_rate)
        store(series, (EVEN + 1, offset), second * (next_rate * grad_log_moment + 1.0))
        for row in range(2, paired_sums.DERIVATIVE_COUNT + 1):
            store(series, (ODD + row, offset), 0.0)
            store(series, (EVEN + row, offset), 0.0)
        log_weight = load(table.log_weights, (extent.rule, extent.length, offset))
        log_scale = log_larger + log_moment + log_weight
        log_magnitude = paired_sums.store_magnitudes(series, offset, log_scale, extent.max_y)

        # The series ends once its terms are negligible for the slowest trial.
        log_power = count * extent.max_log_y
        if timing.step_time > 0.0:
            reading = read_clock(extent.max_time - count * timing.step_time, timing)
            log_power = compute_log_term(reading, count, total_rate)
        log_terms = log_magnitude + log_power
        log_max = max(log_max, reduce_max(log_terms))
        is_last = get_lane_indices() == WIDTH - 1
        if any_set(is_last * (log_terms < log_max - TRUNCATION_NATS)):
            return offset + WIDTH
    return extent.vector_count * WIDTH


@inline
def evaluate_block(
    series: Array, node_count: int, extent: Extent, times: Array, offset: int, stop: int,
    timing: Timing, scratch: Array, sums: Array, with_gradient: bool,
) -> BlockResult:  # fmt: skip
    """Evaluate the vector of `times` at `offset`, up to `stop`, without a step time.

    `sums` [row, lane] receives the mean derivatives of log c_n. `scratch` is [node, lane].
    """
    reading = read_clock(load_until(times, offset, stop), timing)
    argument = paired_sums.Argument(
        reading.clock * reading.damping, reading.log_y, extent.max_log_y
    )
    hazard = reading.exposure * timing.total_rate
    paired_sums.sum_pairs(
        series, node_count, argument, stop - offset, hazard, scratch, sums, with_gradient
    )
    log_density = load(sums, (series_sums.LOG_COEFFICIENT, 0)) + log(reading.grad_log_clock)
    return complete_block(reading, log_density, load(sums, (series_sums.COUNT, 0)), timing)


@inline
def fill_series_vjp(
    table: CountTable,
    extent: Extent,
    node_count: int,
    grad_log_terms: Array,
    probabilities: Array,
    grad_probabilities: Array,
) -> None:
    """Backpropagate `grad_log_terms` [parity, node] to `grad_probabilities` [parity, sample].

    `grad_probabilities` must be zero beforehand.
    """
    rule = extent.rule
    for vector in range(node_count // WIDTH):
        start = np.uint64(table.stencils[rule, vector, 0])
        first = load(grad_log_terms, (0, vector * WIDTH))
        second = load(grad_log_terms, (1, vector * WIDTH))
        for sample in range(start, np.uint64(table.stencils[rule, vector, 1])):
            coefficient = load(table.coefficients, (rule, vector, sample - start, 0))
            grad_probabilities[0, sample] += reduce_sum(coefficient * first)
            grad_probabilities[1, sample] += reduce_sum(coefficient * second)
    for parity in range(2):
        for offset in range(0, extent.sample_count, WIDTH):
            probability = load(probabilities, (parity, offset))
            ratio = load(grad_probabilities, (parity, offset)) / (probability + _PROBABILITY_FLOOR)
            store(grad_probabilities, (parity, offset), where(probability, ratio, 0.0))


@inline
def _add_fractions(
    out: Array, parity: int, offset: int, log_fraction: Lanes, weight: float
) -> None:
    fraction = where(log_fraction > LOG_ZERO / 2, fast_exp(log_fraction), 0.0)
    store(out, (parity, offset), load(out, (parity, offset)) + fraction * weight)


@inline
def sum_series_vjp(
    series: Array,
    node_count: int,
    timing: Timing,
    times: Array,
    log_densities: Array,
    weights: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Fill `out` [parity, node] with the derivatives of sum(weights * log_densities) for log c_n.

    Each is the weighted sum of the term's fractions of the densities. `times`, `log_densities` and
    `weights` are [trial], and padded past their length. `scratch` is [3, lane].
    """
    for offset in range(0, node_count, WIDTH):
        store(out, (0, offset), 0.0)
        store(out, (1, offset), 0.0)
    for trial in range(len(times)):
        lane = trial % WIDTH
        if lane == 0:
            reading = read_clock(load_until(times, trial, len(times)), timing)
            store(scratch, (0, 0), reading.clock * reading.damping)
            store(scratch, (1, 0), reading.log_y)
            store(scratch, (2, 0), compute_log_term(reading, zeros(), timing.total_rate))
        weight = weights[trial]
        if weight == 0:
            continue
        second_weight = weight * scratch[0, lane]
        log_y = scratch[1, lane]
        log_density = log_densities[trial]
        log_intercept = scratch[2, lane] - log_density
        for offset in range(0, node_count, WIDTH):
            count = load(series, (COUNT, offset))
            log_magnitude = load(series, (LOG_MAGNITUDE, offset))
            if timing.step_time > 0.0:
                for parity in range(2):
                    reading = read_clock(times[trial] - (count + parity) * timing.step_time, timing)
                    log_term = compute_log_term(reading, count + parity, timing.total_rate)
                    _add_fractions(
                        out, parity, offset, log_magnitude + log_term - log_density, weight
                    )
                continue
            log_fraction = count * log_y + (log_magnitude + log_intercept)
            if any_set(log_fraction > -TRUNCATION_NATS):
                fraction = fast_exp(log_fraction)
                store(out, (0, offset), load(out, (0, offset)) + fraction * weight)
                store(out, (1, offset), load(out, (1, offset)) + fraction * second_weight)
    for offset in range(0, node_count, WIDTH):
        normaliser = load(series, (NORMALISER, offset))
        store(out, (0, offset), load(out, (0, offset)) * normaliser * load(series, (ODD, offset)))
        store(out, (1, offset), load(out, (1, offset)) * normaliser * load(series, (EVEN, offset)))
