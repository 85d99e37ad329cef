"""The log density of the diffusion model's first passage, and its derivatives.

`series` has the notation and the formulas, and `start_range` the mean over a uniform start.
"""

import math
from typing import NamedTuple

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.ddm.series import (
    DECAY_RATE,
    Series,
    TimeTerms,
    compute_decay_factors,
    compute_time_terms,
    sum_large_time_series,
    sum_small_time_series,
)
from bayes_rt.kernels.ddm.start_range import (
    MAX_SMALL_TIME,
    StartMeans,
    add_node,
    average_large_time,
    average_small_time,
    build_empty_means,
)
from bayes_rt.kernels.simd.elementary import LOG_ZERO, load_until, log, zeros
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, any_set, splat, store, where
from bayes_rt.utils.typing import Array

# Columns of `values`, and rows of `derivatives`. TIME is only a row.
DRIFT, DRIFT_SD, THRESHOLD, START, START_RANGE, TIME = range(6)

MAX_START_RANGE_FRACTION = 0.98
"""Half of the start's range is at most this fraction of the distance to the nearer boundary."""

# Relative to w. A narrower range counts as zero, which errs by less than its closed form would.
_MIN_RELATIVE_HALF_RANGE = 1e-6
# In u. Three small-time terms below it, and five large-time terms above, err by under 1e-9.
_FIXED_START_MAX_SMALL_TIME = 0.15


class _Parameters(NamedTuple):
    """One cell's parameters, relative to the boundary of one response."""

    sign: int  # 1 for response 0 (the lower boundary), and -1 for response 1.
    drift: float  # v
    drift_sd: float  # s
    drift_variance: float
    threshold: float  # a
    mean_start: float  # The centre of the range of w.
    half_range: float  # Half of the range of w.
    is_range_capped: bool


@inline
def _read_parameters(values: Array, cell: int, response: int) -> _Parameters:
    sign = 1 - 2 * response
    threshold = values[cell, THRESHOLD]
    mean_start = response + sign * values[cell, START]
    half_range = values[cell, START_RANGE] / (2 * threshold)
    max_half_range = MAX_START_RANGE_FRACTION * min(mean_start, 1 - mean_start)
    return _Parameters(
        sign=sign,
        drift=sign * values[cell, DRIFT],
        drift_sd=values[cell, DRIFT_SD],
        drift_variance=values[cell, DRIFT_SD] * values[cell, DRIFT_SD],
        threshold=threshold,
        mean_start=mean_start,
        half_range=min(half_range, max_half_range),
        is_range_capped=half_range > max_half_range,
    )


@inline
def _evaluate_fixed_start(terms: TimeTerms, w: float) -> StartMeans:
    """Evaluate one start, with the series that converges faster in each lane."""
    small = Series(zeros(), zeros(), zeros())
    large = small
    if any_set(terms.is_small_time):
        small = sum_small_time_series(terms.inverse_u, w)
    if any_set(1.0 - terms.is_small_time):
        large = sum_large_time_series(compute_decay_factors(terms.u), w)
    series = Series(
        value=where(terms.is_small_time, small.value, large.value),
        grad_u=where(terms.is_small_time, small.grad_u, large.grad_u),
        grad_w=where(terms.is_small_time, small.grad_w, large.grad_w),
    )
    quadratic = terms.quadratic_coefficient - terms.is_small_time * terms.inverse_u * 0.5
    means = build_empty_means((quadratic * w + terms.linear_coefficient) * w)
    return add_node(means, terms, series, splat(w), zeros(), splat(1.0))


@inline
def _average_over_start(parameters: _Parameters, terms: TimeTerms, time: Lanes) -> StartMeans:
    """Integrate over the start, with the series that converges faster in each lane."""
    is_small = terms.is_small_time * (time > 0.0)
    is_large = 1.0 - terms.is_small_time
    small = build_empty_means(zeros())
    if any_set(is_small):
        small = average_small_time(terms, is_small, parameters.mean_start, parameters.half_range)
    if not any_set(is_large):
        return small
    large = average_large_time(terms, is_large, parameters.mean_start, parameters.half_range)
    return StartMeans(
        log_scale=where(is_large, large.log_scale, small.log_scale),
        mass=where(is_large, large.mass, small.mass),
        grad_u=where(is_large, large.grad_u, small.grad_u),
        grad_mean_start=where(is_large, large.grad_mean_start, small.grad_mean_start),
        grad_half_range=where(is_large, large.grad_half_range, small.grad_half_range),
        first_moment=where(is_large, large.first_moment, small.first_moment),
        second_moment=where(is_large, large.second_moment, small.second_moment),
    )


@inline
def _compute_log_density(parameters: _Parameters, terms: TimeTerms, means: StartMeans) -> Lanes:
    """Return log f. The factors outside the exponential are squared, to save a square root."""
    v = parameters.drift
    inverse_u_cubed = terms.inverse_u * terms.inverse_u * terms.inverse_u
    squared_prefactor = where(terms.is_small_time, inverse_u_cubed * (0.5 / math.pi), math.pi**2)
    scaled_mass = means.mass * (1 / (parameters.threshold * parameters.threshold))
    squared_factor = scaled_mass * scaled_mass * (squared_prefactor * terms.shrinkage)
    value = 0.5 * log(squared_factor) - 0.5 * v * v * terms.t * terms.shrinkage
    return value + (means.log_scale - where(terms.is_small_time, 0.0, terms.u * DECAY_RATE))


@inline
def _store_derivatives(
    parameters: _Parameters, terms: TimeTerms, means: StartMeans, derivatives: Array, index: int
) -> None:
    """Write the derivatives of log f with respect to the family's parameters and the time."""
    a = parameters.threshold
    v = parameters.drift
    variance = parameters.drift_variance
    t = terms.t
    shrinkage = terms.shrinkage
    inverse_mass = 1.0 / means.mass
    grad_u = means.grad_u * inverse_mass
    grad_mean_start = means.grad_mean_start * inverse_mass
    grad_half_range = means.grad_half_range * inverse_mass
    # E[a w] and E[(a w)^2] under the normalised integrand.
    distance = means.first_moment * a * inverse_mass
    squared_distance = means.second_moment * (a * a) * inverse_mass

    exponent_term = shrinkage * (variance * squared_distance - v * distance)
    grad_threshold = (exponent_term - 2.0 * (terms.u * grad_u + 1.0)) * (1 / a)
    if parameters.is_range_capped:
        # A capped range depends on the start, and not on `start_range` or `threshold`.
        is_nearer = parameters.mean_start < 0.5
        grad_cap = MAX_START_RANGE_FRACTION if is_nearer else -MAX_START_RANGE_FRACTION
        grad_mean_start += grad_half_range * grad_cap
        grad_start_range = zeros()
    else:
        grad_threshold -= grad_half_range * (parameters.half_range * (1 / a))
        grad_start_range = grad_half_range * (0.5 * (1 / a))
    # E[(s^2 a w - v)^2] and E[(a w + v t)^2], over the start.
    squared_drift = variance * variance * squared_distance - 2 * variance * v * distance + v * v
    time_term = squared_drift * shrinkage
    squared_residual = squared_distance + 2 * v * t * distance + (v * t) * (v * t)
    twice_grad_variance = (squared_residual * shrinkage - t) * shrinkage

    store(derivatives, (DRIFT, index), (distance + v * t) * shrinkage * -parameters.sign)
    store(derivatives, (DRIFT_SD, index), twice_grad_variance * parameters.drift_sd)
    store(derivatives, (THRESHOLD, index), grad_threshold)
    store(derivatives, (START, index), grad_mean_start * parameters.sign)
    store(derivatives, (START_RANGE, index), grad_start_range)
    grad_time = grad_u * (1 / (a * a)) - 0.5 * (variance + time_term) * shrinkage
    store(derivatives, (TIME, index), grad_time)


@kernel
def log_density(
    values: Array,
    groups: Array,
    time: Array,
    _tables: tuple[Array, ...],
    out: Array,
    derivatives: Array,
    with_gradient: bool,
) -> None:
    """Write log f to `out` [point], and its derivatives to `derivatives` [row, point].

    This is a `Density` kernel, and that class specifies the arguments.
    """
    for group in range(len(groups)):
        parameters = _read_parameters(values, groups[group, 0], groups[group, 1])
        has_range = parameters.half_range > _MIN_RELATIVE_HALF_RANGE * parameters.mean_start
        max_small_time = MAX_SMALL_TIME if has_range else _FIXED_START_MAX_SMALL_TIME
        stop = groups[group, 3]
        for index in range(groups[group, 2], stop, WIDTH):
            times = load_until(time, index, stop)
            terms = compute_time_terms(
                times,
                parameters.drift,
                parameters.drift_variance,
                parameters.threshold,
                max_small_time,
            )
            if has_range:
                means = _average_over_start(parameters, terms, times)
            else:
                means = _evaluate_fixed_start(terms, parameters.mean_start)
            value = _compute_log_density(parameters, terms, means)
            store(out, index, where(times > 0.0, value, LOG_ZERO))
            if with_gradient:
                _store_derivatives(parameters, terms, means, derivatives, index)
