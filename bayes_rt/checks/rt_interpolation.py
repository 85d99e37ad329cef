"""Interpolate the log likelihood of many trials in RT, with a check of its error at every draw.

Within a cell and response, a draw's log likelihood is a smooth function of the RT. A *panel* is a
range of such trials. Its nodes are a Leja sequence among its trials (Reichel, 1990), so each node
is where the polynomial through the earlier ones is least certain, and tests that polynomial.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayes_rt.likelihood.base import Observations
from bayes_rt.utils.typing import Array

_NODE_COUNT = 16
"""For each panel. On real data, 12 need more bisections and 20 more evaluations."""
_CHECK_NODE_COUNT = 2
"""The last nodes, whose residuals are checked. One residual can be near zero by symmetry."""
_TOLERANCE = 1e-3
"""In nats, at any draw. The error after the check nodes are included is about 10 times smaller."""
_MIN_PANEL_SIZE = 24
"""Fewer trials are evaluated directly, since the nodes would be most of them."""
_ORIGIN_FRACTION = 0.7
"""The abscissa is log(RT - this × the panel's fastest RT), nearly the log decision time."""
_LEADING_EDGE_FACTOR = 0.5
"""Of n trials, the fastest this × sqrt(n) are not interpolated: the density is steepest there."""
_PILOT_DRAW_COUNT = 8
"""All trials are evaluated at these draws, which reveals a narrow peak between the nodes."""

type Evaluator = Callable[[Array, Array], Array]
"""Maps indices of trials and of draws to their log likelihood [trial, draw]."""


class _Panel(NamedTuple):
    trials: slice
    nodes: Array
    """[node], trial indices."""
    basis: Array
    """[trial, node]: Newton's polynomials, each scaled to a largest magnitude of 1."""
    to_coefficients: Array
    """[node, node], from the values at the nodes to the coefficients of `basis`."""


def _compute_abscissa(rt: Array) -> Array:
    return np.log(rt - _ORIGIN_FRACTION * rt[0])


def _build_panel(rt: Array, trials: slice) -> _Panel:
    x = _compute_abscissa(rt[trials])
    basis = np.ones((len(x), _NODE_COUNT))
    nodes = np.zeros(_NODE_COUNT, int)
    for degree in range(1, _NODE_COUNT):
        polynomial = basis[:, degree - 1] * (x - x[nodes[degree - 1]])
        nodes[degree] = np.abs(polynomial).argmax()
        basis[:, degree] = polynomial / polynomial[nodes[degree]]
    return _Panel(trials, trials.start + nodes, basis, np.linalg.inv(basis[nodes]))


def _bisect(rt: Array, trials: slice) -> list[slice]:
    x = _compute_abscissa(rt[trials])
    middle = trials.start + int(np.searchsorted(x[1:-1], (x[0] + x[-1]) / 2)) + 1
    return [slice(trials.start, middle), slice(middle, trials.stop)]


def _interpolate(panel: _Panel, log_likelihood: Array) -> Array | None:
    """Return the panel's [trial, draw] from the rows of its nodes, or None if the check fails."""
    coefficients = panel.to_coefficients @ log_likelihood[panel.nodes]
    # A coefficient is its node's residual under the polynomial through the earlier nodes.
    if not np.abs(coefficients[-_CHECK_NODE_COUNT:]).max() <= _TOLERANCE:  # NaN fails too.
        return None
    return panel.basis @ coefficients


def _is_large(trials: slice) -> bool:
    return trials.stop - trials.start >= _MIN_PANEL_SIZE


def _list_initial_ranges(observed: Observations) -> list[slice]:
    """Return each cell and response's trials, without the fastest few and the slowest."""
    is_boundary = (np.diff(observed.cell) != 0) | (np.diff(observed.response) != 0)
    edges = [0, *(np.flatnonzero(is_boundary) + 1).tolist(), len(observed)]
    ranges = (
        slice(start + math.ceil(_LEADING_EDGE_FACTOR * math.sqrt(stop - start)), stop - 1)
        for start, stop in pairwise(edges)
    )
    return list(filter(_is_large, ranges))


def _plan_panels(rt: Array, ranges: list[slice], pilot: Array) -> list[_Panel]:
    """Bisect `ranges` until they reproduce `pilot` [trial, draw]. Small ranges are dropped."""
    panels = []
    pending = list(filter(_is_large, ranges))
    while pending:
        panel = _build_panel(rt, pending.pop())
        estimate = _interpolate(panel, pilot)
        if estimate is not None and np.abs(estimate - pilot[panel.trials]).max() <= _TOLERANCE:
            panels.append(panel)
        else:
            pending += filter(_is_large, _bisect(rt, panel.trials))
    return panels


@np.errstate(invalid="ignore")
def interpolate_log_likelihood(
    observed: Observations, draw_indices: Array, evaluate: Evaluator
) -> Array:
    """Return the log likelihood [trial, draw], with few trials passed to `evaluate`.

    `observed` is sorted by cell, response and RT, and has no duplicates. A panel that fails its
    check at any draw is bisected, until its trials are so few that all are evaluated.
    """
    trial_indices = np.arange(len(observed))
    ranges = _list_initial_ranges(observed)
    if not ranges:
        return evaluate(trial_indices, draw_indices)
    pilot_step = math.ceil(len(draw_indices) / _PILOT_DRAW_COUNT)
    pilot = evaluate(trial_indices, draw_indices[::pilot_step])
    result = np.empty((len(observed), len(draw_indices)))
    is_known = np.zeros(len(observed), bool)
    while not is_known.all():
        panels = _plan_panels(observed.rt, ranges, pilot)
        is_required = np.ones(len(observed), bool)
        for panel in panels:
            is_required[panel.trials] = False
            is_required[panel.nodes] = True
        if (is_required := is_required & ~is_known).any():
            result[is_required] = evaluate(trial_indices[is_required], draw_indices)
            is_known |= is_required
        ranges = []
        for panel in panels:
            estimate = _interpolate(panel, result)
            if estimate is None:
                ranges += _bisect(observed.rt, panel.trials)
            else:
                result[panel.trials] = estimate
                is_known[panel.trials] = True
    return result
