"""A 512-bit SIMD vector type for Numba, with the usual operators.

Numba does not vectorise a loop that calls `exp` or `log`, and those calls dominate the cost of a
density. With this type, a kernel is vectorised explicitly. LLVM splits the vectors on processors
with narrower registers.

A scalar operand is broadcast to all lanes. A comparison returns a mask of ones and zeros in the
floating-point type of its operands, so the product of two masks is their conjunction.

In each `@intrinsic` function below, the arguments are Numba types, not values. The function
returns a signature and a code generator, and kernels call it without `typing_context`.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel.manager import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import models, overload, register_model

type Lanes = Any
"""A SIMD vector. It exists only in compiled code, so it has no Python class."""

type _ScalarType = Any
"""A Numba float or integer type. Numba's type stubs lack their common attribute `bitwidth`."""

type _Emitter = Callable[..., ir.Value]
"""Emits the LLVM instructions of an operation, given `(builder, lanes_type, *operands)`."""

type _Definition = tuple[Signature, Callable[..., ir.Value | None]]
"""An intrinsic's signature and code generator."""

WIDTH = 8
"""The number of float64 lanes. A vector of a 32-bit type has twice as many."""

_ARITHMETIC_FLAGS = ("contract",)  # Allows fused multiply-add, but no other fast-math rewrite.

# Untyped, because the decorator removes the first parameter, which mypy cannot infer.
intrinsic: Any = extending.intrinsic


class LanesType(types.Type):
    """The Numba type of a 512-bit vector with elements of type `dtype`."""

    def __init__(self, dtype: _ScalarType) -> None:
        self.dtype = dtype
        self.lane_count = 64 * WIDTH // dtype.bitwidth
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(name=f"Lanes({dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    """Represents a `LanesType` as an LLVM vector."""

    def __init__(self, manager: DataModelManager, lanes_type: LanesType) -> None:
        element_type = manager.lookup(lanes_type.dtype).get_value_type()
        super().__init__(manager, lanes_type, ir.VectorType(element_type, lanes_type.lane_count))


def _emit_broadcast(
    context: BaseContext,
    builder: ir.IRBuilder,
    value: ir.Value,
    value_type: types.Type,
    lanes_type: LanesType,
) -> ir.Value:
    """Cast a scalar and copy it to every lane. Return a vector unchanged."""
    if isinstance(value_type, LanesType):
        return value
    zero_vector = ir.Constant(context.get_value_type(lanes_type), None)
    scalar = context.cast(builder, value, value_type, lanes_type.dtype)
    vector = builder.insert_element(zero_vector, scalar, ir.IntType(32)(0))
    zero_indices = ir.Constant(ir.VectorType(ir.IntType(32), lanes_type.lane_count), None)
    return builder.shuffle_vector(vector, zero_vector, zero_indices)


def _find_lanes_type(*operand_types: types.Type) -> LanesType | None:
    return next((operand for operand in operand_types if isinstance(operand, LanesType)), None)


def _build_definition(
    emit: _Emitter, *operand_types: types.Type, result_type: types.Type | None = None
) -> _Definition | None:
    """Define an operation that broadcasts scalar operands. Return None if none is a vector."""
    lanes_type = _find_lanes_type(*operand_types)
    if lanes_type is None:
        return None

    def generate_code(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        operands = [
            _emit_broadcast(context, builder, value, value_type, lanes_type)
            for value, value_type in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, lanes_type, *operands)

    return (result_type or lanes_type)(*operand_types), generate_code


def _register_binary(emit: _Emitter, *operators: Callable[..., Any]) -> Callable[..., Lanes]:
    """Return the intrinsic of a binary operation, and overload each of `operators` with it."""

    @intrinsic
    def apply_operation(
        typing_context: Context, left: types.Type, right: types.Type
    ) -> _Definition | None:
        return _build_definition(emit, left, right)

    # Numba requires an overload and its implementation to have identical parameter annotations.
    def select_implementation(left: Any, right: Any) -> Callable[..., Lanes] | None:
        def call_intrinsic(left: Any, right: Any) -> Lanes:
            return apply_operation(left, right)

        return call_intrinsic if _find_lanes_type(left, right) else None

    for python_operator in operators:
        overload(python_operator, jit_options={"forceinline": True})(select_implementation)
    return apply_operation


def _build_arithmetic_emitter(float_instruction: str, integer_instruction: str) -> _Emitter:
    def emit(
        builder: ir.IRBuilder, lanes_type: LanesType, left: ir.Value, right: ir.Value
    ) -> ir.Value:
        if lanes_type.is_float:
            return getattr(builder, float_instruction)(left, right, flags=_ARITHMETIC_FLAGS)
        return getattr(builder, integer_instruction)(left, right)

    return emit


def _build_bitwise_emitter(instruction: str) -> _Emitter:
    def emit(builder: ir.IRBuilder, _: LanesType, left: ir.Value, right: ir.Value) -> ir.Value:
        return getattr(builder, instruction)(left, right)

    return emit


def _build_comparison_emitter(symbol: str) -> _Emitter:
    def emit(builder: ir.IRBuilder, _: LanesType, left: ir.Value, right: ir.Value) -> ir.Value:
        return builder.uitofp(builder.fcmp_ordered(symbol, left, right), left.type)

    return emit


def _build_extremum_emitter(symbol: str) -> _Emitter:
    """Return the emitter of a minimum or maximum, which gives `right` if either operand is NaN."""

    def emit(builder: ir.IRBuilder, _: LanesType, left: ir.Value, right: ir.Value) -> ir.Value:
        return builder.select(builder.fcmp_ordered(symbol, left, right), left, right)

    return emit


def _emit_is_nonzero(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.fcmp_ordered("!=", mask, ir.Constant(mask.type, None))


def _emit_llvm_call(
    builder: ir.IRBuilder,
    name: str,
    lanes_type: LanesType,
    return_type: ir.Type,
    *arguments: ir.Value,
) -> ir.Value:
    """Call the LLVM intrinsic `llvm.<name>`. A reduction may combine the lanes in any order."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{lanes_type.lane_count}f{lanes_type.dtype.bitwidth}"
    function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
    return builder.call(function, arguments, fastmath=("reassoc",))


_register_binary(_build_arithmetic_emitter("fadd", "add"), operator.add, operator.iadd)
_register_binary(_build_arithmetic_emitter("fsub", "sub"), operator.sub, operator.isub)
_register_binary(_build_arithmetic_emitter("fmul", "mul"), operator.mul, operator.imul)
_register_binary(_build_arithmetic_emitter("fdiv", "udiv"), operator.truediv, operator.itruediv)
_register_binary(_build_bitwise_emitter("shl"), operator.lshift)
_register_binary(_build_bitwise_emitter("lshr"), operator.rshift)
_register_binary(_build_bitwise_emitter("and_"), operator.and_)
_register_binary(_build_bitwise_emitter("or_"), operator.or_)
_register_binary(_build_bitwise_emitter("xor"), operator.xor, operator.ixor)
_register_binary(_build_comparison_emitter("<"), operator.lt)
_register_binary(_build_comparison_emitter(">"), operator.gt)
_register_binary(_build_comparison_emitter(">="), operator.ge)
_register_binary(_build_comparison_emitter("=="), operator.eq)
maximum = _register_binary(_build_extremum_emitter(">"))
minimum = _register_binary(_build_extremum_emitter("<"))


@intrinsic
def where(
    typing_context: Context, mask: LanesType, if_true: types.Type, if_false: types.Type
) -> _Definition | None:
    """Select `if_true` in the lanes where `mask` is neither zero nor NaN, else `if_false`."""

    def emit(builder: ir.IRBuilder, _: LanesType, mask: ir.Value, *choices: ir.Value) -> ir.Value:
        return builder.select(_emit_is_nonzero(builder, mask), *choices)

    return _build_definition(emit, mask, if_true, if_false)


@intrinsic
def any_set(typing_context: Context, mask: LanesType) -> _Definition | None:
    """Return whether any lane of `mask` is nonzero."""

    def emit(builder: ir.IRBuilder, lanes_type: LanesType, mask: ir.Value) -> ir.Value:
        bitmask_type = ir.IntType(lanes_type.lane_count)
        bitmask = builder.bitcast(_emit_is_nonzero(builder, mask), bitmask_type)
        return builder.icmp_unsigned("!=", bitmask, bitmask_type(0))

    return _build_definition(emit, mask, result_type=types.boolean)


@intrinsic
def reduce_sum(typing_context: Context, x: LanesType) -> _Definition | None:
    """Return the sum of the lanes as a scalar."""

    def emit(builder: ir.IRBuilder, lanes_type: LanesType, x: ir.Value) -> ir.Value:
        zero = x.type.element(0)
        return _emit_llvm_call(builder, "vector.reduce.fadd", lanes_type, zero.type, zero, x)

    return _build_definition(emit, x, result_type=x.dtype)


@intrinsic
def reduce_max(typing_context: Context, x: LanesType) -> _Definition | None:
    """Return the maximum of the lanes as a scalar."""

    def emit(builder: ir.IRBuilder, lanes_type: LanesType, x: ir.Value) -> ir.Value:
        return _emit_llvm_call(builder, "vector.reduce.fmax", lanes_type, x.type.element, x)

    return _build_definition(emit, x, result_type=x.dtype)


def _build_unary_emitter(name: str) -> _Emitter:
    def emit(builder: ir.IRBuilder, lanes_type: LanesType, x: ir.Value) -> ir.Value:
        return _emit_llvm_call(builder, name, lanes_type, x.type, x)

    return emit


@intrinsic
def sqrt(typing_context: Context, x: LanesType) -> _Definition | None:
    """Return the square root of each lane."""
    return _build_definition(_build_unary_emitter("sqrt"), x)


@intrinsic
def floor(typing_context: Context, x: LanesType) -> _Definition | None:
    """Round each lane toward negative infinity."""
    return _build_definition(_build_unary_emitter("floor"), x)


@intrinsic
def reinterpret(typing_context: Context, x: LanesType) -> _Definition:
    """Bit-cast floats to unsigned integers of the same size, or integers to floats."""
    kind = "uint" if x.is_float else "float"
    result_type = LanesType(getattr(types, f"{kind}{x.dtype.bitwidth}"))

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.bitcast(arguments[0], context.get_value_type(result_type))

    return result_type(x), generate_code


@intrinsic
def splat(typing_context: Context, scalar: _ScalarType) -> _Definition:
    """Return a vector with `scalar` in every lane."""
    lanes_type = LanesType(scalar)

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return _emit_broadcast(context, builder, arguments[0], scalar, lanes_type)

    return lanes_type(scalar), generate_code


def _emit_vector_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    """Return a vector pointer to `array[index]`, where those are the first two `arguments`."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    if isinstance(index_type, types.BaseTuple):
        index_values = cgutils.unpack_tuple(builder, arguments[1])
        index_types = list(signature.args[1])
    else:
        index_values = [arguments[1]]
        index_types = [index_type]
    indices = [
        context.cast(builder, value, value_type, types.intp)
        for value, value_type in zip(index_values, index_types, strict=True)
    ]
    element_pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    vector_type = context.get_value_type(LanesType(array_type.dtype))
    return builder.bitcast(element_pointer, vector_type.as_pointer())


@intrinsic
def load(typing_context: Context, array: types.Array, index: types.Type) -> _Definition:
    """Read a vector that starts at `array[index]`, along the contiguous last axis.

    `index` is a non-negative integer or a tuple of them. Bounds are not checked, so the caller
    must pad the array.
    """

    def generate_code(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return builder.load(_emit_vector_pointer(context, builder, signature, arguments), align=1)

    return LanesType(array.dtype)(array, index), generate_code


@intrinsic
def store(
    typing_context: Context, array: types.Array, index: types.Type, x: types.Type
) -> _Definition:
    """Write a vector or a broadcast scalar from `array[index]` on. Indexing is as in `load`."""

    def generate_code(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> None:
        vector = _emit_broadcast(context, builder, arguments[2], x, LanesType(array.dtype))
        builder.store(vector, _emit_vector_pointer(context, builder, signature, arguments), align=1)

    return types.none(array, index, x), generate_code
