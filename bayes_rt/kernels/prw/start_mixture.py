"""The joint distribution of the two-choice walk's width and start.

One uniform draw u rounds up each threshold whose fractional part exceeds u. That gives a mixture
of up to three *components*, each with an integer width and a distribution of starts.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.prw import start_distribution
from bayes_rt.kernels.prw.path_tables import MAX_THRESHOLD, ROUNDING_COUNT
from bayes_rt.utils.typing import Array

# Columns of the extents [component, column]. Distances are from the first response's boundary.
WALK_WIDTH = 0
MIN_DISTANCE = 1
MAX_DISTANCE = 2


class Walk(NamedTuple):
    """The parameters that the mixture depends on."""

    first_threshold: float
    second_threshold: float
    first_shape: float
    """The first shape of the beta-binomial start, or 0 for the uniform start."""
    second_shape: float
    start_range: float


class Mixture(NamedTuple):
    """The components that have a positive probability, in the first elements of each array."""

    extents: Array
    """[component, column]: the width, and the range of the starts that are possible."""
    threshold_scores: Array
    """[component, threshold]: the derivatives of the component's log probability."""
    starts: Array
    """[component, distance, column]: the start distribution times the component's probability."""


@kernel
def allocate_mixture() -> Mixture:
    """Allocate a mixture for any supported thresholds."""
    return Mixture(
        np.empty((ROUNDING_COUNT, MAX_DISTANCE + 1), np.int64),
        np.empty((ROUNDING_COUNT, 2)),
        np.empty((ROUNDING_COUNT, 2 * MAX_THRESHOLD, start_distribution.COLUMN_COUNT)),
    )


@inline
def compute_max_width(walk: Walk) -> int:
    """Return the width of the widest component."""
    return math.ceil(walk.first_threshold) + math.ceil(walk.second_threshold)


@inline
def _compute_rounding_probability(
    first_fraction: float, second_fraction: float, rounded_up_count: int
) -> tuple[float, float, float]:
    """Return the probability that so many thresholds are rounded up, and its two derivatives."""
    # The derivative of the larger fraction with respect to the first. A tie splits it equally.
    grad_max = 0.5
    if first_fraction != second_fraction:
        grad_max = 1.0 if first_fraction > second_fraction else 0.0
    if rounded_up_count == 0:
        return 1 - max(first_fraction, second_fraction), -grad_max, grad_max - 1
    if rounded_up_count == 1:
        return abs(first_fraction - second_fraction), 2 * grad_max - 1, 1 - 2 * grad_max
    return min(first_fraction, second_fraction), 1 - grad_max, grad_max


@inline
def _weight_starts(width: int, probability: float, starts: Array, extent: Array) -> None:
    """Multiply `starts` [distance, column] by `probability`, and fill `extent` [column]."""
    min_distance = width
    max_distance = 0
    for distance in range(1, width):
        for column in range(start_distribution.COLUMN_COUNT):
            starts[distance, column] *= probability
        if starts[distance, start_distribution.PROBABILITY] > 0.0:
            min_distance = min(min_distance, distance)
            max_distance = distance
    extent[WALK_WIDTH] = width
    extent[MIN_DISTANCE] = min_distance
    extent[MAX_DISTANCE] = max_distance


@inline
def fill_mixture(walk: Walk, mixture: Mixture) -> int:
    """Fill `mixture`, and return its number of components."""
    first_floor = int(walk.first_threshold)
    second_floor = int(walk.second_threshold)
    first_fraction = walk.first_threshold - first_floor
    second_fraction = walk.second_threshold - second_floor
    component = 0
    for rounded_up_count in range(ROUNDING_COUNT):
        probability, grad_first, grad_second = _compute_rounding_probability(
            first_fraction, second_fraction, rounded_up_count
        )
        if probability == 0.0:
            continue
        # The density is not differentiable at an integer threshold. The derivative is set to 0.
        mixture.threshold_scores[component, 0] = (first_fraction > 0) * grad_first / probability
        mixture.threshold_scores[component, 1] = (second_fraction > 0) * grad_second / probability
        width = first_floor + second_floor + rounded_up_count
        starts = mixture.starts[component]
        if walk.first_shape > 0.0:
            start_distribution.fill_beta_binomial_start(
                width, walk.first_shape, walk.second_shape, starts
            )
        else:
            is_first_rounded_up = rounded_up_count + (first_fraction > second_fraction) >= 2
            centre = first_floor + int(is_first_rounded_up)
            start_distribution.fill_uniform_start(width, centre, walk.start_range, starts)
        _weight_starts(width, probability, starts, mixture.extents[component])
        component += 1
    return component
