"""The likelihood of responses without RTs, from each cell's outcome probabilities."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayes_rt.kernels.categorical import (
    ProbabilityFunction,
    UnitCounts,
    evaluate_counts,
    evaluate_unit_counts,
)
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.interfaces import CELL_LIKELIHOOD
from bayes_rt.kernels.unit_likelihood import build_handle_array
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.units import compute_offsets
from bayes_rt.tracing.array import TracedArray
from bayes_rt.tracing.graph import Graph
from bayes_rt.tracing.program import build_program
from bayes_rt.utils.typing import Array, Tensor


def trace_probabilities(
    compute_probabilities: Callable[[Tensor], Tensor], is_differentiated: Array
) -> ProbabilityFunction:
    """Trace the function for one cell, and divide it into stages at its calls of closures."""
    graph = Graph()
    values = TracedArray(graph, graph.add_inputs((1, len(is_differentiated))))
    probabilities = values.lift(compute_probabilities(values))
    variables = [values.nodes[0], *(call.results for call in graph.calls)]
    stage_outputs = [*(call.inputs for call in graph.calls), probabilities.nodes[0]]
    stage_count = len(stage_outputs)
    program = build_program(
        graph,
        variables=np.tile(np.concatenate(variables), (stage_count, 1)),
        outputs=np.concatenate(stage_outputs),
        output_units=np.arange(stage_count).repeat([len(nodes) for nodes in stage_outputs]),
    )
    return ProbabilityFunction(
        program=program,
        handles=build_handle_array([call.closure for call in graph.calls]),
        result_starts=np.cumsum([len(nodes) for nodes in variables]),
        is_differentiated=is_differentiated,
    )


class CategoricalLikelihood:
    """The `Likelihood` of categorical outcomes.

    Parameters
    ----------
    compute_probabilities : callable
        Maps values [cell, column] to probabilities [cell, outcome]. The outcomes are the
        responses, followed by no response. It must also accept a `TracedArray`.
    is_differentiated : [column]
        A mask of the columns to differentiate with respect to. The gradient is zero for the others.
    observed : Observations
    """

    def __init__(
        self,
        compute_probabilities: Callable[[Tensor], Tensor],
        is_differentiated: Array,
        observed: Observations,
    ) -> None:
        self._compute_probabilities = compute_probabilities
        self._is_differentiated = is_differentiated
        self._cell = observed.cell
        self._weights = observed.weights
        self._outcome_count = observed.response_count + 1
        self._outcome = observed.response % self._outcome_count  # Maps -1 to the last outcome.

    def __getstate__(self) -> dict[str, Any]:
        """Omit the traced function, whose handles are valid in this process only."""
        return {name: value for name, value in vars(self).items() if name != "_function"}

    @cached_property
    def _function(self) -> ProbabilityFunction:
        return trace_probabilities(self._compute_probabilities, self._is_differentiated)

    def _count_outcomes(self, cell_count: int, weights: Array) -> Array:
        """Return the weighted number of trials [cell, outcome], for at least `cell_count` cells."""
        cell_count = max(cell_count, self._cell.max(initial=0) + 1)
        flat_indices = self._cell * self._outcome_count + self._outcome
        counts = np.bincount(flat_indices, weights, cell_count * self._outcome_count)
        return counts.reshape(cell_count, -1).astype(float, copy=False)

    def _evaluate_counts(
        self, values: Array, weights: Array, with_gradient: bool
    ) -> tuple[Array, Array]:
        counts = self._count_outcomes(len(values), weights)
        is_used = counts.any(axis=1)
        used_values = np.ascontiguousarray(values[is_used], float)
        used_terms = np.empty(len(used_values))
        used_gradient = np.zeros(used_values.shape)
        evaluate_counts(
            self._function, counts[is_used], used_values, used_terms, used_gradient, with_gradient
        )
        log_likelihood = np.zeros(len(values))
        log_likelihood[is_used] = used_terms
        gradient = np.zeros(values.shape)
        gradient[is_used] = used_gradient
        return log_likelihood, gradient

    def bind_units(self, unit_cells: Sequence[Array]) -> Closure:
        """Return the closure of `CELL_LIKELIHOOD` for these units. See `Likelihood`."""
        cells = np.concatenate(unit_cells)
        counts = self._count_outcomes(cells.max(initial=0) + 1, self._weights)[cells]
        cell_offsets = compute_offsets([len(unit) for unit in unit_cells])
        data = UnitCounts(self._function, counts, cell_offsets)
        return CELL_LIKELIHOOD.bind(evaluate_unit_counts, data)

    def evaluate_cells(self, values: Array, with_gradient: bool = True) -> tuple[Array, Array]:
        """Return the log likelihood [cell] and its gradient [cell, column]. See `Likelihood`."""
        return self._evaluate_counts(values, self._weights, with_gradient)

    def evaluate_trials(self, values: Array) -> Array:
        """Return the unweighted log likelihood [trial], in the order of the observations."""
        with np.errstate(divide="ignore"):
            log_probabilities = np.log(self._compute_probabilities(values).clip(0))
        return log_probabilities[self._cell, self._outcome]

    def compute_gradient(self, values: Array, weights: Array) -> Array:
        """Return the gradient [cell, column] of `weights @ evaluate_trials(values)`."""
        return self._evaluate_counts(values, weights, with_gradient=True)[1]
