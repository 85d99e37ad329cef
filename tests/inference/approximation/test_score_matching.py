import numpy as np
import pytest

from bayes_rt.inference.approximation.profile import Expansion
from bayes_rt.inference.approximation.score_matching import EvaluatedDraws, match_scores

PRECISION = np.array([[4.0, 1.0], [1.0, 2.0]])
SHIFT = np.array([0.5, -1.0])


def correct_expansion(gradients, draws):
    """Correct a wrong expansion of one subject with one bin."""
    location = np.full((1, 1, 2), 0.3)
    expansion = Expansion(location, np.zeros((1, 1)), 0 * location, 3 * np.eye(2)[None, None])
    zeros = np.zeros((1, len(draws)), int)
    evaluated = EvaluatedDraws(draws[None], zeros, gradients[None], zeros)
    return match_scores(
        expansion, np.zeros((1, 1)), evaluated, np.eye(2), np.ones(2, bool)
    ).gaussian


def test_correction_recovers_a_gaussian_likelihood():
    draws = np.random.default_rng(0).normal(0, 0.5, (400, 2))
    corrected = correct_expansion(SHIFT - draws @ PRECISION, draws)
    assert corrected.precision[0, 0] == pytest.approx(PRECISION, abs=0.02)
    assert corrected.shift[0, 0] == pytest.approx(SHIFT, abs=0.02)


def test_precision_stays_semidefinite_for_a_convex_likelihood():
    draws = np.random.default_rng(0).normal(0, 0.5, (400, 2))
    corrected = correct_expansion(0.5 * draws, draws)
    assert np.linalg.eigvalsh(corrected.precision).min() > -1e-12


def test_correction_recovers_trends_along_a_profile():
    """The exact log likelihood is 0.4 x - (y - 0.5 x)² / 2, and the table omits both trends."""
    rng = np.random.default_rng(0)
    centres = np.linspace(-1, 1, 9)
    bin_indices = rng.integers(9, size=2000)
    x = centres[bin_indices]
    y = rng.normal(0, 1, len(x))
    gradients = np.column_stack([0 * x, 0.5 * x - y])
    values = 0.4 * x + 0.5 * x * y - y**2 / 2
    draws = EvaluatedDraws(
        np.column_stack([x, y])[None], values[None], gradients[None], bin_indices[None]
    )
    location = np.column_stack([centres, 0 * centres])[None]
    precision = np.tile(np.diag([0.0, 1.0]), (1, 9, 1, 1))
    expansion = Expansion(location, np.zeros((1, 9)), 0 * location, precision)
    corrected = match_scores(expansion, centres[None], draws, np.eye(2), np.array([False, True]))
    assert corrected.gradient[0, :, 1] == pytest.approx(0.5 * centres, abs=0.01)
    values = corrected.value[0]  # A likelihood's constant is arbitrary.
    assert values - values[4] == pytest.approx(0.4 * centres, abs=0.01)
