import numpy as np

import bayes_rt as brt
from tests.design.support import RATING_COLUMNS, simulate_old_new_ratings
from tests.support import build_prior_fit


def compute_zroc(responses):
    model = brt.Model(brt.SDT(), simulate_old_new_ratings(), responses=responses, **RATING_COLUMNS)
    return build_prior_fit(model).zroc({"stimulus": 2})


def test_observed_zroc_does_not_depend_on_scale_direction():
    sorted_scale = compute_zroc(responses=None)
    reversed_scale = compute_zroc(responses=[2, 1])
    np.testing.assert_allclose(sorted_scale["observed"], reversed_scale["observed"])
    assert sorted_scale.query("statistic == 'curvature'")["observed"].item() > 0
