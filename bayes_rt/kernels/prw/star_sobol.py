"""A quasi-Monte Carlo rule for the proportions of many independent gamma rates.

A product rule grows exponentially with the number of arms, and this rule does not. Each rate is a
smooth function of its shape a and of one coordinate of a Sobol sequence, so the result can be
differentiated. With d = a - 1/3 and a standard normal z, the rate is proportional to d v, where

    v = (1 + z / sqrt(9 d))^3.

Marsaglia and Tsang (2000) accept that value with the probability exp(z^2 / 2 + d (1 - v + log v)),
which is nearly 1. Here it is the point's weight. As in their method, a small shape is raised
by 1, and the rate is multiplied by a uniform variate to the power 1 / a.
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtri

from bayes_rt.kernels import inline
from bayes_rt.kernels.prw.star_arms import Star
from bayes_rt.kernels.prw.star_quadrature import GRAD_LOG_PROPORTION, PROPORTION, SHAPE_SCORE
from bayes_rt.kernels.simd.elementary import LOG_ZERO, exp, log1p, zeros
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, load, maximum, reduce_sum, splat, store, where
from bayes_rt.utils.typing import Array

# Rows of the variates [vector, arm, row, lane].
_NORMAL = 0
_LOG_UNIFORM = 1

# Rows of the derivatives [arm, row, lane] with respect to each arm's rate.
_GRAD_LOG_RATE = 0
_GRAD_LOG_WEIGHT = 1

_MIN_ARM_COUNT = 5  # With fewer arms, a product rule is more accurate at any size.
# A smaller shape is raised by 1. The density jumps there by the rule's error, so this limit is not
# a round number, at which a user might differentiate it.
_MIN_DIRECT_SHAPE = 0.937
_MIN_SHAPE = 1e-12  # Keeps 1 / shape^2 finite. Such an arm has no proportion at any point.
_MIN_CUBE_ROOT = 1e-9  # Of v. A smaller or negative value has a weight of 0.


@cache
def build_variates(arm_count: int, point_count: int) -> Array:
    """Return the variates [vector, arm, row, lane] of `point_count` points, a power of 2.

    They are empty if there are so few arms that a product rule is always better.
    """
    if arm_count < _MIN_ARM_COUNT:
        return np.empty((0, arm_count, 2, WIDTH))
    from scipy.stats import qmc  # It takes half a second to import.

    # The scrambling is fixed, so that the density is a deterministic function.
    uniforms = qmc.Sobol(2 * arm_count, rng=0).random(point_count)
    # The centre of each stratum makes every margin symmetric, and avoids 0.
    uniforms = (np.floor(uniforms * point_count) + 0.5) / point_count
    variates = np.stack([ndtri(uniforms[:, :arm_count]), np.log(uniforms[:, arm_count:])], axis=2)
    return np.ascontiguousarray(variates.reshape(-1, WIDTH, arm_count, 2).transpose(0, 2, 3, 1))


@inline
def fill_points(
    star: Star, variates: Array, vector: int, points: Array, derivatives: Array
) -> Lanes:
    """Fill `points` [row, arm, lane] at one vector of `variates`, and return its weights.

    The weights are not normalised. `derivatives` [arm, row, lane] is filled for `fill_points_vjp`.
    """
    log_weight = zeros()
    max_log_rate = splat(LOG_ZERO)
    for arm in range(len(star.rates)):
        shape = max(star.rates[arm] / star.rate_scale, _MIN_SHAPE)
        is_boosted = shape < _MIN_DIRECT_SHAPE
        d = shape + is_boosted - 1 / 3
        z = load(variates, (vector, arm, _NORMAL, 0))
        y = maximum(z * (1 / math.sqrt(9 * d)), _MIN_CUBE_ROOT - 1)
        log_v = 3.0 * log1p(y)
        v_minus_1 = y * (3.0 + y * (3.0 + y))
        log_weight += 0.5 * z * z + (log_v - v_minus_1) * d
        log_rate = log_v + math.log(d)
        elasticity = -1.5 * y / (1.0 + y)  # The derivative of log v with respect to log d.
        grad_log_rate = (1.0 + elasticity) * (1 / d)
        if is_boosted:
            log_boost = load(variates, (vector, arm, _LOG_UNIFORM, 0)) * (1 / shape)
            log_rate += log_boost
            grad_log_rate -= log_boost * (1 / shape)
        grad_log_weight = log_v - v_minus_1 - v_minus_1 * elasticity
        store(derivatives, (arm, _GRAD_LOG_RATE, 0), grad_log_rate * (1 / star.rate_scale))
        store(derivatives, (arm, _GRAD_LOG_WEIGHT, 0), grad_log_weight * (1 / star.rate_scale))
        store(points, (SHAPE_SCORE, arm, 0), log_rate)
        max_log_rate = maximum(max_log_rate, log_rate)
        log_weight = where(y > _MIN_CUBE_ROOT - 1, log_weight, LOG_ZERO)
    total = zeros()
    for arm in range(len(star.rates)):
        rate = exp(load(points, (SHAPE_SCORE, arm, 0)) - max_log_rate)
        store(points, (PROPORTION, arm, 0), rate)
        total += rate
    inverse_total = 1.0 / total
    for arm in range(len(star.rates)):
        store(points, (PROPORTION, arm, 0), load(points, (PROPORTION, arm, 0)) * inverse_total)
    return where(log_weight > LOG_ZERO / 2, exp(log_weight), 0.0)


@inline
def fill_points_vjp(
    points: Array, derivatives: Array, grad_log_weight: Lanes, grad_rates: Array
) -> None:
    """Backpropagate the row `GRAD_LOG_PROPORTION` of `points`, adding to `grad_rates` [arm]."""
    grad_log_total = zeros()
    for arm in range(len(derivatives)):
        grad_log_total -= load(points, (GRAD_LOG_PROPORTION, arm, 0))
    for arm in range(len(derivatives)):
        grad_log_rate = load(points, (GRAD_LOG_PROPORTION, arm, 0))
        grad_log_rate += grad_log_total * load(points, (PROPORTION, arm, 0))
        gradient = grad_log_rate * load(derivatives, (arm, _GRAD_LOG_RATE, 0))
        gradient += grad_log_weight * load(derivatives, (arm, _GRAD_LOG_WEIGHT, 0))
        grad_rates[arm] += reduce_sum(gradient)
