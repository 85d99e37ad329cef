"""Trace the map from coefficients to cell values, so that compiled code can evaluate it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayes_rt.design.matrices import DesignMatrices
from bayes_rt.hierarchy.array_backend import NUMPY
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.kernels.interpreter import Program
from bayes_rt.tracing.array import StackingNamespace, TracedArray, TracingError, multiply_sparse
from bayes_rt.tracing.graph import Graph
from bayes_rt.tracing.program import CoupledUnitsError, build_program
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array, Tensor


def _apply_matrix(matrix: sparse.csr_array, coefficients: Tensor, slot_count: int) -> Tensor:
    return multiply_sparse(matrix, coefficients.ravel()).reshape(-1, slot_count)


_TRACING = replace(NUMPY, apply_matrix=_apply_matrix)


class TracedValues:
    """The graph of `compute_cell_values` for one design.

    Attributes
    ----------
    column_count : int
        The number of values of each cell.
    """

    def __init__(self, hierarchy: Hierarchy, matrices: DesignMatrices) -> None:
        self._graph = Graph()
        self._coefficients = self._add_inputs(hierarchy)
        self._item_effects = self._add_inputs(hierarchy.items) if hierarchy.items else None
        try:
            values = self._trace(hierarchy, matrices)
        except TracingError as error:
            raise InputError(
                f"A Derived function, link or pooling coordinate uses {error}, which the sampler "
                "cannot differentiate. Use arithmetic, and functions of `xp` such as exp, log, "
                "where, maximum, sum, stack and matmul."
            ) from error
        self._values = values.nodes
        self.column_count: int = values.shape[1]

    def _trace(self, hierarchy: Hierarchy, matrices: DesignMatrices) -> TracedArray:
        inputs = (self._coefficients, self._item_effects)
        try:
            # NumPy itself comes first, since a user's function may test `xp is np`.
            return compute_cell_values(hierarchy, matrices, *inputs, _TRACING)
        except TracingError:
            backend = replace(_TRACING, xp=StackingNamespace())
            return compute_cell_values(hierarchy, matrices, *inputs, backend)

    def _add_inputs(self, pooling: Pooling) -> TracedArray:
        shape = (pooling.subject_count, len(pooling.coefficients))
        return TracedArray(self._graph, self._graph.add_inputs(shape))

    def build_program(self, unit_cells: Sequence[Array], are_units_items: bool) -> Program:
        """Return the program from each unit's coefficients to its values, as flat [cell, column].

        `unit_cells` holds the cells of each unit. The program's fixed inputs are the flattened
        coefficients of the other factor.
        """
        variables = self._item_effects if are_units_items else self._coefficients
        assert variables is not None, "The model has no items."
        outputs = self._values[np.concatenate(unit_cells)].ravel()
        output_counts = [len(cells) * self.column_count for cells in unit_cells]
        output_units = np.arange(len(unit_cells)).repeat(output_counts)
        try:
            return build_program(self._graph, variables.nodes, outputs, output_units)
        except CoupledUnitsError as error:
            unit = "item" if are_units_items else "subject"
            raise InputError(
                f"A Derived function or link makes one {unit}'s values depend on another {unit}'s "
                "parameters. Combine values only along the last axis, as in sum(axis=-1)."
            ) from error
