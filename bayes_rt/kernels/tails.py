"""Integrals of one cell's RT density, by quadrature over any `TRIAL_LIKELIHOOD`.

A rule's nodes are the trials of a likelihood with a single cell, and so serve every cell. For a
tail they are delays after the start of the integral, and `t0` is shifted instead of the nodes.
They start at the onset of the density, or at the integral's lower limit if that is later. With
nodes at fixed RTs, the error would oscillate as a function of `t0`, and truncation multiplies
that error by the number of trials. Short rules with fixed RTs are therefore used only where
an estimate shows their error to be negligible.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.closures import Interface, Reference, dereference
from bayes_rt.kernels.interfaces import MATRIX, VECTOR
from bayes_rt.kernels.observation import LAPSE, T0, T0_RANGE
from bayes_rt.kernels.simd.elementary import mask_first_lanes, zeros
from bayes_rt.kernels.simd.lanes import WIDTH, load, reduce_sum, store, where
from bayes_rt.kernels.trial_likelihood import (
    DENSITY_GRADIENT,
    NO_GRADIENT,
    evaluate_unit_trials,
    exp_or_zero,
)
from bayes_rt.utils.typing import Array

INTEGRAL = Interface(types.float64(VECTOR, types.float64, VECTOR, MATRIX, types.boolean))
"""`(row, time, masses, gradient, with_gradient) -> probability`, given that no lapse occurs.

`row` [column] holds a cell's values. `masses` [response] receives the probability of each response
with an RT above `time`, and the result is their sum. If `with_gradient`, `gradient` [1, column]
receives the gradient of that sum. A rule over a fixed interval ignores `time`. A rule with an
`ErrorCheck` returns NaN if that fails.
"""
evaluate_integral = INTEGRAL.call


class ErrorCheck(NamedTuple):
    """The test of whether a rule resolves a cell's density."""

    null_rules: Array  # [rule, node]. The error estimate sums their absolute results.
    tolerance: float  # For that estimate, relative to the integral.
    limit_node: int  # The node beside the limit at which the integral starts.
    min_mass: float  # Replaces a smaller integral in the test, if the density peaks at the limit.


class NodeRule(NamedTuple):
    """The data of `integrate_nodes`."""

    likelihood: Any  # A closure of `TRIAL_LIKELIHOOD`, with the trials [response, node].
    weights: Array  # [response * node], padded.
    is_tail: bool  # Whether the nodes are delays. Otherwise they are RTs.
    check: ErrorCheck  # Without null rules, it always passes.


@inline
def get_row_onset(row: Array) -> float:
    """Return the minimum non-decision time of a cell's values [column]."""
    return row[T0] - row[T0_RANGE] / 2


@inline
def _is_resolved(rule: NodeRule, density: Array, response_count: int, mass: float) -> bool:
    """Return whether `density` [response * node], with the integral `mass`, passes the check."""
    null_rules, tolerance, limit_node, min_mass = rule.check
    node_count = null_rules.shape[1]
    error = 0.0
    for index in range(len(null_rules)):
        coefficient = 0.0
        for first in range(0, response_count * node_count, node_count):
            for node in range(node_count):
                coefficient += null_rules[index, node] * density[first + node]
        error += abs(coefficient)
    if error <= tolerance * mass:
        return True
    # A density that rises away from the limit could have a narrow mode between the nodes.
    for first in range(0, response_count * node_count, node_count):
        for node in range(node_count):
            if density[first + node] > density[first + limit_node]:
                return False
    return error <= tolerance * min_mass


@kernel
def integrate_nodes(
    reference: Reference[NodeRule],
    row: Array,
    time: float,
    masses: Array,
    gradient: Array,
    with_gradient: bool,
) -> float:
    """Apply a quadrature rule to a cell's density. This is a kernel of `INTEGRAL`."""
    rule = dereference(reference)
    likelihood, weights, is_tail, check = rule
    onset = get_row_onset(row)
    shifted = np.empty((1, len(row)))
    for column in range(len(row)):
        shifted[0, column] = row[column]
    shifted[0, LAPSE] = 0.0
    if is_tail:
        shifted[0, T0] -= max(onset, time)
    workspace = np.empty((2, len(weights)))
    log_density = workspace[0]
    density = workspace[1]
    mode = DENSITY_GRADIENT if with_gradient else NO_GRADIENT
    evaluate_unit_trials(likelihood, 0, shifted, weights, log_density, gradient, mode)
    if is_tail and onset > time:  # The shifted `t0` equals `t0_range / 2`.
        gradient[0, T0_RANGE] += gradient[0, T0] / 2
        gradient[0, T0] = 0.0
    gradient[0, LAPSE] = 0.0

    node_count = (len(weights) - WIDTH) // len(masses)
    total = 0.0
    for response in range(len(masses)):
        stop = (response + 1) * node_count
        mass = zeros()
        for node in range(stop - node_count, stop, WIDTH):
            store(density, node, exp_or_zero(load(log_density, node)))
            term = load(weights, node) * load(density, node)
            mass += where(mask_first_lanes(stop - node), term, 0.0)
        masses[response] = reduce_sum(mass)
        total += masses[response]
    if len(check.null_rules) and not _is_resolved(rule, density, len(masses), total):
        return np.nan
    return total


@kernel
def integrate_cells(integral: int, values: Array, time: float, response_count: int) -> Array:
    """Return the masses [cell, response] of the handle `integral` at `values` [cell, column]."""
    masses = np.empty((len(values), response_count))
    gradient = np.empty((1, values.shape[1]))
    for cell in range(len(values)):
        evaluate_integral(integral, values[cell], time, masses[cell], gradient, False)
    return masses
