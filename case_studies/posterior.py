"""How well each parameter is determined at the papers' sizes."""

import pandas as pd

import bayes_rt as brt
from case_studies.page import format_ranking


def _summarise_recovery(fit, true_parameters):
    """Tabulate the width and the coverage of the subjects' 95% credible intervals."""
    table = fit.parameters()
    table["covered"] = true_parameters["value"].between(table["lower"], table["upper"])
    table["width"] = table["upper"] - table["lower"]
    statistics = {
        "values": ("mean", "size"),
        "median size": ("mean", lambda means: means.abs().median()),
        "median width of 95% interval": ("width", "median"),
        "covered": ("covered", "mean"),
    }
    by_parameter = table.groupby("parameter", sort=False).agg(**statistics).reset_index()
    total = {"parameter": "all", "values": len(table), "covered": table["covered"].mean()}
    return pd.concat([by_parameter, pd.DataFrame([total])])


def recover_walk(page):
    """Fit the full and the reduced walk to a study of the size of Experiment 1."""
    name = "blurton_2020_exp1"
    size = page.choose_size({}, {"subjects": 2, "trials": 30})
    study = brt.simulate_with_truth(name, seed=1, **size)
    full = page.fit_model(brt.Model.from_file(name, study.trials))
    page.write_table("walk", _summarise_recovery(full, study.parameters), 3)
    page.save_figure("walk", full.plot_subjects(["threshold", "rate_scale", "encoding_rate", "t0"]))
    reduced = page.fit_model(brt.Model.from_file(f"{name}_reduced", study.trials), max_draws=500)
    page.write_table("ranking", format_ranking(brt.compare({"full": full, "reduced": reduced})), 1)


def recover_race(page):
    """Fit RTCON2 to a study of the size of the paper's."""
    name = "ratcliff_starns_2013_confidence"
    size = page.choose_size({}, {"subjects": 1, "trials": 40})
    study = brt.simulate_with_truth(name, seed=1, **size)
    fit = page.fit_model(brt.Model.from_file(name, study.trials))
    page.write_table("race", _summarise_recovery(fit, study.parameters), 3)
    page.save_figure("race", fit.plot_thresholds())


PARTS = [recover_walk, recover_race]
