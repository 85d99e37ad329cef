"""The loop that evaluates the density on new panels, until every trial's likelihood is accurate.

Each round calls the density's kernel once, for all groups that have new panels. A *batch* is one
group's new panels of one round. They are consecutive, and so they are one group of that call.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.density_calls import BoundDensity, add_density_vjp, evaluate_density
from bayes_rt.kernels.observation import (
    LAPSE,
    T0,
    T0_RANGE,
    Evaluation,
    sum_weighted_derivatives,
)
from bayes_rt.kernels.simd.elementary import log
from bayes_rt.kernels.simd.lanes import WIDTH, splat
from bayes_rt.kernels.t0_range.table import (
    NODE_COUNT,
    PANEL,
    Table,
    create_initial_panels,
    fit_panel,
    refine_panels,
)
from bayes_rt.kernels.t0_range.trials import (
    PIECE_FIELD_COUNT,
    TrialGroup,
    Workspace,
    integrate_trials,
)
from bayes_rt.kernels.t0_range.windows import NODE_CAPACITY, NODE_FIELD_COUNT
from bayes_rt.kernels.trial_likelihood import NO_GRADIENT
from bayes_rt.utils.typing import Array

_MIN_T0_RANGE = 1e-7  # In seconds. A narrower window is widened, since its ends would cancel.
_MAX_ROUND_COUNT = (
    40  # Enough to locate a discontinuity, or to extend a table to the shortest time.
)
_MAX_PANEL_COUNT = 256  # Per group. It bounds the cost of a density that is noisy everywhere.

_BATCH = np.dtype(
    [
        ("group", np.int64),
        ("top_panel", np.int64),
        ("panel_count", np.int64),  # Of the group, over all rounds so far.
    ]
)


class _Batches(NamedTuple):
    """The batches of all rounds."""

    points: Array  # [batch, 4]: the `groups` argument of the density's kernels.
    records: Array  # [batch], of type `_BATCH`.


@inline
def _read_window(values: Array, cell: int) -> tuple[float, float]:
    """Return the minimum and the range of the non-decision time."""
    t0_range = values[cell, T0_RANGE]
    if not t0_range > _MIN_T0_RANGE:
        t0_range = _MIN_T0_RANGE
    return values[cell, T0] - t0_range / 2, t0_range


@inline
def _record_batch(
    batches: _Batches, batch: int, groups: Array, group: int, start: int, stop: int
) -> None:
    """Record that the panels from `start` to `stop` belong to `group`."""
    batches.points[batch, 0] = groups[group, 0]
    batches.points[batch, 1] = groups[group, 1]
    batches.points[batch, 2] = start * NODE_COUNT
    batches.points[batch, 3] = stop * NODE_COUNT
    batches.records[batch].group = group


@kernel
def evaluate_variable_t0(
    density: BoundDensity, evaluation: Evaluation, tolerance: float, capacity: int
) -> bool:
    """Evaluate the likelihood with `t0_range`, for groups whose RTs are in ascending order.

    Parameters
    ----------
    density : BoundDensity
    evaluation : Evaluation
    tolerance : float
        For the estimates of each trial's relative error.
    capacity : int
        The number of panels to allocate. The result does not depend on it.

    Returns
    -------
    bool
        False if `capacity` is too small, and the outputs are incomplete.
    """
    groups = evaluation.groups
    values = evaluation.values
    with_gradient = evaluation.mode != NO_GRADIENT
    time_row = values.shape[1] + T0
    points = np.empty((time_row + 4, capacity * NODE_COUNT + WIDTH))
    derivatives = points[3:]
    table = Table(
        panels=np.empty(capacity, PANEL),
        time=points[0],
        log_density=points[1],
        coefficients=np.empty((capacity, NODE_COUNT)),
        point_weights=points[2],
    )
    workspace = Workspace(
        nodes=np.empty((NODE_CAPACITY, NODE_FIELD_COUNT, WIDTH)),
        pieces=np.empty((capacity, PIECE_FIELD_COUNT, WIDTH)),
        piece_indices=np.empty((capacity, 2), np.int64),
    )
    batches = _Batches(np.empty((capacity, 4), np.int64), np.empty(capacity, _BATCH))
    is_complete = np.zeros(len(evaluation.rt), np.bool_)  # At the first trial of each vector.

    panel_count = np.int64(0)  # A literal would make Numba compile each callee twice.
    for group in range(len(groups)):
        onset, t0_range = _read_window(values, groups[group, 0])
        min_time = evaluation.rt[groups[group, 2]] - onset - t0_range
        max_time = evaluation.rt[groups[group, 3] - 1] - onset
        stop = create_initial_panels(table, panel_count, min_time, max_time, t0_range)
        if stop > capacity:
            return False
        _record_batch(batches, group, groups, group, panel_count, stop)
        batches.records[group].top_panel = stop - 1
        batches.records[group].panel_count = stop - panel_count
        panel_count = stop

    first_batch = 0
    batch_count = len(groups)
    round_count = 0
    while first_batch < batch_count:
        round_count += 1
        stop_batch = batch_count
        evaluate_density(
            density.kernel, values, batches.points[first_batch:stop_batch],
            table.time, table.log_density, derivatives, with_gradient,
        )  # fmt: skip
        for point in range(batches.points[first_batch, 2], panel_count * NODE_COUNT, NODE_COUNT):
            fit_panel(table, point // NODE_COUNT)
        for batch in range(first_batch, stop_batch):
            record = batches.records[batch]
            cell = groups[record.group, 0]
            onset, t0_range = _read_window(values, cell)
            trials = TrialGroup(
                cell=cell,
                stop=groups[record.group, 3],
                top_panel=record.top_panel,
                onset=onset,
                t0_range=t0_range,
                log_lapse=log(splat(values[cell, LAPSE])),
                log_decision_factor=log(splat((1 - values[cell, LAPSE]) / t0_range)),
            )
            is_final = round_count == _MAX_ROUND_COUNT or record.panel_count >= _MAX_PANEL_COUNT
            needs_refinement = False
            for trial in range(groups[record.group, 2], trials.stop, WIDTH):
                if not is_complete[trial]:
                    is_complete[trial] = integrate_trials(
                        evaluation, table, trials, trial, workspace, tolerance, is_final
                    )
                    needs_refinement |= not is_complete[trial]
            if needs_refinement:
                stop = refine_panels(table, record.top_panel, panel_count)
                if stop > capacity:
                    return False
                _record_batch(batches, batch_count, groups, record.group, panel_count, stop)
                batches.records[batch_count].top_panel = record.top_panel
                batches.records[batch_count].panel_count = record.panel_count + stop - panel_count
                batch_count += 1
                panel_count = stop
        first_batch = stop_batch

    if with_gradient:
        point_groups = batches.points[:batch_count]
        for batch in range(batch_count):
            start = point_groups[batch, 2]
            stop = point_groups[batch, 3]
            for row in range(time_row):
                total = sum_weighted_derivatives(derivatives, row, table.point_weights, start, stop)
                evaluation.gradient[point_groups[batch, 0], row] += total
        add_density_vjp(
            density.vjp, values, point_groups, table.time, table.log_density,
            table.point_weights, evaluation.gradient,
        )  # fmt: skip
    return True
