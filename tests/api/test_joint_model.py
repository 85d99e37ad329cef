"""Joint models of a speeded task and a masked task that share their rates."""

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.inference.targets.joint import JointTarget
from tests.support import build_prw_model, build_rating_model, compute_central_differences

RATES = {"easy": [60, 25], "hard": [48, 32]}


def simulate_masked_trials(subjects, rates=RATES):
    cells = [(level, exposure) for level in rates for exposure in (0.02, 0.1)]
    parts = []
    for subject_index, subject in enumerate(subjects):
        for cell_index, (level, exposure) in enumerate(cells):
            seed = 10 * subject_index + cell_index
            trials = brt.PoissonCounter().simulate(
                80, seed, rate=rates[level], exposure=exposure, guess=[0.5, 0.5]
            )
            responses = np.array(["left", "right"])[trials["response"]]
            columns = {"subject": subject, "level": level, "duration": exposure}
            parts.append(pd.DataFrame({"response": responses, **columns}))
    return pd.concat(parts).assign(stimulus="left")


def build_masked_model(data, **parameters):
    fixed = {"rate_scale": None, "encoding_rate": None, "guess": [0.5, 0.5]}
    return brt.Model(
        brt.PoissonCounter(),
        data,
        stimulus="stimulus",
        exposure="duration",
        parameters=fixed | parameters,
    )


@pytest.fixture(scope="module")
def model(two_choice_trials):
    """The second task orders its subjects differently, lacks one, and has an extra one."""
    masked = build_masked_model(simulate_masked_trials(["s2", "extra", "s0", "s1"]))
    tasks = {"speeded": build_prw_model(two_choice_trials), "masked": masked}
    return brt.JointModel(tasks, shared=["rate"])


@pytest.fixture(scope="module")
def joint_fit(model):
    return model.fit(seed=1, progress=False)


@pytest.mark.slow
def test_gradient_matches_finite_differences(model):
    pooling = model.problem.pooling
    problems = [task.problem for task in model.tasks.values()]
    target = JointTarget(pooling, problems, model.problem.task_indices)
    point = pooling.draw_prior(1, np.random.default_rng(0)).coefficients[0][0]
    expected = compute_central_differences(lambda x: target.value_and_gradient(x)[0].sum(), point)
    np.testing.assert_allclose(target.value_and_gradient(point)[1], expected, rtol=1e-3, atol=1e-2)


@pytest.mark.slow
def test_shared_rates_are_equal_across_tasks_and_recovered(joint_fit):
    assert joint_fit.converged, joint_fit.verdict
    rates = joint_fit.parameters().query("parameter == 'rate' and stimulus == 'left'")
    by_task = rates.pivot(index=["subject", "level", "accumulator"], columns="task", values="mean")
    assert len(by_task) == 20
    np.testing.assert_allclose(*by_task.dropna().T.to_numpy())
    summary = joint_fit["masked"].summary().query("parameter == 'rate'")
    assert (np.abs(summary["mean"] - [60, 48, 25, 32]) < 3 * summary["sd"]).all()


@pytest.mark.slow
def test_saved_joint_fit_predicts_compares_and_reports(joint_fit, prw_fit, tmp_path):
    loaded = brt.load(joint_fit.save(tmp_path / "joint.nc"))
    pd.testing.assert_frame_equal(loaded.summary(), joint_fit.summary())
    pd.testing.assert_frame_equal(
        loaded["masked"].predict(draws=2), joint_fit["masked"].predict(draws=2)
    )
    task_elpds = [task.loo().elpd for task in joint_fit.values()]
    assert joint_fit.loo().elpd == pytest.approx(sum(task_elpds))
    assert brt.compare({"a": joint_fit, "b": loaded})["dse"].max() < 1e-6
    assert "<h2>masked</h2>" in loaded.report(tmp_path / "joint.html").read_text()
    with pytest.raises(brt.InputError, match="different tasks"):
        brt.compare({"joint": joint_fit, "single": prw_fit})
    with pytest.raises(brt.InputError, match="Save the joint fit"):
        joint_fit["masked"].save(tmp_path / "task.nc")


def test_task_with_one_level_inherits_all_levels_of_shared_formula(two_choice_trials):
    masked = build_masked_model(simulate_masked_trials(["s0", "s1"], {"hard": [48, 32]}))
    tasks = {"speeded": build_prw_model(two_choice_trials), "masked": masked}
    assert "levels 'easy', 'hard'" in str(brt.JointModel(tasks, "rate").tasks["masked"])


def test_dependent_task_inherits_pooling(two_choice_trials):
    first = build_prw_model(two_choice_trials, pooled=["rate:level"])
    second = brt.Model(brt.PRW(), two_choice_trials.query("level == 'easy'"), stimulus="stimulus")
    assert "pooled" in str(brt.JointModel({"a": first, "b": second}, "rate").tasks["b"])


def test_later_change_to_data_frame_does_not_reach_tasks(rating_trials):
    data = rating_trials.copy()
    tasks = {name: build_rating_model(data, stimulus="item") for name in ("first", "second")}
    data.loc[:50, "rating"] = np.nan
    assert len(brt.JointModel(tasks, "strength").tasks["second"].trials) == len(rating_trials)


@pytest.mark.parametrize(
    ("subjects", "parameters", "shared", "message"),
    [
        (["s0", "s1"], {}, "t0", "no parameter 't0' in both"),
        (["s0", "s1"], {"rate": "match"}, "rate", "the first task sets it"),
        (["a", "b"], {}, "rate", "subjects in common"),
    ],
)
def test_invalid_sharing_raises(two_choice_trials, subjects, parameters, shared, message):
    tasks = {
        "speeded": build_prw_model(two_choice_trials),
        "masked": build_masked_model(simulate_masked_trials(subjects), **parameters),
    }
    with pytest.raises(brt.InputError, match=message):
        brt.JointModel(tasks, shared)


def test_contradictory_tasks_raise(two_choice_trials):
    def build_diffusion(data=two_choice_trials, **arguments):
        return brt.Model(brt.DDM(), data, **arguments)

    swapped_groups = two_choice_trials["group"].map({"old": "young", "young": "old"})
    swapped = build_diffusion(two_choice_trials.assign(group=swapped_groups))
    with_stimulus = build_prw_model(two_choice_trials)
    without_stimulus = brt.Model(brt.PRW(), two_choice_trials)
    for first, second, shared, message in (
        (build_diffusion(parameters={"t0": "group"}), swapped, "t0", "differs by task"),
        (
            build_diffusion(),
            build_diffusion(responses=["right", "left"]),
            "drift",
            "in their order",
        ),
        (with_stimulus, without_stimulus, "rate", "no `stimulus`"),
    ):
        with pytest.raises(brt.InputError, match=message):
            brt.JointModel({"first": first, "second": second}, shared)
