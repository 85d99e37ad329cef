"""The trials of each unit (a subject or an item), in the layout that compiled code reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.interfaces import CELL_LIKELIHOOD
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.kernels.trial_likelihood import WeightedTrials, sum_unit_trials
from bayes_rt.likelihood.base import Observations
from bayes_rt.utils.typing import Array


class UnitTrials(NamedTuple):
    """Trials in the order of their unit, cell, response and RT.

    Attributes
    ----------
    indices : [trial]
        Each trial's index in the `Observations`.
    groups : [group, 4]
        Rows (cell, response, start, stop), which index the cells and trials of the group's unit.
    group_offsets, trial_offsets : [unit + 1]
        Each unit's first group and first trial, followed by their total numbers.
    """

    indices: Array
    groups: Array
    group_offsets: Array
    trial_offsets: Array

    def gather_and_pad(self, column: Array) -> Array:
        """Return `column` [observation] in this order, followed by one SIMD vector of ones."""
        return np.concatenate([column[self.indices], np.ones(WIDTH)])


def compute_offsets(sizes: Array | Sequence[int]) -> Array:
    """Return the start of each of consecutive ranges with these `sizes`, and then their end."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _concatenate_ranges(starts: Array, offsets: Array) -> Array:
    """Return the indices of the ranges that begin at `starts`, and have these `offsets`."""
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], np.diff(offsets))


def split_trials(observed: Observations, unit_cells: Sequence[Array]) -> UnitTrials:
    """Assign trials with a response to units, given each unit's cells in ascending order."""
    unit_sizes = [len(cells) for cells in unit_cells]
    cell_offsets = compute_offsets(unit_sizes)
    cells = np.concatenate(unit_cells)
    cell_rows = np.arange(len(cells)) - np.repeat(cell_offsets[:-1], unit_sizes)

    first_groups = np.searchsorted(observed.groups[:, 0], cells)
    group_counts = np.searchsorted(observed.groups[:, 0], cells, side="right") - first_groups
    cell_group_offsets = compute_offsets(group_counts)
    group_offsets = cell_group_offsets[cell_offsets]
    group_indices = _concatenate_ranges(first_groups, cell_group_offsets)
    _, responses, starts, stops = observed.groups[group_indices].T

    group_trial_offsets = compute_offsets(stops - starts)
    trial_offsets = group_trial_offsets[group_offsets]
    unit_starts = np.repeat(trial_offsets[:-1], np.diff(group_offsets))
    columns = [
        np.repeat(cell_rows, group_counts),
        responses,
        group_trial_offsets[:-1] - unit_starts,
        group_trial_offsets[1:] - unit_starts,
    ]
    indices = observed.order[_concatenate_ranges(starts, group_trial_offsets)]
    return UnitTrials(indices, np.column_stack(columns), group_offsets, trial_offsets)


def bind_weighted_sum(likelihood: Closure, trials: UnitTrials, weights: Array) -> Closure:
    """Return the closure of `CELL_LIKELIHOOD` that sums one of `TRIAL_LIKELIHOOD` over `trials`."""
    data = WeightedTrials(likelihood, trials.trial_offsets, trials.gather_and_pad(weights))
    return CELL_LIKELIHOOD.bind(sum_unit_trials, data)
