"""The log density of the two-choice Poisson random walk, and its gradient.

Each group of trials has a series from `two_choice_series`, which `paired_sums` sums. Consecutive
groups share the work that their parameters allow: the clock, the starts and the rates' moments.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.prw import (
    clock_readings,
    count_series,
    paired_moments,
    paired_sums,
    panels,
    series_sums,
    start_mixture,
)
from bayes_rt.kernels.prw import two_choice_series as coefficients
from bayes_rt.kernels.prw.clock import BlockResult, Timing, complete_block
from bayes_rt.kernels.prw.paired_moments import Rates
from bayes_rt.kernels.prw.paired_sums import Argument, sum_pairs
from bayes_rt.kernels.prw.panels import Panel
from bayes_rt.kernels.prw.path_tables import MAX_THRESHOLD, PathTables
from bayes_rt.kernels.prw.start_mixture import Mixture, Walk
from bayes_rt.kernels.prw.two_choice_series import Buffers, Starts
from bayes_rt.kernels.simd.elementary import LOG_ZERO, load_until
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    load,
    store,
)
from bayes_rt.utils.typing import Array

# Columns of the values and rows of the gradients. RATE, THRESHOLD and START have one per response.
RATE = 0
THRESHOLD = 2
RATE_SCALE = 4
ENCODING_RATE = 5
START = 6
START_RANGE = 8
STEP_TIME = 9
TIME = 10  # Only in the gradients.


class _Workspace(NamedTuple):
    """The arrays with which a series is summed."""

    readings: Array
    """[row, trial], from the first trial of the current run of groups on."""
    weights: Array
    """[pair, lane]."""
    parts: Array
    """[part, row, lane]: the workspace of `count_series`."""


@inline
def _read_parameters(row: Array, response: int) -> tuple[Walk, Rates, Timing]:
    """Unpack one cell's values [column], with `response` as the target."""
    walk = Walk(row[THRESHOLD], row[THRESHOLD + 1], row[START], row[START + 1], row[START_RANGE])
    rates = Rates(row[RATE + response], row[RATE + 1 - response], row[RATE_SCALE])
    timing = Timing(rates.target + rates.rival, rates.scale, row[ENCODING_RATE], row[STEP_TIME])
    return walk, rates, timing


@inline
def _is_supported(walk: Walk, rates: Rates, tables: PathTables) -> bool:
    """Return whether the rates are valid and the tables cover the thresholds."""
    return (
        min(rates.target, rates.rival) > 0
        and 0 <= rates.scale <= count_series.MAX_RATE_SCALE
        and 1 <= walk.first_threshold <= MAX_THRESHOLD
        and 1 <= walk.second_threshold <= MAX_THRESHOLD
        and start_mixture.compute_max_width(walk) < tables.block_counts.shape[1]
    )


@inline
def _find_run_stop(values: Array, groups: Array, first_group: int) -> int:
    """Return the index after the last trial of the adjacent groups that have the same clock."""
    first_cell = groups[first_group, 0]
    stop = groups[first_group, 3]
    for group in range(first_group + 1, len(groups)):
        cell = groups[group, 0]
        if (
            groups[group, 2] != stop
            or values[cell, RATE_SCALE] != values[first_cell, RATE_SCALE]
            or values[cell, ENCODING_RATE] != values[first_cell, ENCODING_RATE]
        ):
            break
        stop = groups[group, 3]
    return stop


@inline
def _evaluate_block(
    series: Array, pair_count: int, max_log_y: float, offset: int, stop: int, timing: Timing,
    panel: Panel, workspace: _Workspace, with_gradient: bool,
) -> tuple[BlockResult, Panel]:  # fmt: skip
    """Evaluate the density for one vector of trials, from a paired series and with no step time.

    `offset` and `stop` index the trials of `workspace.readings`. `max_log_y` is the largest log y
    for which `series` has enough terms. `panel` is the one returned for the previous vector, or
    `NO_PANEL` for a new series. The derivatives are undefined unless `with_gradient`.
    """
    readings, weights, parts = workspace
    sums = parts[count_series.SUMS]
    polynomials = parts[count_series.POLYNOMIALS]
    reading = clock_readings.load_reading(readings, offset, stop)
    log_y = reading.log_y
    if not panels.contains(panel, log_y):
        lookahead = offset + panels.LOOKAHEAD
        lookahead_log_y = readings[clock_readings.LOG_Y, lookahead] if lookahead < stop else np.inf
        panel = panels.propose_panel(panel, log_y, lookahead_log_y, max_log_y, timing.rate_scale)
        if panel.half_width > 0:
            node_log_y, node_y, hazard = panels.compute_nodes(panel, timing)
            nodes = Argument(node_y, node_log_y, max_log_y)
            sum_pairs(series, pair_count, nodes, WIDTH, hazard, weights, sums, with_gradient)
            panel = panels.fit_polynomials(panel, sums, polynomials)
    if panel.half_width > 0:
        panels.interpolate_sums(panel, polynomials, log_y, sums, with_gradient)
    else:
        trials = Argument(load_until(readings[clock_readings.Y], offset, stop), log_y, max_log_y)
        hazard = reading.exposure * timing.total_rate
        sum_pairs(series, pair_count, trials, stop - offset, hazard, weights, sums, with_gradient)
    log_sum = load(sums, (series_sums.LOG_COEFFICIENT, 0))
    log_density = log_sum + load(readings, (clock_readings.LOG_PREFACTOR, offset))
    return complete_block(reading, log_density, load(sums, (series_sums.COUNT, 0)), timing), panel


@inline
def _load_derivative(sums: Array, index: int) -> Lanes:
    return load(sums, (series_sums.DERIVATIVES + index, 0))


@inline
def _store_gradients(
    result: BlockResult, sums: Array, rates: Rates, has_beta_start: bool, response: int,
    offset: int, gradients: Array,
) -> None:  # fmt: skip
    """Combine `result` with the mean derivatives of log c_n in `sums` [row, lane]."""
    grad_target = _load_derivative(sums, coefficients.GRAD_TARGET_RATE) + result.grad_total_rate
    grad_rival = _load_derivative(sums, coefficients.GRAD_RIVAL_RATE) + result.grad_total_rate
    store(gradients, (RATE + response, offset), grad_target)
    store(gradients, (RATE + 1 - response, offset), grad_rival)
    grad_log_scale = result.grad_log_speed - grad_target * rates.target - grad_rival * rates.rival
    inverse_scale = 1 / rates.scale if rates.scale > 0.0 else 0.0
    store(gradients, (RATE_SCALE, offset), grad_log_scale * inverse_scale)
    store(gradients, (ENCODING_RATE, offset), result.grad_encoding_rate)
    beta_mask = 1.0 if has_beta_start else 0.0
    for index in range(2):
        grad_threshold = _load_derivative(sums, coefficients.GRAD_THRESHOLD + index)
        grad_shape = _load_derivative(sums, coefficients.GRAD_SHAPE + index)
        store(gradients, (THRESHOLD + index, offset), grad_threshold)
        store(gradients, (START + index, offset), grad_shape * beta_mask)
    grad_start_range = _load_derivative(sums, coefficients.GRAD_SHAPE) * (1 - beta_mask)
    store(gradients, (START_RANGE, offset), grad_start_range)
    store(gradients, (STEP_TIME, offset), result.grad_step_time)
    store(gradients, (TIME, offset), result.grad_time)


@inline
def _evaluate_groups(
    values: Array, groups: Array, times: Array, tables: PathTables, mixture: Mixture,
    buffers: Buffers, workspace: _Workspace, unpaired_series: Array, out: Array, gradients: Array,
    with_gradient: bool,
) -> None:  # fmt: skip
    """Do the work of `log_density` in the given arrays, without counting references to them."""
    sums = workspace.parts[count_series.SUMS]
    run_start = 0
    run_stop = 0
    mixture_walk = Walk(0.0, 0.0, 0.0, 0.0, 0.0)
    component_count = 0
    moment_key = paired_moments.build_empty_key()
    for group in range(len(groups)):
        cell = groups[group, 0]
        response = groups[group, 1]
        start = groups[group, 2]
        stop = groups[group, 3]
        walk, rates, timing = _read_parameters(values[cell], response)
        if not _is_supported(walk, rates, tables):
            for trial in range(start, stop):
                out[trial] = LOG_ZERO
                for row in range(TIME + 1 if with_gradient else 0):
                    gradients[row, trial] = 0.0
            continue

        if not run_start <= start < run_stop:
            run_start = start
            run_stop = _find_run_stop(values, groups, group)
            clock_readings.fill_readings(times, run_start, run_stop, timing, workspace.readings)
        if walk != mixture_walk:
            mixture_walk = walk
            component_count = start_mixture.fill_mixture(walk, mixture)
        starts = Starts(mixture, component_count, start_mixture.compute_max_width(walk), response)
        moment_key = paired_moments.update_key(moment_key, rates, starts.max_width)
        coverage = clock_readings.compute_coverage(
            workspace.readings, start - run_start, stop - run_start, timing
        )
        pair_count = coefficients.fill_series(
            starts, rates, moment_key, coverage, tables, buffers, with_gradient
        )

        if timing.step_time > 0.0:
            paired_sums.unpair_series(buffers.series, pair_count, unpaired_series, with_gradient)
        panel = panels.NO_PANEL
        for offset in range(start, stop, WIDTH):
            if timing.step_time > 0.0:
                result = count_series.evaluate_with_step_time(
                    unpaired_series, 2 * pair_count, times, offset, stop, timing, workspace.parts
                )
            else:
                result, panel = _evaluate_block(
                    buffers.series, pair_count, coverage.max_log_y, offset - run_start,
                    stop - run_start, timing, panel, workspace, with_gradient,
                )  # fmt: skip
            store(out, offset, result.log_density)
            if with_gradient:
                has_beta_start = walk.first_shape > 0.0
                _store_gradients(result, sums, rates, has_beta_start, response, offset, gradients)


@kernel
def log_density(
    values: Array,
    groups: Array,
    times: Array,
    table_arrays: tuple[Array, ...],
    out: Array,
    gradients: Array,
    with_gradient: bool,
) -> None:
    """Compute the log density of each decision time, and its gradient.

    Parameters
    ----------
    values : [cell, column]
        Parameter values, in the columns that this module's constants name.
    groups : [group, 4]
        The cell, response, start index and stop index of each group of trials, in ascending order.
    times : [trial]
        Decision times. Every `trial` axis is padded by `WIDTH`.
    table_arrays
        The fields of `PathTables`.
    out : [trial]
        Receives the log densities, or `LOG_ZERO` for unsupported values.
    gradients : [column, trial]
        Receives their derivatives, if `with_gradient`.
    """
    tables = PathTables(*table_arrays)
    pair_capacity = tables.block_counts[-1, -1] * WIDTH  # The densest rule of the widest walk.
    trial_count = 0
    for group in range(len(groups)):
        trial_count += groups[group, 3] - groups[group, 2]
    mixture = start_mixture.allocate_mixture()
    buffers = Buffers(
        series=np.empty((paired_sums.ROW_COUNT, pair_capacity)),
        moments=paired_moments.allocate_cache(pair_capacity),
        ratios=np.empty((coefficients.RATIO_ROW_COUNT, WIDTH)),
    )
    workspace = _Workspace(
        readings=np.empty((clock_readings.ROW_COUNT, trial_count + WIDTH)),
        weights=np.empty((pair_capacity, WIDTH)),
        parts=count_series.allocate_workspace(),
    )
    unpaired_series = np.empty((series_sums.ROW_COUNT, 2 * pair_capacity))
    _evaluate_groups(
        values, groups, times, tables, mixture, buffers, workspace, unpaired_series, out, gradients,
        with_gradient,
    )  # fmt: skip
