"""Distributions of the two-choice walk's start, with their derivatives.

A state is its distance from the target's boundary. A walk whose thresholds sum to `width` starts
at a distance from 1 to `width - 1`.
"""

import math

from bayes_rt.kernels import inline, kernel
from bayes_rt.utils.typing import Array

# Columns of a start distribution [distance, column].
PROBABILITY = 0
GRAD_TARGET_SHAPE = 1
GRAD_RIVAL_SHAPE = 2
GRAD_START_RANGE = GRAD_TARGET_SHAPE  # The two start models are mutually exclusive.
COLUMN_COUNT = 3

# The shapes for which the recurrence, which needs no logarithm, is accurate at every width. It
# loses a smaller shape when adding integers to it, and a larger one can underflow its first term.
_MIN_RECURRENCE_SHAPE = 1e-4
_MAX_RECURRENCE_SHAPE = 1e4


@inline
def _fill_by_recurrence(width: int, target_shape: float, rival_shape: float, out: Array) -> None:
    """Compute each beta-binomial probability from the previous one."""
    step_count = width - 2
    probability = 1.0
    grad_log_target = 0.0
    grad_log_rival = 0.0
    for step in range(step_count):
        inverse_total = 1 / (target_shape + rival_shape + step)
        probability *= (target_shape + step) * inverse_total
        grad_log_target += 1 / (target_shape + step) - inverse_total
        grad_log_rival -= inverse_total
    for step in range(step_count + 1):
        out[step + 1, PROBABILITY] = probability
        out[step + 1, GRAD_TARGET_SHAPE] = probability * grad_log_target
        out[step + 1, GRAD_RIVAL_SHAPE] = probability * grad_log_rival
        if step < step_count:
            inverse_target = 1 / (target_shape + step_count - step - 1)
            probability *= (step_count - step) / (step + 1) * (rival_shape + step) * inverse_target
            grad_log_target -= inverse_target
            grad_log_rival += 1 / (rival_shape + step)


@inline
def _compute_log_rising(shape: float, order: int) -> tuple[float, float]:
    """Return the log of the rising factorial (shape)_order, and its derivative."""
    log_product = 0.0
    grad_log_product = 0.0
    for step in range(order):
        log_product += math.log(shape + step)
        grad_log_product += 1 / (shape + step)
    return log_product, grad_log_product


@inline
def _fill_in_log_space(width: int, target_shape: float, rival_shape: float, out: Array) -> None:
    """Compute each beta-binomial probability separately, for any positive finite shapes."""
    step_count = width - 2
    min_shape = min(target_shape, rival_shape)
    max_shape = max(target_shape, rival_shape)
    log_total = 0.0
    grad_log_total = 0.0
    for step in range(step_count):  # The sum of the shapes can overflow, so it is never formed.
        ratio = min_shape / (max_shape + step)
        log_total += math.log(max_shape + step) + math.log1p(ratio)
        grad_log_total += 1 / (max_shape + step) / (1 + ratio)
    log_binomial = 0.0
    for step in range(step_count + 1):
        if step > 0:
            log_binomial += math.log((step_count - step + 1) / step)
        log_target, grad_log_target = _compute_log_rising(target_shape, step_count - step)
        log_rival, grad_log_rival = _compute_log_rising(rival_shape, step)
        probability = math.exp(log_binomial + log_target + log_rival - log_total)
        out[step + 1, PROBABILITY] = probability
        out[step + 1, GRAD_TARGET_SHAPE] = probability * (grad_log_target - grad_log_total)
        out[step + 1, GRAD_RIVAL_SHAPE] = probability * (grad_log_rival - grad_log_total)


@kernel
def fill_beta_binomial_start(
    width: int, target_shape: float, rival_shape: float, out: Array
) -> None:
    """Fill `out` [distance, column] for a beta-binomial start.

    With m = width - 2, a = target_shape, b = rival_shape and (x)_k the rising factorial,

        P(distance = 1 + j) = C(m, j) (a)_{m-j} (b)_j / (a + b)_m.
    """
    if (
        min(target_shape, rival_shape) >= _MIN_RECURRENCE_SHAPE
        and max(target_shape, rival_shape) <= _MAX_RECURRENCE_SHAPE
    ):
        _fill_by_recurrence(width, target_shape, rival_shape, out)
    else:
        _fill_in_log_space(width, target_shape, rival_shape, out)


@kernel
def fill_uniform_start(width: int, centre: int, start_range: float, out: Array) -> None:
    """Fill `out` [distance, column] for a uniform start, rounded to the nearest interior state.

    With F the CDF of a uniform distribution of width `start_range` around `centre`,
    P(distance = d) = F(d + 1/2) - F(d - 1/2). The outermost states also receive the tails.
    """
    previous_cdf = 0.0
    previous_grad_cdf = 0.0
    for distance in range(1, width):
        upper_edge = distance + 0.5 - centre
        if distance == width - 1 or upper_edge >= start_range / 2:
            cdf = 1.0
            grad_cdf = 0.0
        elif upper_edge <= -start_range / 2:
            cdf = 0.0
            grad_cdf = 0.0
        else:
            cdf = 0.5 + upper_edge / start_range
            grad_cdf = -upper_edge / start_range**2
        out[distance, PROBABILITY] = cdf - previous_cdf
        out[distance, GRAD_START_RANGE] = grad_cdf - previous_grad_cdf
        out[distance, GRAD_RIVAL_SHAPE] = 0.0
        previous_cdf = cdf
        previous_grad_cdf = grad_cdf
