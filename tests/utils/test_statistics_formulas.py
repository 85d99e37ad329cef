import numpy as np
import pytest

from bayes_rt.utils import statistics

OBSERVED = np.array([30.0, 10, 0])
EXPECTED = np.array([20.0, 15, 5])


def test_squared_pearson_residuals_sum_to_chi_square():
    residuals = statistics.compute_pearson_residuals(OBSERVED, EXPECTED)
    assert (residuals**2).sum() == pytest.approx(5 + 5 / 3 + 5)


def test_squared_deviance_residuals_sum_to_g_squared():
    residuals = statistics.compute_deviance_residuals(OBSERVED, EXPECTED)
    assert (residuals**2).sum() == pytest.approx(40 * np.log(1.5))


def test_information_criteria_match_definitions():
    criteria = statistics.compute_information_criteria(-10, 3, 100)
    assert criteria == pytest.approx({"aic": 26, "bic": 33.81551})


def test_nagelkerke_r2_matches_definition():
    r2 = statistics.compute_nagelkerke_r2(100 * np.log(0.5), 100 * np.log(0.8), 100)
    assert r2 == pytest.approx((1 - (0.5 / 0.8) ** 2) / (1 - 0.25))
