"""The log density of the Poisson random walk with any number of responses, and its gradient.

`star_groups` computes the probability p_n of ending at count n, and `star_series` turns it into a
series for `count_series`. p_n depends on every rate and threshold, so its derivatives take a
reverse pass. `log_density` differentiates at fixed p_n, and `log_density_vjp` adds the remainder.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.prw import count_series, paired_sums, series_sums, star_groups, star_series
from bayes_rt.kernels.prw.clock import BlockResult, Timing
from bayes_rt.kernels.prw.path_tables import MAX_THRESHOLD
from bayes_rt.kernels.prw.star_arms import is_remote
from bayes_rt.kernels.prw.star_counts import CountTable
from bayes_rt.kernels.prw.star_groups import Accuracy, Plan, integrate_groups, integrate_groups_vjp
from bayes_rt.kernels.prw.star_series import Extent
from bayes_rt.kernels.simd.elementary import LOG_ZERO
from bayes_rt.kernels.simd.lanes import WIDTH, load, store
from bayes_rt.utils.typing import Array

type TableArrays = tuple[Array, ...]
"""An `Accuracy` as an array, the Sobol variates, and then the fields of a `CountTable`."""


class _Layout(NamedTuple):
    """The columns of the values, which start with a rate and then a threshold per response."""

    response_count: int
    rate_scale: int
    encoding_rate: int
    step_time: int
    time: int
    """The row of the gradients that follows those of the parameters."""


@inline
def _get_layout(column_count: int) -> _Layout:
    # `rate`, `threshold` and `start` have a column per response, and seven parameters have one.
    response_count = (column_count - 7) // 3
    return _Layout(
        response_count=response_count,
        rate_scale=2 * response_count,
        encoding_rate=2 * response_count + 1,
        step_time=3 * response_count + 3,
        time=3 * response_count + 4,
    )


@inline
def _read_timing(row: Array, layout: _Layout) -> Timing:
    total_rate = row[: layout.response_count].sum()
    rate_scale = row[layout.rate_scale]
    return Timing(total_rate, rate_scale, row[layout.encoding_rate], row[layout.step_time])


@inline
def _is_supported(row: Array, response: int, layout: _Layout, timing: Timing) -> bool:
    """Return whether the density of `response` can be positive for the values in `row`."""
    for threshold in row[layout.response_count : 2 * layout.response_count]:
        if not 1 <= threshold <= MAX_THRESHOLD:
            return False
    has_valid_rates = row[response] > 0 and math.isfinite(timing.total_rate)
    return has_valid_rates and 0 <= timing.rate_scale <= count_series.MAX_RATE_SCALE


@kernel
def _plan_groups(
    values: Array, groups: Array, times: Array, table_arrays: TableArrays
) -> tuple[Plan, list[Extent]]:
    """Return the plan of the integrals, and each group's extent."""
    table = CountTable(*table_arrays[2:])
    layout = _get_layout(values.shape[1])
    settings = table_arrays[0]
    plan = Plan(
        values=values,
        response_count=layout.response_count,
        groups=groups,
        owners=np.full(len(groups), -1),
        is_remote=np.empty(len(groups), np.bool_),
        sample_counts=np.empty(len(groups), np.int64),
        sample_steps=table.sample_steps,
        accuracy=Accuracy(settings[0], settings[1], settings[2], settings[3]),
        variates=table_arrays[1],
    )
    extents = [Extent(0, 0, 0, 0, 0.0, 0.0, 0.0)] * len(groups)
    shared_owner = -1
    for group, (cell, response, start, stop) in enumerate(groups):
        if group and cell != groups[group - 1, 0]:
            shared_owner = -1
        row = values[cell]
        timing = _read_timing(row, layout)
        if not _is_supported(row, response, layout, timing):
            continue
        rates = row[: layout.response_count]
        thresholds = row[layout.response_count : 2 * layout.response_count]
        extent = star_series.find_extent(table, timing, thresholds[response], times, start, stop)
        extents[group] = extent
        plan.sample_counts[group] = extent.sample_count
        plan.is_remote[group] = is_remote(rates, thresholds, timing.rate_scale, response)
        if shared_owner < 0 and not plan.is_remote[group]:
            shared_owner = group
        plan.owners[group] = group if plan.is_remote[group] else shared_owner
    return plan, extents


@inline
def _store_gradients(
    result: BlockResult, sums: Array, timing: Timing, layout: _Layout, offset: int, gradients: Array
) -> None:
    """Combine `result` with the mean derivative of log f_n in `sums` [row, lane]."""
    grad_rate = result.grad_total_rate + load(sums, (series_sums.DERIVATIVES, 0))
    for row in range(layout.response_count, layout.time):  # Unused, or left to `log_density_vjp`.
        store(gradients, (row, offset), 0.0)
    for response in range(layout.response_count):
        store(gradients, (response, offset), grad_rate)
    grad_log_scale = result.grad_log_speed - grad_rate * timing.total_rate
    inverse_scale = 1 / timing.rate_scale if timing.rate_scale else 0.0
    store(gradients, (layout.rate_scale, offset), grad_log_scale * inverse_scale)
    store(gradients, (layout.encoding_rate, offset), result.grad_encoding_rate)
    store(gradients, (layout.step_time, offset), result.grad_step_time)
    store(gradients, (layout.time, offset), result.grad_time)


@kernel
def log_density(
    values: Array,
    groups: Array,
    times: Array,
    table_arrays: TableArrays,
    out: Array,
    gradients: Array,
    with_gradient: bool,
) -> None:
    """Compute the log density of each decision time, and its gradient at fixed p_n.

    Parameters
    ----------
    values : [cell, column]
        Parameter values, in the columns of `_Layout`.
    groups : [group, 4]
        The cell, response, start index and stop index of each group of trials, in ascending order.
    times : [trial]
        Decision times. Every `trial` axis is padded by `WIDTH`.
    out : [trial]
        Receives the log densities, or `LOG_ZERO` for unsupported values.
    gradients : [column, trial]
        Receives their derivatives, which are undefined unless `with_gradient`.
    """
    table = CountTable(*table_arrays[2:])
    layout = _get_layout(values.shape[1])
    plan, extents = _plan_groups(values, groups, times, table_arrays)
    probabilities = integrate_groups(plan, star_groups.allocate_workspace(plan, np.False_))
    log_probabilities = np.empty(probabilities.shape[1:])
    node_capacity = table.steps.shape[1]
    series = np.empty((paired_sums.ROW_COUNT, node_capacity))
    unpaired_series = np.empty((series_sums.ROW_COUNT, 2 * node_capacity))
    node_weights = np.empty((node_capacity, WIDTH))
    workspace = count_series.allocate_workspace()
    sums = workspace[count_series.SUMS]
    for group, (cell, _, start, stop) in enumerate(groups):
        if plan.owners[group] < 0:
            out[start:stop] = LOG_ZERO
            continue
        timing = _read_timing(values[cell], layout)
        extent = extents[group]
        node_count = star_series.fill_series(
            table, extent, timing, probabilities[group], log_probabilities, series
        )
        if timing.step_time > 0.0:
            paired_sums.unpair_series(series, node_count, unpaired_series, with_gradient)
        for offset in range(start, stop, WIDTH):
            if timing.step_time > 0.0:
                result = count_series.evaluate_with_step_time(
                    unpaired_series, 2 * node_count, times, offset, stop, timing, workspace
                )
            else:
                result = star_series.evaluate_block(
                    series, node_count, extent, times, offset, stop, timing, node_weights, sums,
                    with_gradient,
                )  # fmt: skip
            store(out, offset, result.log_density)
            if with_gradient:
                _store_gradients(result, sums, timing, layout, offset, gradients)


@kernel
def log_density_vjp(
    values: Array,
    groups: Array,
    times: Array,
    table_arrays: TableArrays,
    log_densities: Array,
    weights: Array,
    gradient: Array,
) -> None:
    """Add the derivatives of sum(weights * log_densities) through p_n to `gradient` [cell, column].

    `log_densities` [trial] is the output of `log_density` for the same first four arguments, and
    `weights` is [trial].
    """
    table = CountTable(*table_arrays[2:])
    layout = _get_layout(values.shape[1])
    plan, extents = _plan_groups(values, groups, times, table_arrays)
    workspace = star_groups.allocate_workspace(plan, np.True_)
    probabilities = integrate_groups(plan, workspace)
    grad_probabilities = np.zeros(probabilities.shape)
    log_probabilities = np.empty(probabilities.shape[1:])
    series = np.empty((paired_sums.ROW_COUNT, table.steps.shape[1]))
    grad_log_terms = np.empty((2, table.steps.shape[1]))
    scratch = np.empty((3, WIDTH))
    for group, (cell, _, start, stop) in enumerate(groups):
        if plan.owners[group] < 0:
            continue
        timing = _read_timing(values[cell], layout)
        extent = extents[group]
        node_count = star_series.fill_series(
            table, extent, timing, probabilities[group], log_probabilities, series
        )
        star_series.sum_series_vjp(
            series, node_count, timing, times[start:stop], log_densities[start:stop],
            weights[start:stop], scratch, grad_log_terms,
        )  # fmt: skip
        star_series.fill_series_vjp(
            table, extent, node_count, grad_log_terms, probabilities[group],
            grad_probabilities[group],
        )  # fmt: skip
    integrate_groups_vjp(plan, workspace, probabilities, grad_probabilities, gradient)
