"""Evaluate trials at many draws, in chunks, so that no [trial, draw] matrix of all is held.

A likelihood evaluates many cells in one call. A batch of draws is therefore passed as further
cells, each with a copy of the trials, which leaves little work under the interpreter lock.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayes_rt.design.matrices import DesignMatrices
from bayes_rt.execution.parallel import parallel_map
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.posterior import Posterior
from bayes_rt.kernels.observation import LAPSE
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.lapses import compute_lapse_mass
from bayes_rt.likelihood.tails import TailQuadrature
from bayes_rt.utils.typing import Array

_CHUNK_ELEMENT_COUNT = 2**22
"""A chunk's [trial, draw] matrix takes 32 MB. Smaller chunks would spend more time on set-up."""
_BATCH_TRIAL_COUNT = 2**14
"""The trials in one call of the likelihood, over all its draws. Its buffers then stay cached."""
_BATCH_CELL_COUNT = 2**9
"""The cells in one call. With a deadline or RT limits, each has hundreds of quadrature nodes."""
_CELLS_PER_TRANSFORM = 2**15
"""The cells whose values are computed at once. This bounds the intermediate arrays."""
_MIN_PROBABILITY = 1e-300
"""Keeps the logarithm finite where a difference of tail probabilities rounds to zero or below."""


def _find_first_equal_cells(matrices: DesignMatrices) -> Array:
    """Return for each cell the first with the same design, which differs only in unused columns."""
    rng = np.random.default_rng(0)
    parts = [matrices.cells.subject, *matrices.multipliers.values(), *matrices.columns.values()]
    for matrix in (matrices.matrix, matrices.item_matrix):
        if matrix is not None:  # Unequal rows have unequal products with a random vector.
            parts.append(matrix @ rng.random(matrix.shape[1]))
    keys = np.hstack([part.reshape(len(matrices.cells), -1) for part in parts])
    _, first_cells, key_indices = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return first_cells[key_indices]


def find_distinct_trials(
    matrices: DesignMatrices, observed: Observations
) -> tuple[Observations, Array]:
    """Return the sorted distinct triples of cell, response and RT, and each trial's index there."""
    observed = replace(observed, cell=_find_first_equal_cells(matrices)[observed.cell])
    trials = observed.take(observed.order)
    keys = np.array([trials.cell, trials.response, np.nan_to_num(trials.rt, nan=-1.0)])
    is_first = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
    return trials.take(is_first), (is_first.cumsum() - 1)[observed.inverse_order]


class TrialChunk:
    """Some trials, with the design matrices of only their cells and subjects.

    Attributes
    ----------
    start : int
        The index of the first trial among those of all chunks.
    observed : Observations
        The trials, with their cells renumbered from 0.
    """

    def __init__(self, posterior: Posterior, observed: Observations, start: int) -> None:
        used_cells, cell = np.unique(observed.cell, return_inverse=True)
        cells = posterior.problem.matrices.cells.take(used_cells)
        self._subjects, subject = np.unique(cells.subject, return_inverse=True)
        self._matrices = posterior.hierarchy.design.build_matrices(
            replace(cells, subject=subject), len(self._subjects)
        )
        self._posterior = posterior
        self._cell_count = len(cells)
        self.start = start
        self.observed = replace(observed, cell=cell)

    def _repeat_trials(self, trials: Observations, draw_count: int) -> tuple[Observations, int]:
        """Return the trials [draw × trial] of one batch, and its number of draws."""
        max_size = min(_BATCH_TRIAL_COUNT / len(trials), _BATCH_CELL_COUNT / self._cell_count)
        batch_size = min(math.ceil(max_size), draw_count)
        draw, trial = np.indices((batch_size, len(trials))).reshape(2, -1)
        repeated = trials.take(trial)
        return replace(repeated, cell=repeated.cell + draw * self._cell_count), batch_size

    def _iterate_cell_values(self, batches: Array) -> Iterator[Array]:
        """Yield the values [draw × cell, column] for each row of draw indices in `batches`."""
        draws = self._posterior.draws
        step = math.ceil(_CELLS_PER_TRANSFORM / (batches.shape[1] * self._cell_count))
        for start in range(0, len(batches), step):
            chain, draw = np.divmod(batches[start : start + step], draws.coefficients.shape[1])
            values = compute_cell_values(
                self._posterior.hierarchy,
                self._matrices,
                draws.coefficients[chain[..., None], draw[..., None], self._subjects],
                None if draws.item_effects is None else draws.item_effects[chain, draw],
            )
            yield from np.ascontiguousarray(values).reshape(len(values), -1, values.shape[-1])

    def _evaluate_batches(
        self, evaluate_trials: Callable[[Array], Array], draw_indices: Array, batch_size: int
    ) -> Array:
        """Return [trial, draw], from a function of a batch's values that gives [draw × trial]."""
        # The last batch is padded with the first draws.
        batches = np.resize(draw_indices, (math.ceil(len(draw_indices) / batch_size), batch_size))
        results = np.concatenate(list(map(evaluate_trials, self._iterate_cell_values(batches))))
        return results.reshape(batches.size, -1)[: len(draw_indices)].T

    def compute_log_likelihood(self, trial_indices: Array, draw_indices: Array) -> Array:
        """Return the log likelihood [trial, draw] of these trials of the chunk."""
        trials = self.observed.take(trial_indices)
        observed, batch_size = self._repeat_trials(trials, len(draw_indices))
        window = self._posterior.problem.window
        likelihood = window.apply(self._posterior.likelihood_factory, observed)
        return self._evaluate_batches(likelihood.evaluate_trials, draw_indices, batch_size)

    def compute_log_response_probability(self, draw_indices: Array) -> Array:
        """Return log P(response), marginal over the RTs that can be observed, as [trial, draw]."""
        window = self._posterior.problem.window
        observed, batch_size = self._repeat_trials(self.observed, len(draw_indices))
        response_count = observed.response_count
        quadrature = TailQuadrature(self._posterior.likelihood_factory, response_count)

        def compute_survival(values: Array, time: float) -> Array:
            """Return P(RT > time, response) as [cell, response], including lapses."""
            lapse = values[:, LAPSE, None]
            if time < np.inf:
                survival = quadrature.compute_survival(values, time)
            else:
                survival = np.zeros(response_count)
            lapse_mass = compute_lapse_mass(time, np.inf) / response_count
            return (1 - lapse) * survival + lapse * lapse_mass

        def evaluate_trials(values: Array) -> Array:
            late_mass = compute_survival(values, min(window.upper_limit, window.deadline))
            response_mass = compute_survival(values, window.lower_limit) - late_mass
            censored_mass = late_mass.sum(axis=1) * np.isfinite(window.deadline)
            # A censored trial has response -1, which indexes the last column.
            mass = np.column_stack([response_mass, censored_mass]).clip(_MIN_PROBABILITY)
            log_probability = np.log(mass / mass.sum(axis=1, keepdims=True))
            return log_probability[observed.cell, observed.response]

        return self._evaluate_batches(evaluate_trials, draw_indices, batch_size)


def map_trial_chunks[Result](
    function: Callable[[TrialChunk], Result],
    posterior: Posterior,
    observed: Observations,
    draw_count: int,
) -> list[Result]:
    """Apply `function` in parallel to consecutive chunks of `observed`, which is sorted by cell."""
    chunk_count = math.ceil(len(observed) * draw_count / _CHUNK_ELEMENT_COUNT)
    chunk_size = math.ceil(len(observed) / chunk_count)

    def evaluate_chunk(start: int) -> Result:
        trials = observed.take(slice(start, start + chunk_size))
        return function(TrialChunk(posterior, trials, start))

    _ = posterior.likelihood_factory  # Its levels are measured once, and not in every thread.
    return parallel_map(evaluate_chunk, range(0, len(observed), chunk_size))
