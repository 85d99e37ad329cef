"""The roundings of a star's thresholds to integer arm lengths, and their probabilities.

One uniform draw u rounds up each threshold whose fractional part exceeds u. So each interval
between consecutive fractional parts is one rounding, and its length is that rounding's probability.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.prw.star_arms import Star
from bayes_rt.utils.typing import Array


class Roundings(NamedTuple):
    """The roundings, from the longest arms to the shortest."""

    bounds: Array
    """[rounding + 1]: the limits of the intervals of u."""
    lengths: Array
    """[rounding, class]."""
    target_rows: Array
    """[rounding, class]: 2 * class, plus 1 if it is rounded up, or -1 if it is no target."""
    state_count: int
    """The largest sum of the lengths over the arms."""


@kernel
def build_roundings(star: Star, is_target: Array) -> Roundings:
    """List the roundings. `is_target` is [class]."""
    class_count = len(star.thresholds)
    bounds = np.zeros(class_count + 2)
    lengths = np.empty((class_count + 1, class_count), np.int64)
    target_rows = np.empty((class_count + 1, class_count), np.int64)
    rounding = 0
    while bounds[rounding] < 1:
        bounds[rounding + 1] = 1.0
        for arm_class in range(class_count):
            floor = int(star.thresholds[arm_class])
            fraction = star.thresholds[arm_class] - floor
            is_rounded_up = fraction > bounds[rounding]
            if is_rounded_up:
                bounds[rounding + 1] = min(bounds[rounding + 1], fraction)
            lengths[rounding, arm_class] = floor + is_rounded_up
            row = 2 * arm_class + is_rounded_up
            target_rows[rounding, arm_class] = row if is_target[arm_class] else -1
        rounding += 1
    state_count = 0
    for arm_class in range(class_count):
        arm_count = star.class_starts[arm_class + 1] - star.class_starts[arm_class]
        state_count += arm_count * lengths[0, arm_class]
    return Roundings(bounds[: rounding + 1], lengths, target_rows, state_count)


@inline
def build_roundings_vjp(
    star: Star, bounds: Array, grad_log_probabilities: Array, grad_thresholds: Array
) -> None:
    """Backpropagate through each rounding's log probability, adding to `grad_thresholds` [class].

    Thresholds with equal fractional parts split the derivative. An integer threshold gets none.
    """
    for rounding in range(1, len(bounds) - 1):
        bound = bounds[rounding]
        gradient = grad_log_probabilities[rounding - 1] / (bound - bounds[rounding - 1])
        gradient -= grad_log_probabilities[rounding] / (bounds[rounding + 1] - bound)
        tie_count = 0
        for arm_class, threshold in enumerate(star.thresholds):
            if threshold - int(threshold) == bound:
                tie_count += star.class_starts[arm_class + 1] - star.class_starts[arm_class]
        for arm_class, threshold in enumerate(star.thresholds):
            if threshold - int(threshold) == bound:
                grad_thresholds[arm_class] += gradient / tie_count
