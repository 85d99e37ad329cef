"""Blurton et al. (2020), on trials simulated from their published values."""

import numpy as np
import pandas as pd
from scipy.special import gammainc

import bayes_rt as brt
from bayes_rt.plots import add_legend, create_grid, get_colours
from case_studies.observers import PROBABILITIES, simulate_observer
from case_studies.page import format_ranking

# The paper's predicted accuracies, for up, right, down and left at 33, 39 and 42 degrees.
_TABLE_5 = [0.95, 0.94, 0.95, 0.94, 0.84, 0.81, 0.83, 0.82, 0.72, 0.66, 0.71, 0.68]
_BLUE = get_colours(1)[0]


def _compare_with_published(name, estimates, column, parameters):
    published = brt.read_model_file(name).simulation.values
    medians = estimates.groupby("parameter")[column].median()
    return [
        {
            "parameter": parameter,
            "published": np.mean(published[parameter]),
            "ours": medians[parameter],
        }
        for parameter in parameters
    ]


def _simulate_labelled_observer(name, trial_count):
    """Simulate one observer at exactly the file's values, with the file's response labels."""
    table = simulate_observer(name, trial_count)
    labels = np.array(brt.read_model_file(name).responses or [0, 1])
    return table.assign(subject=1, response=labels[table["response"]])


def build_figure_4(page):
    """Draw the encoding filter and the counts that it yields."""
    time = np.linspace(0, 0.3, 301)
    gains = {f"encoding_rate {rate}": gammainc(5, rate * time) for rate in (25, 50, 100)}
    gains["constant from 0.1 s"] = time >= 0.1
    colours = dict(zip(gains, get_colours(len(gains)), strict=False))
    figure, (rate_panel, count_panel) = create_grid(2, "Time (s)", "", False)
    for name, gain in gains.items():
        rate_panel.plot(time, 80 * gain, color=colours[name])
        count_panel.plot(time, 80 * np.cumsum(gain) * time[1], color=colours[name])
    rate_panel.set_title("Capacity (Hz)", fontsize=9)
    count_panel.set_title("Expected counts", fontsize=9)
    page.save_figure("4", add_legend(figure, colours, predictive=False))


def fit_experiment_1(page):
    """Fit three models of non-decision time by QMLE."""
    name = "blurton_2020_exp1"
    trials = brt.simulate(
        name, subjects=page.choose_size(10, 2), trials=page.choose_size(600, 150), seed=1
    )
    variants = {
        "filter": {},
        "variable_t0": {"encoding_rate": None, "t0_range": "1"},
        "constant_t0": {"encoding_rate": None},
    }
    rows = []
    for variant in list(variants)[: page.choose_size(3, 1)]:
        parameters = {"rate": "match * tilt + accumulator"} | variants[variant]
        model = brt.Model.from_file(name, trials, parameters=parameters)
        fit = model.fit("qmle", seed=1, restarts=1)
        page.save_figure(f"7_{variant}", fit.plot_hazards(by=[]))
        rows.append({"model": variant, **fit.statistics[["g2", "df", "pseudo_r2"]].mean()})
        if variant == "filter":
            page.save_figure("6", fit.plot_quantiles(kind="bootstrap"))
            shown = ["threshold", "rate_scale", "start", "encoding_rate", "t0"]
            table = _compare_with_published(name, fit.parameters(), "estimate", shown)
            page.write_table("table_1", table, 3)
    page.write_table("variants", rows, 3)


def build_figure_8(page):
    """Fit the counter model to accuracy under masking."""
    name = "blurton_2020_masked"
    trials = brt.simulate(name, subjects=page.choose_size(10, 1), seed=1)
    fit = page.fit_model(brt.Model.from_file(name, trials))
    page.save_figure("8", fit.plot_proportions(by=["exposure", "tilt"]))
    shown = ["rate_scale", "encoding_rate", "guess"]
    page.write_table("table_2", _compare_with_published(name, fit.summary(), "mean", shown))


def build_figure_9(page):
    """Show that distractors slow responses and leave accuracy alone."""
    trials = simulate_observer("blurton_2020_distractors", page.choose_size(100_000, 5000))
    figure, panels = create_grid(
        6, "Response proportion", "RT quantiles (s)", size=(3, 1.8), columns=2
    )
    conditions = trials.groupby(["distractors", "caution"], sort=False)
    for panel, ((distractor_count, caution), rows) in zip(panels, conditions, strict=True):
        rts = rows.groupby(["difficulty", "response"])["rt"]
        proportions = (rows["difficulty"].nunique() * rts.size() / len(rows)).sort_values()
        quantiles = rts.quantile(PROBABILITIES).unstack().loc[proportions.index]
        panel.plot(proportions, quantiles, ".-", color=_BLUE, linewidth=0.9)
        threshold = 4 if caution == "high" else 3
        panel.set_title(f"{distractor_count} distractor(s), k = {threshold}", fontsize=9)
    page.save_figure("9", figure)
    is_correct = trials["response"] == 0
    columns = [trials[name] for name in ("caution", "difficulty", "distractors")]
    accuracy = is_correct.groupby(columns, sort=False).mean()
    table = accuracy.unstack(sort=False).rename(columns="{} distractor(s)".format)
    published = {"low": [0.96, 0.87, 0.77, 0.65], "high": [0.99, 0.92, 0.84, 0.61]}
    table["published"] = [published[caution][int(level[-1]) - 1] for caution, level in table.index]
    page.write_table("accuracies", table.sort_index().reset_index())


def fit_combined_tasks(page):
    """Test whether the speeded and the masked task share their encoding filter."""
    name = "blurton_2020_combined"
    trials = brt.simulate(name, subjects=1, trials=page.choose_size(None, 30), seed=1)
    shared_rates = brt.Model.from_file(name, trials)
    models = {}
    for task, task_file in brt.read_model_file(name).tasks.items():
        family, arguments = task_file.build_arguments()
        models[task] = brt.Model(family, trials, **arguments)
    shared_filter = brt.JointModel(models, [*shared_rates.shared, "encoding_rate"])
    fits = {
        "rates shared": page.fit_model(shared_rates),
        "rates and filter shared": page.fit_model(shared_filter),
    }
    page.write_table("combined", format_ranking(brt.compare(fits)), 1)
    summary = fits["rates shared"].summary().query("parameter in ['encoding_rate', 'rate_scale']")
    table = summary[["task", "parameter", "mean", "lower", "upper"]]
    page.write_table("filters", table.assign(published=[3.86, 50, 3.86, 753]), 1)


def fit_experiment_2(page):
    """Reproduce the four-choice accuracies, and fit that experiment by QMLE."""
    name = "blurton_2020_exp2"
    cells = brt.read_model_file(name).simulation.expand_cells()
    accuracy = [brt.PRW().cdf(np.inf, index % 4, **cell.values) for index, cell in enumerate(cells)]
    table = pd.DataFrame([cell.conditions for cell in cells])
    table["text"] = [
        f"{ours:.3f} ({published:.2f})" for ours, published in zip(accuracy, _TABLE_5, strict=True)
    ]
    page.write_table(
        "table_5", table.pivot(index="angle", columns="stimulus", values="text").reset_index()
    )
    trials = _simulate_labelled_observer(name, page.choose_size(4000, 300))
    trials = page.choose_size(trials, trials.query("angle != '33 deg'"))
    fit = brt.Model.from_file(name, trials).fit("qmle", seed=1, restarts=1)
    page.save_figure("14", fit.plot_quantiles())
    page.save_figure("confusion", fit.plot_confusion())
    shown = ["threshold", "rate_scale", "encoding_rate", "t0"]
    page.write_table(
        "table_7", _compare_with_published(name, fit.parameters(), "estimate", shown), 3
    )


def fit_appendix_d(page):
    """Fit the diffusion model and the walk to trials from the diffusion model."""
    trials = _simulate_labelled_observer("blurton_2020_diffusion", page.choose_size(5000, 500))
    rows = []
    for name in ("blurton_2020_diffusion", "blurton_2020_capacity"):
        fit = brt.Model.from_file(name, trials).fit("qmle", seed=1, restarts=page.choose_size(3, 1))
        statistics = fit.statistics.iloc[0][["g2", "df", "pseudo_r2"]]
        rows.append({"model": brt.read_model_file(name).family, **statistics})
    page.write_table("rivals", rows, 3)
    page.save_figure("D1", fit.plot_quantiles())
    table = fit.parameters().query("parameter in ['capacity', 'threshold', 'start_range', 't0']")
    published = {
        "capacity": 76.31,
        "speed": 3.78,
        "accuracy": 6.5,
        "start_range": 1.72,
        "t0": 0.292,
    }
    table["published"] = table["instruction"].fillna(table["parameter"]).map(published)
    page.write_table("table_d1", table[["parameter", "instruction", "published", "estimate"]], 3)


def fit_appendix_e(page):
    """Show the bow of absolute identification, and fit it by maximum likelihood."""
    name = "blurton_2020_identification"
    trials = _simulate_labelled_observer(name, page.choose_size(20_000, 500))
    is_correct = trials["response"] == trials["stimulus"]
    figure, (rt_panel, accuracy_panel) = create_grid(2, "Stimulus", "", False)
    quantiles = trials[is_correct].groupby("stimulus")["rt"].quantile(PROBABILITIES).unstack()
    rt_panel.plot(quantiles, ".-", color=_BLUE)
    rt_panel.set_title("Correct RT quantiles (s)", fontsize=9)
    accuracy_panel.plot(is_correct.groupby(trials["stimulus"]).mean(), ".-", color=_BLUE)
    accuracy_panel.set_title("Accuracy", fontsize=9)
    page.save_figure("E1", figure)
    model = brt.Model.from_file(name, trials.groupby("stimulus").head(1000))
    estimates = model.fit("ml", seed=1, restarts=1).parameters()
    table = estimates.query("parameter in ['capacity', 'threshold', 'encoding_rate', 't0']")
    table = table.drop_duplicates(["parameter", "place"])
    published = {"capacity": 82.8, "outer": 2.0, "inner": 3.81, "encoding_rate": 6.7, "t0": 0.297}
    table["published"] = table["place"].fillna(table["parameter"]).map(published)
    page.write_table("table_e1", table[["parameter", "place", "published", "estimate"]], 3)


PARTS = [
    build_figure_4,
    fit_experiment_1,
    build_figure_8,
    build_figure_9,
    fit_combined_tasks,
    fit_experiment_2,
    fit_appendix_d,
    fit_appendix_e,
]
