from pathlib import Path

import bayes_rt as brt


def test_unconverged_joint_verdict_is_false():
    fit = brt.load(Path(__file__).parents[1] / "storage" / "format_1" / "joint.nc")
    assert not fit.verdict
    assert fit.verdict.r_hat == max(task.verdict.r_hat for task in fit.values())
    assert str(fit.verdict).startswith("speeded: Not converged.")


def test_joint_loo_names_the_task_of_each_trial():
    fit = brt.load(Path(__file__).parents[1] / "storage" / "format_1" / "joint.nc")
    counts = fit.loo().elpd_i.to_dataframe()["task"].value_counts().to_dict()
    assert counts == {name: len(task.posterior.trials) for name, task in fit.items()}
