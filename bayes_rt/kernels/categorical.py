"""The log likelihood of outcome counts, from a traced function for the outcomes' probabilities.

That function may call kernels of `VECTOR_FUNCTION`, which divide it into *stages*. Each stage is a
unit of one program. Its outputs are the inputs of a call, or in the last stage the probabilities.
The variables of every stage are the cell's values, followed by the results of all calls.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from bayes_rt.kernels import kernel
from bayes_rt.kernels.closures import Interface, Reference, dereference
from bayes_rt.kernels.interfaces import MATRIX, VECTOR
from bayes_rt.kernels.interpreter import (
    TAPE_WIDTH,
    Program,
    count_outputs,
    run_forward,
    run_reverse,
)
from bayes_rt.utils.typing import Array

VECTOR_FUNCTION = Interface(types.void(VECTOR, VECTOR, MATRIX, types.boolean))
"""`(inputs, results, jacobian, with_jacobian)`: writes `results`, and optionally `jacobian`.

`jacobian` is [input, result], and may have further rows and columns, which are ignored.
"""
_call_function = VECTOR_FUNCTION.call


class ProbabilityFunction(NamedTuple):
    """The map from one cell's values [column] to its probabilities [outcome]."""

    program: Program
    handles: Array
    """[call]: the closures of `VECTOR_FUNCTION`."""
    result_starts: Array
    """[call + 1]: where each call's results start among the variables."""
    is_differentiated: Array
    """[column]: the gradient is zero for the other columns."""


@kernel
def evaluate_counts(
    function: ProbabilityFunction,
    counts: Array,
    values: Array,
    log_likelihood: Array,
    gradient: Array,
    with_gradient: bool,
) -> None:
    """Write `log_likelihood` [cell] and `gradient` [cell, column] of `counts` [cell, outcome]."""
    program = function.program
    call_count = len(function.handles)
    starts = function.result_starts
    variable_count = program.variable_count
    output_count = len(program.outputs)
    register_count = variable_count + len(program.instructions)
    tapes = np.empty((call_count + 1, register_count, TAPE_WIDTH))
    jacobians = np.empty((call_count, output_count, variable_count))
    workspace = np.zeros((4, max(variable_count, output_count)))
    variables = workspace[0]
    grad_variables = workspace[1]
    stage_gradient = workspace[2]
    outputs = workspace[3]  # Each is then overwritten with its adjoint.

    for cell in range(len(values)):
        for column in range(values.shape[1]):
            variables[column] = values[cell, column]
        for stage in range(call_count + 1):
            stage_outputs = outputs[: count_outputs(program, stage)]
            run_forward(program, stage, variables, variables, tapes[stage], stage_outputs)
            if stage < call_count:
                results = variables[starts[stage] : starts[stage + 1]]
                handle = function.handles[stage]
                _call_function(handle, stage_outputs, results, jacobians[stage], with_gradient)

        log_likelihood[cell] = 0.0
        for outcome in range(counts.shape[1]):
            count = counts[cell, outcome]
            if count == 0:  # An unobserved outcome may have probability 0.
                outputs[outcome] = 0.0
            else:
                log_likelihood[cell] += count * math.log(outputs[outcome])
                outputs[outcome] = count / outputs[outcome]
        if not with_gradient:
            continue

        for index in range(variable_count):
            grad_variables[index] = 0.0
        for stage in range(call_count, -1, -1):
            stage_outputs = outputs[: count_outputs(program, stage)]
            if stage < call_count:
                grad_results = grad_variables[starts[stage] : starts[stage + 1]]
                for index in range(len(stage_outputs)):
                    outputs[index] = 0.0
                    for result in range(len(grad_results)):
                        outputs[index] += jacobians[stage, index, result] * grad_results[result]
            run_reverse(program, stage, tapes[stage], stage_outputs, stage_gradient)
            for index in range(variable_count):
                grad_variables[index] += stage_gradient[index]
        for column in range(values.shape[1]):
            is_differentiated = function.is_differentiated[column]
            gradient[cell, column] = grad_variables[column] if is_differentiated else 0.0


class UnitCounts(NamedTuple):
    """What `evaluate_unit_counts` is bound to."""

    function: ProbabilityFunction
    counts: Array
    """[cell, outcome], for the cells of all units in turn."""
    cell_offsets: Array
    """[unit + 1]: each unit's first row of `counts`."""


@kernel
def evaluate_unit_counts(
    reference: Reference[UnitCounts], unit: int, values: Array, gradient: Array, with_gradient: bool
) -> float:
    """Implement `CELL_LIKELIHOOD`."""
    data = dereference(reference)
    counts = data.counts[data.cell_offsets[unit] : data.cell_offsets[unit + 1]]
    log_likelihood = np.empty(len(values))
    evaluate_counts(data.function, counts, values, log_likelihood, gradient, with_gradient)
    total = 0.0
    for term in log_likelihood:
        total += term
    return total
