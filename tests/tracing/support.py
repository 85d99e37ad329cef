"""Evaluate traced functions through the interpreter."""

import numpy as np

from bayes_rt.kernels import kernel
from bayes_rt.kernels.interpreter import (
    TAPE_WIDTH,
    count_outputs,
    count_registers,
    run_forward,
    run_reverse,
)
from bayes_rt.tracing.array import TracedArray
from bayes_rt.tracing.graph import Graph
from bayes_rt.tracing.program import build_program


@kernel
def _run_unit(program, unit, variables, inputs, tape, outputs, grad_outputs, gradient):
    run_forward(program, unit, variables, inputs, tape, outputs)
    run_reverse(program, unit, tape, grad_outputs, gradient)


def run_unit(program, unit, variables, inputs=(), grad_outputs=None):
    """Return the unit's outputs, and the gradient of their sum weighted by `grad_outputs`."""
    outputs = np.full(count_outputs.py_func(program, unit), np.nan)
    tape = np.full((count_registers.py_func(program, unit), TAPE_WIDTH), np.nan)
    gradient = np.full(program.variable_count, np.nan)
    grad_outputs = np.ones(len(outputs)) if grad_outputs is None else grad_outputs
    variables, inputs, grad_outputs = (
        np.array(array, float).ravel() for array in (variables, inputs, grad_outputs)
    )
    _run_unit(program, unit, variables, inputs, tape, outputs, grad_outputs, gradient)
    return outputs, gradient


def build_variables(shape):
    graph = Graph()
    return TracedArray(graph, graph.add_inputs(shape))


def evaluate_traced(function, x, grad_outputs=None):
    """Return `function(x)` and its vector-Jacobian product, by tracing it as one unit."""
    variables = build_variables(np.shape(x))
    result = variables.lift(function(variables))
    units = np.zeros(result.size, int)
    program = build_program(
        variables.graph, variables.nodes.reshape(1, -1), result.nodes.ravel(), units
    )
    outputs, gradient = run_unit(program, 0, x, grad_outputs=grad_outputs)
    return outputs.reshape(result.shape).astype(result.dtype), gradient.reshape(np.shape(x))
