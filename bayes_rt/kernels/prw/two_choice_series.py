"""The coefficients of the two-choice walk's series over counts, as the pairs of `paired_sums`.

A path from distance d that ends on count n has u = (n + d) / 2 counts for the target and
v = (n - d) / 2 for the rival. Its weight does not depend on their order, so

    c_n = sum over width and d of P(width, d) paths(n, d, width) M_target(u) M_rival(v) / Gamma(n),

with P from `start_mixture`, the paths of `path_tables` and the moments M of `rising_factorial`.
A *step* moves the start two states away from the target: d = 1 + is_even + 2 * step.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline
from bayes_rt.kernels.prw import (
    paired_moments,
    paired_sums,
    path_tables,
    start_distribution,
    start_mixture,
)
from bayes_rt.kernels.prw.clock_readings import Coverage
from bayes_rt.kernels.prw.paired_moments import MomentKey, Rates
from bayes_rt.kernels.prw.path_tables import MAX_THRESHOLD, PathTables, get_first_path_row
from bayes_rt.kernels.prw.start_mixture import Mixture
from bayes_rt.kernels.simd.elementary import LOG_ZERO, zeros
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, load, maximum, reduce_max, store, where
from bayes_rt.utils.typing import Array

# The order of a coefficient's derivatives. Thresholds and shapes have one per response.
GRAD_TARGET_RATE = 0
GRAD_RIVAL_RATE = 1
GRAD_THRESHOLD = 2
GRAD_SHAPE = 4  # With a uniform start, the first is the derivative with respect to its range.

# Rows of the ratios [row, lane] for each step. An even distance has one more count for the target
# than the odd one, and so it has the next step's derivative with respect to that rate.
_RATIO = 0  # One per parity: M_target(u) M_rival(v), relative to both moments at the pair index.
_GRAD_LOG_TARGET = 2
_GRAD_LOG_RIVAL = 3
_ROWS_PER_STEP = 4
RATIO_ROW_COUNT = _ROWS_PER_STEP * (MAX_THRESHOLD + 1)

_EXTRA_COUNT = 3  # Truncation starts this far past the farthest start, when all starts can end.
_LEADING_CUTOFF_NATS = 16.0  # By a loose bound, omitted first pairs are this far below the largest.
_TRAILING_CUTOFF_NATS = 20.0  # The first omitted later pair is predicted to be this far below.
_MAX_PREDICTED_DECREASE = 6.0  # In nats. A steeper decrease between two pairs is not extrapolated.


class Starts(NamedTuple):
    """The distribution of a walk's width and start, as seen from the target's boundary."""

    mixture: Mixture
    component_count: int
    max_width: int
    target: int


class Buffers(NamedTuple):
    """The arrays that `fill_series` writes."""

    series: Array
    """[row, pair]."""
    moments: Array
    """[row, pair]: the cache of `paired_moments`."""
    ratios: Array
    """[row, lane]: scratch space."""


@inline
def _select_rule(rates: Rates, tables: PathTables) -> int:
    """Return the index of the sparsest rule over counts that is accurate for `rates`."""
    mean_rate = (rates.target + rates.rival) / 2
    rule = len(tables.shape_limits) - 1
    while rule > 0 and mean_rate <= tables.shape_limits[rule - 1] * rates.scale:
        rule -= 1
    return rule


@inline
def _get_distance_range(starts: Starts, component: int) -> tuple[int, int]:
    """Return the distances of a component's nearest and farthest start from the target."""
    extents = starts.mixture.extents
    nearest = extents[component, start_mixture.MIN_DISTANCE]
    farthest = extents[component, start_mixture.MAX_DISTANCE]
    width = extents[component, start_mixture.WALK_WIDTH]
    return (width - farthest, width - nearest) if starts.target else (nearest, farthest)


@inline
def _fill_ratios(
    rates: Rates, pair_index: Lanes, grad_log_target: Lanes, grad_log_rival: Lanes,
    step_count: int, ratios: Array, with_gradient: bool,
) -> None:  # fmt: skip
    """Fill `ratios`, given the derivatives of the log moments at the order `pair_index`.

    Each step adds 1 to u and subtracts 1 from v, which multiplies the moments by a rational factor.
    """
    target_factor = pair_index * rates.scale + rates.target
    ratio = target_factor
    rival_count = pair_index
    if with_gradient:
        grad_log_target += 1.0 / target_factor
        store(ratios, (_GRAD_LOG_TARGET, 0), grad_log_target)
    for step in range(step_count):
        row = step * _ROWS_PER_STEP
        target_factor += rates.scale
        rival_count -= 1.0
        rival_factor = maximum(rival_count, 0.0) * rates.scale + rates.rival
        inverse_product = 1.0 / (target_factor * rival_factor)  # One division serves both factors.
        inverse_rival_factor = target_factor * inverse_product
        store(ratios, (row + _RATIO, 0), ratio)
        store(ratios, (row + _RATIO + 1, 0), ratio * target_factor)
        if with_gradient:
            store(ratios, (row + _GRAD_LOG_RIVAL, 0), grad_log_rival)
            grad_log_rival -= inverse_rival_factor
            grad_log_target += rival_factor * inverse_product
            store(ratios, (row + _ROWS_PER_STEP + _GRAD_LOG_TARGET, 0), grad_log_target)
        ratio *= where(rival_count > -0.5, target_factor * inverse_rival_factor, 0.0)


@inline
def _sum_over_starts(
    block: Array, starts: Starts, is_even: int, max_distance: int, ratios: Array, series: Array,
    offset: int, with_gradient: bool,
) -> None:  # fmt: skip
    """Store one parity's coefficients for a `block` of the tables, at `offset` in `series`."""
    mixture = starts.mixture
    total = grad_first_threshold = grad_second_threshold = zeros()
    grad_target_rate = grad_rival_rate = grad_first_shape = grad_second_shape = zeros()
    for component in range(starts.component_count):
        width = mixture.extents[component, start_mixture.WALK_WIDTH]
        first_path_row = get_first_path_row(starts.max_width, starts.max_width - width, is_even)
        probabilities = mixture.starts[component]
        nearest, farthest = _get_distance_range(starts, component)
        step_stop = (min(farthest, max_distance) + 1 - is_even) >> 1
        subtotal = zeros()
        for step in range((nearest - is_even) >> 1, step_stop):
            distance = 1 + is_even + 2 * step
            # An unsigned index needs no wraparound check.
            state = np.uint64(width - distance if starts.target else distance)
            row = step * _ROWS_PER_STEP
            paths = load(block, (first_path_row + step, 0))
            weighted_paths = paths * load(ratios, (row + _RATIO + is_even, 0))
            term = weighted_paths * probabilities[state, start_distribution.PROBABILITY]
            subtotal += term
            if with_gradient:
                target_row = row + is_even * _ROWS_PER_STEP + _GRAD_LOG_TARGET
                grad_target_rate += term * load(ratios, (target_row, 0))
                grad_rival_rate += term * load(ratios, (row + _GRAD_LOG_RIVAL, 0))
                grad_first = probabilities[state, start_distribution.GRAD_TARGET_SHAPE]
                grad_second = probabilities[state, start_distribution.GRAD_RIVAL_SHAPE]
                grad_first_shape += weighted_paths * grad_first
                grad_second_shape += weighted_paths * grad_second
        total += subtotal
        grad_first_threshold += subtotal * mixture.threshold_scores[component, 0]
        grad_second_threshold += subtotal * mixture.threshold_scores[component, 1]
    row = paired_sums.EVEN if is_even else paired_sums.ODD
    store(series, (row, offset), total)
    if with_gradient:
        store(series, (row + 1 + GRAD_TARGET_RATE, offset), grad_target_rate)
        store(series, (row + 1 + GRAD_RIVAL_RATE, offset), grad_rival_rate)
        store(series, (row + 1 + GRAD_THRESHOLD, offset), grad_first_threshold)
        store(series, (row + 2 + GRAD_THRESHOLD, offset), grad_second_threshold)
        store(series, (row + 1 + GRAD_SHAPE, offset), grad_first_shape)
        store(series, (row + 2 + GRAD_SHAPE, offset), grad_second_shape)


@inline
def _compute_min_count(rates: Rates, min_y: float, min_width: int, max_width: int) -> float:
    """Return a count below which the terms of every start are negligible, for all y >= `min_y`.

    Two more counts multiply the number of paths by at least 4 cos(pi / width)^2 n / (n + 3). So the
    terms rise at least as steeply as those of a negative binomial distribution, whose lower tail is
    lighter than that of the normal distribution with its mean and variance.
    """
    damped_y = min_y * max(1 - np.pi**2 / (2 * min_width**2), 0.0)  # At most y cos(pi / width).
    probability = rates.scale * damped_y
    intercept = 2 * math.sqrt(rates.target * rates.rival) * damped_y - probability * (max_width + 2)
    if not intercept > 2 * _LEADING_CUTOFF_NATS:
        return 0.0
    return (intercept - math.sqrt(2 * _LEADING_CUTOFF_NATS * intercept)) / (1 - probability) - 2


@inline
def _predict_next_log_term(series: Array, pair_count: int, log_y: float) -> float:
    """Extrapolate the log terms linearly from the last two pairs. They are concave in the tail."""
    counts = series[paired_sums.COUNT]
    log_magnitudes = series[paired_sums.LOG_MAGNITUDE]
    last = log_magnitudes[pair_count - 1] + counts[pair_count - 1] * log_y
    previous = log_magnitudes[pair_count - 2] + counts[pair_count - 2] * log_y
    return last - min(previous - last, _MAX_PREDICTED_DECREASE)


@inline
def fill_series(
    starts: Starts, rates: Rates, moment_key: MomentKey, coverage: Coverage, tables: PathTables,
    buffers: Buffers, with_gradient: bool,
) -> int:  # fmt: skip
    """Fill `buffers.series` with the pairs that are not negligible in `coverage`.

    Returns the number of pairs, a multiple of `WIDTH`.
    """
    series, moments, ratios = buffers
    rule = _select_rule(rates, tables)
    block_count = tables.block_counts[rule, starts.max_width]
    rows = tables.rows[tables.first_rows[rule, starts.max_width] :]
    rows_per_block = path_tables.count_block_rows(starts.max_width)
    farthest = 0
    for component in range(starts.component_count):
        farthest = max(farthest, _get_distance_range(starts, component)[1])
    min_width = starts.mixture.extents[0, start_mixture.WALK_WIDTH]
    min_count = _compute_min_count(rates, coverage.min_y, min_width, starts.max_width)
    log_max = LOG_ZERO
    offset = 0
    for block_index in range(block_count):
        block = rows[block_index * rows_per_block :]
        last_count = 2 * block[path_tables.PAIR_INDEX, WIDTH - 1] + 1
        if last_count + 1 < min_count and block_index + 1 < block_count:
            continue
        pair_index = load(block, (path_tables.PAIR_INDEX, 0))
        log_moments, grad_log_target, grad_log_rival = paired_moments.get_moments(
            moment_key, rates, block_index, pair_index, moments
        )
        max_distance = min(farthest, int(last_count) + 1)  # No path is shorter than its distance.
        step_count = (max_distance + 1) >> 1
        _fill_ratios(
            rates, pair_index, grad_log_target, grad_log_rival, step_count, ratios, with_gradient
        )
        for is_even in range(2):
            _sum_over_starts(
                block, starts, is_even, max_distance, ratios, series, offset, with_gradient
            )
        count = pair_index * 2.0 + 1.0
        store(series, (paired_sums.COUNT, offset), count)
        log_scale = load(block, (path_tables.LOG_SCALE, 0)) + log_moments
        log_magnitude = paired_sums.store_magnitudes(series, offset, log_scale, coverage.max_y)
        offset += WIDTH

        log_max = max(log_max, reduce_max(log_magnitude + count * coverage.max_log_growth))
        next_log_term = _predict_next_log_term(series, offset, coverage.max_log_growth)
        is_negligible = not next_log_term >= log_max - _TRAILING_CUTOFF_NATS
        if (
            is_negligible and last_count > farthest + _EXTRA_COUNT
        ) or last_count > coverage.max_count:
            break
    return offset
