import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_natural_values


@pytest.fixture(scope="module")
def rating_trials():
    return brt.simulate("ratcliff_starns_2013_confidence", subjects=2, trials=20, seed=1)


def build_rating_model(data, family=None, **parameters):
    parameters = {"strength": "frequency * item", "strength_sd": "frequency * item", **parameters}
    return brt.Model(family or brt.RTCON2(), data, response="rating", parameters=parameters)


def draw_prior_values(model):
    hierarchy = model.problem.hierarchy
    coefficients = hierarchy.draw_prior(20, np.random.default_rng(0)).coefficients[0]
    return compute_natural_values(hierarchy, model.problem.matrices, coefficients)


def test_published_model_has_26_coefficients_and_zero_mean_strength(rating_trials):
    model = build_rating_model(rating_trials, lapse=None)
    values = draw_prior_values(model)
    assert len(model.problem.hierarchy.coefficients) == 26
    assert (np.diff(values["criteria"]) > 0).all()
    np.testing.assert_allclose(values["strength"].mean(axis=1), 0, atol=1e-12)


def test_reference_condition_has_zero_strength(rating_trials):
    family = brt.RTCON2(reference={"frequency": "high", "item": "new"})
    values = draw_prior_values(build_rating_model(rating_trials, family))
    np.testing.assert_allclose(values["strength"][:, 0], 0, atol=1e-12)


def test_symmetric_option_mirrors_criteria_and_thresholds(rating_trials):
    values = draw_prior_values(build_rating_model(rating_trials, brt.RTCON2(symmetric=True)))
    np.testing.assert_allclose(values["criteria"], -values["criteria"][..., ::-1], atol=1e-12)
    np.testing.assert_allclose(values["threshold"], values["threshold"][..., ::-1])
    assert values["strength"].mean(axis=1).std() > 0.5


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"criteria": "frequency"}, "shifts both"),
        ({"noise": "1"}, "one free scale"),
        ({"strength": "match"}, "cannot depend on 'match'"),
    ],
)
def test_unidentified_rating_model_raises(rating_trials, parameters, message):
    with pytest.raises(brt.InputError, match=message):
        build_rating_model(rating_trials, **parameters)
