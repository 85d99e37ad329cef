"""The operations that differ between evaluating a hierarchy in NumPy and in PyTensor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayes_rt.utils.typing import Array, Namespace, Tensor


@dataclass(frozen=True)
class ArrayBackend:
    """An array library. `NUMPY` is defined here, and `PYTENSOR` in `graph`."""

    xp: Namespace
    as_tensor: Callable[[Array], Tensor]
    """Wraps a constant array of the design."""
    apply_matrix: Callable[[sparse.csr_array, Tensor, int], Tensor]
    """Maps a design matrix, [subject, coefficient] values and the slot count to [cell, slot]."""
    concatenate: Callable[[list[Tensor], int, list[int]], Tensor]
    """Joins [cell, width] parts along the last axis, given the cell count and the widths."""


def _apply_matrix(matrix: sparse.csr_array, coefficients: Array, slot_count: int) -> Array:
    flat_coefficients = coefficients.reshape(-1, matrix.shape[1])
    predictors = (matrix @ flat_coefficients.T).T
    return predictors.reshape(*coefficients.shape[:-2], -1, slot_count)


def _concatenate(parts: list[Array], cell_count: int, widths: list[int]) -> Array:
    return np.concatenate(parts, axis=-1)


NUMPY = ArrayBackend(np, np.asarray, _apply_matrix, _concatenate)
"""Also accepts leading axes, such as chain and draw."""
