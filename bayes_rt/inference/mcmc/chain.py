"""One Markov chain in compiled form: its arrays, and the closures that a sweep calls."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_rt.inference.approximation.build import Approximation
from bayes_rt.inference.mcmc.level import LevelValues, allocate_level, load_level
from bayes_rt.inference.mcmc.transitions.base import Transition
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.population import Population
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.mcmc import sweep
from bayes_rt.kernels.mcmc.level import EVALUATION_COUNT, Level, refresh_task
from bayes_rt.kernels.mcmc.team import TASK, TEAM_FIELD_COUNT
from bayes_rt.utils.typing import Array

MAX_BATCH_SIZE = 50
"""Sweeps between checkpoints."""

# A whole cache line, so that threads do not write to the same one.
_STATISTIC_COLUMN_COUNT = 8


class LevelSampler(NamedTuple):
    """All that the chains share of one level."""

    target: Target
    approximation: Approximation
    transitions: list[Transition]


class LevelBatch(NamedTuple):
    """One chain's results on one level. Checkpoints pickle this class by name."""

    coefficients: Array
    """[draw, unit, coefficient]."""
    group: Array
    """[draw, entry]."""
    draw_statistics: Array
    """[draw, column], as in `sweep.Recording`."""
    transition_statistics: list[Array]
    """[row, column] for each transition, as in `sweep.Repetition`."""
    divergence_counts: Array
    """[unit]."""
    evaluation_count: int
    """Of one unit's likelihood."""


class _BoundLevel:
    """One chain's arrays and closures for one level."""

    def __init__(self, sampler: LevelSampler, level: Level, refreshes_likelihood: bool) -> None:
        self.sampler = sampler
        self.level = level
        unit_count = len(level.log_ratios)
        self.refresh_step = (TASK.bind(refresh_task, level), unit_count)
        self.steps = [self.refresh_step] if refreshes_likelihood else []
        self._statistics = []
        for transition in sampler.transitions:
            row_count = len(transition.repeat_counts)
            statistics = np.zeros((row_count, _STATISTIC_COLUMN_COUNT))
            self._statistics.append(statistics)
            if transition.repeat_counts.any():
                closure = transition.bind(level, sampler.approximation)
                streams = level.streams[:-1] if row_count > 1 else level.streams[-1:]
                repetition = sweep.Repetition(
                    closure, transition.repeat_counts, streams, statistics
                )
                self.steps.append((TASK.bind(sweep.repeat_task, repetition), row_count))
        self._recording = sweep.Recording(
            level,
            coefficients=np.zeros((MAX_BATCH_SIZE, *level.gradient.shape)),
            group=np.zeros((MAX_BATCH_SIZE, len(level.current.group))),
            statistics=np.zeros((MAX_BATCH_SIZE, sweep.DRAW_STATISTIC_COUNT)),
            divergence_counts=np.zeros(unit_count, np.int64),
        )
        self.recorder = TASK.bind(sweep.record_task, self._recording)

    def load(self, state: LevelValues, population: Population, rng: np.random.Generator) -> None:
        load_level(self.level, state.coefficients, state.group, population, rng)
        for counts in (*self._statistics, self._recording.divergence_counts):
            counts[:] = 0

    def collect(self, sweep_count: int) -> LevelBatch:
        recording = self._recording
        return LevelBatch(
            coefficients=recording.coefficients[:sweep_count].copy(),
            group=recording.group[:sweep_count].copy(),
            draw_statistics=recording.statistics[:sweep_count].copy(),
            transition_statistics=[
                array[:, : sweep.ACCEPTANCE_SUM + 1].copy() for array in self._statistics
            ],
            divergence_counts=recording.divergence_counts.copy(),
            evaluation_count=int(self.level.counters[:, EVALUATION_COUNT].sum()),
        )


def _stack_steps(steps: Sequence[tuple[Closure, int]]) -> Array:
    return np.array([(closure.handle, count) for closure, count in steps], np.int64).reshape(-1, 2)


class Chain:
    """A chain on the subjects and then any items. It keeps no state between batches.

    `team` is its row of the array through which other threads help it.
    """

    def __init__(self, samplers: Sequence[LevelSampler], team: Array) -> None:
        self._team = team
        is_crossed = len(samplers) > 1
        poolings = [sampler.target.pooling for sampler in samplers]
        coefficients = [
            np.zeros((pooling.subject_count, len(pooling.coefficients))) for pooling in poolings
        ]
        crossed = coefficients[::-1] if is_crossed else [np.zeros((0, 0))]
        levels = [
            allocate_level(sampler.target, team, coefficients[index], crossed[index])
            for index, sampler in enumerate(samplers)
        ]
        if is_crossed:
            levels[0] = levels[0]._replace(crossed_precision=levels[1].current.population.precision)
        # Each level's transitions change the other's likelihood.
        self._levels = [
            _BoundLevel(sampler, level, refreshes_likelihood=is_crossed)
            for sampler, level in zip(samplers, levels, strict=True)
        ]
        self._steps = _stack_steps([step for level in self._levels for step in level.steps])
        self._recorders = np.array([level.recorder.handle for level in self._levels])

    def run_batch(
        self, states: Sequence[LevelValues], rng: np.random.Generator, sweep_count: int
    ) -> list[LevelBatch]:
        """Run at most `MAX_BATCH_SIZE` sweeps from the `states` of all levels."""
        for level, state in zip(self._levels, states, strict=True):
            level.load(state, level.sampler.target.hyperparameters.get_population(state.group), rng)
        sweep.run_steps(self._team, _stack_steps([self._levels[0].refresh_step]))
        sweep.run_sweeps(self._team, self._steps, self._recorders, sweep_count)
        return [level.collect(sweep_count) for level in self._levels]


def move_given_population(
    target: Target,
    approximation: Approximation,
    transition: Transition,
    population: Population,
    particles: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Apply a transition of the subjects to each of `particles` [particle, subject, coefficient].

    Returns the new particles, their log likelihoods, and the transition's summed statistics.
    """
    team = np.zeros(TEAM_FIELD_COUNT, np.int64)
    level = allocate_level(target, team, np.zeros(particles.shape[1:]), target.crossed_coefficients)
    bound = _BoundLevel(
        LevelSampler(target, approximation, [transition]), level, refreshes_likelihood=True
    )
    moved = np.empty(particles.shape)
    log_likelihood = np.empty(particles.shape[:2])
    statistics = []
    for index, particle in enumerate(particles):
        bound.load(LevelValues(particle, level.current.group), population, rng)
        sweep.run_steps(team, _stack_steps(bound.steps))
        moved[index] = level.current.coefficients
        log_likelihood[index] = level.current.log_likelihood
        statistics += bound.collect(0).transition_statistics
    return moved, log_likelihood, np.sum(statistics, axis=0)
