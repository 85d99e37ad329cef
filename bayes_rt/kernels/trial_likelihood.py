"""The interface of the compiled likelihoods of RTs by trial, and its sum over a unit's trials."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.closures import Interface, Reference, dereference
from bayes_rt.kernels.interfaces import MATRIX, VECTOR
from bayes_rt.kernels.simd.elementary import exp, mask_first_lanes, zeros
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, load, reduce_sum, where
from bayes_rt.utils.typing import Array

# The modes, which select the function whose gradient is computed.
NO_GRADIENT = 0
LOG_GRADIENT = 1  # The weighted sum of the trials' log likelihoods.
DENSITY_GRADIENT = 2  # The weighted sum of their likelihoods: an integral, if trials are nodes.

TRIAL_LIKELIHOOD = Interface(types.none(types.int64, MATRIX, VECTOR, VECTOR, MATRIX, types.int64))
"""`(unit, values, weights, log_likelihood, gradient, mode) -> None`.

`values` and `gradient` are [cell of the unit, column]. `weights` and `log_likelihood` are [trial of
the unit], sorted by cell, response and RT, and padded by `WIDTH`. The unweighted `log_likelihood`
is overwritten, and so is `gradient`, whose contents are undefined in the mode `NO_GRADIENT`.
"""
evaluate_unit_trials = TRIAL_LIKELIHOOD.call

_MIN_LOG_DENSITY = -600.0  # Where `exp` clips its argument.


@inline
def exp_or_zero(log_density: Lanes) -> Lanes:
    """Return the density, or zero where it is too small for `exp`."""
    return where(log_density > _MIN_LOG_DENSITY, exp(log_density), 0.0)


@kernel
def call_trial_likelihood(
    handle: int, values: Array, weights: Array, out: Array, gradient: Array, mode: int
) -> None:
    """Call a closure of `TRIAL_LIKELIHOOD` from Python, for its first unit."""
    evaluate_unit_trials(handle, 0, values, weights, out, gradient, mode)


class WeightedTrials(NamedTuple):
    """The data of `sum_unit_trials`."""

    likelihood: Any  # A closure of `TRIAL_LIKELIHOOD`.
    trial_offsets: Array  # [unit + 1]
    weights: Array  # [trial], padded.


@kernel
def sum_unit_trials(
    reference: Reference[WeightedTrials],
    unit: int,
    values: Array,
    gradient: Array,
    with_gradient: bool,
) -> float:
    """Return the weighted log likelihood of a unit. This is a kernel of `CELL_LIKELIHOOD`."""
    trials = dereference(reference)
    start = trials.trial_offsets[unit]
    trial_count = trials.trial_offsets[unit + 1] - start
    weights = trials.weights[start : start + trial_count + WIDTH]
    log_likelihood = np.empty(trial_count + WIDTH)
    mode = LOG_GRADIENT if with_gradient else NO_GRADIENT
    evaluate_unit_trials(trials.likelihood, unit, values, weights, log_likelihood, gradient, mode)
    total = zeros()
    for trial in range(0, trial_count, WIDTH):
        term = load(weights, trial) * load(log_likelihood, trial)
        total += where(mask_first_lanes(trial_count - trial), term, 0.0)
    return reduce_sum(total)
