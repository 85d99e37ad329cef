import pandas as pd
import pytest

import bayes_rt as brt
from tests.support import build_prior_fit, build_prw_model

NEW_DESIGN = pd.DataFrame({"subject": ["s1", "unseen"] * 200, "level": "easy", "stimulus": "left"})


@pytest.mark.slow
def test_predicted_trials_match_observed_median_rt(prw_fit, two_choice_trials):
    predicted = prw_fit.predict(draws=40)
    assert predicted["rt"].median() == pytest.approx(two_choice_trials["rt"].median(), rel=0.03)
    assert set(predicted["response"]) == {"left", "right"}


@pytest.mark.slow
def test_prediction_varies_more_for_new_subject(prw_fit):
    median_rts = prw_fit.predict(NEW_DESIGN).groupby(["subject", "draw"])["rt"].median()
    sd_over_draws = median_rts.groupby("subject").std()
    assert sd_over_draws["unseen"] > 2 * sd_over_draws["s1"]


def test_prediction_for_unknown_level_raises(two_choice_trials):
    fit = build_prior_fit(build_prw_model(two_choice_trials))
    with pytest.raises(brt.InputError, match="no level 'medium'"):
        fit.predict(NEW_DESIGN.assign(level="medium"))
