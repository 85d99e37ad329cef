"""Between-subject terms and priors leave the rest of the population model unchanged."""

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.hierarchy.values import link_coefficients
from tests.hierarchy.support import build_problem, draw_group_mean, evaluate_cell_values

BETWEEN_SUBJECT_TERMS = [
    ("prw", "threshold", "group"),
    ("prw", "threshold", "age"),
    ("prw", "t0", "group"),
    ("prw", "encoding_rate", "group"),
    ("ratings", "strength_sd", "item + group"),
]
PRIORS = [
    ("prw", {"rate": [20, 60]}),
    ("prw", {"rate:match": {"mean": 0.5, "sd": 0.2}}),
    ("prw", {"rate:match:level": {"sd": 0.2}}),
    ("prw", {"t0": [0.15, 0.4]}),
    ("prw", {"encoding_rate": [30, 90]}),
    ("ratings", {"strength:item": {"sd": 0.5}}),
    ("ratings", {"criteria_centre": [0.2, 1.0], "criteria_gaps": [0.3, 0.9]}),
]


def get_group_priors(problem):
    return {member.label: member.prior for member in problem.hierarchy.group_coefficients}


def compute_link_means(hierarchy, group_mean):
    return link_coefficients(hierarchy, hierarchy.compute_means(group_mean))


@pytest.mark.parametrize(("family", "name", "formula"), BETWEEN_SUBJECT_TERMS)
def test_zero_effect_reproduces_the_reduced_model(family, name, formula):
    reduced = build_problem(family)
    full = build_problem(family, {name: formula})
    reduced_priors = get_group_priors(reduced)
    full_priors = get_group_priors(full)
    assert reduced_priors.items() <= full_priors.items()
    assert full.hierarchy.sd_terms == reduced.hierarchy.sd_terms
    group_mean = pd.Series(draw_group_mean(reduced.hierarchy), list(reduced_priors))
    padded_group_mean = group_mean.reindex(list(full_priors), fill_value=0.0)
    actual = evaluate_cell_values(full, padded_group_mean.to_numpy())[full.observed.cell]
    expected = evaluate_cell_values(reduced, group_mean.to_numpy())[reduced.observed.cell]
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize(("family", "name", "formula"), BETWEEN_SUBJECT_TERMS)
def test_between_subject_effect_changes_only_its_parameter(family, name, formula):
    hierarchy = build_problem(family, {name: formula}).hierarchy
    link_means = compute_link_means(hierarchy, draw_group_mean(hierarchy))
    changed_indices = np.flatnonzero(np.ptp(link_means, axis=0) > 1e-12)
    assert changed_indices.tolist() == [hierarchy.find_intercept(name)]


@pytest.mark.parametrize(("family", "priors"), PRIORS)
def test_prior_is_on_the_link_and_keeps_subject_deviations(family, priors):
    default = build_problem(family)
    problem = build_problem(family, priors=priors)
    assert problem.hierarchy.sd_terms == default.hierarchy.sd_terms
    indices = sorted(problem.hierarchy.link_mean_indices)
    assert indices
    group_mean = draw_group_mean(default.hierarchy)
    converted_group_mean = group_mean.copy()
    converted_group_mean[indices] = compute_link_means(default.hierarchy, group_mean)[0, indices]
    actual = evaluate_cell_values(problem, converted_group_mean)
    np.testing.assert_allclose(actual, evaluate_cell_values(default, group_mean), atol=1e-12)


@pytest.mark.parametrize(("name", "interval"), [("rate", [20, 60]), ("t0", [0.15, 0.4])])
def test_interval_refers_to_the_typical_subject(name, interval):
    hierarchy = build_problem("prw", {"threshold": "group"}, priors={name: interval}).hierarchy
    group_mean = hierarchy.draw_prior(20_000, np.random.default_rng(0)).group_mean[0]
    values = np.exp(compute_link_means(hierarchy, group_mean)[:, 0, hierarchy.find_intercept(name)])
    np.testing.assert_allclose(np.quantile(values, [0.025, 0.975]), interval, rtol=0.02)


def test_threshold_and_rate_correlate_under_a_rate_prior():
    correlations = []
    for arguments in ({}, {"priors": {"rate": [20, 60]}}, {"pooled": ["rate:match"]}):
        hierarchy = build_problem("prw", **arguments).hierarchy
        mean = hierarchy.compute_means(hierarchy.prior_mean)[0]
        sd = hierarchy.compute_sds(hierarchy.sd_prior_scale)
        z = np.random.default_rng(0).normal(size=(20_000, len(sd)))
        link_values = link_coefficients(hierarchy, mean + z * sd)
        indices = [hierarchy.find_intercept(name) for name in ("threshold", "rate")]
        correlations.append(np.corrcoef(link_values[:, indices].T)[0, 1])
    assert correlations[0] > 0.7
    np.testing.assert_allclose(correlations, correlations[0], atol=0.02)


@pytest.mark.slow
def test_two_group_threshold_ratio_is_recovered():
    values = {"rate_scale": 3, "start": [5, 5], "encoding_rate": 50, "t0": 0.25}
    cells = []
    for subject, (group, threshold) in enumerate([("young", 3.2), ("old", 4.6)] * 4):
        for stimulus, rate in enumerate([[50, 25], [25, 50]]):
            seed = 2 * subject + stimulus
            cell = brt.PRW().simulate(100, seed, rate=rate, threshold=threshold, **values)
            cells.append(cell.assign(subject=subject, group=group, stimulus=stimulus))
    trials = pd.concat(cells)
    model = brt.Model(brt.PRW(), trials, stimulus="stimulus", parameters={"threshold": "group"})
    fit = model.fit(seed=1)
    assert fit.converged
    ratio = fit.contrast("threshold", group=("old", "young"), ratio=True).iloc[0]
    assert ratio["lower"] < 4.6 / 3.2 < ratio["upper"]
    assert ratio["lower"] > 1
