import numpy as np

from bayes_rt.utils.quantiles import QUANTILE_PROBABILITIES, compute_grouped_quantiles


def test_grouped_quantiles_equal_numpy_and_are_nan_for_small_groups():
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat([0, 1, 3], [20, 4, 5]))
    rt = rng.gamma(3, 0.2, len(group))
    actual = compute_grouped_quantiles(rt, group, group_count=4, min_trial_count=5)
    for index in (0, 3):
        expected = np.quantile(rt[group == index], QUANTILE_PROBABILITIES)
        np.testing.assert_allclose(actual[index], expected)
    assert np.isnan(actual[[1, 2]]).all()
