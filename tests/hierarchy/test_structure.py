import numpy as np

from bayes_rt.hierarchy.values import compute_natural_values
from tests.hierarchy.support import build_problem
from tests.support import build_prw_model


def test_between_subject_term_shifts_only_its_parameter(two_choice_trials):
    problem = build_prw_model(two_choice_trials, parameters={"threshold": "group"}).problem
    hierarchy = problem.hierarchy
    is_group_effect = [
        member.term_label == "threshold: group" for member in hierarchy.group_coefficients
    ]
    baseline, shifted = (
        compute_natural_values(hierarchy, problem.matrices, hierarchy.compute_means(group_mean))
        for group_mean in (hierarchy.prior_mean, hierarchy.prior_mean + is_group_effect)
    )
    assert len(hierarchy.group_coefficients) == hierarchy.design.coefficient_count + 1
    assert len(np.unique(shifted["threshold"].round(9))) == 2
    np.testing.assert_allclose(shifted["rate"], baseline["rate"])


def test_point_fit_hierarchy_has_no_auxiliary_coefficients():
    problem = build_problem("prw", priors={"rate": [20, 60]})
    hierarchy = problem.hierarchy.drop_link_mean_coordinates()
    assert hierarchy.is_varying.all()
    means = hierarchy.compute_means(hierarchy.prior_mean)
    assert np.isfinite(compute_natural_values(hierarchy, problem.matrices, means)["rate"]).all()
