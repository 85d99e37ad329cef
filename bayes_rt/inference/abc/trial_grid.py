"""A grid of responses and RTs, on which a data set's log likelihood is counts @ log density."""

import numpy as np

from bayes_rt.likelihood.base import Observations
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

_NODE_COUNT = 128
"""RTs for each cell and response, evenly spaced in asinh(log(RT / centre) / `_LOG_RT_SCALE`)."""
_CENTRE_QUANTILE = 0.03
"""Of a subject's RTs. The nodes are densest at the leading edge, where the density is steepest."""
_LOG_RT_SCALE = 0.15
"""Gives a spacing of 1% of the RT at the centre."""
_HALF_WIDTH = 4.2
"""The nodes extend to a factor of 150 from the centre. An RT beyond counts at the last node."""
_MIN_RT = 1e-3
"""In seconds. It keeps logarithms finite."""


class TrialGrid:
    """The outcomes of each cell of `problem.deduplicated`: (response, node), and then no response.

    A family without RTs has one node.

    Attributes
    ----------
    size : int
        The number of points, in all cells.
    """

    def __init__(self, problem: Problem) -> None:
        observed = problem.deduplicated
        self._response_count = observed.response_count
        self._has_rt = problem.family.has_rt
        self._node_count = _NODE_COUNT if self._has_rt else 1
        # Otherwise the likelihood has no term for a trial without a response.
        self._has_misses = not self._has_rt or bool(np.isfinite(problem.window.deadline))
        self._cells, self._trial_cell = np.unique(observed.cell, return_inverse=True)
        self._points_per_cell = self._response_count * self._node_count + self._has_misses
        self.size = len(self._cells) * self._points_per_cell
        self._centres = np.ones(len(self._cells))
        if self._has_rt:
            centres = problem.compute_rt_quantile(_CENTRE_QUANTILE).clip(_MIN_RT)
            self._centres = centres[problem.matrices.cells.subject[self._cells]]

    def build_points(self) -> Observations:
        """Return one trial at each point."""
        cell, outcome = np.divmod(np.arange(self.size), self._points_per_cell)
        response, node = np.divmod(outcome, self._node_count)
        is_miss = response == self._response_count
        position = np.linspace(-_HALF_WIDTH, _HALF_WIDTH, self._node_count)[node]
        rt = self._centres[cell] * np.exp(_LOG_RT_SCALE * np.sinh(position))
        return Observations(
            cell=self._cells[cell],
            response=np.where(is_miss, -1, response),
            rt=np.where(is_miss | (not self._has_rt), np.nan, rt),
            response_count=self._response_count,
        )

    def count_trials(self, rt: Array, response: Array) -> Array:
        """Map trials [data set, trial] to counts [data set, point].

        A trial is divided between its two nearest nodes, which interpolates a density linearly.
        """
        has_response = response >= 0
        position = np.zeros(response.shape)
        if self._has_rt:
            log_rt = np.log(np.fmax(rt, _MIN_RT) / self._centres[self._trial_cell])
            fraction = (np.arcsinh(log_rt / _LOG_RT_SCALE) / _HALF_WIDTH + 1) / 2
            position = has_response * fraction.clip(0, 1) * (self._node_count - 1)
        node = position.astype(int)
        upper_weight = position - node
        outcome = np.where(has_response, response, self._response_count) * self._node_count + node
        point = self._trial_cell * self._points_per_cell + outcome
        index = point + self.size * np.arange(len(response))[:, None]
        lower_weight = (1 - upper_weight) * (has_response | self._has_misses)

        total_size = self.size * len(response)
        counts = np.bincount(index.ravel(), lower_weight.ravel(), total_size)[:total_size]
        counts[1:] += np.bincount(index.ravel(), upper_weight.ravel(), total_size)[: total_size - 1]
        return counts.reshape(len(response), -1).astype(np.float32)
