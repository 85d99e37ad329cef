import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_natural_values, link_coefficients
from tests.hierarchy.support import build_problem
from tests.support import build_prw_model


def test_pooled_terms_are_constant_and_interval_sets_the_prior(two_choice_trials):
    problem = build_prw_model(
        two_choice_trials, pooled=["rate:level", "lapse"], priors={"t0": (0.2, 0.25)}
    ).problem
    hierarchy = problem.hierarchy
    pooled_labels = [
        coefficient.label for coefficient in hierarchy.coefficients if not coefficient.is_varying
    ]
    assert pooled_labels == ["rate: level[0.71 (easy - hard)]", "lapse"]
    prior = hierarchy.draw_prior(4000, np.random.default_rng(0))
    assert np.ptp(prior.coefficients[0][..., ~hierarchy.is_varying], axis=1).max() == 0
    means = hierarchy.compute_means(prior.group_mean[0])
    t0 = compute_natural_values(hierarchy, problem.matrices, means)["t0"]
    np.testing.assert_allclose(np.quantile(t0, [0.025, 0.975]), [0.2, 0.25], rtol=0.01)


def test_subject_sd_prior_changes_one_scale():
    default = build_problem("prw").hierarchy
    hierarchy = build_problem("prw", priors={"rate": {"subject_sd": 0.1}}).hierarchy
    assert hierarchy.sd_terms == default.sd_terms | {"pace": 0.1}
    assert hierarchy.coefficients == default.coefficients
    np.testing.assert_array_equal(hierarchy.prior_mean, default.prior_mean)
    np.testing.assert_array_equal(hierarchy.prior_sd, default.prior_sd)


@pytest.mark.parametrize(
    ("family", "name"),
    [("prw", "rate"), ("prw", "t0"), ("prw", "rate:match"), ("ratings", "criteria_gaps")],
)
def test_pooled_terms_are_equal_on_the_link(family, name):
    hierarchy = build_problem(family, pooled=[name]).hierarchy
    coefficients = hierarchy.draw_prior(1, np.random.default_rng(0)).coefficients[0, 0]
    is_constant = np.ptp(link_coefficients(hierarchy, coefficients), axis=0) < 1e-12
    np.testing.assert_array_equal(is_constant, ~hierarchy.is_varying)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"priors": {"t0": (0.4, 0.2)}}, "95% interval"),
        ({"priors": {"t0": {"mu": 1}}}, "no setting 'mu'"),
        ({"priors": {"t0": {"sd": 0}}}, "`sd` cannot be 0"),
        ({"priors": {"t0": {"between": (0.2, 0.4), "sd": 1}}}, "not both"),
        ({"pooled": ["rate:group"]}, "no term 'group'"),
        ({"parameters": {"t0": "group"}, "pooled": ["t0:group"]}, "between-subject term"),
    ],
)
def test_invalid_prior_or_pooling_raises(two_choice_trials, arguments, message):
    with pytest.raises(brt.InputError, match=message):
        build_prw_model(two_choice_trials, **arguments)
