"""The integral of one panel of the table over the windows of `WIDTH` trials, and its gradient.

A *piece* is the intersection of a window and a panel. A piece that is the whole panel has the
panel's own `mass`. The others are integrated here, with one trial in each lane.
"""

from typing import NamedTuple

from bayes_rt.kernels import inline
from bayes_rt.kernels.simd.elementary import LOG_ZERO, fast_exp, zeros
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    load,
    maximum,
    minimum,
    reduce_sum,
    splat,
    store,
    where,
)
from bayes_rt.kernels.t0_range.rules import (
    HIGHEST,
    MAX_NODE_COUNT,
    NODE,
    RULES,
    SECOND_HIGHEST,
    WEIGHT,
    estimate_relative_error,
)
from bayes_rt.kernels.t0_range.table import (
    NODE_COUNT,
    Table,
    add_coefficient_gradient,
    evaluate_panel,
)
from bayes_rt.utils.typing import Array

NODE_CAPACITY = 2 * WIDTH * MAX_NODE_COUNT
"""The nodes of all panels. A panel needs some only if it contains one of the windows' ends."""

# The fields of `nodes` [node, field, lane].
_POSITION, _LOG_INTEGRAND, _TERM = range(3)
NODE_FIELD_COUNT = 3

_NEGLIGIBLE_LOG_RATIO = -25.0  # Relative to a piece's maximum. The omitted mass is about 1e-11.
_POWERS_PER_PASS = 4  # The sums of this many powers fit in the registers.


class Piece(NamedTuple):
    """The quadrature of a piece, in the panel's coordinate on [-1, 1]."""

    log_max: Lanes  # Of the polynomial at the nodes. The next three are over exp(log_max).
    integral: Lanes
    lower_value: Lanes
    upper_value: Lanes
    relative_error: Lanes


@inline
def integrate_piece(
    table: Table, index: int, lower: Lanes, upper: Lanes, nodes: Array, start: int, node_count: int
) -> Piece:
    """Apply a rule from `lower` to `upper`, and record it in `nodes` from `start` on."""
    centre = (upper + lower) * 0.5
    half_width = (upper - lower) * 0.5
    log_max = splat(LOG_ZERO)
    for node in range(node_count):
        position = centre + half_width * RULES[node_count, NODE, node]
        log_integrand = evaluate_panel(table, index, position)
        store(nodes, (start + node, _POSITION, 0), position)
        store(nodes, (start + node, _LOG_INTEGRAND, 0), log_integrand)
        log_max = maximum(log_max, log_integrand)
    integral = zeros()
    highest = zeros()
    second_highest = zeros()
    for node in range(node_count):
        integrand = fast_exp(load(nodes, (start + node, _LOG_INTEGRAND, 0)) - log_max)
        term = integrand * RULES[node_count, WEIGHT, node]
        store(nodes, (start + node, _TERM, 0), term * half_width)
        integral += term
        highest += integrand * RULES[node_count, HIGHEST, node]
        second_highest += integrand * RULES[node_count, SECOND_HIGHEST, node]
    lower_log_ratio = load(nodes, (start, _LOG_INTEGRAND, 0)) - log_max
    upper_log_ratio = load(nodes, (start + node_count - 1, _LOG_INTEGRAND, 0)) - log_max
    has_interior_mode = maximum(lower_log_ratio, upper_log_ratio) < 0.0
    return Piece(
        log_max=log_max,
        integral=integral * half_width,
        lower_value=fast_exp(lower_log_ratio),
        upper_value=fast_exp(upper_log_ratio),
        relative_error=estimate_relative_error(
            integral, highest, second_highest, has_interior_mode
        ),
    )


@inline
def trim_piece(nodes: Array, start: int, stop: int, log_max: Lanes) -> tuple[Lanes, Lanes]:
    """Return the nearest recorded nodes that enclose all those that are not negligible."""
    lower = splat(1.0)
    upper = splat(-1.0)
    for node in range(start, stop):
        is_relevant = load(nodes, (node, _LOG_INTEGRAND, 0)) - log_max > _NEGLIGIBLE_LOG_RATIO
        previous_position = load(nodes, (max(node - 1, start), _POSITION, 0))
        next_position = load(nodes, (min(node + 1, stop - 1), _POSITION, 0))
        lower = where(is_relevant, minimum(lower, previous_position), lower)
        upper = where(is_relevant, next_position, upper)
    return lower, upper


@inline
def add_piece_gradient(
    table: Table, index: int, nodes: Array, start: int, stop: int, grad_integral: Lanes
) -> None:
    """Add to a panel's point weights, given the gradient with respect to `Piece.integral`.

    The derivative for a coefficient is the sum of the rule's terms times that power of the
    position. The recorded terms are overwritten.
    """
    for power in range(0, NODE_COUNT, _POWERS_PER_PASS):
        sum_0 = zeros()
        sum_1 = zeros()
        sum_2 = zeros()
        sum_3 = zeros()
        for node in range(start, stop):
            position = load(nodes, (node, _POSITION, 0))
            term = load(nodes, (node, _TERM, 0))
            sum_0 += term
            term *= position
            sum_1 += term
            term *= position
            sum_2 += term
            term *= position
            sum_3 += term
            store(nodes, (node, _TERM, 0), term * position)
        add_coefficient_gradient(table, index, power, reduce_sum(sum_0 * grad_integral))
        add_coefficient_gradient(table, index, power + 1, reduce_sum(sum_1 * grad_integral))
        add_coefficient_gradient(table, index, power + 2, reduce_sum(sum_2 * grad_integral))
        add_coefficient_gradient(table, index, power + 3, reduce_sum(sum_3 * grad_integral))
