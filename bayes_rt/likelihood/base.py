"""The interface of every likelihood, analytic or surrogate, and the trials that it evaluates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.utils.typing import Array


@dataclass(frozen=True)
class Observations:
    """Trials as numeric arrays.

    Attributes
    ----------
    cell : [trial]
        The row of the parameter values that applies to each trial.
    response : [trial]
        The index of the response from 0, or -1 for a trial without a response.
    rt : [trial]
        The RT in seconds.
    response_count : int
        The number of possible responses.
    weight : [trial], optional
        Each trial's multiplicity in `Likelihood.evaluate_cells`. The default is 1.
    """

    cell: Array
    response: Array
    rt: Array
    response_count: int
    weight: Array | None = None

    def __len__(self) -> int:
        return len(self.cell)

    def take(self, rows: Array | slice) -> Observations:
        """Return the trials that `rows` selects, as indices, a mask or a slice."""
        return Observations(
            cell=self.cell[rows],
            response=self.response[rows],
            rt=self.rt[rows],
            response_count=self.response_count,
            weight=self.weights[rows],
        )

    @cached_property
    def weights(self) -> Array:
        """`weight`, or ones if that is None."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @cached_property
    def group_keys(self) -> Array:
        """An integer [trial] that identifies the cell and response of a trial with a response."""
        return self.cell.astype(np.int64) * self.response_count + self.response

    @cached_property
    def order(self) -> Array:
        """The permutation that sorts the trials by cell, response and RT, as kernels require."""
        return np.lexsort((self.rt, self.response, self.cell))

    @cached_property
    def inverse_order(self) -> Array:
        """The permutation that restores the original order of sorted trials."""
        return np.argsort(self.order)

    @cached_property
    def groups(self) -> Array:
        """A row (cell, response, start, stop) for the sorted trials of each cell and response."""
        sorted_keys = self.group_keys[self.order]
        keys, starts, sizes = np.unique(sorted_keys, return_index=True, return_counts=True)
        cells, responses = np.divmod(keys, self.response_count)
        return np.column_stack([cells, responses, starts, starts + sizes])

    def sort_and_pad(self, column: Array) -> Array:
        """Sort `column` [trial] by `order`, and append one SIMD vector of ones."""
        return np.concatenate([column[self.order], np.ones(WIDTH)])


def build_observation_grid(cells: Array, response_count: int, rt: Array) -> Observations:
    """Return a trial for each combination of cell, response and RT, in that order of axes."""
    axes = np.meshgrid(cells, range(response_count), rt, indexing="ij")
    cell, response, trial_rt = (axis.ravel() for axis in axes)
    return Observations(cell, response, trial_rt, response_count)


class Likelihood(Protocol):
    """The log likelihood of fixed `Observations`, as a function of `values` [cell, column]."""

    def bind_units(self, unit_cells: Sequence[Array]) -> Closure:
        """Return the closure of `CELL_LIKELIHOOD` that evaluates one unit's trials at a time.

        `unit_cells[unit]` holds that unit's cell indices in ascending order, and so gives the rows
        of the closure's `values` and `gradient`. The closure is thread-safe, and the cost of a
        call depends only on that unit.
        """

    def evaluate_cells(self, values: Array, with_gradient: bool = True) -> tuple[Array, Array]:
        """Compute the weighted sum of the log likelihood over each cell's trials.

        Parameters
        ----------
        values : [cell, column]
            The parameter values on the natural scale.
        with_gradient : bool
            If False, the gradient is undefined.

        Returns
        -------
        log_likelihood : [cell]
        gradient : [cell, column]
        """

    def evaluate_trials(self, values: Array) -> Array:
        """Return the unweighted log likelihood [trial], in the order of the observations."""

    def compute_gradient(self, values: Array, weights: Array) -> Array:
        """Return the gradient [cell, column] of `weights @ evaluate_trials(values)`."""


type LikelihoodFactory = Callable[[Observations], Likelihood]
"""Builds one model's likelihood for any trials."""
