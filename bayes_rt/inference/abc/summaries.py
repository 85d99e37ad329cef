"""The summary statistics that ABC compares: one for each coefficient of each subject.

The best summary is the posterior mean (Fearnhead and Prangle, 2012). It is computed here under an
*auxiliary likelihood*: the exact density or a surrogate (Drovandi, Pettitt and Lee, 2015). Data
that the model does not fit have the same posterior mean as some data that it can simulate, so ABC
finds the likelihood's optimum. With quantiles as summaries it would find another.

Let z[k] be the whitened draws of the auxiliary posterior, and r[k] the log likelihood of a
simulated data set minus that of the observed one. The summary is the exponential tilt b for which
the weights exp(r[k] - b @ z[k]) leave the mean of z at 0. So it is 0 for data with the observed
posterior mean. If r is linear in z, b is the difference of the two score vectors. Unlike a score,
it also applies where the observed posterior has several modes.

The same function is applied to the simulated and the observed trials. An error in the auxiliary
likelihood thus loses information, but does not bias ABC.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.abc.trial_grid import TrialGrid
from bayes_rt.inference.context import RunContext
from bayes_rt.likelihood.base import LikelihoodFactory
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

_MAX_DRAW_COUNT = 1000
_MIN_DRAW_COUNT = 200
_MAX_TABLE_SIZE = 100_000_000
"""Log densities at all draws and grid points, of 4 bytes each. A large design gets fewer draws."""
_MIN_LOG_DENSITY = -25.0
"""Replaces that of an impossible trial, such as one before `t0` in a model without lapses."""
_TRIALS_PER_JOB = 100_000
"""Trades a parallel job's overhead against its memory."""
_COUNTS_PER_BATCH = 20_000_000
"""Bounds the memory of the simulated counts, of 4 bytes each, that await their summaries."""
_MAX_BATCH_SIZE = 2000
"""In data sets. It bounds the memory of the weights [data set, draw]."""
_NONLINEAR_EXPONENT = 0.5
"""Tempers the nonlinear part of r. At 1, few draws have weight, and the summary is noisy."""
_MAX_NEWTON_ITERATIONS = 30
"""Most data sets need three. An unconverged tilt is still a valid summary."""
_MEAN_TOLERANCE = 0.01
"""In posterior SDs, for the norm of the weighted mean."""
_MIN_LOG_WEIGHT = -40.0
"""Relative to the largest. Smaller weights would be subnormal, and slow."""
_MIN_RELATIVE_SD = 1e-7
"""A direction in which the draws vary less is constant, and gets a summary of 0."""


def _whiten_draws(draws: Array) -> Array:
    """Return `draws` [draw, coefficient] on their principal axes, with means 0 and SDs 1."""
    left, singular_values, _ = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    is_varying = singular_values > _MIN_RELATIVE_SD * singular_values[0]
    return (math.sqrt(len(draws)) * left * is_varying).astype(np.float32)


def _normalise_weights(log_weights: Array) -> tuple[Array, Array]:
    """Return the weights [data set, draw] with sums of 1, and the logs of their former sums."""
    log_max = log_weights.max(axis=1, keepdims=True)
    weights = np.exp((log_weights - log_max).clip(_MIN_LOG_WEIGHT))
    total = weights.sum(axis=1, keepdims=True)
    return weights / total, (log_max + np.log(total))[:, 0]


def solve_tilts(log_ratios: Array, z: Array) -> Array:
    """Return the tilts [data set, coefficient], given r [data set, draw] and z [draw, coefficient].

    A tilt minimises the log of the weights' sum, which is convex. The minimiser is Newton's method
    with Levenberg-Marquardt damping.
    """
    draw_count, size = z.shape
    slopes = log_ratios @ z / draw_count
    residuals = _NONLINEAR_EXPONENT * (log_ratios - slopes @ z.T)
    outer_products = (z[:, :, None] * z[:, None]).reshape(draw_count, -1)
    tilts = np.zeros_like(slopes)
    damping = np.ones(len(tilts), z.dtype)
    weights, objective = _normalise_weights(residuals)
    means = weights @ z
    for _ in range(_MAX_NEWTON_ITERATIONS):
        norms = np.linalg.norm(means, axis=1)
        pending = np.flatnonzero(norms > _MEAN_TOLERANCE)
        if not len(pending):
            break
        mean = means[pending, :, None]
        hessian = (weights[pending] @ outer_products).reshape(-1, size, size) - mean * mean.mT
        hessian += (damping * norms)[pending, None, None] * np.eye(size, dtype=z.dtype)
        candidates = tilts[pending] + np.linalg.solve(hessian, mean)[..., 0]
        new_weights, new_objective = _normalise_weights(residuals[pending] - candidates @ z.T)
        is_improved = new_objective < objective[pending]
        damping[pending] *= np.where(is_improved, 0.5, 4)
        improved = pending[is_improved]
        tilts[improved] = candidates[is_improved]
        weights[improved] = new_weights[is_improved]
        objective[improved] = new_objective[is_improved]
        means[improved] = weights[improved] @ z
    return slopes + tilts / _NONLINEAR_EXPONENT


@dataclass(frozen=True)
class _SubjectTable:
    """What turns one subject's counts into summaries."""

    points: Array
    """The indices of the subject's grid points."""
    log_density: Array
    """[point, draw], less each point's mean."""
    z: Array
    """[draw, coefficient]."""

    def summarise_counts(self, count_differences: Array) -> Array:
        """Map simulated minus observed counts [data set, point of any subject] to summaries."""
        return solve_tilts(count_differences[:, self.points] @ self.log_density, self.z)


def _simulate_counts(
    problem: Problem, grid: TrialGrid, job: tuple[Array, np.random.Generator]
) -> Array:
    """Simulate one data set for each particle, and return its counts [particle, grid point]."""
    particles, rng = job
    observed = problem.deduplicated
    values = compute_cell_values(problem.hierarchy, problem.matrices, particles)
    rows = values[:, observed.cell].reshape(-1, values.shape[-1])
    rt, response = problem.family.simulate_observed_rows(
        rows, observed.response_count, problem.window, rng
    )
    shape = (len(particles), -1)
    return grid.count_trials(rt.reshape(shape), response.reshape(shape))


class Summaries:
    """The summaries of data sets that are simulated with a problem's design.

    Parameters
    ----------
    problem : Problem
        The model and its trials.
    likelihood_factory : LikelihoodFactory
        The auxiliary likelihood.
    draws : array, [draw, subject, coefficient]
        From the posterior under that likelihood.
    context : RunContext
        The threads and any executor.
    """

    def __init__(
        self,
        problem: Problem,
        likelihood_factory: LikelihoodFactory,
        draws: Array,
        context: RunContext,
    ) -> None:
        self._problem = problem
        self._context = context
        self._grid = TrialGrid(problem)
        observed = problem.deduplicated
        self._observed_counts = self._grid.count_trials(observed.rt[None], observed.response[None])

        draw_count = np.clip(_MAX_TABLE_SIZE // self._grid.size, _MIN_DRAW_COUNT, _MAX_DRAW_COUNT)
        draws = draws[np.linspace(0, len(draws) - 1, min(draw_count, len(draws))).astype(int)]
        log_density = self._tabulate_log_density(likelihood_factory, draws)
        point_subject = problem.matrices.cells.subject[self._grid.build_points().cell]
        self._tables = []
        for subject in range(draws.shape[1]):
            points = np.flatnonzero(point_subject == subject)
            table = log_density[:, points]
            table -= table.mean(axis=0)
            self._tables.append(_SubjectTable(points, table.T, _whiten_draws(draws[:, subject])))

    def _tabulate_log_density(self, likelihood_factory: LikelihoodFactory, draws: Array) -> Array:
        """Return the auxiliary log density [draw, grid point]."""
        problem = self._problem
        likelihood = problem.window.apply(likelihood_factory, self._grid.build_points())
        log_density = np.empty((len(draws), self._grid.size), np.float32)

        def tabulate_draw(index: int) -> None:
            values = compute_cell_values(problem.hierarchy, problem.matrices, draws[index])
            log_density[index] = np.fmax(likelihood.evaluate_trials(values), _MIN_LOG_DENSITY)

        self._context.map(tabulate_draw, range(len(draws)), stage_title="Tabulating the summaries")
        return log_density

    def simulate_differences(self, particles: Array, rng: np.random.Generator) -> Array:
        """Return the simulated minus the observed summaries [subject, particle, summary].

        `particles` is [particle, subject, coefficient].
        """
        context = self._context
        simulate = partial(_simulate_counts, self._problem, self._grid)
        batch_size = np.clip(_COUNTS_PER_BATCH // self._grid.size, 1, _MAX_BATCH_SIZE)
        block_size = max(_TRIALS_PER_JOB // len(self._problem.observed), 1)
        summaries = []
        for start in range(0, len(particles), batch_size):
            batch = particles[start : start + batch_size]
            blocks = np.split(batch, range(block_size, len(batch), block_size))
            counts = context.map(
                simulate,
                zip(blocks, rng.spawn(len(blocks)), strict=True),
                stage_title=f"Simulating data sets ({start + len(batch):,} of {len(particles):,})",
                use_executor=True,
            )
            differences = np.vstack(counts) - self._observed_counts
            summarise = partial(_SubjectTable.summarise_counts, count_differences=differences)
            summaries.append(context.map(summarise, self._tables))
        return np.concatenate(summaries, axis=1, dtype=float)
