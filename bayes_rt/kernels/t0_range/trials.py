"""The likelihood of `WIDTH` trials from the table, with its error check and its gradient."""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline
from bayes_rt.kernels.observation import (
    T0,
    T0_RANGE,
    Evaluation,
    add_lapse_gradient,
    compute_grad_total,
    compute_log_likelihood,
)
from bayes_rt.kernels.simd.elementary import (
    LOG_ZERO,
    fast_exp,
    load_until,
    log,
    mask_first_lanes,
    zeros,
)
from bayes_rt.kernels.simd.lanes import (
    Lanes,
    any_set,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    splat,
    store,
    where,
)
from bayes_rt.kernels.t0_range.rules import MAX_NODE_COUNT
from bayes_rt.kernels.t0_range.table import MIN_LOG_TIME, NO_PANEL, Table, add_mass_gradient
from bayes_rt.kernels.t0_range.windows import (
    Piece,
    add_piece_gradient,
    integrate_piece,
    trim_piece,
)
from bayes_rt.kernels.trial_likelihood import NO_GRADIENT
from bayes_rt.utils.typing import Array

# A piece's first rule has this many nodes, and that many more for each unit of its width in x.
_MIN_PIECE_NODE_COUNT = 6
_NODES_PER_WIDTH = 2.0
_MAX_ATTEMPT_COUNT = 8  # Each doubles the nodes, and can narrow a steep piece 250 times.
_MIN_INTERPOLATION_TOLERANCE = 1e-6  # Below this, panels would resolve a kernel's own error.
_TAIL_TOLERANCE_FACTOR = 0.1  # The mass below the table is omitted, so that error is a bias.
# The slope of log g below the table is taken as at most the first value, which holds for mixtures
# that are not log-concave too. Under the second value, the mode may lie below the table.
_MAX_TAIL_SLOPE = 2.0
_MIN_TAIL_SLOPE = 0.05

# The fields of `Workspace.pieces`.
_LOG_SCALE, _IS_WHOLE = range(2)
PIECE_FIELD_COUNT = 2


class Workspace(NamedTuple):
    """What the integration of one vector of trials records for its gradient."""

    nodes: Array  # [node, field, lane]
    pieces: Array  # [piece, field, lane]
    piece_indices: Array  # [piece, 2]: the panel, and the end of its range of `nodes`.


class TrialGroup(NamedTuple):
    """The trials of one cell and response."""

    cell: int
    stop: int  # The end of its range of trials.
    top_panel: int
    onset: float  # The minimum non-decision time.
    t0_range: float
    log_lapse: Lanes
    log_decision_factor: Lanes  # log((1 - lapse) / t0_range)


class _Mixture(NamedTuple):
    """The terms of the likelihood, over exp(`log_scale`)."""

    log_scale: Lanes
    lapse: Lanes
    decision: Lanes
    lower_end: Lanes  # The integrand of `decision` at the ends of the window, in x.
    upper_end: Lanes


class _Windows(NamedTuple):
    """The ends in x of the decision times that can give each RT. They are LOG_ZERO at time 0."""

    lower: Lanes
    upper: Lanes


@inline
def _add_panel(
    mixture: _Mixture,
    table: Table,
    index: int,
    windows: _Windows,
    log_decision_factor: Lanes,
    workspace: Workspace,
    piece_index: int,
    tolerance: float,
) -> _Mixture:
    """Add one panel's pieces to the mixture, and flag the panel if its error matters.

    Errors are compared with the sum so far, which is a lower bound of the likelihood.
    """
    panel = table.panels[index]
    half_width = (panel.upper - panel.lower) / 2
    has_overlap = (windows.upper > panel.lower) * (windows.lower < panel.upper)
    has_lower_end = has_overlap * (windows.lower >= panel.lower)
    has_upper_end = where(windows.upper > panel.upper, 0.0, has_overlap)
    is_partial = maximum(has_lower_end, has_upper_end)
    # In the other lanes, the piece is empty.
    lower = where(has_lower_end, (windows.lower - panel.lower) * (1 / half_width) - 1.0, -1.0)
    upper = where(has_upper_end, (windows.upper - panel.lower) * (1 / half_width), is_partial * 2.0)
    upper -= 1.0

    start = workspace.piece_indices[piece_index - 1, 1] if piece_index else 0
    node_count = 0
    if any_set(is_partial):
        max_width = reduce_max(upper - lower) * half_width
        node_count = _MIN_PIECE_NODE_COUNT + int(_NODES_PER_WIDTH * max_width)
    piece = Piece(zeros(), zeros(), zeros(), zeros(), zeros())
    attempt_count = 0
    while True:
        if node_count:
            piece = integrate_piece(table, index, lower, upper, workspace.nodes, start, node_count)
        piece_log_scale = where(is_partial, piece.log_max, 0.0) + panel.log_max
        piece_log_scale = where(has_overlap, piece_log_scale + log_decision_factor, LOG_ZERO)
        log_scale = maximum(mixture.log_scale, piece_log_scale)
        ratio = fast_exp(minimum(mixture.log_scale, piece_log_scale) - log_scale)
        is_piece_larger = piece_log_scale > mixture.log_scale
        old_factor = where(is_piece_larger, ratio, 1.0)
        new_factor = where(is_piece_larger, 1.0, ratio * has_overlap)
        mass = where(is_partial, piece.integral * half_width, panel.mass) * new_factor
        total = (mixture.lapse + mixture.decision) * old_factor + mass
        attempt_count += 1
        is_inaccurate = is_partial * (mass * piece.relative_error > total * tolerance)
        if attempt_count == _MAX_ATTEMPT_COUNT or not any_set(is_inaccurate):
            break
        lower, upper = trim_piece(workspace.nodes, start, start + node_count, piece.log_max)
        node_count = min(2 * node_count, MAX_NODE_COUNT)

    is_whole = has_overlap - is_partial
    interpolation_tolerance = max(tolerance, _MIN_INTERPOLATION_TOLERANCE)
    panel.needs_split |= any_set(
        (mass * panel.interpolation_error > total * interpolation_tolerance)
        + is_whole * (mass * panel.mass_error > total * tolerance)
    )
    workspace.piece_indices[piece_index, 0] = index
    workspace.piece_indices[piece_index, 1] = start + node_count
    store(workspace.pieces, (piece_index, _LOG_SCALE, 0), piece_log_scale)
    store(workspace.pieces, (piece_index, _IS_WHOLE, 0), is_whole)
    return _Mixture(
        log_scale=log_scale,
        lapse=mixture.lapse * old_factor,
        decision=mixture.decision * old_factor + mass,
        lower_end=mixture.lower_end * old_factor + piece.lower_value * new_factor * has_lower_end,
        upper_end=mixture.upper_end * old_factor + piece.upper_value * new_factor * has_upper_end,
    )


@inline
def _flag_missing_tail(
    mixture: _Mixture,
    table: Table,
    index: int,
    windows: _Windows,
    log_decision_factor: Lanes,
    tolerance: float,
) -> None:
    """Flag the last panel if the mass below it matters, by extrapolating log g linearly."""
    panel = table.panels[index]
    if panel.lower_log_density < LOG_ZERO / 2 or panel.lower < MIN_LOG_TIME:
        return
    is_uncovered = (windows.lower < panel.lower) * (windows.upper > MIN_LOG_TIME)
    slope = min(panel.lower_slope, _MAX_TAIL_SLOPE)
    if slope > _MIN_TAIL_SLOPE:
        log_end = minimum(windows.upper - panel.lower, 0.0) * slope + panel.lower_log_density
        end_value = fast_exp(minimum(log_end + log_decision_factor - mixture.log_scale, 0.0))
        max_mass = (mixture.lapse + mixture.decision) * (tolerance * _TAIL_TOLERANCE_FACTOR)
        is_uncovered *= end_value > max_mass * slope
    panel.needs_extension |= any_set(is_uncovered)


@inline
def _add_table_gradient(
    table: Table, workspace: Workspace, piece_count: int, log_scale: Lanes, grad_total: Lanes
) -> None:
    """Add the gradient of the recorded pieces to the table's point weights."""
    start = np.int64(0)
    for piece_index in range(piece_count):
        index = workspace.piece_indices[piece_index, 0]
        stop = workspace.piece_indices[piece_index, 1]
        panel = table.panels[index]
        # A rough panel is negligible once it passes the error check, and may have no derivatives.
        if not panel.is_rough:
            piece_log_scale = load(workspace.pieces, (piece_index, _LOG_SCALE, 0))
            grad_mass = fast_exp(piece_log_scale - log_scale) * grad_total
            if stop > start:
                grad_integral = grad_mass * ((panel.upper - panel.lower) / 2)
                add_piece_gradient(table, index, workspace.nodes, start, stop, grad_integral)
            is_whole = load(workspace.pieces, (piece_index, _IS_WHOLE, 0))
            if any_set(is_whole):
                add_mass_gradient(table, index, reduce_sum(grad_mass * is_whole))
        start = stop


@inline
def integrate_trials(
    evaluation: Evaluation,
    table: Table,
    group: TrialGroup,
    trial: int,
    workspace: Workspace,
    tolerance: float,
    is_final: bool,
) -> bool:
    """Store the log likelihood of the vector of trials from `trial` on, and add its gradient.

    Returns whether it did. Unless `is_final`, it does not if a panel that they use is flagged.
    The gradient for the family's parameters goes to the table's point weights.
    """
    max_time = load_until(evaluation.rt, trial, group.stop) - group.onset
    min_time = max_time - group.t0_range
    windows = _Windows(lower=log(min_time), upper=log(max_time))
    log_lapse_term = load_until(evaluation.log_lapse_density, trial, group.stop) + group.log_lapse
    mixture = _Mixture(maximum(log_lapse_term, LOG_ZERO), splat(1.0), zeros(), zeros(), zeros())
    piece_count = np.int64(0)  # A literal would make Numba compile each callee twice.
    is_accurate = True
    index = group.top_panel
    while index != NO_PANEL:
        panel = table.panels[index]
        reaches_panel = windows.lower < panel.upper
        if not any_set(reaches_panel):
            break
        if not panel.is_replaced and any_set(reaches_panel * (windows.upper > panel.lower)):
            mixture = _add_panel(
                mixture, table, index, windows, group.log_decision_factor,
                workspace, piece_count, tolerance,
            )  # fmt: skip
            piece_count += 1
            is_accurate &= not panel.needs_split
        if panel.next == NO_PANEL:
            _flag_missing_tail(mixture, table, index, windows, group.log_decision_factor, tolerance)
            is_accurate &= not panel.needs_extension
        index = panel.next
    if not (is_accurate or is_final):
        return False

    total = mixture.lapse + mixture.decision
    # The lanes after the group may hold the results of an earlier round.
    log_likelihood = compute_log_likelihood(mixture.log_scale, total)
    is_in_group = mask_first_lanes(group.stop - trial)
    store(evaluation.out, trial, where(is_in_group, log_likelihood, load(evaluation.out, trial)))
    if evaluation.mode == NO_GRADIENT:
        return True
    grad_total = compute_grad_total(evaluation, trial, group.stop, mixture.log_scale, total)
    _add_table_gradient(table, workspace, piece_count, mixture.log_scale, grad_total)
    # By Leibniz's rule, the window's ends contribute f = g / t there.
    grad_upper = where(max_time > 0.0, mixture.upper_end * grad_total / max_time, 0.0)
    grad_lower = where(min_time > 0.0, mixture.lower_end * grad_total / min_time, 0.0)
    decision_weight = mixture.decision * grad_total
    grad_range = (grad_upper + grad_lower) * 0.5 - decision_weight * (1 / group.t0_range)
    evaluation.gradient[group.cell, T0] += reduce_sum(grad_lower - grad_upper)
    evaluation.gradient[group.cell, T0_RANGE] += reduce_sum(grad_range)
    add_lapse_gradient(evaluation, group.cell, mixture.lapse * grad_total, decision_weight)
    return True
