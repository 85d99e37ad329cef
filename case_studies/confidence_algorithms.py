"""Five decision algorithms on real confidence data."""

import bayes_rt as brt
from case_studies.page import format_ranking

ALGORITHMS = (brt.RTCON2, brt.IndependentRace, brt.RTCON, brt.LCA, brt.MaxVsNext)


def _compute_mean_errors(fit):
    """Return the mean absolute error of each predicted RT quantile, and of the proportions."""
    quantiles = fit.predictive_quantiles([], "each")
    error_ms = 1000 * (quantiles["predicted"] - quantiles["observed"]).abs()
    mean_error_ms = error_ms.groupby(quantiles["quantile"]).mean()
    errors = {f"{probability} quantile, ms": error for probability, error in mean_error_ms.items()}
    proportions = fit.predictive_proportions(None, "each")
    errors["proportion, %"] = (
        100 * (proportions["predicted"] - proportions["observed"]).abs().mean()
    )
    return errors


def rank_algorithms(page):
    """Fit each algorithm to three subjects, and compare them by LOO."""
    trials = brt.datasets.load("rahnev_2013")
    fits = {}
    for family in ALGORITHMS:
        model = brt.Model(
            family(),
            trials,
            confidence="confidence",
            keep={"subject": [1, 2, 3]},
            parameters={"strength": "C(stimulus) * C(contrast)"},
        )
        fit = page.fit_model(model, simulations=12_000_000, max_draws=1000)
        page.save_figure(family.__name__, fit.plot_quantiles(by=[], subject="each"))
        fits[family.__name__] = fit
    page.write_table("ranking", format_ranking(brt.compare(fits)), 0)
    rows = [{"model": name, **_compute_mean_errors(fit)} for name, fit in fits.items()]
    page.write_table("misses", rows, 1)


PARTS = [rank_algorithms]
