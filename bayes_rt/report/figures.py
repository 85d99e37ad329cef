"""The figures that a fit's report shows, each rendered once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import pandas as pd

from bayes_rt.checks.cell_statistics import CellStatistics, Replications
from bayes_rt.checks.parameter_draws import find_continuous_columns
from bayes_rt.families.parameter import ACCUMULATOR
from bayes_rt.inference.posterior import Posterior
from bayes_rt.plots.layout import Figure
from bayes_rt.plots.rendering import render_png
from bayes_rt.report.source import ReportSource
from bayes_rt.trials.labels import sort_labels
from bayes_rt.utils.errors import InputError

_MAX_SUBJECT_PANELS = 60
"""More panels would be too small to read on a page."""
_MAX_CONDITIONS = 36
"""Each condition is a panel or a colour, and more than these cannot be told apart."""
_MAX_FOREST_CONDITIONS = 4
"""A parameter with more conditions would fill the forest plot with its panels."""


class PlannedFigure(NamedTuple):
    """A figure that has not been drawn yet."""

    caption: str
    plot: Callable[[], Figure]


class RenderedFigure(NamedTuple):
    """A figure for the page, and for a file of this name."""

    name: str
    caption: str
    png: bytes
    """Empty where the figure cannot be drawn, in which case the caption says why."""


class _ConditionColumns(NamedTuple):
    """The columns that split the figures, and those with too many levels to do so."""

    shown: list[str]
    pooled: list[str]

    def format_caption(self, subject: str) -> str:
        """Return the caption of a figure of `subject` that is split by the shown columns."""
        pooling = f" and pooled over {', '.join(self.pooled)}" if self.pooled else ""
        return f"{subject}, averaged over subjects{pooling}."


_figure_cache: WeakKeyDictionary[ReportSource, list[RenderedFigure]] = WeakKeyDictionary()


def _choose_condition_columns(posterior: Posterior) -> _ConditionColumns:
    """Pool over the columns with the most levels, until few enough conditions remain."""
    observed = Replications.from_data(posterior.trials, posterior.problem)
    shown = list(observed.default_by)
    pooled = []
    while len(conditions := CellStatistics(observed, shown, None).conditions) > _MAX_CONDITIONS:
        pooled.append(str(conditions.nunique().idxmax()))
        shown.remove(pooled[-1])
    return _ConditionColumns(shown, pooled)


def _find_lowest_rated_level(posterior: Posterior) -> dict[str, Any]:
    """Return the level, of any one condition, that has the lowest mean rating."""
    trials = posterior.trials
    design = posterior.hierarchy.design
    ratings = pd.Series(trials.response)[trials.response >= 0]
    continuous_columns = find_continuous_columns(trials, design)
    mean_ratings = {
        (column, level): mean
        for column in design.get_variables(posterior.problem.family.stimulus_parameter)
        if column not in continuous_columns
        for level, mean in ratings.groupby(trials.conditions[column]).mean().items()
    }
    if not mean_ratings:
        return {}
    column, level = min(mean_ratings, key=mean_ratings.__getitem__)
    return {column: level}


def _plan_rt_figures(fit: ReportSource, columns: _ConditionColumns) -> dict[str, PlannedFigure]:
    plot_quantiles = partial(fit.plot_quantiles, columns.shown)
    plan = {"quantiles": PlannedFigure(columns.format_caption("RT quantiles"), plot_quantiles)}
    if not fit.specification.family.is_rating:
        plan["quantiles_by_condition"] = PlannedFigure(
            "The same quantiles by condition.", partial(plot_quantiles, kind="condition")
        )
        plan["densities"] = PlannedFigure(
            columns.format_caption("RT distributions"), partial(fit.plot_densities, columns.shown)
        )
    subjects = sort_labels(fit.posterior.trials.subjects)
    shown = subjects[:_MAX_SUBJECT_PANELS]
    plan["quantiles_by_subject"] = PlannedFigure(
        f"RT quantiles of {len(shown)} of {len(subjects)} subjects, over all conditions.",
        partial(fit.plot_quantiles, by=[], subject=shown),
    )
    return plan


def _plan_zroc(fit: ReportSource, columns: _ConditionColumns) -> dict[str, PlannedFigure]:
    # A rating family holds a parameter at zero only for its lures.
    lures = dict(next(iter(fit.specification.family.zero_conditions.values()), {}))
    description = "lures" if lures else "lowest-rated level"
    lures = lures or _find_lowest_rated_level(fit.posterior)
    if not lures:
        return {}
    levels = ", ".join(f"{name} = {level}" for name, level in lures.items())
    caption = f"z-ROCs against the {description}, {levels}."
    by = [*columns.shown, *(name for name in columns.pooled if name in lures)]
    return {"zroc": PlannedFigure(caption, partial(fit.plot_roc, lures, z=True, by=by))}


def plan_figures(fit: ReportSource) -> dict[str, PlannedFigure]:
    """Return the figures that suit this fit, by name."""
    family = fit.specification.family
    trials = fit.posterior.trials
    design = fit.posterior.hierarchy.design
    columns = _choose_condition_columns(fit.posterior)
    plan = _plan_rt_figures(fit, columns) if family.has_rt else {}
    plan["proportions"] = PlannedFigure(
        columns.format_caption("Response proportions"), partial(fit.plot_proportions, columns.shown)
    )
    if columns.pooled:
        plan["agreement"] = PlannedFigure(
            f"Each level of {' × '.join(columns.pooled)}, over all subjects and other conditions.",
            partial(fit.plot_agreement, columns.pooled, pool_subjects=True),
        )
    if trials.correct is not None and len(trials.responses) > 2:
        plan["confusion"] = PlannedFigure(
            "Responses to each stimulus, over all conditions.", fit.plot_confusion
        )
    if family.is_rating:
        plan |= _plan_zroc(fit, columns)
    threshold = family.threshold_parameter
    if threshold in design.formulas and ACCUMULATOR in design.get_variables(threshold):
        plan["thresholds"] = PlannedFigure("Thresholds by response.", fit.plot_thresholds)
    forest_parameters = [
        name
        for name, rows in fit.summary().groupby("parameter", sort=False)
        if len(rows) <= _MAX_FOREST_CONDITIONS and name in design.parameter_by_name
    ]
    plan["subjects"] = PlannedFigure(
        "Each subject's estimates of the parameters with few conditions.",
        partial(fit.plot_subjects, forest_parameters or None),
    )
    plan["tradeoffs"] = PlannedFigure(
        "Trade-offs. Near 1 or -1, the data determine only a combination of two coefficients.",
        fit.plot_tradeoffs,
    )
    return plan


def _render_figure(name: str, figure: PlannedFigure) -> RenderedFigure:
    try:
        return RenderedFigure(name, figure.caption, render_png(figure.plot()))
    except InputError as error:
        return RenderedFigure(name, f"{figure.caption} Not drawn: {error}", b"")


def render_figures(fit: ReportSource) -> list[RenderedFigure]:
    """Render the planned figures. They are cached, since the command also writes them as files."""
    if fit not in _figure_cache:
        plan = plan_figures(fit)
        _figure_cache[fit] = [_render_figure(name, figure) for name, figure in plan.items()]
    return _figure_cache[fit]
