"""The simulator of every race model of Ratcliff and Starns (2013).

In each time step, a source accumulator i makes the increment

    dx_i = drift_i + noise * z - leak * x_i - inhibition * (sum over j != i of x_j),

where z is standard normal, and every other accumulator j changes by coupling[i, j] * dx_i. An
asynchronous race has one random source per step. In a synchronous race, all are sources.

Each of 16 float32 lanes simulates one trial, and is refilled when that trial ends. Every trial has
a separate random stream, so its result depends on neither its lane nor its thread.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.simd.generator import (
    STATE_WORD_COUNT,
    fill_normal,
    fill_uniform,
    load_state,
    store_state,
)
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    any_set,
    floor,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from bayes_rt.utils.typing import Array

# Columns of `settings` [trial, setting], and rows of `_Batch.settings` [setting, lane].
NOISE, LEAK, INHIBITION = range(3)
_SETTING_COUNT = 3

_LANE_COUNT = 2 * WIDTH
_UNREACHABLE = np.float32(1e30)  # A finite substitute for an infinite bound on the evidence.
_IDLE = -1  # The trial index of a lane that has no trial.
# Steps whose random numbers are drawn at once. A larger block amortises the check for finished
# lanes, but a finished lane is idle until the block ends. It must be even, for `fill_normal`.
_BLOCK_STEP_COUNT = 8


class _Rules(NamedTuple):
    """The properties that all trials have in common."""

    coupling: Array  # [source, accumulator]
    is_uniform_coupling: bool  # Whether all off-diagonal entries are equal, which saves a loop.
    min_evidence: np.float32  # 0 if the race has a floor. Only such races leak or inhibit.
    is_relative_threshold: bool
    is_synchronous: bool
    max_step_count: int


class _Batch(NamedTuple):
    """The state of the trials that occupy the lanes."""

    evidence: Array  # [accumulator, lane]
    drift: Array  # [accumulator, lane]
    threshold: Array  # [accumulator, lane]
    settings: Array  # [setting, lane]
    generator_state: Array  # [word, lane]
    step_count: Array  # [lane]
    overshoot: Array  # [lane], from `_compute_overshoot`.


@inline
def _compute_decay(batch: _Batch, evidence: Lanes, total_evidence: Lanes) -> Lanes:
    """Return the loss through leak and inhibition of an accumulator that has this `evidence`."""
    leak = load(batch.settings, (LEAK, 0))
    inhibition = load(batch.settings, (INHIBITION, 0))
    return leak * evidence + inhibition * (total_evidence - evidence)


@inline
def _step_asynchronously(
    batch: _Batch, rules: _Rules, uniform: Lanes, normal: Lanes, is_running: Lanes
) -> None:
    """Advance the running lanes by one step, in which `uniform` selects the source."""
    accumulator_count = len(batch.evidence)
    zero = splat(np.float32(0))
    source = minimum(floor(uniform * accumulator_count), accumulator_count - 1)
    source_drift = zero
    for i in range(accumulator_count):
        source_drift = where(source == i, load(batch.drift, (i, 0)), source_drift)
    increment = source_drift + normal * load(batch.settings, (NOISE, 0))
    if rules.min_evidence == 0:
        source_evidence = zero
        total_evidence = zero
        for i in range(accumulator_count):
            source_evidence = where(source == i, load(batch.evidence, (i, 0)), source_evidence)
            total_evidence += load(batch.evidence, (i, 0))
        increment -= _compute_decay(batch, source_evidence, total_evidence)
    increment *= is_running
    for i in range(accumulator_count):
        weight = where(source == i, 1.0, rules.coupling[0, 1])
        if not rules.is_uniform_coupling:
            for j in range(accumulator_count):
                weight = where(source == j, rules.coupling[j, i], weight)
        evidence = load(batch.evidence, (i, 0)) + weight * increment
        store(batch.evidence, (i, 0), maximum(evidence, rules.min_evidence))


@inline
def _step_synchronously(batch: _Batch, rules: _Rules, increments: Array, is_running: Lanes) -> None:
    """Advance the running lanes by one step, in which every accumulator is a source.

    `increments` [accumulator, lane] holds standard normal variates on entry, and is overwritten.
    """
    accumulator_count = len(batch.evidence)
    total_evidence = splat(np.float32(0))
    total_increment = splat(np.float32(0))
    if rules.min_evidence == 0:
        for i in range(accumulator_count):
            total_evidence += load(batch.evidence, (i, 0))
    for i in range(accumulator_count):
        drift = load(batch.drift, (i, 0))
        increment = drift + load(increments, (i, 0)) * load(batch.settings, (NOISE, 0))
        if rules.min_evidence == 0:
            increment -= _compute_decay(batch, load(batch.evidence, (i, 0)), total_evidence)
        store(increments, (i, 0), increment)
        total_increment += increment
    for i in range(accumulator_count):
        change = load(increments, (i, 0))
        if rules.is_uniform_coupling:
            change += (total_increment - change) * rules.coupling[0, 1]
        else:
            for j in range(accumulator_count):
                change += load(increments, (j, 0)) * (rules.coupling[j, i] * (j != i))
        evidence = load(batch.evidence, (i, 0)) + change * is_running
        store(batch.evidence, (i, 0), maximum(evidence, rules.min_evidence))


@inline
def _compute_overshoot(batch: _Batch, rules: _Rules) -> Lanes:
    """Return the amount by which the stopping rule is exceeded, which is negative until it is."""
    largest = splat(-_UNREACHABLE)
    if rules.is_relative_threshold:
        second_largest = largest
        for i in range(len(batch.evidence)):
            evidence = load(batch.evidence, (i, 0))
            second_largest = maximum(second_largest, minimum(largest, evidence))
            largest = maximum(largest, evidence)
        return largest - second_largest - load(batch.threshold, (0, 0))
    for i in range(len(batch.evidence)):
        largest = maximum(largest, load(batch.evidence, (i, 0)) - load(batch.threshold, (i, 0)))
    return largest


@inline
def _run_until_lane_finishes(batch: _Batch, rules: _Rules, uniforms: Array, normals: Array) -> None:
    """Simulate blocks of steps until a trial ends. The two arrays are buffers for one block."""
    accumulator_count = len(batch.evidence)
    generator_state = load_state(batch.generator_state)
    step_count = load(batch.step_count, 0)
    overshoot = load(batch.overshoot, 0)
    is_running = splat(np.float32(1))
    while not any_set(is_running == 0.0):
        generator_state = fill_uniform(uniforms, generator_state)
        generator_state = fill_normal(normals, generator_state)
        for step in range(_BLOCK_STEP_COUNT):
            if rules.is_synchronous:
                _step_synchronously(batch, rules, normals[step * accumulator_count :], is_running)
            else:
                uniform = load(uniforms, (step, 0))
                normal = load(normals, (step, 0))
                _step_asynchronously(batch, rules, uniform, normal, is_running)
            step_count += is_running
            overshoot = _compute_overshoot(batch, rules)
            is_running = maximum(overshoot, step_count - rules.max_step_count) < 0.0
    store(batch.overshoot, 0, overshoot)
    store(batch.step_count, 0, step_count)
    store_state(batch.generator_state, generator_state)


@inline
def _find_response(batch: _Batch, lane: int) -> int:
    """Return the accumulator that is furthest above its threshold, or -1 for an unfinished race."""
    winner = 0
    for i in range(len(batch.evidence)):
        margin = batch.evidence[i, lane] - batch.threshold[i, lane]
        if margin > batch.evidence[winner, lane] - batch.threshold[winner, lane]:
            winner = i
    return winner if batch.overshoot[lane] >= 0 else -1


@inline
def _is_uniform_off_diagonal(matrix: Array) -> bool:
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            if row != column and matrix[row, column] != matrix[0, 1]:
                return False
    return True


@kernel
def _allocate_batch(accumulator_count: int) -> _Batch:
    """Return a batch in which every lane counts as finished."""
    return _Batch(
        evidence=np.zeros((accumulator_count, _LANE_COUNT), np.float32),
        drift=np.zeros((accumulator_count, _LANE_COUNT), np.float32),
        threshold=np.zeros((accumulator_count, _LANE_COUNT), np.float32),
        settings=np.zeros((_SETTING_COUNT, _LANE_COUNT), np.float32),
        generator_state=np.ones((STATE_WORD_COUNT, _LANE_COUNT), np.uint32),
        step_count=np.zeros(_LANE_COUNT, np.float32),
        overshoot=np.zeros(_LANE_COUNT, np.float32),
    )


@kernel
def simulate_races(
    drifts: Array,
    thresholds: Array,
    settings: Array,
    seeds: Array,
    coupling: Array,
    has_floor: bool,
    is_relative_threshold: bool,
    is_synchronous: bool,
    max_step_count: int,
    step_counts: Array,
    responses: Array,
    final_evidence: Array,
) -> None:
    """Simulate one race per trial from zero evidence, and write the last three arrays.

    Parameters
    ----------
    drifts, thresholds : [trial, accumulator]
    settings : [trial, 3]
        The columns `NOISE`, `LEAK` and `INHIBITION`. The last two apply only with `has_floor`.
    seeds : [trial, 4]
        The nonzero uint32 words that initialise each trial's generator.
    coupling : [source, accumulator]
        The change of each accumulator per unit of the source's increment, with a unit diagonal.
    has_floor : bool
        Whether the evidence is clipped at zero.
    is_relative_threshold : bool
        Whether the threshold applies to the difference between the two largest accumulators.
    is_synchronous : bool
        Whether every accumulator is a source in every step.
    max_step_count : int
        The number of steps after which a trial is abandoned.
    step_counts : [trial]
    responses : [trial]
        Receives the index of the winner, or -1 for an abandoned trial.
    final_evidence : [trial, accumulator]
    """
    trial_count, accumulator_count = drifts.shape
    rules = _Rules(
        coupling=coupling,
        is_uniform_coupling=_is_uniform_off_diagonal(coupling),
        min_evidence=np.float32(0) if has_floor else -_UNREACHABLE,
        is_relative_threshold=is_relative_threshold,
        is_synchronous=is_synchronous,
        max_step_count=max_step_count,
    )
    batch = _allocate_batch(accumulator_count)
    source_count = accumulator_count if is_synchronous else 1
    uniforms = np.empty((0 if is_synchronous else _BLOCK_STEP_COUNT, _LANE_COUNT), np.float32)
    normals = np.empty((_BLOCK_STEP_COUNT * source_count, _LANE_COUNT), np.float32)
    lane_trials = np.full(_LANE_COUNT, _IDLE)
    started_count = 0
    finished_count = 0
    while True:
        for lane in range(_LANE_COUNT):
            if batch.overshoot[lane] < 0 and batch.step_count[lane] < max_step_count:
                continue
            trial = lane_trials[lane]
            if trial != _IDLE:
                step_counts[trial] = batch.step_count[lane]
                responses[trial] = _find_response(batch, lane)
                for i in range(accumulator_count):
                    final_evidence[trial, i] = batch.evidence[i, lane]
                finished_count += 1
            # Refill the lane. An idle lane repeats the last trial with an unreachable threshold.
            is_idle = started_count == trial_count
            trial = min(started_count, trial_count - 1)
            started_count = trial + 1
            lane_trials[lane] = _IDLE if is_idle else trial
            for i in range(accumulator_count):
                batch.evidence[i, lane] = 0
                batch.drift[i, lane] = drifts[trial, i]
                batch.threshold[i, lane] = _UNREACHABLE if is_idle else thresholds[trial, i]
            for setting in range(_SETTING_COUNT):
                batch.settings[setting, lane] = settings[trial, setting]
            for word in range(STATE_WORD_COUNT):
                batch.generator_state[word, lane] = seeds[trial, word]
            batch.step_count[lane] = 0
        if finished_count == trial_count:
            return
        _run_until_lane_finishes(batch, rules, uniforms, normals)
