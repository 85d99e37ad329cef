"""Ratcliff and Starns (2013), on trials simulated from their published values."""

import numpy as np
import pandas as pd

import bayes_rt as brt
from bayes_rt.plots import Figure, add_legend, create_grid, get_colours
from case_studies import ratings
from case_studies.competitors import COMPETITOR_FILES, RTCON2_FILE
from case_studies.observers import simulate_observer

_RATINGS = range(1, ratings.RATING_COUNT + 1)
_FIGURE_2_STRENGTHS = {"new": -0.5, "weak": 1.5, "strong": 2.5}
_FIGURE_2_CRITERIA = [-0.5, 0, 0.5, 1, 1.5]
_APPENDIX_STRENGTHS = {
    "new HF": 0,
    "weak HF": 1,
    "strong HF": 2,
    "new LF": -0.5,
    "weak LF": 2,
    "strong LF": 3.5,
}
_APPENDIX_CRITERIA = [
    1 + shift + gap * np.arange(-2, 3)
    for shift, gap in ((0, 0.5), (1, 0.5), (-1, 0.5), (0, 1), (0, 2))
]


def _create_panel_columns(axis_labels, titles):
    """Create a row for each (x, y) pair of labels and a column for each title."""
    size = (2.3 * len(titles) + 0.6, 1.9 * len(axis_labels) + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(len(axis_labels), len(titles), sharey="row")
    for (row, column), panel in np.ndenumerate(panels):
        x_label, y_label = axis_labels[row]
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
        panel.set_xlabel(x_label, fontsize=8)
        if column == 0:
            panel.set_ylabel(y_label, fontsize=8)
        if row == 0:
            panel.set_title(titles[column], fontsize=9)
    return figure, panels.T


def build_figure_1(page):
    """Draw the evidence paths of four accumulators."""
    values = brt.read_model_file(RTCON2_FILE).simulation.values
    values["threshold"] = np.array(values["threshold"])[[0, 2, 5, 1]]
    values["criteria"] = values["criteria"][:3]
    figure = brt.RTCON2().plot_paths(page.choose_size(2000, 100), strength=0, **values)
    page.save_figure("1", figure)


def build_figure_2(page):
    """Show how RTs and the z-ROC follow the shape of the thresholds."""
    axis_labels = [
        ("Rating", "RT quantiles, strong (s)"),
        ("z(false alarms)", "z(hits)"),
        ("Rating", "Threshold"),
    ]
    figure, columns = _create_panel_columns(axis_labels, list(ratings.THRESHOLDS))
    colours = dict(zip(("weak", "strong"), get_colours(2), strict=False))
    trial_count = page.choose_size(100_000, 2000)
    rows = []
    for (shape, thresholds), panels in zip(ratings.THRESHOLDS.items(), columns, strict=True):
        rt_panel, roc_panel, threshold_panel = panels
        trials = ratings.simulate_ratings(
            shape, _FIGURE_2_CRITERIA, _FIGURE_2_STRENGTHS, trial_count
        )
        ratings.draw_quantiles(rt_panel, trials["strong"], color=colours["strong"])
        z = {name: ratings.compute_z_scores(table) for name, table in trials.items()}
        for name, colour in colours.items():
            roc_panel.plot(z["new"], z[name], ".-", color=colour)
        threshold_panel.plot(_RATINGS, thresholds, ".-", color="0.3")
        bow_ms = 1000 * ratings.compute_bow(ratings.compute_quantiles(trials["weak"])[:, 0])
        rows.append(
            {
                "thresholds": shape,
                "bow of the .1 quantile, ms": round(bow_ms, 0),
                "z-ROC curvature": ratings.fit_leading_coefficient(z["new"], z["weak"], 2),
            }
        )
    page.save_figure("2", add_legend(figure, colours, predictive=False))
    page.write_table("shapes", rows)


def _draw_appendix_column(panels, trials, z, colours):
    new_panel, strong_panel, proportion_panel, roc_panel = panels
    ratings.draw_quantiles(new_panel, trials["new LF"], color=colours["new LF"])
    ratings.draw_quantiles(strong_panel, trials["strong LF"], color=colours["strong LF"])
    for name, table in trials.items():
        style = {"color": colours[name], "linewidth": 0.9}
        proportion_panel.plot(_RATINGS, ratings.compute_proportions(table), ".-", **style)
        item, frequency = name.split()
        if item != "new":
            roc_panel.plot(z[f"new {frequency}"], z[name], ".-", **style)


def build_appendix(page):
    """Cross three shapes of the thresholds with five placements of the criteria."""
    axis_labels = [
        ("Rating", "RT, new LF (s)"),
        ("Rating", "RT, strong LF (s)"),
        ("Rating", "Proportion"),
        ("z(false alarms)", "z(hits)"),
    ]
    colours = dict(zip(_APPENDIX_STRENGTHS, get_colours(6), strict=False))
    titles = [", ".join(f"{value:g}" for value in criteria) for criteria in _APPENDIX_CRITERIA]
    trial_count = page.choose_size(20_000, 500)
    rows = {title: {"criteria": title} for title in titles}
    for number, shape in enumerate(("flat", "U", "inverted U"), 1):
        figure, columns = _create_panel_columns(axis_labels, titles)
        for criteria, title, panels in zip(_APPENDIX_CRITERIA, titles, columns, strict=True):
            trials = ratings.simulate_ratings(shape, criteria, _APPENDIX_STRENGTHS, trial_count)
            z = {name: ratings.compute_z_scores(table) for name, table in trials.items()}
            _draw_appendix_column(panels, trials, z, colours)
            min_proportion = min(
                ratings.compute_proportions(trials[name]).min() for name in ("new HF", "weak HF")
            )
            curvature = ratings.fit_leading_coefficient(z["new HF"], z["weak HF"], 2)
            rows[title][shape] = f"{curvature:+.2f} ({min_proportion:.1%})"
        page.save_figure(f"A{number}", add_legend(figure, colours, predictive=False))
    page.write_table("appendix", list(rows.values()))


def compute_cell_quantiles(trials):
    """Return the RT quantiles [cell, rating, probability] of a recognition study."""
    cells = trials.groupby(["frequency", "item"])
    return np.array([ratings.compute_quantiles(rows) for _, rows in cells])


def compute_mean_bow(cell_quantiles):
    """Return the bow of the .1 quantile, averaged over cells."""
    return np.nanmean(ratings.compute_bow(cell_quantiles[..., 0].T))


def build_figure_5(page):
    """Compare each competitor's best fit with the RTCON2 data that it was fitted to."""
    trial_count = page.choose_size(30_000, 1000)
    shown_cell = "frequency == 'low' and item == 'new'"
    data = simulate_observer(RTCON2_FILE, trial_count)
    data_ms = 1000 * compute_cell_quantiles(data)
    figure, panels = create_grid(
        len(COMPETITOR_FILES), "Rating", "RT quantiles .1 to .9 (s)", size=(2.5, 2.4)
    )
    rows = []
    for panel, (family, name) in zip(panels, COMPETITOR_FILES.items(), strict=True):
        predicted = simulate_observer(name, trial_count)
        ratings.draw_quantiles(panel, data.query(shown_cell), linestyle="", color="black")
        ratings.draw_quantiles(panel, predicted.query(shown_cell), marker="")
        panel.set_title(family.__name__, fontsize=9)
        predicted_ms = 1000 * compute_cell_quantiles(predicted)
        rows.append(
            {
                "algorithm": family.__name__,
                ".9 quantile less RTCON2's, ms": np.nanmean((predicted_ms - data_ms)[..., -1]),
                "bow of the .1 quantile, ms": compute_mean_bow(predicted_ms),
                "RTCON2's bow, ms": compute_mean_bow(data_ms),
            }
        )
    colours = {"RTCON2": "black", "competitor": "#0072B2"}
    page.save_figure("5", add_legend(figure, colours, predictive=False))
    page.write_table("competitors", rows, 0)


def fit_three_choices(page):
    """Fit RTCON2 and the LCA to a three-choice motion task by chi-square."""
    trials = simulate_observer("ratcliff_starns_2013_three_choice", 1000)
    parameters = {"drift": "accumulator * coherence", "lapse": None}
    if page.is_reduced:
        trials = trials.query("coherence == '30:20:10'")
        parameters |= {
            "drift": [0.46, 0.34, 0.2],
            "drift_sd": 0.042,
            "drift_scale": 0.066,
            "t0_range": 0.155,
            "threshold_range": 1.04,
        }
    rows = []
    for family, published in ((brt.RTCON2, 101.0), (brt.LCA, 122.9)):
        model = brt.Model(family("drift"), trials, parameters=parameters)
        fit = model.fit("chi2", seed=1, restarts=1)
        page.save_figure(f"6_{family.__name__}", fit.plot_agreement())
        statistics = fit.statistics.iloc[0]
        rows.append(
            {
                "algorithm": family.__name__,
                "chi-square": statistics["chi2"],
                "df": statistics["df"],
                "BIC": statistics["bic"],
                "published chi-square": published,
            }
        )
    page.write_table("three", rows, 1)


def compare_zroc_slopes(page):
    """Show that the z-ROC's slope is not the ratio of the strengths' SDs."""
    trials = simulate_observer(RTCON2_FILE, page.choose_size(100_000, 2000))
    cells = brt.read_model_file(RTCON2_FILE).simulation.cells
    sd = {tuple(cell.conditions.values()): cell.values["strength_sd"] for cell in cells}
    z = {key: ratings.compute_z_scores(rows) for key, rows in trials.groupby(["frequency", "item"])}
    published = {"high": (0.69, 0.79), "low": (0.53, 0.71)}
    rows = []
    for frequency, (published_ratio, published_slope) in published.items():
        lure = (frequency, "new")
        targets = [(frequency, item) for item in ("weak", "strong")]
        slopes = [ratings.fit_leading_coefficient(z[lure], z[target], 1) for target in targets]
        rows.append(
            {
                "frequency": frequency,
                "ratio of SDs": sd[lure] / np.mean([sd[target] for target in targets]),
                "published ratio": published_ratio,
                "slope": np.mean(slopes),
                "published slope": published_slope,
            }
        )
    page.write_table("slopes", rows)


def fit_dual_process(page):
    """Show that U-shaped thresholds mimic recollection."""
    lures = {"item": "new"}
    rows = []
    for shape in page.choose_size(("flat", "U"), ("U",)):
        tables = ratings.simulate_ratings(
            shape, _FIGURE_2_CRITERIA, {"new": -0.5, "old": 1.5}, 3000
        )
        trials = pd.concat(tables, names=["item", None]).reset_index("item")
        model = brt.Model(brt.DualProcess(lures=lures), trials, parameters={"strength": "item"})
        fit = page.fit_model(model)
        recollection = fit.summary().query("parameter == 'recollection'").iloc[0]
        rows.append(
            {
                "thresholds": shape,
                "z-ROC curvature": fit.zroc(lures)["observed"].iloc[1],
                "recollection": recollection["mean"],
                "lower": recollection["lower"],
                "upper": recollection["upper"],
            }
        )
    page.save_figure("dual_process", fit.plot_roc(lures, z=True))
    page.write_table("dual", rows)


PARTS = [
    build_figure_1,
    build_figure_2,
    build_appendix,
    build_figure_5,
    fit_three_choices,
    compare_zroc_slopes,
    fit_dual_process,
]
