"""An array that records NumPy's operations on it, in place of evaluating them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse, special

from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.instructions import Opcode
from bayes_rt.tracing.elementwise import COMPOSITE_UFUNCS, PREDICATES
from bayes_rt.tracing.functions import COMPOSITE_FUNCTIONS, REARRANGEMENTS
from bayes_rt.tracing.graph import NUMPY_FUNCTIONS, ZERO, Call, Graph
from bayes_rt.utils.typing import Array, Tensor

_OPCODES = {function: opcode for opcode, function in NUMPY_FUNCTIONS.items()}
_BOOLEAN_CLOSED_UFUNCS = {np.add, np.multiply, np.maximum, np.minimum, np.absolute}
"""Their result is boolean if all of their operands are."""


class TracingError(TypeError):
    """Raised for an operation that a `TracedArray` cannot record. The message names it."""


class TracedArray(NDArrayOperatorsMixin):
    """An array of a graph's nodes, which NumPy's functions accept in place of numbers.

    Parameters
    ----------
    graph : Graph
        Receives the operations.
    nodes : array of int
        The node of each element.
    is_boolean : bool
        Whether NumPy's result would be boolean. The nodes' values are then 0 and 1.
    """

    def __init__(self, graph: Graph, nodes: Array, is_boolean: bool = False) -> None:
        self.graph = graph
        self.nodes = np.asarray(nodes)
        self.is_boolean = is_boolean

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self.nodes.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.nodes.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.nodes.size

    @property
    def dtype(self) -> np.dtype[Any]:
        """Boolean or float."""
        return np.dtype(bool if self.is_boolean else float)

    @property
    def real(self) -> TracedArray:
        """The real part, which is the whole array."""
        return self

    @property
    def T(self) -> TracedArray:
        """The array with its axes reversed."""
        return self._wrap(self.nodes.T)

    @property
    def mT(self) -> TracedArray:
        """The array with its last two axes swapped."""
        return self._wrap(self.nodes.mT)

    def astype(self, dtype: Any) -> Tensor:
        """Convert the values as NumPy does. Integers are represented as floats."""
        kind = np.dtype(dtype).kind
        if kind == "b":
            return self != 0
        result = TracedArray(self.graph, self.nodes.copy())
        return result if kind == "f" or self.is_boolean else np.trunc(result)

    def lift(self, value: Any) -> TracedArray:
        """Return `value` as a traced array of the same graph."""
        if isinstance(value, TracedArray):
            return value
        if isinstance(value, list | tuple) and _contains_traced(value):
            return np.stack([self.lift(element) for element in value])  # type: ignore[return-value]
        is_boolean = np.asarray(value).dtype == bool
        return TracedArray(self.graph, self.graph.add_constants(value), is_boolean)

    def call_closure(self, closure: Closure, result_count: int) -> TracedArray:
        """Return [row, result]: a `VECTOR_FUNCTION` of each row of this array [row, input]."""
        results = self.graph.add_inputs((len(self), result_count))
        for row_inputs, row_results in zip(self.nodes, results, strict=True):
            self.graph.calls.append(Call(closure, row_inputs.copy(), row_results.copy()))
        return TracedArray(self.graph, results)

    def _wrap(self, nodes: Array) -> TracedArray:
        return TracedArray(self.graph, nodes, self.is_boolean)

    def _apply(self, opcode: Opcode, *operands: Any) -> TracedArray:
        nodes = self.graph.apply(opcode, *(self.lift(operand).nodes for operand in operands))
        return TracedArray(self.graph, nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: Any) -> TracedArray:
        if _contains_traced(index):
            raise TracingError("an index that depends on a parameter")
        return self._wrap(self.nodes[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.nodes[index] = self.lift(value).nodes

    def __bool__(self) -> NoReturn:
        raise TracingError("a Python condition on a parameter")

    def __float__(self) -> NoReturn:
        raise TracingError("the conversion of a parameter to a Python number")

    def __array__(self, *_arguments: Any, **_options: Any) -> NoReturn:
        raise TracingError("the conversion of a parameter to a NumPy array")

    def __getattr__(self, name: str) -> Any:
        """Return a method that NumPy's arrays also have, such as `sum` or `reshape`."""
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(f"A traced array has no attribute {name!r}.")
        function = getattr(np, name, None)
        if name == "flatten" or function in REARRANGEMENTS:
            method = getattr(self.nodes, name)
            return lambda *arguments, **options: self._wrap(method(*arguments, **options))
        if function not in COMPOSITE_FUNCTIONS or name == "sort":  # That method sorts in place.
            raise TracingError(f"the method {name!r}")
        return partial(getattr(np, name), self)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Tensor:
        # As in PyTensor, `x += y` rebinds x to a new array.
        options.pop("out", None)
        if method != "__call__" or options:
            raise TracingError(f"{ufunc.__name__}.{method} with the options {sorted(options)}")
        if ufunc.__name__ == "clip":  # NumPy's arrays call this private ufunc in their method.
            return np.clip(self.lift(operands[0]), *operands[1:])
        if ufunc is np.power and np.isscalar(operands[1]) and operands[1] == 2:
            return self * self
        if ufunc is np.power and np.isscalar(operands[1]) and operands[1] in (4, 8):
            exponent = cast(float, operands[1])
            return (self * self) ** (exponent / 2)  # Much faster than a general power.
        if ufunc is special.gammainc and isinstance(operands[0], TracedArray):
            raise TracingError("the function 'gammainc' with a shape that depends on a parameter")
        arrays = [self.lift(operand) for operand in operands]
        is_boolean = ufunc in PREDICATES or (
            ufunc in _BOOLEAN_CLOSED_UFUNCS and all(array.is_boolean for array in arrays)
        )
        if is_boolean and ufunc is np.add:
            ufunc = np.maximum
        if ufunc in _OPCODES:
            result = self._apply(_OPCODES[ufunc], *arrays)
        elif implementation := COMPOSITE_UFUNCS.get(ufunc) or COMPOSITE_FUNCTIONS.get(ufunc):
            result = implementation(*(array.astype(float) for array in arrays))
        else:
            raise TracingError(f"the function {ufunc.__name__!r}")
        return TracedArray(self.graph, result.nodes, is_boolean)

    def __array_function__(
        self, function: Callable[..., Any], _types: Any, arguments: Any, options: Any
    ) -> Any:
        if function is np.where and len(arguments) == 3:
            return self._select(*map(self.lift, arguments))
        if function in (np.shape, np.ndim, np.size):
            return function(self.nodes, *arguments[1:], **options)
        if function is np.broadcast_arrays:
            shape = np.broadcast_shapes(*map(np.shape, arguments))
            return tuple(np.broadcast_to(array, shape) for array in arguments)
        if function in REARRANGEMENTS and not _contains_traced((arguments[1:], *options.values())):
            return self._rearrange(function, *arguments, **options)
        if function not in COMPOSITE_FUNCTIONS:
            raise TracingError(f"the function {function.__name__!r}")
        first = arguments[0] if function is np.einsum else self.lift(arguments[0])
        try:
            return COMPOSITE_FUNCTIONS[function](first, *arguments[1:], **options)
        except TracingError:
            raise
        except TypeError as error:
            raise TracingError(
                f"the function {function.__name__!r} with these arguments"
            ) from error

    def _select(self, condition: TracedArray, first: TracedArray, second: TracedArray) -> Tensor:
        result = self._apply(Opcode.SELECT, condition, first)
        result += self._apply(Opcode.SELECT, condition == 0, second)
        return TracedArray(self.graph, result.nodes, first.is_boolean and second.is_boolean)

    def _rearrange(
        self, function: Callable[..., Any], source: Any, *arguments: Any, **options: Any
    ) -> Any:
        """Apply to the nodes a function that only moves the elements of one or several arrays."""
        is_sequence = isinstance(source, list | tuple)
        arrays = [self.lift(array) for array in (source if is_sequence else [source])]
        nodes = [array.nodes for array in arrays]
        result = function(nodes if is_sequence else nodes[0], *arguments, **options)
        is_boolean = all(array.is_boolean for array in arrays)
        if isinstance(result, list | tuple):
            return [TracedArray(self.graph, part, is_boolean) for part in result]
        return TracedArray(self.graph, result, is_boolean)


def _contains_traced(value: Any) -> bool:
    return _find_traced(value) is not None


def _find_traced(value: Any) -> TracedArray | None:
    """Return the first traced array in nested lists and tuples, if there is one."""
    if not isinstance(value, list | tuple):
        return value if isinstance(value, TracedArray) else None
    return next((array for array in map(_find_traced, value) if array is not None), None)


class StackingNamespace:
    """NumPy's namespace for code that passes lists of traced arrays, as in ``max([x, y], 0)``.

    NumPy would convert such a list itself, without the arrays' involvement.
    """

    def __getattr__(self, name: str) -> Any:
        function = getattr(np, name)
        if isinstance(function, type) or not callable(function):
            return function
        if function is np.concatenate or name.endswith("stack"):  # These take lists.
            return function

        def stack(value: Any) -> Any:
            array = _find_traced(value)
            return value if array is None else array.lift(value)

        return lambda *arguments, **options: function(*map(stack, arguments), **options)


def multiply_sparse(matrix: sparse.csr_array, vector: TracedArray) -> TracedArray:
    """Return ``matrix @ vector``. Rows that begin with the same entries share partial sums."""
    products = vector[matrix.indices] * matrix.data
    entry_counts = np.diff(matrix.indptr)
    result = TracedArray(vector.graph, np.full(matrix.shape[0], ZERO, np.int32))
    for position in range(entry_counts.max(initial=0)):
        rows = np.flatnonzero(entry_counts > position)
        terms = products[matrix.indptr[rows] + position]
        result[rows] = result[rows] + terms if position else terms
    return result
