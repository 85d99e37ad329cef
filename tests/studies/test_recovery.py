import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.studies.recovery import Recovery
from tests.support import build_prior_fit, build_small_ddm_model


@pytest.mark.slow
def test_calibration_passes_for_correct_likelihood(single_subject_trials, short_run_settings):
    model = build_small_ddm_model(single_subject_trials)
    study = brt.calibrate(model, 30, trials=80, **short_run_settings)
    assert study.passed, study
    assert "log likelihood" in study.summary().index


@pytest.mark.slow
def test_calibration_fails_for_misspecified_likelihood(single_subject_trials, short_run_settings):
    model = build_small_ddm_model(single_subject_trials)
    truth = build_small_ddm_model(single_subject_trials, t0=0.13)
    study = brt.calibrate(model, 30, truth=truth, trials=80, **short_run_settings)
    assert not study.passed
    assert study.summary()["mean_rank"]["threshold"] < 0.35


def test_calibration_of_fit_raises(single_subject_trials):
    with pytest.raises(brt.InputError, match="Pass a Model"):
        brt.calibrate(build_prior_fit(build_small_ddm_model(single_subject_trials)))


@pytest.mark.slow
def test_interval_width_shrinks_with_root_of_trial_count(single_subject_trials, short_run_settings):
    pilot = build_small_ddm_model(single_subject_trials, drift="level").fit(seed=1, progress=False)
    small = brt.recover(pilot, 6, trials=60, **short_run_settings).summary()
    large = brt.recover(pilot, 6, trials=960, **short_run_settings).summary()
    np.testing.assert_allclose(small["width"] / large["width"], 4, rtol=0.3)
    assert large["power"].dropna().item() == 1
    assert large["coverage"].mean() > 0.75


def test_subject_correlation_excludes_differences_between_replicates():
    rng = np.random.default_rng(0)
    replicate, subject = np.indices((30, 10)).reshape(2, -1)
    # Estimates and true values share their replicate's mean, and are otherwise independent.
    truth, mean = rng.normal(10 * replicate, 1, (2, 300))
    table = pd.DataFrame({"replicate": replicate, "subject": subject, "truth": truth, "mean": mean})
    table = table.assign(level="subject", parameter="x", sd=1.0, lower=mean - 2, upper=mean + 2)
    summary = Recovery(table, failures={}, planned=30, seed=0).summary("subject")
    assert abs(summary["correlation"]["x"]) < 0.15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replicates": 0}, "at least 1"),
        ({"trials": 2.5}, "whole number"),
        ({"method": "qmle"}, "no method 'qmle'"),
        ({"executor": "tcp://cluster"}, "get_executor"),
        ({"truth": "ddm"}, "a Model or a Fit"),
        ({"drawz": 100}, "no setting 'drawz'"),
    ],
)
@pytest.mark.parametrize("run_study", [brt.recover, brt.calibrate])
def test_invalid_argument_raises(single_subject_trials, run_study, arguments, message):
    with pytest.raises(brt.InputError, match=message):
        run_study(build_small_ddm_model(single_subject_trials), **arguments)
