"""Random streams. Each unit has its own, so that draws do not depend on the order of threads.

A stream is a uint64 array whose first word is the counter of SplitMix64 (Steele, Lea and Flood
2014).
"""

import math

import numpy as np

from bayes_rt.kernels.mcmc.compilation import inline
from bayes_rt.utils.typing import Array

STREAM_WORD_COUNT = 8
"""One cache line, so that threads do not write to the same one."""

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


@inline
def draw_uniform(stream: Array) -> float:
    """Return a uniform variate that is strictly between 0 and 1."""
    stream[0] += _INCREMENT
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    bits = bits ^ (bits >> np.uint64(31))
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def draw_normal(stream: Array) -> float:
    """Return a standard normal variate, by the transform of Box and Muller (1958)."""
    radius = math.sqrt(-2 * math.log(draw_uniform(stream)))
    return radius * math.cos(2 * math.pi * draw_uniform(stream))


@inline
def draw_index(stream: Array, log_weights: Array) -> int:
    """Return an index with a probability proportional to exp(`log_weights`), by Gumbel noise."""
    best_index = 0
    best_key = -math.inf
    for index in range(len(log_weights)):
        key = log_weights[index] - math.log(-math.log(draw_uniform(stream)))
        if key > best_key:
            best_index = index
            best_key = key
    return best_index


@inline
def accept_proposal(stream: Array, log_ratio: float) -> bool:
    """Accept with probability min(1, exp(`log_ratio`)), as in Hastings (1970). NaN is rejected."""
    return math.log(draw_uniform(stream)) < log_ratio


@inline
def compute_acceptance(log_ratio: float) -> float:
    """Return the probability with which `accept_proposal` accepts."""
    return 0.0 if math.isnan(log_ratio) else math.exp(min(log_ratio, 0.0))
