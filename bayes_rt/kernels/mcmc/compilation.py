"""Variants of `kernel` and `inline` for the sampler, which take half as long to compile.

Its loops are over a few coefficients, too few to gain from LLVM's loop vectoriser. Most of its
functions take records of many arrays, whose conversion from Python is slow to compile.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import compiler, config

from bayes_rt.kernels import Kernel
from bayes_rt.kernels.caching import compute_cache_key, enable_disk_cache


class _ScalarCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Numba has no such option for one function. It holds its global compiler lock here.
        was_enabled = config.LOOP_VECTORIZE  # type: ignore[attr-defined]
        config.LOOP_VECTORIZE = False  # type: ignore[attr-defined]
        try:
            return super().compile_extra(function)
        finally:
            config.LOOP_VECTORIZE = was_enabled  # type: ignore[attr-defined]


_OPTIONS: dict[str, Any] = {
    "pipeline_class": _ScalarCompiler,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "_nrt": True,  # Otherwise a function inherits this from its first caller.
}
_INLINE_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "_nrt": False}


def internal_kernel(function: Callable[..., Any]) -> Kernel:
    """Compile and cache a function that only compiled code may call, directly or by a handle."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    enable_disk_cache(dispatcher, function)
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper, which must not allocate arrays, into the functions that call it."""
    compute_cache_key(function)  # Hashes the source as it is at import time.
    return numba.njit(**_INLINE_OPTIONS)(function)
