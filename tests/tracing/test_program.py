import numpy as np
import pytest

from bayes_rt.tracing.array import TracedArray
from bayes_rt.tracing.program import CoupledUnitsError, build_program
from tests.tracing.support import build_variables, run_unit


def build_row_program(variables, result):
    """Return the program whose units are the rows of `variables` and `result`."""
    units = np.arange(len(result)).repeat(result.shape[1])
    return build_program(variables.graph, variables.nodes, result.nodes.ravel(), units)


def test_identities_and_repeated_operations_need_no_instructions():
    x = build_variables((5, 3))
    first = (x * [1, 0, 0]).sum(axis=1, keepdims=True) / np.exp(0 * x[:, :1])
    program = build_row_program(x, np.exp(first + np.zeros(100)))
    np.testing.assert_array_equal(np.diff(program.instruction_starts), 1)


@pytest.mark.slow
def test_each_unit_reads_its_variables_and_the_fixed_inputs():
    x = build_variables((3, 2))
    fixed = TracedArray(x.graph, x.graph.add_inputs((4, 2)))

    def compute_rows(rows, others):
        return np.sin(rows @ np.exp(others).T) + 2

    program = build_row_program(x, compute_rows(x, fixed))
    rng = np.random.default_rng(0)
    rows = rng.normal(size=x.shape)
    others = rng.normal(size=fixed.shape)
    for unit, row in enumerate(rows):
        outputs, gradient = run_unit(program, unit, row, others)
        np.testing.assert_allclose(outputs, compute_rows(row, others))
        np.testing.assert_allclose(gradient, np.cos(np.exp(others) @ row) @ np.exp(others))
    # The reverse pass skips 8 loads, 8 exponentials and the constant.
    np.testing.assert_array_equal(program.active_starts - program.instruction_starts[:-1], 17)


@pytest.mark.slow
def test_unit_without_outputs_has_zero_gradient():
    x = build_variables((3, 1))
    program = build_program(x.graph, x.nodes, (x**2).nodes[[0, 2], 0], np.array([0, 2]))
    np.testing.assert_equal(run_unit(program, 1, [3]), ([], [0]))
    np.testing.assert_equal(run_unit(program, 2, [3]), ([9], [6]))


def test_dependence_on_another_unit_raises():
    x = build_variables((3, 2))
    with pytest.raises(CoupledUnitsError):
        build_row_program(x, x - x.mean(axis=0))
