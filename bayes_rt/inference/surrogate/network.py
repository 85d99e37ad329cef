"""A multilayer perceptron with SiLU activations, and its backpropagation."""

from itertools import pairwise

import numpy as np

from bayes_rt.kernels.surrogate.activation import apply_silu
from bayes_rt.utils.typing import Array

_HIDDEN_SIZES = (128, 128, 128)
"""Multiples of the SIMD width, as `apply_silu` requires. Saved fits depend on these sizes."""

type Tape = list[tuple[Array, Array]]
"""For each layer: its inputs [row, unit], and the derivatives of the activation that gave them."""


class Network:
    """A dense network whose `layers` are views of one flat vector of `weights`, by default 0."""

    def __init__(self, input_count: int, output_count: int, weights: Array | None = None) -> None:
        self._input_count = input_count
        self._output_count = output_count
        sizes = (input_count, *_HIDDEN_SIZES, output_count)
        self._layer_shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in pairwise(sizes)]
        self._layer_stops = np.prod(self._layer_shapes, axis=1).cumsum()
        self.weights = np.zeros(self._layer_stops[-1]) if weights is None else weights
        self.layers = self.split_layers(self.weights)

    def split_layers(self, flat: Array) -> list[Array]:
        """Return views [input + 1, output] of a vector like `weights`. The last row is the bias."""
        parts = np.split(flat, self._layer_stops[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._layer_shapes, strict=True)]

    def copy(self, dtype: type) -> Network:
        """Return a network with a copy of the weights in `dtype`."""
        return Network(self._input_count, self._output_count, self.weights.astype(dtype))

    def forward(self, inputs: Array) -> tuple[Array, Tape]:
        """Return the outputs [row, output] for `inputs` [row, input], and the gradients' tape."""
        activations = inputs
        tape = [(activations, np.ones_like(activations))]
        for layer in self.layers[:-1]:
            activations = activations @ layer[:-1]
            derivatives = apply_silu(activations, layer[-1])  # Adds the bias, and works in place.
            tape.append((activations, derivatives))
        output_layer = self.layers[-1]
        return activations @ output_layer[:-1] + output_layer[-1], tape

    def compute_weight_gradient(self, tape: Tape, grad_outputs: Array) -> Array:
        """Backpropagate `grad_outputs` [row, output] to `weights`, summing over the rows."""
        grad_weights = np.empty_like(self.weights)
        grad_layers = self.split_layers(grad_weights)
        gradient = grad_outputs
        for index in reversed(range(len(self.layers))):
            activations, derivatives = tape[index]
            np.matmul(activations.T, gradient, out=grad_layers[index][:-1])
            gradient.sum(axis=0, out=grad_layers[index][-1])
            gradient = (gradient @ self.layers[index][:-1].T) * derivatives
        return grad_weights
