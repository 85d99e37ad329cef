"""Simulate the surrogate's training data: many trials at each of many parameter values."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_rt.families.base import Family
from bayes_rt.inference.context import RunContext
from bayes_rt.kernels.observation import LAPSE, T0, T0_RANGE
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.kernels.surrogate.mixture import UNFINISHED_LOG_SD, UNFINISHED_LOG_TIME
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

_TRIALS_PER_JOB = 32_768
"""Trades a parallel job's overhead against its memory."""
_SORT_KEY_STRIDE = 64.0
"""Over twice any absolute log time, so that log time + stride * response sorts by both."""
_MIN_TIME = 1e-6
"""In seconds. It keeps logarithms finite."""


@dataclass(frozen=True)
class SimulatedTrials:
    """Trials without lapses. A *point* is one row of parameter values."""

    values: Array
    """[point, value]."""
    bounds: Array
    """[point, response + 1]: the start and stop of each response's trials in `log_time`."""
    log_time: Array
    """Log time since the onset, sorted by point, response and time, then one vector of padding."""


def _simulate_block(
    family: Family,
    response_count: int,
    trials_per_point: int,
    job: tuple[Array, np.random.SeedSequence],
) -> tuple[Array, Array]:
    """Return the sorted log times, and their counts [point, response]."""
    values, seed = job
    rng = np.random.default_rng(seed)
    point_count = len(values)
    values = values.copy()
    values[:, T0] = values[:, T0_RANGE] / 2  # Puts the onset at 0.
    values[:, LAPSE] = 0
    rows = values.T.repeat(trials_per_point, axis=1).T  # Column-major, as simulators read them.
    time, response = family.simulate_rows(rows, response_count, rng)
    log_time = np.log(time.clip(_MIN_TIME, np.exp(UNFINISHED_LOG_TIME)))

    # Trials without a response are drawn from the mixture's fixed last component.
    unfinished = np.flatnonzero(response < 0)
    log_time[unfinished] = rng.normal(UNFINISHED_LOG_TIME, UNFINISHED_LOG_SD, len(unfinished))
    response[unfinished] = rng.integers(response_count, size=len(unfinished))

    response = response.reshape(point_count, trials_per_point)
    keys = np.sort(log_time.reshape(response.shape) + _SORT_KEY_STRIDE * response, axis=1).ravel()
    sorted_log_time = keys - _SORT_KEY_STRIDE * np.rint(keys / _SORT_KEY_STRIDE)
    group = (response + response_count * np.arange(point_count)[:, None]).ravel()
    counts = np.bincount(group, minlength=point_count * response_count)
    return sorted_log_time, counts.reshape(point_count, response_count)


def simulate_trials(
    problem: Problem, values: Array, trials_per_point: int, seed: int, context: RunContext
) -> SimulatedTrials:
    """Simulate at each row of `values`, in parallel. The result is independent of the cores."""
    points_per_job = max(_TRIALS_PER_JOB // trials_per_point, 1)
    blocks = np.split(values, range(points_per_job, len(values), points_per_job))
    results = context.map(
        partial(_simulate_block, problem.family, problem.observed.response_count, trials_per_point),
        zip(blocks, np.random.SeedSequence(seed).spawn(len(blocks)), strict=True),
        stage_title=f"Simulating {len(values) * trials_per_point / 1e6:.1f} million trials",
        use_executor=True,
    )
    log_times, counts = zip(*results, strict=True)
    bounds = np.pad(np.vstack(counts), ((0, 0), (1, 0))).cumsum(axis=1)
    bounds += trials_per_point * np.arange(len(values))[:, None]
    return SimulatedTrials(values, bounds, np.concatenate([*log_times, np.zeros(WIDTH)]))
