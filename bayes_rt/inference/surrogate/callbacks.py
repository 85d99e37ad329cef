"""A surrogate's closure for features that cannot be traced, which calls back into Python.

Each call holds the interpreter lock while it computes the features, so threads gain little.
"""

import weakref
from collections.abc import Callable
from itertools import count

import numba
import numpy as np

from bayes_rt.kernels import kernel
from bayes_rt.kernels.closures import Closure, Reference, dereference
from bayes_rt.kernels.interfaces import CELL_LIKELIHOOD
from bayes_rt.kernels.observation import T0
from bayes_rt.kernels.surrogate.units import evaluate_network
from bayes_rt.utils.typing import Array

type FeatureFunction = Callable[[Array], tuple[Array, Callable[[Array], Array]]]
"""Maps values [cell, column] to features [cell, feature] and their vector-Jacobian product."""

_feature_functions: dict[int, FeatureFunction] = {}  # Compiled code refers to each by its key.
_keys = count()


@kernel
def _call_network(
    handle: int,
    unit: int,
    values: Array,
    features: Array,
    gradient: Array,
    grad_features: Array,
    with_gradient: bool,
) -> float:
    return evaluate_network(handle, unit, values, features, gradient, grad_features, with_gradient)


def _evaluate_in_python(
    key: int, handle: int, unit: int, values: Array, gradient: Array, with_gradient: bool
) -> float:
    with np.errstate(all="ignore"):
        features, vjp = _feature_functions[key](values.copy())
        features = np.ascontiguousarray(features)
        grad_features = np.empty_like(features)
        total = _call_network(
            handle, unit, values, features, gradient, grad_features, with_gradient
        )
        if with_gradient:
            gradient[:, :T0] = 0
            gradient += vjp(grad_features)
    return float(total)


def _call_back(
    reference: Reference[tuple[int, int]],
    unit: int,
    values: Array,
    gradient: Array,
    with_gradient: bool,
) -> float:
    key, handle = dereference(reference)
    with numba.objmode(total="float64"):
        total = _evaluate_in_python(key, handle, unit, values, gradient, with_gradient)
    return total


# Not a `kernel`, because Numba warns of object mode in a function that releases the lock.
_call_back_kernel = numba.njit(_call_back)


def bind_python_features(function: FeatureFunction, network_likelihood: Closure) -> Closure:
    """Return the `CELL_LIKELIHOOD` that passes `function`'s features to a `NETWORK_LIKELIHOOD`."""
    key = next(_keys)
    _feature_functions[key] = function
    closure = CELL_LIKELIHOOD.bind(_call_back_kernel, (key, network_likelihood))
    weakref.finalize(closure, _feature_functions.pop, key)
    return closure
