import numpy as np
import pytest

from bayes_rt.inference.approximation import laplace
from bayes_rt.inference.mcmc.resets import reset_outlier_chains
from tests.inference.mcmc.support import build_constant_ensemble, build_trial_target
from tests.support import build_prw_model


@pytest.mark.slow
def test_outlier_subject_is_reset_to_better_earlier_trace(two_choice_trials):
    target = build_trial_target(build_prw_model(two_choice_trials))
    estimate = laplace.estimate_em(target, target.problem.compute_initial_coefficients())
    group = target.hyperparameters.pack(estimate.group_mean, estimate.group_sd)
    good_trace = np.tile(estimate.coefficients, (1, 10, 1, 1))
    outlier = estimate.coefficients.copy()
    outlier[1] += 0.5
    ensemble = build_constant_ensemble(target, outlier[None], group[None])

    reset_outlier_chains(ensemble)
    np.testing.assert_array_equal(ensemble.states[0].coefficients[0], outlier)

    reset_outlier_chains(ensemble, [good_trace])
    np.testing.assert_array_equal(ensemble.states[0].coefficients[0], estimate.coefficients)
    np.testing.assert_array_equal(ensemble.get_trace().coefficients, good_trace)
    assert ensemble.resets == [{"chain": 0, "subject_index": 1}]
