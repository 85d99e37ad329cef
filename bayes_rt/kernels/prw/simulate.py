"""An exact simulator of the Poisson random walk, for any number of responses."""

import numpy as np

from bayes_rt.kernels import kernel
from bayes_rt.kernels.prw.encoding import invert_encoding_clock
from bayes_rt.utils.typing import Array

MAX_COUNTS = 60_000
"""Bounds a trial's run time, which is exponential in the threshold if all arms drift inward."""


@kernel
def simulate_walks(
    proportions: Array,
    arm_lengths: Array,
    start_arms: Array,
    start_depths: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Simulate each trial's sequence of counts until the walk reaches the end of an arm.

    Parameters
    ----------
    proportions : [trial, arm]
        The probability that a count belongs to each response.
    arm_lengths : [trial, arm]
        Integer thresholds.
    start_arms, start_depths : [trial]
        The initial state. Depth 0 is the centre.
    rng
        Provides one uniform draw per count.

    Returns
    -------
    counts : [trial]
        The number of counts in each walk.
    responses : [trial]
        The arm on which each walk ended, or -1 if it had not ended after `MAX_COUNTS`.
    """
    trial_count, arm_count = proportions.shape
    counts = np.zeros(trial_count, np.int64)
    responses = np.empty(trial_count, np.int64)
    for trial in range(trial_count):
        arm = start_arms[trial]
        depth = start_depths[trial]
        while depth < arm_lengths[trial, arm] and counts[trial] < MAX_COUNTS:
            uniform = rng.random()
            if depth == 0:
                arm = 0
                while arm < arm_count - 1 and uniform >= proportions[trial, arm]:
                    uniform -= proportions[trial, arm]
                    arm += 1
                depth = 1
            else:
                depth += 1 if uniform < proportions[trial, arm] else -1
            counts[trial] += 1
        responses[trial] = arm if depth >= arm_lengths[trial, arm] else -1
    return counts, responses


@kernel
def convert_clock_to_time(clock: Array, encoding_rate: Array) -> Array:
    """Invert the encoding clock for each trial. All arrays are [trial]."""
    time = np.empty_like(clock)
    for trial in range(len(clock)):
        time[trial] = invert_encoding_clock(clock[trial], encoding_rate[trial])
    return time
