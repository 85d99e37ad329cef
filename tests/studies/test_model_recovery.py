import numpy as np
import pytest

import bayes_rt as brt
from tests.support import build_small_ddm_model


@pytest.mark.slow
def test_loo_selects_generating_model(single_subject_trials, short_run_settings):
    models = {
        "constant drift": build_small_ddm_model(single_subject_trials),
        "variable drift": build_small_ddm_model(single_subject_trials[::-1], drift_sd=4),
    }
    study = brt.recover_models(models, 2, trials=400, **short_run_settings)
    np.testing.assert_array_equal(study.summary(), np.eye(2))


def test_unknown_setting_raises(single_subject_trials):
    model = build_small_ddm_model(single_subject_trials)
    with pytest.raises(brt.InputError, match="no setting 'drawz'"):
        brt.recover_models({"a": model, "b": model}, drawz=100)
