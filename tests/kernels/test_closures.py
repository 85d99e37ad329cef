import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numba import types

from bayes_rt.kernels import kernel
from bayes_rt.kernels.closures import Interface, dereference

SCALAR_FUNCTION = Interface(types.float64(types.int64, types.boolean))
call_function = SCALAR_FUNCTION.call


class Table(NamedTuple):
    is_scaled: bool
    offset: int
    scale: float
    matrix: np.ndarray
    nested: tuple


@kernel
def read_table(reference, row, is_negated):
    table = dereference(reference)
    if row >= len(table.matrix):
        raise IndexError("The row is outside the table.")
    value = table.matrix[row].sum() + table.offset + table.nested[1][row]
    table.nested[0][row] += 1
    value *= table.scale if table.is_scaled else 1.0
    return -value if is_negated else value


@kernel
def add_closures(reference, row, is_negated):
    first, second = dereference(reference)
    return call_function(first, row, is_negated) + call_function(second, row, False)


@kernel
def call_handle(handle, row, is_negated):
    return call_function(handle, row, is_negated)


def bind_table(is_scaled=True):
    nested = (np.zeros(2, np.int32), np.array([0.5, 0.25], np.float32))
    table = Table(is_scaled, -4, 2.0, np.arange(6.0).reshape(2, 3), nested)
    return SCALAR_FUNCTION.bind(read_table, table)


def test_closure_reads_and_writes_its_data():
    closure = bind_table()
    assert call_handle(closure.handle, 1, True) == -2 * (12 - 4 + 0.25)
    assert closure.data.nested[0].tolist() == [0, 1]


def test_one_compiled_caller_serves_closures_of_different_types():
    table = bind_table()
    total = SCALAR_FUNCTION.bind(add_closures, (table, bind_table(is_scaled=False)))
    assert call_handle(table.handle, 0, False) == -1.0
    assert call_handle(total.handle, 0, True) == 1.0 - 0.5
    assert len(call_handle.signatures) == 1


def test_exception_propagates_through_handle():
    closure = bind_table()
    with pytest.raises(IndexError, match="outside the table"):
        call_handle(closure.handle, 2, False)


def test_strided_array_raises():
    with pytest.raises(ValueError, match="not C-contiguous"):
        SCALAR_FUNCTION.bind(read_table, (np.zeros((3, 3))[:, 0],))


def test_closure_cannot_be_pickled():
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(bind_table())
