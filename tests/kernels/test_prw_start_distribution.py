"""The beta-binomial start of the two-choice walk, for shapes of any magnitude."""

import math
from fractions import Fraction

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.kernels.prw import start_distribution
from bayes_rt.likelihood.base import Observations
from tests.support import assert_gradient

PRW = brt.PRW()
VALUES = {"rate": [40, 20], "rate_scale": 2.0}
RT = np.array([0.05, 0.3, 1.0])


def compute_rising_factorial(shape, order):
    return math.prod(shape + step for step in range(order))


def compute_exact_probabilities(width, target_shape, rival_shape):
    """Return the beta-binomial probabilities, computed with rational numbers."""
    step_count = width - 2
    target = Fraction(target_shape)
    rival = Fraction(rival_shape)
    total = compute_rising_factorial(target + rival, step_count)
    numerators = [
        math.comb(step_count, step)
        * compute_rising_factorial(target, step_count - step)
        * compute_rising_factorial(rival, step)
        for step in range(step_count + 1)
    ]
    return [float(numerator / total) for numerator in numerators]


@pytest.mark.parametrize(
    ("width", "shapes"),
    [
        *[(80, shapes) for shapes in [(1e-4, 1e4), (1e4, 1e-4), (1e-4, 1e-4), (1, 1e6), (1e-9, 2)]],
        *[(12, (shape, shape)) for shape in [5e-324, 1e-300, 1e-14, 1e300, 1.7e308]],
        *[(12, shapes) for shapes in [(1e-300, 2), (2, 1e-300), (1, 1e300), (1e-300, 1e300)]],
        (2, (1e-300, 1e-300)),
        (3, (1e-300, 3e-300)),
    ],
)
def test_beta_binomial_start_matches_rational_arithmetic(width, shapes):
    out = np.zeros((width, start_distribution.COLUMN_COUNT))
    start_distribution.fill_beta_binomial_start(width, float(shapes[0]), float(shapes[1]), out)
    expected = compute_exact_probabilities(width, *shapes)
    actual = out[1:, start_distribution.PROBABILITY]
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-300)


def test_pdf_for_tiny_shapes_is_mixture_of_outermost_starts():
    # With the thresholds 1 and 7, or 7 and 1, a walk of width 8 starts next to a boundary.
    responses = [[0], [1]]
    components = [PRW.pdf(RT, responses, threshold=pair, **VALUES) for pair in ([1, 7], [7, 1])]
    actual = PRW.pdf(RT, responses, threshold=4, start=[1e-300, 1e-300], **VALUES)
    np.testing.assert_allclose(actual, np.mean(components, axis=0), rtol=1e-6)


def test_pdf_for_huge_rival_shape_matches_farthest_start():
    expected = PRW.pdf(RT, [[0], [1]], threshold=[7, 1], **VALUES)
    actual = PRW.pdf(RT, [[0], [1]], threshold=4, start=[1, 1e300], **VALUES)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("start", [[1e-100, 3e-100], [1e-6, 2], [2e5, 1e5], [3e100, 1e100]])
def test_gradient_for_extreme_shapes_matches_finite_differences(start):
    values = VALUES | {"threshold": [4.3, 4.6], "start": start}
    observations = Observations(np.zeros(3, int), np.array([0, 1, 0]), RT, 2)
    likelihood = PRW.get_likelihood_factory(2, set(values))(observations)
    assert_gradient(likelihood, PRW.pack(values)[0])
