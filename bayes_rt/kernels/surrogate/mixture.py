"""The lognormal mixture with which the surrogate likelihood represents one response's times.

For y = log(time), the joint density of y and the response is

    p(y) = sum over components k of weight_k * Normal(y | mean_k, sd_k),

where the weights sum to one over all components of all responses. A mixture is a row of
3 * `COMPONENT_COUNT` columns: the log weights, then the means, then the log SDs. A cell's
mixtures are consecutive in one row.
"""

import math

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.simd.elementary import (
    LOG_ZERO,
    exp,
    fast_exp,
    load_until,
    log,
    mask_first_lanes,
    zeros,
)
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    splat,
    store,
    where,
)
from bayes_rt.utils.typing import Array

COMPONENT_COUNT = 5
"""The components per response. The kernels require COMPONENT_COUNT <= WIDTH <= 3 times that."""
UNFINISHED_LOG_TIME = 5.5
"""The fixed mean of the last component, which represents unfinished trials: about 4 minutes."""
UNFINISHED_LOG_SD = 0.3
"""The fixed SD of that component's log time, small enough to exclude any observed RT."""

# The first column of each block of a mixture. The log weights start at column 0.
MEAN = COMPONENT_COUNT
LOG_SD = 2 * COMPONENT_COUNT
MIXTURE_WIDTH = 3 * COMPONENT_COUNT
# The log SDs are processed as the last full vector of a mixture, in which they start at this lane.
_LAST_VECTOR = MIXTURE_WIDTH - WIDTH
_SD_LANE = WIDTH - COMPONENT_COUNT

_OUTPUT_SCALE = 0.5  # Maps network outputs of order 1 to the range of the means and log SDs.
_MAX_SD_OUTPUT = 10.0  # Keeps the SD bounded where the network extrapolates.
_MIN_SD = 0.02  # Added to each SD, so that no component collapses onto a single time.
LOG_SQRT_2_PI = 0.5 * math.log(2 * math.pi)

# The rows of a workspace [row, lane]. The first `MIXTURE_WIDTH` accumulate a mixture's gradient.
_TERM = MIXTURE_WIDTH
_Z = _TERM + COMPONENT_COUNT
_INVERSE_SD = _Z + COMPONENT_COUNT


@inline
def transform_cell(rows: Array, cell: int, response_count: int) -> None:
    """Replace the network's unconstrained outputs at the start of `rows[cell]` by mixtures.

    The log weights are the log softmax over the cell's responses and components. With x for the
    output times `_OUTPUT_SCALE`, a mean is x and an SD is exp(x) + `_MIN_SD`.
    """
    is_weight = mask_first_lanes(COMPONENT_COUNT)
    first_columns = range(0, response_count * MIXTURE_WIDTH, MIXTURE_WIDTH)
    max_logits = splat(LOG_ZERO)
    for first in first_columns:
        max_logits = maximum(max_logits, where(is_weight, load(rows, (cell, first)), LOG_ZERO))
    max_logit = reduce_max(max_logits)
    weight_sum = zeros()
    for first in first_columns:
        weight_sum += is_weight * exp(load(rows, (cell, first)) - max_logit)
    log_normaliser = max_logit + math.log(reduce_sum(weight_sum))
    for first in first_columns:
        # The two vectors overlap in a mean, to which both give the same value.
        head = load(rows, (cell, first))
        tail = load(rows, (cell, first + _LAST_VECTOR))
        log_sd = log(exp(minimum(tail, _MAX_SD_OUTPUT) * _OUTPUT_SCALE) + _MIN_SD)
        head = where(is_weight, head - log_normaliser, head * _OUTPUT_SCALE)
        tail = where(mask_first_lanes(_SD_LANE), tail * _OUTPUT_SCALE, log_sd)
        store(rows, (cell, first), head)
        store(rows, (cell, first + _LAST_VECTOR), tail)
        rows[cell, first + MEAN + COMPONENT_COUNT - 1] = UNFINISHED_LOG_TIME
        rows[cell, first + LOG_SD + COMPONENT_COUNT - 1] = math.log(UNFINISHED_LOG_SD)


@inline
def _compute_inverse_sd(mixtures: Array, cell: int, first: int) -> Lanes:
    """Return 1 / SD of the mixture at the column `first`, in the lanes from `_SD_LANE` on."""
    return exp(0.0 - load(mixtures, (cell, first + _LAST_VECTOR)))


@inline
def transform_cell_vjp(mixtures: Array, gradient: Array, cell: int, response_count: int) -> None:
    """Replace the gradient with respect to a cell's `mixtures` by that for the outputs."""
    is_weight = mask_first_lanes(COMPONENT_COUNT)
    first_columns = range(0, response_count * MIXTURE_WIDTH, MIXTURE_WIDTH)
    grad_log_weights = zeros()
    for first in first_columns:
        grad_log_weights += where(is_weight, load(gradient, (cell, first)), 0.0)
    grad_normaliser = reduce_sum(grad_log_weights)
    for first in first_columns:
        head = load(gradient, (cell, first))
        tail = load(gradient, (cell, first + _LAST_VECTOR)) * _OUTPUT_SCALE
        weights = exp(load(mixtures, (cell, first)))
        sd_factor = 1.0 - _compute_inverse_sd(mixtures, cell, first) * _MIN_SD
        head = where(is_weight, head - weights * grad_normaliser, head * _OUTPUT_SCALE)
        tail = where(mask_first_lanes(_SD_LANE), tail, tail * sd_factor)
        store(gradient, (cell, first), head)
        store(gradient, (cell, first + _LAST_VECTOR), tail)
        # The last component's mean and SD are fixed.
        gradient[cell, first + MEAN + COMPONENT_COUNT - 1] = 0.0
        gradient[cell, first + LOG_SD + COMPONENT_COUNT - 1] = 0.0


@kernel
def transform_outputs(outputs: Array) -> Array:
    """Apply `transform_cell` to a copy of `outputs` [cell, response, column]."""
    cell_count, response_count, _ = outputs.shape
    mixtures = outputs.copy()
    rows = mixtures.reshape(cell_count, response_count * MIXTURE_WIDTH)
    for cell in range(cell_count):
        transform_cell(rows, cell, response_count)
    return mixtures


@kernel
def transform_outputs_vjp(mixtures: Array, grad_mixtures: Array) -> Array:
    """Compute the vector-Jacobian product of `transform_outputs`.

    Parameters
    ----------
    mixtures : [cell, response, column]
        The result of `transform_outputs`.
    grad_mixtures : [cell, response, column]
        The gradient with respect to `mixtures`.

    Returns
    -------
    grad_outputs : [cell, response * column]
        In float32, the precision of the network.
    """
    cell_count, response_count, _ = mixtures.shape
    shape = (cell_count, response_count * MIXTURE_WIDTH)
    rows = mixtures.reshape(shape)
    gradient = grad_mixtures.copy().reshape(shape)
    for cell in range(cell_count):
        transform_cell_vjp(rows, gradient, cell, response_count)
    return gradient.astype(np.float32)


@kernel
def allocate_workspace() -> Array:
    """Return the array that the functions below share while they evaluate one mixture."""
    return np.empty((_INVERSE_SD + 1, WIDTH))


@inline
def prepare_workspace(mixtures: Array, cell: int, first: int, workspace: Array) -> None:
    """Start the evaluation of the mixture at the column `first` of `mixtures[cell]`."""
    store(workspace, (_INVERSE_SD, 0), _compute_inverse_sd(mixtures, cell, first))
    for column in range(MIXTURE_WIDTH):
        store(workspace, (column, 0), 0.0)


@inline
def compute_terms(
    mixtures: Array,
    cell: int,
    first: int,
    log_time: Lanes,
    log_factor: Lanes,
    min_log_scale: Lanes,
    workspace: Array,
) -> tuple[Lanes, Lanes]:
    """Return a log scale of at least `min_log_scale`, and factor * p(y) / scale at y = `log_time`.

    The workspace receives each component's part of the second result.
    """
    log_scale = min_log_scale
    for k in range(COMPONENT_COUNT):
        z = (log_time - mixtures[cell, first + MEAN + k]) * workspace[_INVERSE_SD, _SD_LANE + k]
        log_height = mixtures[cell, first + k] - mixtures[cell, first + LOG_SD + k] - LOG_SQRT_2_PI
        log_term = log_factor + log_height - 0.5 * z * z
        store(workspace, (_TERM + k, 0), log_term)
        store(workspace, (_Z + k, 0), z)
        log_scale = maximum(log_scale, log_term)
    total = zeros()
    for k in range(COMPONENT_COUNT):
        term = fast_exp(load(workspace, (_TERM + k, 0)) - log_scale)
        store(workspace, (_TERM + k, 0), term)
        total += term
    return log_scale, total


@inline
def _accumulate(workspace: Array, row: int, term: Lanes) -> None:
    store(workspace, (row, 0), load(workspace, (row, 0)) + term)


@inline
def accumulate_gradient(weight: Lanes, workspace: Array) -> Lanes:
    """Accumulate the gradient of `weight` times the last result of `compute_terms`, at its scale.

    Returns the derivative with respect to y.
    """
    grad_log_time = zeros()
    for k in range(COMPONENT_COUNT):
        term = load(workspace, (_TERM + k, 0)) * weight
        z = load(workspace, (_Z + k, 0))
        grad_mean = term * z * workspace[_INVERSE_SD, _SD_LANE + k]
        _accumulate(workspace, k, term)
        if k < COMPONENT_COUNT - 1:  # The last component's mean and SD are fixed.
            _accumulate(workspace, MEAN + k, grad_mean)
            _accumulate(workspace, LOG_SD + k, term * (z * z - 1.0))
        grad_log_time -= grad_mean
    return grad_log_time


@inline
def add_gradient(workspace: Array, gradient: Array, cell: int, first: int) -> None:
    """Add the accumulated gradient to `gradient[cell]`, from the column `first` on."""
    for column in range(MIXTURE_WIDTH):
        gradient[cell, first + column] += reduce_sum(load(workspace, (column, 0)))


@kernel
def compute_training_gradient(mixtures: Array, offsets: Array, log_time: Array) -> Array:
    """Compute the gradient of the summed log p(y) of simulated trials with respect to `mixtures`.

    Parameters
    ----------
    mixtures : [point, response, column]
        The mixtures at each training point, that is, at each simulated parameter vector.
    offsets : [point, response_count + 1]
        The trials with response r are those from offsets[point, r] to offsets[point, r + 1].
    log_time : [trial]
        Padded by `WIDTH` elements.

    Returns
    -------
    gradient : [point, response, column]
    """
    point_count, response_count, _ = mixtures.shape
    rows = mixtures.reshape(point_count, response_count * MIXTURE_WIDTH)
    gradient = np.zeros(rows.shape)
    workspace = allocate_workspace()
    for point in range(point_count):
        for response in range(response_count):
            first = response * MIXTURE_WIDTH
            stop = offsets[point, response + 1]
            prepare_workspace(rows, point, first, workspace)
            for trial in range(offsets[point, response], stop, WIDTH):
                log_times = load_until(log_time, trial, stop)
                _, total = compute_terms(
                    rows, point, first, log_times, zeros(), splat(LOG_ZERO), workspace
                )
                accumulate_gradient(mask_first_lanes(stop - trial) / total, workspace)
            add_gradient(workspace, gradient, point, first)
    return gradient.reshape(mixtures.shape)
