"""A piecewise polynomial of log g, where g(x) = t f(t) is the density of x = log t.

Panel p has the `NODE_COUNT` points from `p * NODE_COUNT` on. The panels of one cell and response
form a linked list, from the longest times to the shortest. Refinement appends panels and moves
none, so weights that a panel's points have already received stay valid.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline
from bayes_rt.kernels.simd.elementary import LOG_ZERO, exp, fast_exp, zeros
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from bayes_rt.kernels.t0_range.rules import (
    HIGHEST,
    NODE,
    RULES,
    SECOND_HIGHEST,
    WEIGHT,
    estimate_relative_error,
)
from bayes_rt.utils.typing import Array

NODE_COUNT = 2 * WIDTH
"""Per panel. The polynomial has as many coefficients."""
NO_PANEL = -1
"""The end of a linked list."""
MIN_LOG_TIME = -46.0
"""About 1e-20 s, which is below the rounding error of any RT."""

PANEL = np.dtype(
    [
        ("lower", float),  # In x.
        ("upper", float),
        ("log_max", float),  # Of g at the nodes. The polynomial is log g minus this value.
        ("interpolation_error", float),  # In log g.
        ("mass", float),  # The integral of g, over exp(log_max).
        ("mass_error", float),  # The relative error of that quadrature.
        ("lower_log_density", float),  # log g at `lower`.
        ("lower_slope", float),  # Its derivative there.
        ("next", np.int64),
        ("is_rough", bool),  # No polynomial fits, and the constant `log_max` replaces it.
        ("is_replaced", bool),  # By its two halves, which follow it in the list.
        ("needs_split", bool),
        ("needs_extension", bool),  # By a further panel below the last one.
    ],
    align=True,
)

_PANEL_WIDTH = 4.0  # In x. The interpolation error of a typical density is then 1e-5.
_ONSET_DEPTH = 5.5  # In x, below the longest clipped window. Most densities are negligible there.
# In x. On this grid, the nodes do not move with t0, so the gradient needs no term for them.
_EDGE_SPACING = 0.125
_ROUGH_ERROR = 1.0  # In nats. A polynomial with a larger error can overshoot without bound.
_ROUNDING_ERROR = 1e-11  # Of the polynomial, relative to its range, in the monomial basis.
_RELATIVE_TOLERANCE = 1e-8  # Of log g. It matters only where g is far too small for a float.

_DEGREE = NODE_COUNT - 1
_CHEBYSHEV_FACTOR = 0.5 ** (_DEGREE - 1)
_RULE = RULES[NODE_COUNT, :, :NODE_COUNT].copy()
# [power, node]: from values at the nodes to the polynomial's coefficients.
_INTERPOLATION = np.linalg.inv(np.vander(_RULE[NODE], increasing=True))
_TRANSPOSED_INTERPOLATION = _INTERPOLATION.T.copy()


class Table(NamedTuple):
    """The panels, and the arrays over their points."""

    panels: Array  # [panel], of type `PANEL`.
    time: Array  # [point]
    log_density: Array  # [point], log f.
    coefficients: Array  # [panel, power]: the polynomial on [-1, 1], lowest power first.
    point_weights: Array  # [point], the gradient with respect to `log_density`.


@inline
def _load_log_time(table: Table, index: int, node: int) -> Lanes:
    panel = table.panels[index]
    return (load(_RULE, (NODE, node)) + 1.0) * ((panel.upper - panel.lower) / 2) + panel.lower


@inline
def create_panel(table: Table, index: int, lower: float, upper: float, next_index: int) -> None:
    """Initialise a panel and its times. `fit_panel` completes it, once the density is evaluated."""
    panel = table.panels[index]
    panel.lower = lower
    panel.upper = upper
    panel.next = next_index
    panel.is_replaced = False
    panel.needs_split = False
    panel.needs_extension = False
    for node in range(0, NODE_COUNT, WIDTH):
        store(table.time, index * NODE_COUNT + node, exp(_load_log_time(table, index, node)))
        store(table.point_weights, index * NODE_COUNT + node, 0.0)


@inline
def create_initial_panels(
    table: Table, panel_count: int, min_time: float, max_time: float, t0_range: float
) -> int:
    """Append panels for the decision times from `min_time` to `max_time`, the top one last.

    Returns the new number of panels. If that exceeds the capacity, none is created.
    """
    if not max_time > 0:
        max_time = t0_range  # No trial needs the density, but a list is never empty.
    upper = min(max(MIN_LOG_TIME, math.log(max_time)), -MIN_LOG_TIME)
    lower = min(upper, math.log(t0_range)) - _ONSET_DEPTH
    if min_time > 0:
        lower = min(upper, max(lower, math.log(min_time)))
    upper = (math.floor(upper / _EDGE_SPACING) + 1) * _EDGE_SPACING
    lower = math.floor(lower / _EDGE_SPACING) * _EDGE_SPACING
    stop = panel_count + math.ceil((upper - lower) / _PANEL_WIDTH)
    if stop <= len(table.panels):
        for index in range(stop - 1, panel_count - 1, -1):
            # A window that is clipped at zero gains from a last panel of the full width.
            edge = max(lower, upper - _PANEL_WIDTH) if min_time > 0 else upper - _PANEL_WIDTH
            create_panel(table, index, edge, upper, index - 1 if index > panel_count else NO_PANEL)
            upper = edge
    return stop


@inline
def refine_panels(table: Table, top_index: int, panel_count: int) -> int:
    """Split and extend the flagged panels of one list.

    Returns the new number of panels. If that exceeds the capacity, the list is left incomplete.
    """
    index = top_index
    while index != NO_PANEL:
        panel = table.panels[index]
        index = panel.next
        # The new panels are in ascending order: the extension, and then the two halves.
        for part in range(0 if panel.needs_extension else 1, 3 if panel.needs_split else 1):
            if panel_count == len(table.panels):
                return panel_count + 1
            half_width = (panel.upper - panel.lower) / 2
            upper = panel.lower + part * half_width
            lower = upper - (half_width if part else _PANEL_WIDTH)
            create_panel(table, panel_count, lower, upper, panel.next)
            panel.next = panel_count
            panel_count += 1
        panel.is_replaced |= panel.needs_split
        panel.needs_split = False
        panel.needs_extension = False
    return panel_count


@inline
def _load_log_integrand(table: Table, index: int, node: int) -> Lanes:
    """Return log g at the nodes from `node` on. NaN counts as a density of zero."""
    log_density = maximum(load(table.log_density, index * NODE_COUNT + node), LOG_ZERO)
    return log_density + _load_log_time(table, index, node)


@inline
def _sum_rule_row(row: int, first_half: Lanes, second_half: Lanes) -> float:
    return reduce_sum(first_half * load(_RULE, (row, 0)) + second_half * load(_RULE, (row, WIDTH)))


@inline
def fit_panel(table: Table, index: int) -> None:
    """Compute a panel's polynomial, its integral, and the errors of both."""
    panel = table.panels[index]
    coefficients = table.coefficients
    half_width = (panel.upper - panel.lower) / 2
    first_half = _load_log_integrand(table, index, 0)
    second_half = _load_log_integrand(table, index, WIDTH)
    log_max = reduce_max(maximum(first_half, second_half))
    first_half -= log_max
    second_half -= log_max
    log_range = reduce_max(maximum(0.0 - first_half, 0.0 - second_half))
    # `coefficients` holds the values at the nodes until the polynomial replaces them.
    store(coefficients, (index, 0), first_half)
    store(coefficients, (index, WIDTH), second_half)
    panel.log_max = log_max
    panel.lower_log_density = coefficients[index, 0] + log_max
    first_spacing = (_RULE[NODE, 1] + 1) * half_width
    panel.lower_slope = (coefficients[index, 1] - coefficients[index, 0]) / first_spacing
    has_interior_mode = max(coefficients[index, 0], coefficients[index, _DEGREE]) < 0
    low_powers = zeros()
    high_powers = zeros()
    for node in range(NODE_COUNT):
        low_powers += load(_TRANSPOSED_INTERPOLATION, (node, 0)) * coefficients[index, node]
        high_powers += load(_TRANSPOSED_INTERPOLATION, (node, WIDTH)) * coefficients[index, node]
    store(coefficients, (index, 0), low_powers)
    store(coefficients, (index, WIDTH), high_powers)

    # The two highest Chebyshev coefficients are the highest monomial ones over 2^(power - 1).
    error = (
        abs(coefficients[index, _DEGREE]) + 2 * abs(coefficients[index, _DEGREE - 1])
    ) * _CHEBYSHEV_FACTOR
    error += _ROUNDING_ERROR * log_range - _RELATIVE_TOLERANCE * abs(log_max)
    panel.is_rough = not error < _ROUGH_ERROR or log_max < LOG_ZERO / 2
    if panel.is_rough:
        store(coefficients, (index, 0), 0.0)
        store(coefficients, (index, WIDTH), 0.0)
        panel.interpolation_error = _ROUGH_ERROR if log_max > LOG_ZERO / 2 else 0.0
        panel.mass = 2 * half_width
        panel.mass_error = 0.0
        return
    first_half = fast_exp(first_half)
    second_half = fast_exp(second_half)
    integral = _sum_rule_row(WEIGHT, first_half, second_half)
    mass_error = estimate_relative_error(
        splat(integral),
        splat(_sum_rule_row(HIGHEST, first_half, second_half)),
        splat(_sum_rule_row(SECOND_HIGHEST, first_half, second_half)),
        splat(1.0 if has_interior_mode else 0.0),
    )
    panel.interpolation_error = error
    panel.mass = integral * half_width
    panel.mass_error = reduce_max(mass_error)


@inline
def add_mass_gradient(table: Table, index: int, grad_mass: float) -> None:
    """Add to a panel's point weights, given the gradient with respect to its `mass`."""
    panel = table.panels[index]
    factor = grad_mass * (panel.upper - panel.lower) / 2
    for node in range(0, NODE_COUNT, WIDTH):
        point = index * NODE_COUNT + node
        integrand = fast_exp(_load_log_integrand(table, index, node) - panel.log_max)
        weight = integrand * load(_RULE, (WEIGHT, node)) * factor
        store(table.point_weights, point, load(table.point_weights, point) + weight)


@inline
def add_coefficient_gradient(table: Table, index: int, power: int, grad_coefficient: float) -> None:
    """Add to a panel's point weights, given the gradient with respect to one coefficient."""
    for node in range(0, NODE_COUNT, WIDTH):
        point = index * NODE_COUNT + node
        weight = load(_INTERPOLATION, (power, node)) * grad_coefficient
        store(table.point_weights, point, load(table.point_weights, point) + weight)


@inline
def evaluate_panel(table: Table, index: int, position: Lanes) -> Lanes:
    """Return log g minus the panel's `log_max`, at a `position` in [-1, 1]."""
    coefficients = table.coefficients
    # Horner's rule in the square, on the even and the odd powers, halves the dependency chain.
    square = position * position
    odd = splat(coefficients[index, NODE_COUNT - 1])
    even = splat(coefficients[index, NODE_COUNT - 2])
    for power in range(NODE_COUNT - 4, -1, -2):
        odd = odd * square + coefficients[index, power + 1]
        even = even * square + coefficients[index, power]
    return odd * position + even
