"""Run a chain's transitions in order, and record its draws."""

from typing import NamedTuple

from bayes_rt.kernels import kernel
from bayes_rt.kernels.closures import Closure, Reference, dereference
from bayes_rt.kernels.mcmc.compilation import internal_kernel
from bayes_rt.kernels.mcmc.level import DIVERGENCE_COUNT, LEAPFROG_COUNT, Level
from bayes_rt.kernels.mcmc.linalg import copy_array
from bayes_rt.kernels.mcmc.streams import draw_uniform
from bayes_rt.kernels.mcmc.team import (
    IS_CANCELLED,
    SWEEP_COUNT,
    add_atomic,
    load_atomic,
    run_loop,
    run_task,
)
from bayes_rt.utils.typing import Array

# The columns of `Repetition.statistics`, and of `Recording.statistics`.
PROPOSAL_COUNT, ACCEPTANCE_SUM = range(2)
DRAW_STATISTIC_COUNT = 3
LOG_LIKELIHOOD, MEAN_LEAPFROG_COUNT, HAS_DIVERGED = range(DRAW_STATISTIC_COUNT)


class Repetition(NamedTuple):
    """The data of `repeat_task`. A row is a unit, or the only row of a transition of the level."""

    transition: Closure
    repeat_counts: Array  # [row]: the expected number of calls in a sweep.
    streams: Array  # [row, word]
    statistics: Array  # [row, column]


@internal_kernel
def repeat_task(reference: Reference[Repetition], row: int) -> float:
    """Apply a transition to one row as often as a sweep should, rounding that number randomly."""
    transition, repeat_counts, streams, statistics = dereference(reference)
    repeat_count = int(repeat_counts[row] + draw_uniform(streams[row]))
    acceptance_sum = 0.0
    for _ in range(repeat_count):
        acceptance_sum += run_task(transition, row)
    statistics[row, PROPOSAL_COUNT] += repeat_count
    statistics[row, ACCEPTANCE_SUM] += acceptance_sum
    return acceptance_sum


class Recording(NamedTuple):
    """The data of `record_task`."""

    level: Level
    coefficients: Array  # [draw, unit, coefficient]
    group: Array  # [draw, entry]
    statistics: Array  # [draw, column]
    divergence_counts: Array  # [unit]


@internal_kernel
def record_task(reference: Reference[Recording], draw: int) -> float:
    """Store the level's current values as one draw, and reset its counts of NUTS events."""
    level, coefficients, group, statistics, divergence_counts = dereference(reference)
    copy_array(level.current.coefficients, coefficients[draw])
    copy_array(level.current.group, group[draw])
    for column in range(statistics.shape[1]):
        statistics[draw, column] = 0.0
    for unit in range(len(level.counters)):
        counters = level.counters[unit]
        statistics[draw, LOG_LIKELIHOOD] += level.current.log_likelihood[unit]
        statistics[draw, MEAN_LEAPFROG_COUNT] += counters[LEAPFROG_COUNT] / len(level.counters)
        if counters[DIVERGENCE_COUNT]:
            statistics[draw, HAS_DIVERGED] = 1.0
            divergence_counts[unit] += 1
        counters[LEAPFROG_COUNT] = 0
        counters[DIVERGENCE_COUNT] = 0
    return statistics[draw, LOG_LIKELIHOOD]


@kernel
def run_steps(team: Array, steps: Array) -> None:
    """Run the task of each row (handle, index count) of `steps`, for all of its indices."""
    for step in range(len(steps)):
        if steps[step, 1] == 1:  # A transition of the level runs loops itself.
            run_task(steps[step, 0], 0)
        else:
            run_loop(team, steps[step, 0], steps[step, 1])


@kernel
def run_sweeps(team: Array, steps: Array, recorders: Array, sweep_count: int) -> None:
    """Run `steps` and then the `recorders` [level], `sweep_count` times or until cancelled."""
    for draw in range(sweep_count):
        if load_atomic(team, IS_CANCELLED):
            raise InterruptedError
        run_steps(team, steps)
        for recorder in recorders:
            run_task(recorder, draw)
        add_atomic(team, SWEEP_COUNT, 1)
