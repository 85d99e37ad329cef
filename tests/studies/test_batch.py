import pandas as pd
import pytest

import bayes_rt as brt
from tests.support import build_small_ddm_model


@pytest.mark.slow
def test_fit_all_matches_separate_fit(single_subject_trials):
    models = {
        "constant": build_small_ddm_model(single_subject_trials),
        "by level": build_small_ddm_model(single_subject_trials, drift="level"),
    }
    fits = brt.fit_all(models, seed=2, progress=False)
    expected = models["by level"].fit(seed=2, progress=False)
    pd.testing.assert_frame_equal(fits["by level"].summary(), expected.summary())


def test_unknown_setting_raises(single_subject_trials):
    with pytest.raises(brt.InputError, match="no setting 'drawz'"):
        brt.fit_all({"model": build_small_ddm_model(single_subject_trials)}, drawz=100)
