import numpy as np
from scipy import stats

from bayes_rt.hierarchy.pooling import LKJ_SHAPE
from tests.hierarchy.support import build_problem, build_word_model, build_word_trials


def test_prior_correlations_have_the_lkj_marginal():
    """Under LKJ(eta) on n variables, each (r + 1) / 2 is Beta(b, b) with b = eta - 1 + n / 2."""
    pooling = build_problem("prw", correlated=["rate"]).hierarchy
    variable_count = len(np.unique(pooling.pairs))
    assert variable_count == 4
    draws = pooling.draw_prior(10_000, np.random.default_rng(0))
    correlations = pooling.compute_correlations(draws.partial_correlation[0])
    shape = LKJ_SHAPE - 1 + variable_count / 2
    probabilities = stats.beta.cdf(correlations, shape, shape, -1, 2)
    assert stats.kstest(probabilities, "uniform").pvalue.min() > 1e-4


def test_log_prior_sums_all_top_level_densities():
    model = build_word_model(build_word_trials(), correlated=["drift:1", "threshold"])
    pooling = model.problem.hierarchy
    draws = pooling.draw_prior(5, np.random.default_rng(0))
    log_densities = [
        stats.norm.logpdf(draws.group_mean, pooling.prior_mean, pooling.prior_sd),
        stats.halfnorm.logpdf(draws.group_sd, 0, pooling.sd_prior_scale),
        stats.halfnorm.logpdf(draws.item_sd, 0, pooling.items.sd_prior_scale),
        stats.beta.logpdf(draws.partial_correlation, LKJ_SHAPE, LKJ_SHAPE, -1, 2),
    ]
    expected = np.concatenate(log_densities, axis=-1).sum(axis=-1)
    np.testing.assert_allclose(pooling.compute_log_prior(draws), expected)
