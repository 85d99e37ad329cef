"""Closures of a `Density`'s kernels and tables, so that their callers serve every family.

A density kernel takes its tables as an ordinary argument. A small adapter reads them from the
closure, and calls the kernel by its address. The adapter depends only on the tables' type, so it
is cached on disk even for a user's kernel.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from bayes_rt.kernels import Kernel, kernel
from bayes_rt.kernels.closures import Interface, Reference, _ReferenceType, dereference, intrinsic
from bayes_rt.kernels.interfaces import MATRIX, VECTOR
from bayes_rt.utils.typing import Array

type Tables = tuple[Array, ...]

_WORD = ir.IntType(64)
_POINTS = (MATRIX, types.int64[:, ::1], VECTOR)  # `values`, `groups` and `time`.
_DENSITY_SIGNATURE = types.none(*_POINTS, VECTOR, MATRIX, types.boolean)
_VJP_SIGNATURE = types.none(*_POINTS, VECTOR, VECTOR, MATRIX)

_DENSITY = Interface(_DENSITY_SIGNATURE)
evaluate_density = _DENSITY.call
"""`(handle, values, groups, time, log_density, derivatives, with_gradient)`, as in `Density`."""

_VJP = Interface(_VJP_SIGNATURE)
add_density_vjp = _VJP.call
"""`(handle, values, groups, time, log_density, weights, gradient)`, as in `Density`."""


class BoundDensity(NamedTuple):
    """The closures of a density's two kernels, or their handles."""

    kernel: Any
    vjp: Any


@intrinsic
def _call_address(_typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call a function that is compiled for the types of the tuple `arguments`, and returns None."""

    def generate(context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(types.none, arguments.types)
        function = builder.inttoptr(operands[0], function_type.as_pointer())
        values = cgutils.unpack_tuple(builder, operands[1])
        status, _ = convention.call_function(builder, function, types.none, arguments.types, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(address, arguments), generate


@kernel
def _call_with_tables(
    reference: Reference[tuple[int, Tables]],
    values: Array,
    groups: Array,
    time: Array,
    log_density: Array,
    sixth_argument: Array,
    seventh_argument: Array | bool,
) -> None:
    """Call either kernel of a `Density`, which differ only in their last two arguments."""
    address, tables = dereference(reference)
    if address:
        arguments = (values, groups, time, tables, log_density, sixth_argument, seventh_argument)
        _call_address(address, arguments)


def _compile(function: Any, argument_types: tuple[Any, ...]) -> Any:
    """Return Numba's compile result of a kernel that returns None."""
    if argument_types not in function.overloads:
        function.compile(argument_types)
    compiled = function.overloads[argument_types]
    if compiled.signature.return_type != types.none:
        raise TypeError(
            f"The kernel {function.__name__} returns {compiled.signature.return_type}, but must "
            "write its results to its arguments and return None."
        )
    return compiled


def _compile_for_tables(function: Kernel, signature: Any, tables_type: Any) -> Any:
    return _compile(function, (*_POINTS, tables_type, *signature.args[len(_POINTS) :]))


def _get_tables_type(array_types: Any) -> Any:
    """Return the type that tables have in a closure, where every array is writable."""
    return types.BaseTuple.from_types([array.copy(readonly=False) for array in array_types])


def bind_density(density_kernel: Kernel, vjp_kernel: Kernel | None, tables: Tables) -> BoundDensity:
    """Return the closures of a density's kernels with C-contiguous `tables`.

    The kernels must outlive the closures. Without a `vjp_kernel`, its closure does nothing.
    """
    tables_type = _get_tables_type(map(numba.typeof, tables))

    def get_address(function: Kernel | None, signature: Any) -> int:
        if function is None:
            return 0
        compiled = _compile_for_tables(function, signature, tables_type)
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    return BoundDensity(
        _DENSITY.bind(_call_with_tables, (get_address(density_kernel, _DENSITY_SIGNATURE), tables)),
        _VJP.bind(_call_with_tables, (get_address(vjp_kernel, _VJP_SIGNATURE), tables)),
    )


def _emit_address(context: Any, builder: Any, compiled: Any) -> ir.Value:
    """Link a compiled function into the current module, and return its address."""
    context.add_linking_libs([compiled.library])
    return builder.ptrtoint(context.declare_function(builder.module, compiled.fndesc), _WORD)


def _emit_stack_closure(
    context: Any,
    builder: Any,
    function: Kernel | None,
    signature: Any,
    tables_type: Any,
    tables: Any,
) -> ir.Value:
    """Write the words of a closure to the stack, and return its handle."""
    data_type = types.Tuple([types.int64, tables_type])
    adapter = _compile(_call_with_tables, (_ReferenceType(data_type), *signature.args))
    address = _WORD(0)
    if function is not None:
        compiled = _compile_for_tables(function, signature, tables_type)
        address = _emit_address(context, builder, compiled)
    data = context.make_tuple(builder, data_type, [address, tables])
    words = cgutils.make_anonymous_struct(builder, [_emit_address(context, builder, adapter), data])
    return builder.ptrtoint(cgutils.alloca_once_value(builder, words), _WORD)


def build_stack_binder(density_kernel: Kernel, vjp_kernel: Kernel | None) -> Callable[..., Any]:
    """Return `bind_density` as an intrinsic `(tables) -> BoundDensity` of handles.

    The handles are valid until the calling function returns. That function contains no address
    and no data, so it can be cached on disk and used in other processes.
    """

    @intrinsic
    def bind_on_stack(_typing_context: Any, tables: Any) -> Any:
        tables_type = _get_tables_type(tables)
        result_type = types.NamedUniTuple(types.int64, 2, BoundDensity)

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            arrays = []
            values = cgutils.unpack_tuple(builder, arguments[0])
            for array_type, value in zip(tables_type, values, strict=True):
                array = context.make_array(array_type)(context, builder, value)
                array.meminfo = array.meminfo.type(None)  # A closure counts no references.
                arrays.append(array._getvalue())
            borrowed = context.make_tuple(builder, tables_type, arrays)
            functions = ((density_kernel, _DENSITY_SIGNATURE), (vjp_kernel, _VJP_SIGNATURE))
            handles = [
                _emit_stack_closure(context, builder, function, signature, tables_type, borrowed)
                for function, signature in functions
            ]
            return context.make_tuple(builder, result_type, handles)

        return result_type(tables), generate

    return bind_on_stack


def require_contiguous(tables: Tables) -> Tables:
    """Return `tables` as a plain tuple, with a copy of each array that is not C-contiguous."""
    return tuple(np.asarray(table, order="C") for table in tables)
