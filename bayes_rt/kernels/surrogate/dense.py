"""The surrogate network's forward pass and input gradient, in float32, for a few rows at a time.

BLAS would pack the weights again in every call, which for a few rows costs as much as the product.
Here they are packed once, into *panels* of `PANEL_WIDTH` columns. A panel stays in the first-level
cache while it is applied to all rows, and a block of results stays in registers (Goto & van de
Geijn, 2008).
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.simd.lanes import WIDTH, load, store
from bayes_rt.kernels.surrogate.activation import compute_silu
from bayes_rt.utils.typing import Array

PANEL_WIDTH = 2 * WIDTH
"""The number of float32 lanes."""
ROW_MULTIPLE = 2
"""The number of rows of the activations must be a multiple of this, the smallest block."""

_CACHE_LINE_BYTES = 64


class PackedNetwork(NamedTuple):
    """Each layer's weights as [panel, input + 1, lane], with the bias in the last row."""

    forward: tuple[Array, ...]
    backward: tuple[Array, ...]  # Of the transposed weights, without a bias.
    width: int  # The largest number of units of any layer, in whole panels.


def _pack_panels(matrix: Array) -> Array:
    """Return `matrix` [row, column] as float32 [panel, row, lane], aligned to a cache line."""
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % PANEL_WIDTH)))
    panels = padded.reshape(len(matrix), -1, PANEL_WIDTH).transpose(1, 0, 2)
    buffer = np.empty(panels.size + PANEL_WIDTH, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    aligned = buffer[start : start + panels.size].reshape(panels.shape)
    aligned[:] = panels
    return aligned


def pack_network(layers: list[Array]) -> PackedNetwork:
    """Pack a copy of `layers`, each [input + 1, output] with the bias in its last row."""
    forward = tuple(map(_pack_panels, layers))
    backward = tuple(_pack_panels(np.pad(layer[:-1].T, ((0, 1), (0, 0)))) for layer in layers)
    return PackedNetwork(forward, backward, PANEL_WIDTH * max(map(len, forward + backward)))


@inline
def _multiply_block(
    inputs: Array, panels: Array, out: Array, panel: int, row: int, row_count: int
) -> None:
    """Apply one panel to 2, 4 or 6 rows. `row_count` must be a constant, which removes branches."""
    input_count = panels.shape[1] - 1
    sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = load(panels, (panel, input_count, 0))
    for index in range(input_count):
        weights = load(panels, (panel, index, 0))
        sum_0 += weights * inputs[row, index]
        sum_1 += weights * inputs[row + 1, index]
        if row_count > 2:
            sum_2 += weights * inputs[row + 2, index]
            sum_3 += weights * inputs[row + 3, index]
        if row_count > 4:
            sum_4 += weights * inputs[row + 4, index]
            sum_5 += weights * inputs[row + 5, index]
    column = panel * PANEL_WIDTH
    store(out, (row, column), sum_0)
    store(out, (row + 1, column), sum_1)
    if row_count > 2:
        store(out, (row + 2, column), sum_2)
        store(out, (row + 3, column), sum_3)
    if row_count > 4:
        store(out, (row + 4, column), sum_4)
        store(out, (row + 5, column), sum_5)


@kernel
def _apply_layer(inputs: Array, panels: Array, out: Array) -> None:
    """Write `inputs @ weights + bias` to the first columns of `out` [row, unit]."""
    for panel in range(len(panels)):
        row = 0
        while row < len(inputs):
            remaining_count = len(inputs) - row
            if remaining_count == 2:
                _multiply_block(inputs, panels, out, panel, row, 2)
                row += 2
            elif remaining_count in (4, 8):  # A block of 2 rows would wait for its own sums.
                _multiply_block(inputs, panels, out, panel, row, 4)
                row += 4
            else:
                _multiply_block(inputs, panels, out, panel, row, 6)
                row += 6


@inline
def run_network(network: PackedNetwork, activations: Array, derivatives: Array) -> None:
    """Map `activations[0]` to `activations[-1]`, both [row, unit].

    `activations` is [layer + 1, row, unit]. `derivatives` [layer, row, unit] receives the
    derivatives of each layer's inputs with respect to their arguments of SiLU.
    """
    layer_count = len(network.forward)
    for layer in range(layer_count):
        panels = network.forward[layer]
        outputs = activations[layer + 1]
        _apply_layer(activations[layer], panels, outputs)
        if layer + 1 == layer_count:
            break
        for row in range(len(outputs)):
            for unit in range(0, len(panels) * PANEL_WIDTH, PANEL_WIDTH):
                value, derivative = compute_silu(load(outputs, (row, unit)))
                store(outputs, (row, unit), value)
                store(derivatives, (layer + 1, row, unit), derivative)


@inline
def backpropagate(network: PackedNetwork, gradients: Array, derivatives: Array) -> None:
    """Map the outputs' gradient in `gradients[-1]` to the inputs' gradient in `gradients[0]`.

    The arrays have the shapes of those of `run_network`, which gives `derivatives`.
    """
    for layer in range(len(network.backward) - 1, -1, -1):
        panels = network.backward[layer]
        gradient = gradients[layer]
        _apply_layer(gradients[layer + 1], panels, gradient)
        if layer == 0:
            break
        for row in range(len(gradient)):
            for unit in range(0, len(panels) * PANEL_WIDTH, PANEL_WIDTH):
                product = load(gradient, (row, unit)) * load(derivatives, (layer, row, unit))
                store(gradient, (row, unit), product)
