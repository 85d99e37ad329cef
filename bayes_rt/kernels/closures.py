"""Closures for compiled code: a kernel and its data, behind one integer handle.

Numba specialises a function for the types of its arguments. A sampler that received a likelihood's
kernel and arrays as arguments would therefore be compiled again for each kind of model. A handle
has one type, whatever it refers to, so its callers are compiled once and cached.

A handle is the address of a block of 8-byte words: the kernel's address, and then its data in
Numba's own layout. The arrays in that block have no reference counts, which threads would contend
for. The `Closure` owns them, and must outlive every use of its handle.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from bayes_rt.kernels import Kernel

type Handle = int
"""What a `Closure` becomes in compiled code."""

type Reference[Data] = Any
"""A bound kernel's first argument. `dereference` returns its `Data`."""

_WORD_BYTES = 8

# Untyped, because the decorator removes the first parameter, which mypy cannot infer.
intrinsic: Any = extending.intrinsic


class _ReferenceType(types.Type):
    def __init__(self, data_type: types.Type) -> None:
        self.data_type = data_type
        super().__init__(f"Reference[{data_type}]")

    @property
    def key(self) -> types.Type:
        return self.data_type


register_model(_ReferenceType)(models.OpaqueModel)


@intrinsic
def dereference(_typing_context: Any, reference: Any) -> Any:
    """Return the data that a kernel was bound to."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        model = context.data_model_manager[reference.data_type]
        pointer = builder.bitcast(arguments[0], model.get_data_type().as_pointer())
        return model.load_from_data_pointer(builder, pointer)

    return reference.data_type(reference), generate


def _append_words(value: Any, words: list[int]) -> types.Type:
    """Append `value` to `words` in Numba's layout, and return its Numba type."""
    if isinstance(value, tuple):
        field_types = [_append_words(field, words) for field in value]
        return types.BaseTuple.from_types(field_types, type(value))
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError(f"An array of shape {value.shape} in a closure is not C-contiguous.")
        # The null words are the reference count's owner and the Python object.
        words += [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape]
        words += [
            value.itemsize * int(np.prod(value.shape[axis + 1 :])) for axis in range(value.ndim)
        ]
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
    if isinstance(value, float):
        words.append(int(np.float64(value).view(np.int64)))
        return types.float64
    words.append(value.handle if isinstance(value, Closure) else value.__index__())
    return types.int64


class Closure:
    """A kernel that is bound to `data`. Build one with `Interface.bind`.

    Attributes
    ----------
    handle : int
        The first argument of `Interface.call`. It is valid in this process only.
    data : tuple
        The bound data. Its arrays are shared with the kernel, and are not copied.
    """

    def __init__(self, signature: Any, kernel: Kernel, data: tuple[Any, ...]) -> None:
        self.data = data
        words: list[int] = []
        argument_types = (_ReferenceType(_append_words(data, words)), *signature.args)
        dispatcher: Any = kernel
        dispatcher.compile(signature.return_type(*argument_types))
        compiled = dispatcher.overloads[argument_types]
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        self._kernel = kernel  # The dispatcher owns the machine code.
        self._words = np.array([address, *words], np.int64)
        self.handle: Handle = self._words.ctypes.data

    def __reduce__(self) -> Any:
        raise TypeError("A Closure holds addresses, and cannot be pickled. Bind it again instead.")


class Interface:
    """The signature that several kernels share, so that one caller can call any of them.

    Parameters
    ----------
    signature : numba signature
        The return type, and the types of the arguments after the reference.

    Attributes
    ----------
    call : intrinsic
        In compiled code, `call(handle, *arguments)` calls a closure of this interface. Assign it to
        a global name, since Numba cannot read an attribute of this class.
    """

    def __init__(self, signature: Any) -> None:
        self._signature = signature
        self.call = _build_call(signature)

    def bind(self, kernel: Kernel, data: tuple[Any, ...]) -> Closure:
        """Compile `kernel(reference, *arguments)` for `data`, and return their closure.

        `data` is a tuple, usually a module-level NamedTuple, of C-contiguous arrays, floats,
        integers, closures and further such tuples. In the kernel, a Python bool is an integer and
        a closure is its handle. Threads share the arrays, so each must write to separate elements.
        """
        return Closure(self._signature, kernel, data)


def _build_call(signature: Any) -> Callable[..., Any]:
    """Return the intrinsic that calls a handle's kernel by Numba's calling convention."""
    argument_types = (types.voidptr, *signature.args)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        handle, packed_arguments = arguments
        convention = context.call_conv
        function_type = convention.get_function_type(signature.return_type, argument_types)
        address = builder.load(builder.inttoptr(handle, ir.IntType(64).as_pointer()))
        function = builder.inttoptr(address, function_type.as_pointer())
        data_address = builder.add(handle, handle.type(_WORD_BYTES))
        reference = builder.inttoptr(data_address, cgutils.voidptr_t)
        values = [reference, *cgutils.unpack_tuple(builder, packed_arguments)]
        status, result = convention.call_function(
            builder, function, signature.return_type, argument_types, values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    @intrinsic
    def call(_typing_context: Any, handle: Any, *arguments: Any) -> Any:
        packed_types = types.StarArgTuple.from_types(signature.args)
        return signature.return_type(types.int64, packed_types), generate

    return call
