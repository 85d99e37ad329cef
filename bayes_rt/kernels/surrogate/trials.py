"""The likelihood of RTs under the surrogate's mixtures, with the onset and lapses added.

A cell's values are one mixture for each response, and then `t0`, `t0_range` and `lapse`. Its `t0`
is the onset. Its `t0_range` is ignored, since the mixtures include that variability.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.closures import Reference, dereference
from bayes_rt.kernels.observation import LAPSE, T0
from bayes_rt.kernels.simd.elementary import (
    LOG_ZERO,
    fast_exp,
    load_until,
    log,
    mask_first_lanes,
    zeros,
)
from bayes_rt.kernels.simd.lanes import WIDTH, load, maximum, reduce_sum, store, where
from bayes_rt.kernels.surrogate.mixture import (
    COMPONENT_COUNT,
    LOG_SD,
    LOG_SQRT_2_PI,
    MEAN,
    MIXTURE_WIDTH,
    accumulate_gradient,
    add_gradient,
    allocate_workspace,
    compute_terms,
    prepare_workspace,
)
from bayes_rt.kernels.trial_likelihood import DENSITY_GRADIENT, NO_GRADIENT, exp_or_zero
from bayes_rt.utils.typing import Array

_MIN_TIME = 1e-12  # Keeps the logarithm finite in the lanes of impossible times.


class MixtureTrials(NamedTuple):
    """The data of `evaluate_mixture_trials`. The first three fields are those of `UnitTrials`."""

    groups: Array
    group_offsets: Array
    trial_offsets: Array
    rt: Array  # [trial], padded.
    log_lapse_density: Array  # [trial], padded.


@inline
def _compute_log(x: float) -> float:
    return math.log(x) if x > 0 else LOG_ZERO


@kernel
def evaluate_mixture_trials(
    reference: Reference[MixtureTrials],
    unit: int,
    values: Array,
    weights: Array,
    out: Array,
    gradient: Array,
    mode: int,
) -> None:
    """Evaluate one unit's trials. This is a kernel of `TRIAL_LIKELIHOOD`."""
    trials = dereference(reference)
    rt = trials.rt[trials.trial_offsets[unit] :]
    log_lapse_density = trials.log_lapse_density[trials.trial_offsets[unit] :]
    gradient[:] = 0.0
    workspace = allocate_workspace()
    lapse = np.nan
    log_lapse = 0.0
    log_non_lapse = 0.0
    for group in range(trials.group_offsets[unit], trials.group_offsets[unit + 1]):
        cell = trials.groups[group, 0]
        first_column = trials.groups[group, 1] * MIXTURE_WIDTH
        start = trials.groups[group, 2]
        stop = trials.groups[group, 3]
        if values[cell, LAPSE] != lapse:  # Consecutive groups usually have the same value.
            lapse = values[cell, LAPSE]
            log_lapse = _compute_log(lapse)
            log_non_lapse = _compute_log(1 - lapse)
        prepare_workspace(values, cell, first_column, workspace)
        grad_t0 = zeros()
        lapse_weight_sum = zeros()
        decision_weight_sum = zeros()
        for trial in range(start, stop, WIDTH):
            time = load_until(rt, trial, stop) - values[cell, T0]
            positive_time = maximum(time, _MIN_TIME)
            log_time = log(positive_time)
            log_factor = where(time > 0.0, log_non_lapse - log_time, LOG_ZERO)
            log_lapse_term = log_lapse + load(log_lapse_density, trial)
            log_scale, decision_term = compute_terms(
                values, cell, first_column, log_time, log_factor, log_lapse_term, workspace
            )
            lapse_term = fast_exp(log_lapse_term - log_scale)
            total = decision_term + lapse_term
            is_possible = log_scale > LOG_ZERO / 2
            store(out, trial, where(is_possible, log_scale + log(total), -np.inf))
            if mode == NO_GRADIENT:
                continue

            factor = exp_or_zero(log_scale) if mode == DENSITY_GRADIENT else 1.0 / total
            is_included = is_possible * mask_first_lanes(stop - trial)
            normaliser = where(is_included, load(weights, trial) * factor, 0.0)
            decision_normaliser = where(time > 0.0, normaliser, 0.0)
            decision_weight = where(is_included, decision_term * decision_normaliser, 0.0)
            grad_log_time = accumulate_gradient(decision_normaliser, workspace)
            grad_t0 += (decision_weight - grad_log_time) / positive_time
            lapse_weight_sum += where(is_included, lapse_term * normaliser, 0.0)
            decision_weight_sum += decision_weight
        if mode == NO_GRADIENT:
            continue
        add_gradient(workspace, gradient, cell, first_column)
        gradient[cell, T0] += reduce_sum(grad_t0)
        if lapse > 0:
            grad_lapse = lapse_weight_sum * (1 / lapse) - decision_weight_sum * (1 / (1 - lapse))
            gradient[cell, LAPSE] += reduce_sum(grad_lapse)


@kernel
def compute_mixture_survival(
    _reference: Reference[tuple[int]],
    row: Array,
    time: float,
    masses: Array,
    gradient: Array,
    _with_gradient: bool,
) -> float:
    """Sum the components' lognormal survival functions. This is a kernel of `INTEGRAL`."""
    gradient[:] = 0.0
    delay = time - row[T0]
    log_delay = _compute_log(delay)
    total = 0.0
    for response in range(len(masses)):
        masses[response] = 0.0
        for column in range(response * MIXTURE_WIDTH, response * MIXTURE_WIDTH + COMPONENT_COUNT):
            mass = math.exp(row[column])
            if delay > 0:
                inverse_sd = math.exp(-row[column + LOG_SD])
                z = (log_delay - row[column + MEAN]) * inverse_sd
                density = math.exp(row[column] - 0.5 * z * z - LOG_SQRT_2_PI)
                mass *= 0.5 * math.erfc(z * math.sqrt(0.5))
                gradient[0, column + MEAN] = density * inverse_sd
                gradient[0, column + LOG_SD] = density * z
                gradient[0, T0] += density * inverse_sd / delay
            gradient[0, column] = mass
            masses[response] += mass
        total += masses[response]
    return total
