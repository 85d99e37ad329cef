"""A condition with too many levels for a panel each."""

import numpy as np
import pandas as pd
import pytest

from bayes_rt.report.figures import plan_figures
from tests.plots.artists import assert_same_rows, get_panels
from tests.support import build_ddm_model, build_prior_fit


@pytest.fixture(scope="module")
def word_trials(two_choice_trials):
    return two_choice_trials.assign(word=[f"w{i % 100}" for i in range(len(two_choice_trials))])


@pytest.fixture(scope="module")
def word_fit(word_trials):
    return build_prior_fit(build_ddm_model(word_trials, "level", conditions=["word"]), 40)


def test_figures_pool_over_words_and_say_so(word_fit):
    caption, plot = plan_figures(word_fit)["densities"]
    assert "pooled over word" in caption
    assert list(get_panels(plot())) == ["level = easy", "level = hard"]


def test_agreement_has_a_point_for_each_word(word_fit, word_trials):
    panel = get_panels(plan_figures(word_fit)["agreement"].plot())["Proportion"]
    accuracy = word_trials.eval("response == stimulus").groupby(word_trials["word"]).mean()
    assert_same_rows(panel.lines[0].get_xydata()[:, :1], accuracy)


def test_unused_column_changes_no_estimate(word_fit, word_trials):
    plain_fit = build_prior_fit(build_ddm_model(word_trials, "level"), 40)
    assert "agreement" not in plan_figures(plain_fit)
    pd.testing.assert_frame_equal(word_fit.parameters(), plain_fit.parameters())
    np.testing.assert_allclose(word_fit.loo().elpd_i, plain_fit.loo().elpd_i, atol=1e-3)
