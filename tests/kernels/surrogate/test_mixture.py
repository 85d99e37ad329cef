"""The gradient of the lognormal mixture, against finite differences of SciPy's density."""

import numpy as np
from scipy import special, stats

from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.kernels.surrogate import mixture
from tests.support import compute_central_differences


def test_training_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    offsets = np.array([[0, 11, 30]])
    outputs = rng.normal(0, 1, (1, 2, 3 * mixture.COMPONENT_COUNT))
    log_time = rng.normal(0, 1, 30)

    def compute_log_likelihood(outputs):
        trial_mixtures = mixture.transform_outputs(outputs)[0].repeat(np.diff(offsets[0]), axis=0)
        log_weight, mean, log_sd = np.split(trial_mixtures, 3, axis=1)
        log_terms = log_weight + stats.norm.logpdf(log_time[:, None], mean, np.exp(log_sd))
        return special.logsumexp(log_terms, axis=1).sum()

    mixtures = mixture.transform_outputs(outputs)
    padded_log_time = np.pad(log_time, (0, WIDTH))
    grad_mixtures = mixture.compute_training_gradient(mixtures, offsets, padded_log_time)
    actual = mixture.transform_outputs_vjp(mixtures, grad_mixtures)
    expected = compute_central_differences(compute_log_likelihood, outputs).reshape(1, -1)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)
