"""The likelihood of observed RTs from the density of decision times, for every family.

With a decision time density f, a non-decision time t0 and a lapse probability p, a trial's
likelihood is

    p * lapse_density + (1 - p) * f(rt - t0).

`t0_range` replaces f by its mean over a window, and shares the helpers in this module.

A point is a time at which the density is evaluated. The groups (cell, response, start, stop) are in
ascending order, and every array over trials or points is padded by `WIDTH` elements.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.density_calls import BoundDensity, add_density_vjp, evaluate_density
from bayes_rt.kernels.simd.elementary import LOG_ZERO, exp, log, mask_first_lanes, zeros
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    load,
    maximum,
    minimum,
    reduce_sum,
    splat,
    store,
    where,
)
from bayes_rt.kernels.trial_likelihood import DENSITY_GRADIENT, NO_GRADIENT, exp_or_zero
from bayes_rt.utils.typing import Array

# The last three columns of an RT family's values.
T0 = -3
T0_RANGE = -2
LAPSE = -1

_MIN_RELATIVE_LOG_DENSITY = -100.0  # A decision this far below the lapse term gets the weight 0.


class Evaluation(NamedTuple):
    """The arguments of one evaluation. Those from `values` on are as in `TRIAL_LIKELIHOOD`."""

    groups: Array  # [group, 4], where start and stop index trials.
    rt: Array  # [trial]
    log_lapse_density: Array  # [trial]
    values: Array  # [cell, column]
    weights: Array  # [trial]
    out: Array  # [trial], which receives the log likelihood.
    gradient: Array  # [cell, column], to which the gradient is added.
    mode: int


@inline
def compute_log_likelihood(log_scale: Lanes, total: Lanes) -> Lanes:
    """Return the logarithm of the likelihood exp(`log_scale`) * `total`."""
    return where(log_scale > LOG_ZERO / 2, log_scale + log(total), -np.inf)


@inline
def compute_grad_total(
    evaluation: Evaluation, trial: int, stop: int, log_scale: Lanes, total: Lanes
) -> Lanes:
    """Differentiate the weighted sum of the mode with respect to `total`.

    The result is 0 for impossible trials, and in the lanes from `stop` on.
    """
    factor = exp_or_zero(log_scale) if evaluation.mode == DENSITY_GRADIENT else 1.0 / total
    is_included = (log_scale > LOG_ZERO / 2) * mask_first_lanes(stop - trial)
    return where(is_included, load(evaluation.weights, trial) * factor, 0.0)


@inline
def add_lapse_gradient(
    evaluation: Evaluation, cell: int, lapse_weight: Lanes, decision_weight: Lanes
) -> None:
    """Add the derivative for `lapse`, given those for the logarithms of the mixture's terms."""
    lapse = evaluation.values[cell, LAPSE]
    if lapse > 0:
        derivative = lapse_weight * (1 / lapse) - decision_weight * (1 / (1 - lapse))
        evaluation.gradient[cell, LAPSE] += reduce_sum(derivative)


@inline
def sum_weighted_derivatives(
    derivatives: Array, row: int, point_weights: Array, start: int, stop: int
) -> float:
    """Return a weighted sum over points. Those of weight 0 add nothing, even for inf or NaN."""
    total = zeros()
    for point in range(start, stop, WIDTH):
        weight = load(point_weights, point)
        total += where(weight, weight * load(derivatives, (row, point)), 0.0)
    return reduce_sum(total)


@kernel
def evaluate_constant_t0(density: BoundDensity, evaluation: Evaluation) -> None:
    """Evaluate the likelihood without `t0_range`, where each trial is one point."""
    groups = evaluation.groups
    values = evaluation.values
    gradient = evaluation.gradient
    with_gradient = evaluation.mode != NO_GRADIENT
    time_row = values.shape[1] + T0
    workspace = np.empty((time_row + 4, len(evaluation.rt)))
    time = workspace[0]
    log_density = workspace[1]
    point_weights = workspace[2]
    derivatives = workspace[3:]
    for group in range(len(groups)):
        t0 = values[groups[group, 0], T0]
        for trial in range(groups[group, 2], groups[group, 3], WIDTH):
            store(time, trial, maximum(load(evaluation.rt, trial) - t0, 0.0))
    evaluate_density(density.kernel, values, groups, time, log_density, derivatives, with_gradient)

    lapse = np.nan
    log_lapse = zeros()
    log_non_lapse = zeros()
    for group in range(len(groups)):
        cell = groups[group, 0]
        start = groups[group, 2]
        stop = groups[group, 3]
        if values[cell, LAPSE] != lapse:  # Consecutive groups usually have the same value.
            lapse = values[cell, LAPSE]
            log_lapse = log(splat(lapse))
            log_non_lapse = log(splat(1 - lapse))
        lapse_weight = zeros()
        decision_weight = zeros()
        for trial in range(start, stop, WIDTH):
            is_in_group = mask_first_lanes(stop - trial)
            log_decision_term = where(is_in_group, load(log_density, trial), 0.0) + log_non_lapse
            log_lapse_term = load(evaluation.log_lapse_density, trial) + log_lapse
            # Divided by the larger term, one term is 1 and the other is `ratio`.
            log_scale = maximum(log_lapse_term, log_decision_term)
            log_ratio = minimum(log_lapse_term, log_decision_term) - log_scale
            ratio = where(log_ratio > _MIN_RELATIVE_LOG_DENSITY, exp(log_ratio), 0.0)
            store(evaluation.out, trial, compute_log_likelihood(log_scale, ratio + 1.0))
            if with_gradient:
                grad_total = compute_grad_total(evaluation, trial, stop, log_scale, ratio + 1.0)
                is_lapse_larger = log_lapse_term > log_decision_term
                point_weight = where(is_lapse_larger, ratio, 1.0) * grad_total
                store(point_weights, trial, point_weight)
                decision_weight += point_weight
                lapse_weight += where(is_lapse_larger, 1.0, ratio) * grad_total
        if with_gradient:
            # The next group has not overwritten the zero weights after `stop` yet.
            for row in range(time_row + 1):
                total = sum_weighted_derivatives(derivatives, row, point_weights, start, stop)
                gradient[cell, row] += -total if row == time_row else total  # The column of t0.
            add_lapse_gradient(evaluation, cell, lapse_weight, decision_weight)
    if with_gradient:
        add_density_vjp(density.vjp, values, groups, time, log_density, point_weights, gradient)
