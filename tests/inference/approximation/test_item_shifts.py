import numpy as np
import pytest

from bayes_rt.inference.approximation.item_shifts import find_item_shifts
from tests.inference.mcmc.support import build_trial_target
from tests.support import build_prw_model


@pytest.mark.slow
def test_shifts_keep_auxiliary_coefficients_equal_to_their_means(two_choice_trials):
    parameters = {"rate": "(1 | level)", "threshold": "group"}
    target = build_trial_target(build_prw_model(two_choice_trials, parameters=parameters))
    pooling = target.pooling
    is_auxiliary = np.array([coefficient.is_auxiliary for coefficient in pooling.coefficients])
    assert is_auxiliary.any()
    shifts = find_item_shifts(
        target,
        coefficients=target.problem.compute_initial_coefficients(),
        group=target.hyperparameters.pack(pooling.prior_mean, pooling.sd_prior_scale),
        item_effects=pooling.items.compute_means(pooling.items.prior_mean),
        fixed_mask=np.zeros_like(is_auxiliary),
    )
    assert len(shifts.items) > 0
    expected = pooling.compute_means(shifts.group[:, : len(pooling.group_coefficients)])
    np.testing.assert_allclose(shifts.subjects[..., is_auxiliary], expected[..., is_auxiliary])
