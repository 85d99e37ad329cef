import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_rt.likelihood.compression import compute_gauss_rule


@given(st.integers(1, 400), st.sampled_from([8, 16, 64]), st.floats(0.01, 1), st.integers(0, 99))
def test_gauss_rule_is_exact_for_polynomials_of_log_rt(trial_count, node_count, log_scale, seed):
    log_rt = log_scale * np.random.default_rng(seed).standard_t(5, trial_count)
    rt = np.exp(log_rt).round(3) + 0.001
    nodes, weights = compute_gauss_rule(rt, node_count)
    assert len(nodes) <= node_count
    assert weights.min() >= 0
    assert rt.min() * (1 - 1e-9) <= nodes.min() <= nodes.max() <= rt.max() * (1 + 1e-9)
    normaliser = np.abs(np.log(rt)).max() + 1e-9
    for power in range(2 * node_count):
        expected = ((np.log(rt) / normaliser) ** power).sum()
        assert weights @ (np.log(nodes) / normaliser) ** power == pytest.approx(expected, abs=1e-7)
