"""The SIMD elementary functions, against NumPy."""

import numba
import numpy as np

from bayes_rt.kernels.simd import elementary
from bayes_rt.kernels.simd.lanes import WIDTH, load, store

EXPONENTS = np.linspace(-590, 590, 4000)
SMALL_VALUES = np.geomspace(1e-18, 10, 800)


def apply_elementwise(function, x):
    """Apply a SIMD function to an array whose length is a multiple of `WIDTH`."""

    @numba.njit
    def apply_to_vectors(x):
        out = np.empty_like(x)
        for index in range(0, len(x), WIDTH):
            store(out, index, function(load(x, index)))
        return out

    return apply_to_vectors(x)


def test_exp_matches_numpy():
    actual = apply_elementwise(elementary.exp, EXPONENTS)
    np.testing.assert_allclose(actual, np.exp(EXPONENTS), rtol=1e-12)


def test_fast_exp_matches_numpy():
    actual = apply_elementwise(elementary.fast_exp, -SMALL_VALUES)
    np.testing.assert_allclose(actual, np.exp(-SMALL_VALUES), rtol=5e-9)


def test_log_inverts_numpy_exp():
    actual = apply_elementwise(elementary.log, np.exp(EXPONENTS))
    np.testing.assert_allclose(actual, EXPONENTS, rtol=1e-13)


def test_log1p_matches_numpy():
    actual = apply_elementwise(elementary.log1p, SMALL_VALUES)
    np.testing.assert_allclose(actual, np.log1p(SMALL_VALUES), rtol=1e-13)
