"""Lexical decisions under speed and accuracy instructions."""

import bayes_rt as brt
from case_studies.page import format_ranking


def compare_walk_with_diffusion(page):
    """Fit both models, and compare them by LOO."""
    trials = brt.datasets.load("speed_acc")
    walk = page.fit_model(brt.Model.from_file("lexical_decision", trials), seed=2)
    summary = walk.summary().query("parameter != 'rate'")
    columns = ["parameter", "condition", "accumulator", "mean", "lower", "upper"]
    page.write_table("estimates", summary[columns], 3)
    ratio = walk.contrast("threshold", condition=("accuracy", "speed"), ratio=True)
    page.write_table("caution", ratio[["contrast", "mean", "lower", "upper"]])
    page.save_figure("quantiles", walk.plot_quantiles())
    page.save_figure("subjects", walk.plot_subjects(["threshold", "t0"]))

    parameters = {"drift": "frequency", "threshold": "condition", "drift_sd": "1"}
    model = brt.Model(brt.DDM(), trials, subject="id", stimulus="stim_cat", parameters=parameters)
    diffusion = page.fit_model(model, seed=2)
    page.save_figure("diffusion", diffusion.plot_quantiles())
    page.write_table("ranking", format_ranking(brt.compare({"PRW": walk, "DDM": diffusion})), 1)


PARTS = [compare_walk_with_diffusion]
