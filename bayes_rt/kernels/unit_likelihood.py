"""Kernels of `UNIT_LIKELIHOOD`, and the loop that evaluates one for all units."""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.closures import Closure, Handle, Reference, dereference
from bayes_rt.kernels.interfaces import evaluate_unit, evaluate_unit_cells
from bayes_rt.kernels.interpreter import (
    TAPE_WIDTH,
    Program,
    count_outputs,
    count_registers,
    run_forward,
    run_reverse,
)
from bayes_rt.utils.typing import Array


@inline
def replace_non_finite(log_likelihood: float, gradient: Array, with_gradient: bool) -> float:
    """Return `log_likelihood`, or -inf and a zero `gradient` if either is not finite."""
    total = log_likelihood
    if with_gradient:
        for index in range(len(gradient)):
            total += gradient[index]
    if math.isfinite(total):
        return log_likelihood
    if with_gradient:
        for index in range(len(gradient)):
            gradient[index] = 0.0
    return -math.inf


class TrialData(NamedTuple):
    """What `evaluate_trial_unit` is bound to."""

    program: Program
    """From a unit's coefficients to its flattened values [cell, column]."""
    column_count: int
    cell_likelihood: Closure
    """Of `CELL_LIKELIHOOD`."""


@kernel
def evaluate_trial_unit(
    reference: Reference[TrialData],
    unit: int,
    coefficients: Array,
    crossed: Array,
    gradient: Array,
    with_gradient: bool,
) -> float:
    """Map the coefficients to cell values, and evaluate the unit's trials at them."""
    data = dereference(reference)
    value_count = count_outputs(data.program, unit)
    register_count = count_registers(data.program, unit)
    # Threads may evaluate the same unit at once, so each call has a separate workspace.
    workspace = np.empty(2 * value_count + register_count * TAPE_WIDTH)
    values = workspace[:value_count]
    grad_values = workspace[value_count : 2 * value_count]
    tape = workspace[2 * value_count :].reshape(register_count, TAPE_WIDTH)

    run_forward(data.program, unit, coefficients, crossed.reshape(crossed.size), tape, values)
    shape = (value_count // data.column_count, data.column_count)
    log_likelihood = evaluate_unit_cells(
        data.cell_likelihood, unit, values.reshape(shape), grad_values.reshape(shape), with_gradient
    )
    if with_gradient:
        run_reverse(data.program, unit, tape, grad_values, gradient)
    return replace_non_finite(log_likelihood, gradient, with_gradient)


class _HandleArray(np.ndarray):
    """An array of handles that keeps their closures alive."""

    closures: list[Closure]


def build_handle_array(closures: list[Closure]) -> Array:
    """Return the closures' handles. Unlike a tuple's, an array's type has no length."""
    handles = np.array([closure.handle for closure in closures], np.int64).view(_HandleArray)
    handles.closures = closures
    return handles


class JointData(NamedTuple):
    """What `evaluate_joint_unit` is bound to."""

    handles: Array
    """[task]: the handle of each task's closure."""
    task_units: Array
    """[task, subject]: the subject's index in the task, or -1 if it has no trials there."""
    coefficient_indices: Array
    """The indices of each task's coefficients among the joint ones, concatenated."""
    coefficient_starts: Array
    """[task + 1]: where each task's part of `coefficient_indices` starts."""


@kernel
def evaluate_joint_unit(
    reference: Reference[JointData],
    unit: int,
    coefficients: Array,
    crossed: Array,
    gradient: Array,
    with_gradient: bool,
) -> float:
    """Sum the log likelihoods and gradients of the tasks that the subject performed."""
    data = dereference(reference)
    workspace = np.empty((2, len(data.coefficient_indices)))
    if with_gradient:
        for index in range(len(gradient)):
            gradient[index] = 0.0
    log_likelihood = 0.0
    for task in range(len(data.handles)):
        task_unit = data.task_units[task, unit]
        if task_unit < 0:
            continue
        starts = data.coefficient_starts
        indices = data.coefficient_indices[starts[task] : starts[task + 1]]
        task_coefficients = workspace[0, : len(indices)]
        task_gradient = workspace[1, : len(indices)]
        for position, index in enumerate(indices):
            task_coefficients[position] = coefficients[index]
        log_likelihood += evaluate_unit(
            data.handles[task], task_unit, task_coefficients, crossed, task_gradient, with_gradient
        )
        if with_gradient:
            for position, index in enumerate(indices):
                gradient[index] += task_gradient[position]
    return replace_non_finite(log_likelihood, gradient, with_gradient)


@kernel
def evaluate_units(
    handle: Handle,
    coefficients: Array,
    crossed: Array,
    is_active: Array,
    log_likelihood: Array,
    gradient: Array,
    with_gradient: bool,
) -> None:
    """Write `log_likelihood` [unit] and `gradient` [unit, coefficient] where `is_active` [unit]."""
    for unit in range(len(coefficients)):
        if is_active[unit]:
            log_likelihood[unit] = evaluate_unit(
                handle, unit, coefficients[unit], crossed, gradient[unit], with_gradient
            )
