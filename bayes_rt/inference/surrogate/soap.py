"""The SOAP optimiser (Vyas et al., 2024): Adam in the eigenbasis of Shampoo's preconditioner.

For a layer's gradient G, the bases L and R are the eigenvectors of moving averages of G G' and
G' G. Adam's elementwise update is computed for L' G R, and rotated back. Plain Adam needs about
eight times as many steps to train the surrogate to the same accuracy.
"""

import numpy as np

from bayes_rt.utils.typing import Array

_FIRST_MOMENT_DECAY = 0.9
"""Adam's beta_1."""
_SECOND_MOMENT_DECAY = 0.99
"""Adam's beta_2, and the decay of the preconditioner. It is short because training is short."""
_EPSILON = 1e-8
"""Adam's guard against division by zero."""
_BASIS_UPDATE_INTERVAL = 25
"""In steps. It trades the cost of the eigendecompositions against outdated bases."""
_EARLY_BASIS_UPDATE_STEPS = (1, 2, 4, 8, 16)
"""The preconditioner changes fastest at the start."""


class SoapOptimiser:
    """The optimiser of one matrix of `weights`, which it updates in place."""

    def __init__(self, weights: Array) -> None:
        self._weights = weights
        self._step_count = 0
        self._first_moment = np.zeros_like(weights)
        self._rotated_second_moment = np.zeros_like(weights)
        self._preconditioners = [np.zeros((size, size), weights.dtype) for size in weights.shape]
        self._bases: list[Array] = []

    def step(self, gradient: Array, learning_rate: float) -> None:
        """Take one step that increases the objective."""
        self._step_count += 1
        count = self._step_count
        for average, factor in zip(self._preconditioners, (gradient, gradient.T), strict=True):
            average += (1 - _SECOND_MOMENT_DECAY) * (factor @ factor.T - average)
        if count % _BASIS_UPDATE_INTERVAL == 0 or count in _EARLY_BASIS_UPDATE_STEPS:
            self._bases = [np.linalg.eigh(average)[1] for average in self._preconditioners]
        left, right = self._bases

        self._first_moment += (1 - _FIRST_MOMENT_DECAY) * (gradient - self._first_moment)
        second_moment = self._rotated_second_moment
        rotated_gradient = left.T @ gradient @ right
        second_moment += (1 - _SECOND_MOMENT_DECAY) * (rotated_gradient**2 - second_moment)
        rotated_step = left.T @ self._first_moment @ right / (np.sqrt(second_moment) + _EPSILON)
        correction = (1 - _SECOND_MOMENT_DECAY**count) ** 0.5 / (1 - _FIRST_MOMENT_DECAY**count)
        self._weights += learning_rate * correction * (left @ rotated_step @ right.T)
