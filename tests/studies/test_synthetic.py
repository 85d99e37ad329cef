import numpy as np
import pytest

import bayes_rt as brt
from tests.support import build_prior_fit


def test_true_values_follow_the_file_and_align_with_fit_parameters():
    name = "blurton_2020_exp1"
    study = brt.simulate_with_truth(name, subjects=30, trials=2, seed=1)
    labels = study.parameters.drop(columns="value")
    fitted = build_prior_fit(brt.Model.from_file(name, study.trials)).parameters()
    assert fitted[labels.columns].astype(str).equals(labels.astype(str))
    expected = brt.read_model_file(name).simulation.expand_cells()[0].values
    for parameter in ("threshold", "t0"):
        values = study.parameters.loc[study.parameters["parameter"] == parameter, "value"]
        assert values.nunique() == 30
        assert np.median(values) == pytest.approx(expected[parameter], rel=0.15)


@pytest.mark.slow
def test_race_truth_predicts_the_rating_proportions_of_the_file():
    """The file's noise and origin differ from the fitted model's, which fixes both."""
    name = "ratcliff_starns_2013_confidence"
    actual = brt.simulate_with_truth(name, subjects=40, trials=50, seed=1).trials
    expected = brt.simulate(name, subjects=40, trials=50, seed=1)
    proportions = [rows["rating"].value_counts(True).sort_index() for rows in (actual, expected)]
    np.testing.assert_allclose(*proportions, atol=0.06)
    assert actual["rt"].median() == pytest.approx(expected["rt"].median(), rel=0.1)
