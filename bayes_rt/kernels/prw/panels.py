"""Interpolation of a series' sums where trials are dense.

The sums of `series_sums` are smooth in log y. On a *panel*, which is an interval of log y, one
vector of Chebyshev nodes gives a polynomial for each of their rows.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline
from bayes_rt.kernels.prw.clock import Timing
from bayes_rt.kernels.prw.series_sums import DERIVATIVES, LOG_COEFFICIENT
from bayes_rt.kernels.simd.elementary import exp, log1p, zeros
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, load, reduce_max, splat, store
from bayes_rt.utils.typing import Array

LOOKAHEAD = 2 * WIDTH
"""A panel costs one direct sum, so it must extend to the trial this far ahead."""

_MAX_WIDTH = 0.7  # In log y. A wider panel serves more trials, and is rejected more often.
_SHRINK_FACTOR = 0.7  # Applied to the width of a panel that was rejected as inaccurate.
_MARGIN = 1e-12  # Keeps the end points inside a panel despite rounding.
_CHEBYSHEV_NODES = np.cos(np.pi * (np.arange(WIDTH) + 0.5) / WIDTH)
_INVERSE_VANDERMONDE = np.ascontiguousarray(np.linalg.inv(np.vander(_CHEBYSHEV_NODES)).T)
# Limits the last Chebyshev coefficient, an estimate of the interpolation error, to 1e-6.
_MAX_LEADING_COEFFICIENT = 1e-6 * 2 ** (WIDTH - 2)


class Panel(NamedTuple):
    """The interval of log y on which the polynomials are valid."""

    centre: float
    half_width: float
    """Negative if there is no valid interval."""
    max_width: float
    """The limit on the width of the next panel."""


NO_PANEL = Panel(0.0, -1.0, _MAX_WIDTH)


@inline
def contains(panel: Panel, log_y: Lanes) -> bool:
    """Return whether every lane of `log_y` is inside `panel`."""
    return (
        panel.half_width > 0
        and reduce_max(log_y - panel.centre) <= panel.half_width
        and reduce_max(panel.centre - log_y) <= panel.half_width
    )


@inline
def propose_panel(
    previous: Panel, log_y: Lanes, lookahead_log_y: float, max_log_y: float, rate_scale: float
) -> Panel:
    """Return a panel that contains `log_y`, or an invalid one if a direct sum is preferable.

    `lookahead_log_y` belongs to the trial `LOOKAHEAD` ahead, and is inf if there is none.
    """
    invalid_panel = Panel(0.0, -1.0, previous.max_width)
    if lookahead_log_y > max_log_y + _MARGIN:
        return invalid_panel
    lower_bound = -reduce_max(0.0 - log_y)
    # The sum has a pole at y = 1 / rate_scale. A panel covers at most half the distance to it.
    pole_distance = -(lower_bound + math.log(rate_scale + 1e-300))
    upper_bound = min(lower_bound + min(previous.max_width, 0.5 * pole_distance), max_log_y)
    if not lower_bound < max(reduce_max(log_y), lookahead_log_y) <= upper_bound:
        return invalid_panel
    half_width = (upper_bound - lower_bound) / 2 + _MARGIN
    return Panel((lower_bound + upper_bound) / 2, half_width, previous.max_width)


@inline
def compute_nodes(panel: Panel, timing: Timing) -> tuple[Lanes, Lanes, Lanes]:
    """Return log y, y and the cumulative hazard at the nodes of `panel`."""
    rate_scale = timing.rate_scale
    log_y = load(_CHEBYSHEV_NODES, 0) * panel.half_width + panel.centre
    y = exp(log_y)
    exposure = y if rate_scale == 0.0 else log1p(y * -rate_scale) * (-1 / rate_scale)
    return log_y, y, exposure * timing.total_rate


@inline
def fit_polynomials(panel: Panel, sums: Array, polynomials: Array) -> Panel:
    """Interpolate the `sums` at the nodes. Return `panel`, or an invalid one if that is inaccurate.

    Fills `polynomials` [row, power], highest power first, in the variable
    (log y - centre) / half_width.
    """
    for row in range(len(sums)):
        coefficients = zeros()
        for node in range(WIDTH):
            coefficients += load(_INVERSE_VANDERMONDE, (node, 0)) * sums[row, node]
        store(polynomials, (row, 0), coefficients)
    if abs(polynomials[LOG_COEFFICIENT, 0]) < _MAX_LEADING_COEFFICIENT:
        return panel
    return Panel(0.0, -1.0, 2 * _SHRINK_FACTOR * panel.half_width)


@inline
def interpolate_sums(
    panel: Panel, polynomials: Array, log_y: Lanes, sums: Array, with_gradient: bool
) -> None:
    """Fill `sums` by evaluating the result of `fit_polynomials` at `log_y`."""
    position = (log_y - panel.centre) * (1 / panel.half_width)
    for row in range(len(sums) if with_gradient else DERIVATIVES):
        value = splat(polynomials[row, 0])
        for power in range(1, WIDTH):
            value = value * position + polynomials[row, power]
        store(sums, (row, 0), value)
