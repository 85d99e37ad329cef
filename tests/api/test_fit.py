"""Tables and predictions of a `Fit`, on draws from the prior."""

import numpy as np
import pytest

import bayes_rt as brt
from tests.support import build_prior_fit, build_prw_model

pytestmark = pytest.mark.filterwarnings("ignore:Not converged")


def test_capacity_shares_sum_to_one_for_each_stimulus():
    trials = brt.PRW().simulate(200, seed=1, rate=[20] * 4, threshold=2, t0=0.2)
    model = brt.Model(
        brt.PRW(),
        trials.assign(stimulus=trials.index % 4),
        stimulus="stimulus",
        relations={"step": "line"},
        parameters={"rate": brt.fixed_capacity(), "share": "step"},
    )
    shares = build_prior_fit(model).summary().query("parameter == 'share'")
    np.testing.assert_allclose(shares.groupby("stimulus")["mean"].sum(), [1] * 4)


def test_contrast_by_subject_warns_when_unconverged(two_choice_trials):
    fit = build_prior_fit(build_prw_model(two_choice_trials))
    with pytest.warns(UserWarning, match="Not converged"):
        assert len(fit.contrast("rate", "`Match`", by_subject=True)) == 4 * 2


def test_contrast_within_one_level_raises(two_choice_trials):
    fit = build_prior_fit(build_prw_model(two_choice_trials))
    with pytest.raises(brt.InputError, match="nothing can be compared"):
        fit.contrast("rate", "level", level="easy")


def test_ratio_and_difference_agree_on_p_greater(two_choice_trials):
    fit = build_prior_fit(brt.Model(brt.DDM(), two_choice_trials, parameters={"drift": "level"}))
    difference = fit.contrast("drift", "level")
    ratio = fit.contrast("drift", "level", ratio=True)
    assert difference["p_greater"].equals(ratio["p_greater"])


def test_predict_applies_labels_once(two_choice_trials):
    coded = two_choice_trials.assign(level=two_choice_trials["level"].map({"easy": 1, "hard": 2}))
    fit = build_prior_fit(build_prw_model(coded, labels={"level": {1: 0, 2: 1}}))
    relabelled = fit.predict(coded, draws=1)
    assert relabelled["level"].equals(coded["level"] - 1)
    assert fit.predict(relabelled, draws=1)["level"].equals(relabelled["level"])
    with pytest.raises(brt.InputError, match="before or after"):
        fit.predict(coded.query("level == 1"))


def test_predict_raises_for_unknown_stimulus():
    name = "blurton_2020_masked"
    data = brt.simulate(name, subjects=1, trials=5, seed=1)
    fit = build_prior_fit(brt.Model.from_file(name, data))
    with pytest.raises(brt.InputError, match="no stimulus 'lleft'"):
        fit.predict(data.assign(stimulus="lleft"))
