"""The surrogate likelihood of one unit: from its cells' values to features, mixtures and trials."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from bayes_rt.kernels import kernel
from bayes_rt.kernels.closures import Interface, Reference, dereference
from bayes_rt.kernels.interfaces import MATRIX, evaluate_unit_cells
from bayes_rt.kernels.interpreter import (
    TAPE_WIDTH,
    Program,
    count_outputs,
    count_registers,
    run_forward,
    run_reverse,
)
from bayes_rt.kernels.observation import LAPSE, T0, T0_RANGE
from bayes_rt.kernels.surrogate.dense import ROW_MULTIPLE, PackedNetwork, backpropagate, run_network
from bayes_rt.kernels.surrogate.mixture import MIXTURE_WIDTH, transform_cell, transform_cell_vjp
from bayes_rt.kernels.tails import get_row_onset
from bayes_rt.utils.typing import Array

TIMING_COLUMN_COUNT = -T0
"""The columns `t0`, `t0_range` and `lapse`, which follow a cell's mixtures."""

NETWORK_LIKELIHOOD = Interface(
    types.float64(types.int64, MATRIX, MATRIX, MATRIX, MATRIX, types.boolean)
)
"""`(unit, values, features, gradient, grad_features, with_gradient) -> log likelihood`.

This is `CELL_LIKELIHOOD` with `features` [cell, feature] as a second input. Of `gradient`, only the
last three columns are written, which the likelihood depends on directly.
"""
evaluate_network = NETWORK_LIKELIHOOD.call


class NetworkData(NamedTuple):
    """The data of `evaluate_network_unit`."""

    network: PackedNetwork
    feature_mean: Array
    feature_scale: Array
    response_count: int
    mixture_likelihood: Any  # A closure of `CELL_LIKELIHOOD`, as `surrogate.trials` describes.


@kernel
def evaluate_network_unit(
    reference: Reference[NetworkData],
    unit: int,
    values: Array,
    features: Array,
    gradient: Array,
    grad_features: Array,
    with_gradient: bool,
) -> float:
    """Evaluate the trials at the network's mixtures. This is a kernel of `NETWORK_LIKELIHOOD`."""
    network, feature_mean, feature_scale, response_count, likelihood = dereference(reference)
    cell_count, feature_count = features.shape
    output_count = response_count * MIXTURE_WIDTH
    row_count = cell_count + -cell_count % ROW_MULTIPLE
    layer_count = len(network.forward)
    workspace = np.empty((2 * layer_count + 1, row_count, network.width), np.float32)
    activations = workspace[: layer_count + 1]
    derivatives = workspace[layer_count + 1 :]
    mixture_workspace = np.empty((2, cell_count, output_count + TIMING_COLUMN_COUNT))
    mixtures = mixture_workspace[0]
    grad_mixtures = mixture_workspace[1]

    for row in range(row_count):
        cell = min(row, cell_count - 1)  # A row of padding repeats the last cell.
        for index in range(feature_count):
            centred = features[cell, index] - feature_mean[index]
            activations[0, row, index] = centred / feature_scale[index]
    run_network(network, activations, derivatives)
    for cell in range(cell_count):
        for column in range(output_count):
            mixtures[cell, column] = activations[layer_count, cell, column]
        transform_cell(mixtures, cell, response_count)
        mixtures[cell, T0] = get_row_onset(values[cell])
        mixtures[cell, T0_RANGE] = 0.0
        mixtures[cell, LAPSE] = values[cell, LAPSE]

    log_likelihood = evaluate_unit_cells(likelihood, unit, mixtures, grad_mixtures, with_gradient)
    if not with_gradient:
        return log_likelihood

    for cell in range(cell_count):
        gradient[cell, T0] = grad_mixtures[cell, T0]
        gradient[cell, T0_RANGE] = -grad_mixtures[cell, T0] / 2
        gradient[cell, LAPSE] = grad_mixtures[cell, LAPSE]
        transform_cell_vjp(mixtures, grad_mixtures, cell, response_count)
        for column in range(output_count):
            activations[layer_count, cell, column] = grad_mixtures[cell, column]
    backpropagate(network, activations, derivatives)
    for cell in range(cell_count):
        for index in range(feature_count):
            grad_features[cell, index] = activations[0, cell, index] / feature_scale[index]
    return log_likelihood


class TracedFeatures(NamedTuple):
    """The data of `evaluate_traced_unit`."""

    program: Program  # From one cell's values to its features.
    network_likelihood: Any  # A closure of `NETWORK_LIKELIHOOD`.


@kernel
def evaluate_traced_unit(
    reference: Reference[TracedFeatures],
    unit: int,
    values: Array,
    gradient: Array,
    with_gradient: bool,
) -> float:
    """Evaluate the network at interpreted features. This is a kernel of `CELL_LIKELIHOOD`."""
    program, likelihood = dereference(reference)
    cell_count, column_count = values.shape
    tapes = np.empty((cell_count, count_registers(program, 0), TAPE_WIDTH))
    workspace = np.empty((2, cell_count, count_outputs(program, 0)))
    features = workspace[0]
    grad_features = workspace[1]
    for cell in range(cell_count):
        row = values[cell]
        run_forward(program, 0, row, row, tapes[cell], features[cell])
    log_likelihood = evaluate_network(
        likelihood, unit, values, features, gradient, grad_features, with_gradient
    )
    if with_gradient:
        grad_row = np.empty(column_count)
        for cell in range(cell_count):
            run_reverse(program, 0, tapes[cell], grad_features[cell], grad_row)
            for column in range(column_count):
                is_timing = column >= column_count - TIMING_COLUMN_COUNT
                direct_term = gradient[cell, column] if is_timing else 0.0
                gradient[cell, column] = grad_row[column] + direct_term
    return log_likelihood


@kernel
def evaluate_single_cells(
    handle: int, values: Array, cells: Array, with_gradient: bool
) -> tuple[Array, Array]:
    """Return the log likelihood [cell] and its gradient, from a closure with a unit per cell."""
    log_likelihood = np.zeros(len(values))
    gradient = np.zeros(values.shape)
    for cell in cells:
        log_likelihood[cell] = evaluate_unit_cells(
            handle, cell, values[cell : cell + 1], gradient[cell : cell + 1], with_gradient
        )
    return log_likelihood, gradient
