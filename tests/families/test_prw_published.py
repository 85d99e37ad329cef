"""The Poisson random walk against the predictions that Blurton et al. (2020) report."""

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.specification.model_file import read_model_file

PRW = brt.PRW()

# Response probabilities. Each line is an angle, and each list a stimulus: up, right, down, left.
TABLE_5 = [
    [0.95, 0.03, 0, 0.02], [0.02, 0.94, 0.04, 0], [0, 0.02, 0.95, 0.04], [0.03, 0, 0.03, 0.94],
    [0.84, 0.10, 0, 0.06], [0.07, 0.81, 0.12, 0], [0, 0.06, 0.83, 0.11], [0.10, 0, 0.08, 0.82],
    [0.72, 0.17, 0, 0.11], [0.14, 0.66, 0.21, 0], [0, 0.11, 0.71, 0.18], [0.18, 0, 0.15, 0.68],
]  # fmt: skip


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [(4, [0.988, 0.922, 0.835, 0.691]), (3, [0.964, 0.865, 0.771, 0.646])],
)
def test_accuracies_match_figure_9(threshold, expected):
    actual = [
        PRW.cdf(np.inf, 0, rate=[rate, 80 - rate], threshold=threshold) for rate in (60, 52, 48, 44)
    ]
    np.testing.assert_allclose(actual, expected, atol=6e-4)


@pytest.mark.slow
def test_estimates_of_tables_6_and_7_predict_table_5():
    cells = read_model_file("blurton_2020_exp2").simulation.expand_cells()
    actual = [PRW.cdf(np.inf, range(4), **cell.values) for cell in cells]
    np.testing.assert_allclose(actual, TABLE_5, atol=0.03 + 0.005)  # The table is rounded.
