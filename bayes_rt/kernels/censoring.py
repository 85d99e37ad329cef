"""The terms that censoring and truncation add to the log likelihood of a cell's trials.

Each *correction* is sign * log(max(probability, min_probability)), for the probability of an RT
in some interval, and applies to some of the trials.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.closures import Interface, Reference, dereference
from bayes_rt.kernels.interfaces import MATRIX, VECTOR, evaluate_unit_cells
from bayes_rt.kernels.observation import LAPSE
from bayes_rt.kernels.tails import evaluate_integral, get_row_onset
from bayes_rt.utils.typing import Array

_MIN_COMPLEMENT = 0.1
"""Below this, 1 minus the tails loses relative accuracy, so the interval is integrated directly."""

CORRECTION = Interface(types.none(MATRIX, VECTOR, VECTOR, MATRIX, types.boolean))
"""`(values, weights, out, gradient, with_gradient) -> None`.

`out` [cell] receives the correction, or 0 where `weights` [cell] is 0. If `with_gradient`, the
gradient of `weights @ out` is added to `gradient` [cell, column].
"""
evaluate_correction = CORRECTION.call


NO_RULE = 0
"""Stands for the handle of a rule that does not apply."""


class Rules(NamedTuple):
    """An interval's closures of `INTEGRAL`. Each but the first may be `NO_RULE`."""

    tail: Any  # The survival function S, at any time.
    lower: Any  # A short, checked rule for the RTs below the interval.
    upper: Any  # A short, checked rule for S at the interval's last finite limit.
    direct: Any  # The interval itself, for where the complement is small.


class Interval(NamedTuple):
    """The data of `correct_cells`."""

    min_rt: float
    max_rt: float
    lapse_mass: float  # The probability of a lapse's RT in the interval.
    sign: float
    min_probability: float
    use_complement: bool  # Whether to try 1 minus the tails. Otherwise, `max_rt` is infinite.
    response_count: int
    rules: Rules


class _Workspace(NamedTuple):
    masses: Array  # [response]
    grad_term: Array  # [1, column]
    grad_mass: Array  # [column]


@inline
def _add_term(
    integral: int, row: Array, time: float, sign: float, workspace: _Workspace, with_gradient: bool
) -> float:
    """Return `sign` times an integral, and add its gradient to `workspace.grad_mass`.

    If `integral` is `NO_RULE` or fails its check, the result is NaN and nothing is added.
    """
    if integral == NO_RULE:
        return math.nan
    masses, grad_term, grad_mass = workspace
    mass = evaluate_integral(integral, row, time, masses, grad_term, with_gradient)
    if with_gradient and not math.isnan(mass):
        for column in range(len(row)):
            grad_mass[column] += sign * grad_term[0, column]
    return sign * mass


@inline
def _add_upper_tail(
    rules: Rules, row: Array, time: float, sign: float, workspace: _Workspace, with_gradient: bool
) -> float:
    """Add S(`time`) as `_add_term` does, where `time` is the limit of `rules.upper`."""
    rule = rules.upper if get_row_onset(row) < time else NO_RULE
    mass = _add_term(rule, row, time, sign, workspace, with_gradient)
    if math.isnan(mass):
        mass = _add_term(rules.tail, row, time, sign, workspace, with_gradient)
    return mass


@inline
def _subtract_lower_tail(
    rules: Rules, row: Array, time: float, workspace: _Workspace, with_gradient: bool
) -> float:
    """Add S(`time`) - S(-inf), in which the quadrature error of the total mass cancels."""
    rule = rules.lower if get_row_onset(row) >= 0 else NO_RULE
    mass = _add_term(rule, row, time, -1.0, workspace, with_gradient)
    if math.isnan(mass):
        mass = _add_term(rules.tail, row, time, 1.0, workspace, with_gradient)
        mass += _add_term(rules.tail, row, -math.inf, -1.0, workspace, with_gradient)
    return mass


@inline
def _compute_decision_mass(
    interval: Interval, row: Array, workspace: _Workspace, with_gradient: bool
) -> float:
    """Return the interval's probability given no lapse, with its gradient in `workspace`."""
    rules = interval.rules
    workspace.grad_mass[:] = 0.0
    if not interval.use_complement:
        return _add_upper_tail(rules, row, interval.min_rt, 1.0, workspace, with_gradient)
    mass = 1.0
    if interval.max_rt < math.inf:
        mass += _add_upper_tail(rules, row, interval.max_rt, -1.0, workspace, with_gradient)
    if interval.min_rt > 0 and get_row_onset(row) < interval.min_rt:
        mass += _subtract_lower_tail(rules, row, interval.min_rt, workspace, with_gradient)
    if rules.direct != NO_RULE and mass < _MIN_COMPLEMENT:
        workspace.grad_mass[:] = 0.0
        return _add_term(rules.direct, row, interval.min_rt, 1.0, workspace, with_gradient)
    return mass


@kernel
def correct_cells(
    reference: Reference[Interval],
    values: Array,
    weights: Array,
    out: Array,
    gradient: Array,
    with_gradient: bool,
) -> None:
    """Compute the correction of one interval. This is a kernel of `CORRECTION`."""
    interval = dereference(reference)
    column_count = values.shape[1]
    workspace = _Workspace(
        np.empty(interval.response_count), np.empty((1, column_count)), np.empty(column_count)
    )
    for cell in range(len(values)):
        out[cell] = 0.0
        if weights[cell] == 0:
            continue
        decision_mass = _compute_decision_mass(interval, values[cell], workspace, with_gradient)
        lapse = values[cell, LAPSE]
        probability = (1 - lapse) * decision_mass + lapse * interval.lapse_mass
        if probability <= interval.min_probability:
            out[cell] = interval.sign * math.log(interval.min_probability)
            continue
        out[cell] = interval.sign * math.log(probability)
        if with_gradient:
            factor = interval.sign * weights[cell] / probability
            for column in range(column_count):
                gradient[cell, column] += factor * (1 - lapse) * workspace.grad_mass[column]
            gradient[cell, LAPSE] += factor * (interval.lapse_mass - decision_mass)


@kernel
def call_correction(
    handle: int, values: Array, weights: Array, gradient: Array, with_gradient: bool
) -> Array:
    """Call a closure of `CORRECTION` from Python, and return its `out` [cell]."""
    out = np.empty(len(values))
    evaluate_correction(handle, values, weights, out, gradient, with_gradient)
    return out


class CorrectedUnits(NamedTuple):
    """The data of `add_unit_correction`."""

    likelihood: Any  # A closure of `CELL_LIKELIHOOD`.
    correction: Any  # A closure of `CORRECTION`.
    cell_offsets: Array  # [unit + 1]
    weights: Array  # [cell of each unit], the summed weights of the corrected trials.


@kernel
def add_unit_correction(
    reference: Reference[CorrectedUnits],
    unit: int,
    values: Array,
    gradient: Array,
    with_gradient: bool,
) -> float:
    """Return a unit's log likelihood plus a correction. This is a kernel of `CELL_LIKELIHOOD`."""
    likelihood, correction, cell_offsets, all_weights = dereference(reference)
    total = evaluate_unit_cells(likelihood, unit, values, gradient, with_gradient)
    weights = all_weights[cell_offsets[unit] : cell_offsets[unit + 1]]
    out = np.empty(len(weights))
    evaluate_correction(correction, values, weights, out, gradient, with_gradient)
    for cell in range(len(weights)):
        total += weights[cell] * out[cell]
    return total
