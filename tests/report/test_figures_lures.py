import bayes_rt as brt
from bayes_rt.report.figures import plan_figures
from tests.design.support import RATING_COLUMNS, simulate_old_new_ratings
from tests.support import build_prior_fit


def test_zroc_figure_uses_the_declared_lures():
    family = brt.DualProcess(lures={"stimulus": 2})
    model = brt.Model(family, simulate_old_new_ratings(), responses=[1, 2], **RATING_COLUMNS)
    caption, plot = plan_figures(build_prior_fit(model))["zroc"]
    assert "stimulus = 2" in caption
    assert plot().legends[0].get_texts()[0].get_text() == "stimulus = 1"
