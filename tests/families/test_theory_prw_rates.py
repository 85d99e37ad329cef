"""Rates of the Poisson random walk that are derived from a theory, or are silent."""

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.hierarchy.values import PACKED, compute_natural_values
from bayes_rt.specification.model_file import read_model_file

PRW = brt.PRW()
TRIALS = pd.DataFrame(
    {"rt": 0.5, "stimulus": [0, 0, 1], "response": [0, 1, 1], "others": [0, 3, 0]}
)


def draw_prior_values(model):
    """Return the natural parameter values of each cell at one draw from the prior."""
    hierarchy = model.problem.hierarchy
    coefficients = hierarchy.draw_prior(1, np.random.default_rng(1)).coefficients[0][0]
    return compute_natural_values(hierarchy, model.problem.matrices, coefficients)


def read_published_rates(model_name):
    return [cell.values["rate"] for cell in read_model_file(model_name).simulation.cells]


def test_tva_distractors_slow_responses_without_changing_accuracy():
    model = brt.Model(PRW, TRIALS, stimulus="stimulus", parameters={"rate": brt.tva("others")})
    values = draw_prior_values(model)
    no_distractors, distractors = (
        {"rate": values["rate"][cell], "rate_scale": values["rate_scale"][cell], "threshold": 3}
        for cell in (0, 1)
    )
    expected_accuracy = PRW.cdf(np.inf, 0, **no_distractors)
    assert PRW.cdf(np.inf, 0, **distractors) == pytest.approx(expected_accuracy, abs=1e-5)
    assert PRW.cdf(0.3, 0, **distractors) < PRW.cdf(0.3, 0, **no_distractors)


def test_fixed_capacity_rates_sum_to_capacity():
    model = brt.Model(PRW, TRIALS, stimulus="stimulus", parameters={"rate": brt.fixed_capacity()})
    values = draw_prior_values(model)
    np.testing.assert_allclose(values["rate"].sum(axis=1), values["capacity"][:, 0])


def test_fixed_capacity_excludes_silent_responses():
    model_name = "blurton_2020_exp2"
    trials = brt.simulate(model_name, subjects=1, trials=2, seed=1)
    model = brt.Model.from_file(model_name, trials, parameters={"rate": brt.fixed_capacity()})
    values = draw_prior_values(model)
    assert ((values["rate"] == 0).sum(axis=1) == 1).all()
    np.testing.assert_allclose(values["rate"].sum(axis=1), values["capacity"][:, 0])


def test_ebrw_rates_are_summed_similarities():
    parameters = {
        "rate": brt.ebrw({"others": [0, 1, 3]}, [0, 0, 1]),
        "sensitivity_others": 0.5,
        "retrieval_rate": 10,
    }
    rates = draw_prior_values(brt.Model(PRW, TRIALS, parameters=parameters))["rate"]
    np.testing.assert_allclose(rates[0], 10 * np.array([1 + np.exp(-0.5), np.exp(-1.5)]))


def test_silent_responses_match_published_zero_rates():
    model_name = "blurton_2020_exp2"
    trials = brt.simulate(model_name, subjects=1, trials=3, seed=1)
    rates = draw_prior_values(brt.Model.from_file(model_name, trials))[PACKED][:, :4]
    np.testing.assert_array_equal(rates == 0, np.equal(read_published_rates(model_name), 0))


def test_spare_capacity_reproduces_table_e2_from_table_e1():
    model_name = "blurton_2020_identification"
    bias = np.array([0.92, 0.92, 0.77, 0.73, 0.69, 0.68, 0.68, 0.72, 0.97, 1])
    parameters = {"rate": brt.spare_capacity(), "evidence": 56.3 * bias, "capacity": 82.8}
    trials = brt.simulate(model_name, trials=2, seed=1)
    model = brt.Model.from_file(model_name, trials, parameters=parameters)
    expected = read_published_rates(model_name)
    np.testing.assert_allclose(draw_prior_values(model)["rate"], expected, atol=0.3)
