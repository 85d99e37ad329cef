"""Every argument of `Model` has its documented effect or raises. None is ignored."""

import inspect

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.api.model import ModelOptions
from bayes_rt.specification.description import build_prior_table
from bayes_rt.specification.model_file import ModelFile
from tests.support import build_prior_fit, build_prw_model, build_rating_model


def test_signature_options_and_model_file_have_the_same_keys():
    keywords = set(inspect.signature(brt.Model).parameters) - {"family", "data"}
    file_only_keys = {"family", "description", "options", "simulation"}
    assert set(ModelOptions.__annotations__) == keywords
    assert set(ModelFile.model_fields) - file_only_keys == keywords


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"parameters": {"strength": "item + group"}}, "'group' can have no effect"),
        ({"parameters": {"criteria": "item", "criteria_centre": "group"}}, "only one of them"),
        ({"stimulus": "item", "priors": {"strength": [5, 6]}}, "no coefficient"),
    ],
)
def test_entry_without_effect_raises(rating_trials, arguments, message):
    with pytest.raises(brt.InputError, match=message):
        build_rating_model(rating_trials, **arguments)


def test_groups_may_differ_in_sensitivity_and_bias(rating_trials):
    parameters = {"strength": "item * group", "criteria": "group"}
    model = build_rating_model(rating_trials, parameters=parameters)
    labels = build_prior_table(model.problem.hierarchy)["coefficient"]
    with_group_effect = labels[labels.str.contains("group")].str.partition(":")[0]
    assert set(with_group_effect) == {"strength", "criteria_centre"}


def test_lures_match_all_declared_conditions(rating_trials):
    frequency = rating_trials["frequency"].iloc[0]
    family = brt.DualProcess(lures={"item": "new", "frequency": frequency})
    problem = build_rating_model(rating_trials, family, stimulus="item").problem
    cells = problem.matrices.cells.conditions
    is_lure = (cells["item"] == "new") & (cells["frequency"] == frequency)
    np.testing.assert_array_equal(problem.matrices.multipliers["recollection"][:, 0], ~is_lure)


def test_interaction_with_empty_cell_raises(two_choice_trials):
    data = two_choice_trials.query("group == 'old' or level == 'easy'")
    with pytest.raises(brt.InputError, match="cannot identify 'group:level'"):
        build_prw_model(data, parameters={"t0": "group * level"})


def test_tva_evidence_that_ignores_stimulus_raises(two_choice_trials):
    with pytest.raises(brt.InputError, match="could only guess"):
        build_prw_model(two_choice_trials, parameters={"rate": brt.tva("age"), "evidence": "level"})


def test_priors_distinguish_variable_from_its_logarithm(two_choice_trials):
    model = build_prw_model(
        two_choice_trials.assign(x=two_choice_trials.index % 5 + 0.5),
        parameters={"t0": "x + log(x)"},
        priors={"t0:log(x)": {"sd": 0.01}},
        pooled=["t0:x"],
    )
    table = build_prior_table(model.problem.hierarchy).set_index("coefficient")
    assert table.loc["t0: x"].tolist()[:2] == ["Normal(0, 0.2)", "pooled"]
    assert table.loc["t0: log(x)"].tolist()[:2] == ["Normal(0, 0.01)", "HalfNormal(0.1)"]


def test_relation_series_is_aligned_by_label(two_choice_trials):
    side = pd.Series({"right": "far", "left": "near"})
    design = build_prw_model(two_choice_trials, relations={"side": side}).problem.hierarchy.design
    assert design.relations["side"][0].tolist() == ["near", "far"]


def test_prior_interval_on_guess_probabilities_raises():
    name = "blurton_2020_masked"
    data = brt.simulate(name, subjects=1, trials=5, seed=1)
    with pytest.raises(brt.InputError, match="depend on each other"):
        brt.Model.from_file(name, data, priors={"guess": [0.3, 0.45]})


def test_guess_link_round_trips():
    link = next(entry.link for entry in brt.PoissonCounter.parameters if entry.name == "guess")
    for probabilities in np.array([[0.2, 0.3], [0.5, 0.5]]):
        actual = link.to_natural(link.to_linear(probabilities), np)
        np.testing.assert_allclose(actual, probabilities)


def test_model_copies_its_priors(two_choice_trials):
    priors = {"t0": [0.1, 0.4]}
    fit = build_prior_fit(build_prw_model(two_choice_trials, priors=priors))
    priors["t0"][1] = 0.9
    priors["lapse"] = [0.01, 0.02]
    assert fit.specification.priors == {"t0": [0.1, 0.4]}
