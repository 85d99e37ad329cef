import numpy as np
import pytest

from bayes_rt.checks.roc import fit_zroc_shape


def test_zroc_shape_recovers_coefficients_and_ignores_nan():
    x = np.array([-1.0, 0, 1, np.nan])
    assert fit_zroc_shape(x, 1 + 0.8 * x + 0.3 * x**2) == pytest.approx([0.8, 0.3])
