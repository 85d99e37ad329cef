"""NumPy's array functions, in terms of elementwise operations and rearrangements."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from bayes_rt.utils.typing import Tensor

type Axes = int | tuple[int, ...] | None

# With a type of `Any`, or in a tuple, mypy takes minutes to join these overloaded functions.
REARRANGEMENTS: set[Callable[..., Any]] = {
    np.reshape, np.ravel, np.squeeze, np.expand_dims, np.broadcast_to, np.copy,
    np.atleast_1d, np.atleast_2d, np.atleast_3d,
    np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.flip, np.roll,
    np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.split,
    np.take, np.take_along_axis, np.delete, np.repeat, np.tile,
    np.diag, np.diagonal, np.tril, np.triu,
}  # fmt: skip
"""Functions that only move or copy the elements of their first argument, or insert zeros."""


def _reduce(ufunc: np.ufunc, array: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Combine halves of the reduced elements, so that a long axis takes few steps."""
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
    array = np.moveaxis(array, axes, range(len(axes)))
    shape = array.shape[len(axes) :]
    terms = array.reshape(np.prod(array.shape[: len(axes)], dtype=int), *shape)
    if ufunc is np.add:
        terms = terms.astype(float)  # A sum of booleans counts them.
    if not len(terms):
        terms = array.lift(ufunc.reduce(np.empty(terms.shape), keepdims=True))
    while len(terms) > 1:
        half = len(terms) // 2
        terms = np.concatenate([ufunc(terms[:half], terms[half : 2 * half]), terms[2 * half :]])
    return np.expand_dims(terms[0], axes) if keepdims else terms[0]


def _accumulate(ufunc: np.ufunc, array: Tensor, axis: int | None = None) -> Tensor:
    if axis is None:
        return _accumulate(ufunc, array.ravel(), 0)
    result = np.moveaxis(array, axis, 0).astype(float)
    for index in range(1, len(result)):
        result[index] = ufunc(result[index - 1], result[index])
    return np.moveaxis(result, 0, axis)


def _compute_mean(array: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    total = array.sum(axis, keepdims=keepdims)
    return total / (array.size // total.size)


def _compute_variance(
    array: Tensor, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False
) -> Tensor:
    total = ((array - array.mean(axis, keepdims=True)) ** 2).sum(axis, keepdims=keepdims)
    return total / (array.size // total.size - ddof)


def _compute_norm(
    array: Tensor, ord: float | None = None, axis: int | None = None, keepdims: bool = False
) -> Tensor:
    if ord is None:
        return np.sqrt((array**2).sum(axis, keepdims=keepdims))
    if ord <= 0 or not (isinstance(axis, int) or array.ndim == 1):
        raise TypeError("Only a vector's norm of positive order is implemented.")
    if ord == np.inf:
        return abs(array).max(axis, keepdims=keepdims)
    return (abs(array) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)


def _compute_difference(
    array: Tensor, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> Tensor:
    edge_shape = list(array.shape)
    edge_shape[axis] = 1
    parts = [
        part if np.ndim(part) else np.broadcast_to(part, edge_shape)
        for part in (prepend, array, append)
        if part is not None
    ]
    result = np.moveaxis(np.concatenate(parts, axis), axis, 0)
    for _ in range(n):
        result = result[1:] - result[:-1]
    return np.moveaxis(result, 0, axis)


def _clip(
    array: Tensor, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Tensor:
    for ufunc, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            if bound is not None:
                array = ufunc(array, bound)
    return array


def _sort(array: Tensor, axis: int = -1) -> Tensor:
    """Sort by the odd-even transposition network, whose comparisons do not depend on the values."""
    result = np.moveaxis(array, axis, 0).copy()
    for step in range(len(result)):
        indices = np.arange(step % 2, len(result) - 1, 2)
        first = result[indices]
        second = result[indices + 1]
        result[indices] = np.minimum(first, second)
        result[indices + 1] = np.maximum(second, first)  # A tie keeps the order.
    return np.moveaxis(result, 0, axis)


def _compute_median(array: Tensor, axis: int | None = None) -> Tensor:
    ordered = np.sort(array.ravel() if axis is None else np.moveaxis(array, axis, 0), 0)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _interpolate(x: Tensor, xp: Any, fp: Any) -> Tensor:
    """Sum one clipped ramp for each interval between the knots `xp`."""
    knots = x.lift(xp)
    heights = x.lift(fp)
    fractions = np.clip((x[..., None] - knots[:-1]) / np.diff(knots), 0, 1)
    return heights[0] + (fractions * np.diff(heights)).sum(axis=-1)


def _contract(first: Tensor, second: Any, axes: Any = 2) -> Tensor:
    """Implement `np.tensordot`."""
    second = first.lift(second)
    if isinstance(axes, int):
        axes = (range(-axes, 0), range(axes))
    first_axes = normalize_axis_tuple(axes[0], first.ndim)
    count = len(first_axes)
    first = np.moveaxis(first, first_axes, range(count))
    second = np.moveaxis(second, axes[1], range(count))
    products = first.reshape(first.shape + (1,) * (second.ndim - count)) * np.expand_dims(
        second, tuple(range(count, first.ndim))
    )
    return products.sum(tuple(range(count)))


def _compute_dot(first: Tensor, second: Any) -> Tensor:
    if not (first.ndim and np.ndim(second)):
        return first * second
    return _contract(first, second, (-1, max(np.ndim(second) - 2, 0)))


def _multiply_matrices(first: Tensor, second: Tensor) -> Tensor:
    if first.ndim == 1 or second.ndim <= 2:
        return _compute_dot(first, second)
    return (first[..., None] * second[..., None, :, :]).sum(axis=-2)


def _sum_products(subscripts: str, *operands: Tensor) -> Tensor:
    """Implement `np.einsum`, by finding with NumPy the factors of each product."""
    terms, arrow, output = subscripts.replace(" ", "").partition("->")
    letters = sorted(filter(str.isalpha, terms))
    if not arrow:
        output = "..." + "".join(letter for letter in letters if letters.count(letter) == 1)
    summed = "".join(sorted(set(letters) - set(output)))
    product: Tensor = 1
    for position, operand in enumerate(operands):
        arrays = [np.ones(np.shape(other), int) for other in operands]
        arrays[position] = np.arange(np.size(operand)).reshape(np.shape(operand))
        indices = np.einsum(f"{terms}->{summed}{output}", *arrays)
        product = product * np.ravel(operand)[indices]
    return product.sum(tuple(range(len(summed))))


def _find_maximum(array: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """Implement `np.argmax`, by counting the elements before the first maximum."""
    is_smaller = array < array.max(axis, keepdims=True)
    is_before = is_smaller.cumprod(axis).reshape(array.shape)
    return is_before.sum(axis, keepdims=keepdims)


def _search_sorted(array: Tensor, values: Any, side: str = "left") -> Tensor:
    column = array.lift(values)[..., None]
    return (array < column if side == "left" else array <= column).sum(axis=-1)


def _pad(array: Tensor, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Tensor:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise TypeError("Only the modes that copy elements are implemented.")
    # The index 0 stands for the constant.
    indices = np.pad(np.arange(1, array.size + 1).reshape(array.shape), pad_width, mode)  # type: ignore[call-overload]
    return np.concatenate([array.lift(constant_values).reshape(1), array.ravel()])[indices]


def _replace_non_finite(
    array: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    limits = np.finfo(float)
    array = np.where(array == np.inf, limits.max if posinf is None else posinf, array)
    array = np.where(array == -np.inf, limits.min if neginf is None else neginf, array)
    return np.where(np.isnan(array), nan, array)


def _is_close(first: Tensor, second: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    is_near = (abs(first - second) <= atol + rtol * abs(second)) & np.isfinite(second)
    return is_near | (first == second)


def _fill_like(array: Tensor, fill_value: Any, dtype: Any = None) -> Tensor:
    filled = np.broadcast_to(array.lift(fill_value), array.shape)
    return filled.astype(array.dtype if dtype is None else dtype)


def _append(array: Tensor, values: Any, axis: int | None = None) -> Tensor:
    return np.concatenate([array, array.lift(values)], axis)


COMPOSITE_FUNCTIONS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    np.sum: partial(_reduce, np.add),
    np.prod: partial(_reduce, np.multiply),
    np.max: partial(_reduce, np.maximum),
    np.amax: partial(_reduce, np.maximum),
    np.min: partial(_reduce, np.minimum),
    np.amin: partial(_reduce, np.minimum),
    np.any: lambda array, *arguments, **options: (array != 0).max(*arguments, **options),
    np.all: lambda array, *arguments, **options: (array != 0).min(*arguments, **options),
    np.ptp: lambda array, axis=None: array.max(axis) - array.min(axis),
    np.argmax: _find_maximum,
    np.argmin: lambda array, *arguments, **options: _find_maximum(-array, *arguments, **options),
    np.searchsorted: _search_sorted,
    np.cumsum: partial(_accumulate, np.add),
    np.cumprod: partial(_accumulate, np.multiply),
    np.mean: _compute_mean,
    np.var: _compute_variance,
    np.std: lambda *arguments, **options: np.sqrt(_compute_variance(*arguments, **options)),
    np.median: _compute_median,
    np.linalg.norm: _compute_norm,
    np.diff: _compute_difference,
    np.clip: _clip,
    np.round: lambda array, decimals=0: np.rint(array * 10.0**decimals) / 10.0**decimals,
    np.real: lambda array: array,
    np.imag: np.zeros_like,
    np.isposinf: lambda array: array == np.inf,
    np.isneginf: lambda array: array == -np.inf,
    np.isclose: _is_close,
    np.nan_to_num: _replace_non_finite,
    np.pad: _pad,
    np.trace: lambda array, *arguments, **options: array.diagonal(*arguments, **options).sum(-1),
    np.sort: _sort,
    np.interp: _interpolate,
    np.tensordot: _contract,
    np.einsum: _sum_products,
    np.dot: _compute_dot,
    np.matmul: _multiply_matrices,
    np.vecdot: lambda first, second: (first * second).sum(axis=-1),
    np.matvec: lambda matrix, vector: np.vecdot(matrix, vector[..., None, :]),
    np.vecmat: lambda vector, matrix: np.matvec(matrix.mT, vector),
    np.outer: lambda first, second: first.reshape(-1, 1) * np.ravel(second),
    np.full_like: _fill_like,
    np.zeros_like: lambda array, dtype=None: _fill_like(array, 0, dtype),
    np.empty_like: lambda array, dtype=None: _fill_like(array, 0, dtype),
    np.ones_like: lambda array, dtype=None: _fill_like(array, 1, dtype),
    np.append: _append,
}
"""The first argument of each is a traced array, or the subscripts of `np.einsum`."""
