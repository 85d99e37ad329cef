"""The probability that each of several independent counters has the largest count.

A count is negative binomial with mean m and variance m (1 + d), where d is the dispersion:

    P(0) = exp(-m log(1 + d) / d),    P(n + 1) = P(n) (m + d n) / ((1 + d) (n + 1)).

Ties are broken by a uniform variate u for each counter, so counter i wins with count n with
probability

    P_i(n) * integral over u in [0, 1] of the product over j != i of (P_j(< n) + u P_j(n)).

Derivatives are computed in forward mode, with one direction (tangent) in each SIMD lane.
"""

import math

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, load, store
from bayes_rt.utils.typing import Array

_MAX_COUNT = 2000  # Bounds the run time for extreme means.
_TAIL_TOLERANCE = 1e-12  # A counter's remaining probability below this is neglected.
_MIN_EXACT_DISPERSION = 1e-4  # Below this, a Taylor series avoids cancellation in log(1 + d) / d.

# Rows of `distribution` [row, counter] and `tangents` [row, counter, lane], at the current count n.
_EQUAL = 0  # P(count = n)
_BELOW = 1  # P(count < n)


@inline
def _accumulate(tangents: Array, index: tuple[int, int, int], term: Lanes) -> None:
    store(tangents, index, load(tangents, index) + term)


@inline
def _initialise_distribution(
    inputs: Array, input_tangents: Array, cell: int, distribution: Array, tangents: Array
) -> None:
    """Set `distribution` and `tangents` for the count 0."""
    counter_count = distribution.shape[1]
    dispersion = inputs[cell, counter_count]
    dispersion_tangent = load(input_tangents, (cell, counter_count, 0))
    # The ratio log(1 + d) / d and its derivative.
    if dispersion >= _MIN_EXACT_DISPERSION:
        ratio = math.log1p(dispersion) / dispersion
        grad_ratio = (1 / (1 + dispersion) - ratio) / dispersion
    else:
        ratio = 1 - dispersion / 2 + dispersion**2 / 3
        grad_ratio = dispersion / 1.5 - 0.5
    for counter in range(counter_count):
        mean = inputs[cell, counter]
        mean_tangent = load(input_tangents, (cell, counter, 0))
        zero_probability = math.exp(-mean * ratio)
        exponent_tangent = mean_tangent * ratio + dispersion_tangent * (mean * grad_ratio)
        distribution[_EQUAL, counter] = zero_probability
        distribution[_BELOW, counter] = 0.0
        store(tangents, (_EQUAL, counter, 0), exponent_tangent * -zero_probability)
        store(tangents, (_BELOW, counter, 0), 0.0)


@inline
def _advance_distribution(
    count: int,
    inputs: Array,
    input_tangents: Array,
    cell: int,
    distribution: Array,
    tangents: Array,
) -> None:
    """Update `distribution` and `tangents` from `count` to `count + 1`."""
    counter_count = distribution.shape[1]
    dispersion = inputs[cell, counter_count]
    dispersion_tangent = load(input_tangents, (cell, counter_count, 0))
    inverse_variance_ratio = 1 / (1 + dispersion)
    scale = inverse_variance_ratio / (count + 1)
    for counter in range(counter_count):
        probability = distribution[_EQUAL, counter]
        tangent = load(tangents, (_EQUAL, counter, 0))
        ratio = (inputs[cell, counter] + dispersion * count) * scale
        mean_tangent = load(input_tangents, (cell, counter, 0))
        grad_dispersion = count * scale - ratio * inverse_variance_ratio
        ratio_tangent = mean_tangent * scale + dispersion_tangent * grad_dispersion
        distribution[_BELOW, counter] += probability
        distribution[_EQUAL, counter] *= ratio
        _accumulate(tangents, (_BELOW, counter, 0), tangent)
        store(tangents, (_EQUAL, counter, 0), tangent * ratio + ratio_tangent * probability)


@inline
def _compute_integrand(
    counter: int, tie_breaker: float, distribution: Array, tangents: Array
) -> tuple[float, Lanes]:
    """Return P(`counter` has the current count and wins | u = `tie_breaker`), and its tangent."""
    probability = distribution[_EQUAL, counter]
    tangent = load(tangents, (_EQUAL, counter, 0))
    for other in range(distribution.shape[1]):
        if other != counter:
            factor = distribution[_BELOW, other] + tie_breaker * distribution[_EQUAL, other]
            below_tangent = load(tangents, (_BELOW, other, 0))
            factor_tangent = below_tangent + load(tangents, (_EQUAL, other, 0)) * tie_breaker
            tangent = tangent * factor + factor_tangent * probability
            probability = probability * factor
    return probability, tangent


@inline
def _has_tail(distribution: Array, counter: int) -> bool:
    """Return whether the probability of the current count or more is not negligible."""
    return distribution[_BELOW, counter] < 1 - _TAIL_TOLERANCE


@kernel
def compute_win_probabilities(
    inputs: Array, input_tangents: Array, nodes: Array, weights: Array
) -> tuple[Array, Array]:
    """Compute the probability that each counter wins with at least the minimum count.

    Parameters
    ----------
    inputs : [cell, counter_count + 2]
        Each counter's mean, then the dispersion, then the minimum count. A fractional minimum
        count is a mixture of the two adjacent integers.
    input_tangents : [cell, counter_count + 2, WIDTH]
        The directions in which to differentiate.
    nodes, weights : [node]
        A quadrature rule on [0, 1] for the tie breaker, exact to degree counter_count - 1.

    Returns
    -------
    probabilities : [cell, counter_count + 1]
        The last column is the probability that no counter reaches the minimum count.
    probability_tangents : [cell, counter_count + 1, WIDTH]
    """
    cell_count = len(inputs)
    counter_count = inputs.shape[1] - 2
    no_winner = counter_count  # The last column of the results.
    out = np.zeros((cell_count, counter_count + 1))
    out_tangents = np.zeros((cell_count, counter_count + 1, WIDTH))
    distribution = np.empty((2, counter_count))
    tangents = np.empty((2, counter_count, WIDTH))
    for cell in range(cell_count):
        _initialise_distribution(inputs, input_tangents, cell, distribution, tangents)
        for count in range(_MAX_COUNT):
            # `sufficiency` is the probability that `count` reaches the minimum count.
            margin = count + 1 - inputs[cell, -1]
            sufficiency = min(max(margin, 0.0), 1.0)
            grad_min_count = -1.0 if margin == sufficiency else 0.0
            min_count_tangent = load(input_tangents, (cell, counter_count + 1, 0))
            sufficiency_tangent = min_count_tangent * grad_min_count
            tail_count = 0
            for counter in range(counter_count):
                tail_count += _has_tail(distribution, counter)
            if tail_count < 2 and margin > 1:
                break
            for counter in range(counter_count):
                for node, weight in enumerate(weights):
                    term, tangent = _compute_integrand(counter, nodes[node], distribution, tangents)
                    win_tangent = (tangent * sufficiency + sufficiency_tangent * term) * weight
                    out[cell, counter] += term * weight * sufficiency
                    out[cell, no_winner] += term * weight * (1 - sufficiency)
                    _accumulate(out_tangents, (cell, counter, 0), win_tangent)
                    _accumulate(out_tangents, (cell, no_winner, 0), tangent * weight - win_tangent)
            _advance_distribution(count, inputs, input_tangents, cell, distribution, tangents)
        # The only counter that can reach a larger count wins whenever it does.
        for counter in range(counter_count):
            if _has_tail(distribution, counter):
                out[cell, counter] += 1 - distribution[_BELOW, counter]
                tail_tangent = 0.0 - load(tangents, (_BELOW, counter, 0))
                _accumulate(out_tangents, (cell, counter, 0), tail_tangent)
    return out, out_tangents
