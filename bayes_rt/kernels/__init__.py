"""Numerical kernels: Numba functions on NumPy arrays, independent of PyMC and PyTensor."""

from collections.abc import Callable
from typing import Any

import numba

from bayes_rt.kernels.caching import compute_cache_key, enable_disk_cache

type Kernel = Callable[..., Any]
"""A function that is compiled by `kernel`."""

_COMMON_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",  # Division by zero gives inf or NaN, without a branch.
    "no_cfunc_wrapper": True,  # No kernel is used as a C callback, so this saves compile time.
}
_INLINE_OPTIONS: dict[str, Any] = {
    "forceinline": True,
    "_nrt": False,  # No reference counting of array arguments, and hence no allocation.
    "no_cpython_wrapper": True,  # SIMD vectors have no Python representation.
}


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile a function with Numba, for use in a `Density`.

    This decorator is `numba.njit` with the GIL released, so that kernels run in parallel threads,
    and with NumPy's error model, so that division by zero gives inf or NaN and raises nothing.

    Parameters
    ----------
    function : callable
        A function in Numba's nopython subset: loops, arithmetic, `math`, NumPy arrays and calls
        to other kernels, but not pandas or SciPy. `Density` specifies the signature of a density
        kernel, and has a complete example.

    Returns
    -------
    callable
        The Numba dispatcher, which Python and other kernels can call. Its `py_func` attribute is
        the uncompiled function, for debugging.

    Notes
    -----
    Compilation happens at the first call. A user's kernel is compiled once per process, and the
    package's kernels are cached on disk. Global and closure variables are compile-time constants.
    Array indices are not checked, unless the environment has ``NUMBA_BOUNDSCHECK=1``.

    Examples
    --------
    >>> import math
    >>> import bayes_rt as brt
    >>> @brt.kernel
    ... def compute_exponential_log_density(time, rate):
    ...     return math.log(rate) - rate * time
    >>> compute_exponential_log_density(0.5, 1.0)
    -0.5
    """
    dispatcher = numba.njit(nogil=True, **_COMMON_OPTIONS)(function)
    enable_disk_cache(dispatcher, function)
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into the kernels that call it.

    The helper must not allocate arrays, and cannot be called from Python.
    """
    # Hash the source at import time: the file may change before a caller is imported.
    compute_cache_key(function)
    return numba.njit(**_INLINE_OPTIONS, **_COMMON_OPTIONS)(function)
