import numpy as np
import pytest

from bayes_rt.studies.designs import StudyDesign
from bayes_rt.studies.scoring import convert_true_coefficients
from tests.support import build_prw_model


def draw_truth(model):
    return StudyDesign.from_model(model).simulate(np.random.default_rng(0)).truth


def test_true_coefficients_convert_to_other_coordinates_and_zero_effects(two_choice_trials):
    priors = {"rate:match": {"mean": 0.5, "sd": 1e-9}}
    true_model = build_prw_model(two_choice_trials, parameters={"rate": "match"}, priors=priors)
    fitted_model = build_prw_model(two_choice_trials)
    converted = convert_true_coefficients(draw_truth(true_model), draw_truth(fitted_model))
    values = dict(zip(converted.format_names(), converted.draws[0, 0], strict=True))
    assert values["accuracy: match"] == pytest.approx(4 * 0.5)  # The threshold is 4.
    assert [value for name, value in values.items() if "level" in name] == [0, 0]
