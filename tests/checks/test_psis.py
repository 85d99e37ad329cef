import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from bayes_rt.checks.psis import compute_pointwise_loo


# The rule for the tail's length changes at 225 draws.
@pytest.mark.parametrize("draw_count", [30, 224, 226, 2000])
@pytest.mark.parametrize("has_score", [False, True])
def test_pointwise_results_match_arviz(draw_count, has_score):
    rng = np.random.default_rng(draw_count)
    log_ratios = rng.standard_t(4, (200, draw_count)) * np.geomspace(1e-7, 30, 200)[:, None]
    log_ratios[0] = np.minimum(rng.standard_normal(draw_count), 0)  # A tail of tied values.
    log_ratios[1] = np.log(rng.random(draw_count))  # A bounded tail.
    log_score = rng.normal(size=log_ratios.shape) if has_score else -log_ratios
    elpd, pareto_k, lpd = compute_pointwise_loo(-log_ratios, log_score if has_score else None)
    log_weights, expected_k = array_stats.psislw(-log_ratios)
    np.testing.assert_allclose(elpd, logsumexp(log_weights + log_score, axis=1), atol=1e-8)
    np.testing.assert_allclose(lpd, logsumexp(log_score, axis=1) - np.log(draw_count), atol=1e-8)
    np.testing.assert_allclose(pareto_k, expected_k, atol=1e-6)
    assert np.nanmin(expected_k) < 0 < 0.7 < np.nanmax(expected_k)


def test_constant_log_likelihood_has_exact_elpd_and_zero_pareto_k():
    pointwise = compute_pointwise_loo(np.full((1, 400), -3.0))
    assert pointwise[:, 0].tolist() == pytest.approx([-3, 0, -3])


@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("draw", [0, 99])
def test_undefined_weight_gives_nan_for_its_unit_only(value, draw):
    log_likelihood = np.random.default_rng(0).normal(size=(2, 100))
    log_likelihood[0, draw] = value
    elpd, _, _ = compute_pointwise_loo(log_likelihood)
    assert np.isnan(elpd).tolist() == [True, False]
