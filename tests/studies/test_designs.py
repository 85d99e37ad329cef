import pytest

import bayes_rt as brt
from bayes_rt.studies.designs import plan_designs
from tests.support import build_prior_fit, build_small_ddm_model


@pytest.fixture(scope="module")
def item_model(two_choice_trials):
    trials = two_choice_trials.assign(word=two_choice_trials.groupby("subject").cumcount())
    shuffled_trials = trials.sample(frac=1, random_state=0)
    return build_small_ddm_model(shuffled_trials, drift="level + (1 | word)", threshold="group")


def test_resized_design_preserves_proportions_and_codings(two_choice_trials):
    model = build_small_ddm_model(two_choice_trials, drift="level * group", threshold="age")
    (design,) = plan_designs({"model": model}, subject_count=10, trials_per_subject=24)
    conditions = design.trials.conditions
    assert set(conditions.value_counts(["subject", "level", "stimulus"])) == {6}
    assert set(conditions.groupby("group")["subject"].nunique()) == {5}
    assert design.problem.hierarchy.design.codings == model.problem.hierarchy.design.codings


def test_resized_design_with_items_stays_balanced(item_model):
    (design,) = plan_designs({"model": item_model}, subject_count=2, trials_per_subject=8)
    conditions = design.trials.conditions
    assert set(conditions.value_counts(["group", "level", "stimulus"])) == {2}
    assert conditions["word"].nunique() == 8


def test_resized_design_without_a_factor_level_raises(item_model):
    with pytest.raises(brt.InputError, match="lack a level of 'level'"):
        plan_designs({"model": item_model}, subject_count=2, trials_per_subject=1)


def test_hierarchical_model_resized_to_one_subject_raises(two_choice_trials):
    model = build_small_ddm_model(two_choice_trials)
    with pytest.raises(brt.InputError, match="Invalid subjects=1"):
        plan_designs({"model": model}, subject_count=1, trials_per_subject=None)


def test_single_subject_model_extends_to_group_but_its_fit_raises(single_subject_trials):
    model = build_small_ddm_model(single_subject_trials)
    (design,) = plan_designs({"model": model}, subject_count=3, trials_per_subject=None)
    assert design.trials.subjects == [1, 2, 3]
    with pytest.raises(brt.InputError, match="Invalid subjects=3"):
        plan_designs({"fit": build_prior_fit(model)}, subject_count=3, trials_per_subject=None)


def test_design_without_any_condition_column_is_resized():
    data = brt.DDM().simulate(30, seed=1, drift=1.0, threshold=1.5, t0=0.3)
    models = {"model": brt.Model(brt.DDM(), data)}
    (design,) = plan_designs(models, subject_count=None, trials_per_subject=50)
    assert len(design.trials) == 50
    (design,) = plan_designs(models, subject_count=3, trials_per_subject=10)
    assert design.trials.subjects == [1, 2, 3]
    assert len(design.trials) == 30
