import pytest

import bayes_rt as brt
from bayes_rt import InputError
from tests.support import build_prw_model


@pytest.mark.slow
def test_parameters_with_one_name_but_different_meanings_cannot_be_shared(two_choice_trials):
    tasks = {
        "walk": build_prw_model(two_choice_trials),
        "diffusion": brt.Model(brt.DDM(), two_choice_trials, stimulus="stimulus"),
    }
    with pytest.raises(InputError, match="means different things"):
        brt.JointModel(tasks, "threshold")
    predictions = brt.JointModel(tasks, "t0").prior_predictive(2)
    assert len(predictions["diffusion"]) == 2 * len(two_choice_trials)
