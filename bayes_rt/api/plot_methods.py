"""The predictive checks and plots that `Fit` and `PointFit` share."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from bayes_rt.checks import parameter_draws, predictive, roc
from bayes_rt.checks.bootstrap import build_bootstrap_table
from bayes_rt.checks.cell_statistics import CellStatistics, Replications
from bayes_rt.checks.parameter_draws import LabelledDraws
from bayes_rt.checks.summaries import summarise_draws
from bayes_rt.families.parameter import ACCUMULATOR
from bayes_rt.inference.posterior import Posterior
from bayes_rt.plots import agreement, confidence, estimates
from bayes_rt.plots import predictive as predictive_plots
from bayes_rt.plots.layout import Figure
from bayes_rt.utils.arguments import list_names
from bayes_rt.utils.errors import InputError, build_unknown_name_error

type Names = Sequence[str] | str | None
type QuantilePlotKind = Literal["probability", "condition", "response", "bootstrap"]

_BOOTSTRAP_REPLICATE_COUNT = 1000
"""Enough for steady 2.5% and 97.5% quantiles in a plot."""


class PlotMethods:
    """The data against the model's predictions. Group plots average each subject's statistic."""

    posterior: Posterior

    @cached_property
    def _replications(self) -> Replications:
        return Replications.from_posterior(self.posterior, self.posterior.draws.metadata.seed)

    @cached_property
    def _group_values(self) -> LabelledDraws:
        return parameter_draws.compute_group_values(self.posterior)

    @cached_property
    def _subject_values(self) -> LabelledDraws:
        return parameter_draws.compute_subject_values(self.posterior)

    def _split_trials(self, by: Names, subject: Any, by_response: bool = False) -> CellStatistics:
        return CellStatistics(self._replications, by, subject, by_response)

    def predictive_quantiles(self, by: Names = None, subject: Any = None) -> pd.DataFrame:
        """Tabulate the RT quantiles of `plot_quantiles`.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        subject : label, list of labels or "each", optional
            The subjects to show separately. Defaults to the mean over subjects.

        Returns
        -------
        pandas.DataFrame
            `observed` and `predicted` in seconds, with the 95% predictive `lower` and `upper`.
        """
        return predictive.build_quantile_table(self._split_trials(by, subject))

    def predictive_proportions(self, by: Names = None, subject: Any = None) -> pd.DataFrame:
        """Tabulate the response proportions of `plot_proportions`.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        subject : label, list of labels or "each", optional
            The subjects to show separately. Defaults to the mean over subjects.

        Returns
        -------
        pandas.DataFrame
            `observed` and `predicted`, with the 95% predictive `lower` and `upper`.
        """
        return predictive.build_proportion_table(self._split_trials(by, subject))

    def predictive_chi_square(self, by: Names = None) -> pd.DataFrame:
        """Use chi-square and G-squared over quantile bins as predictive checks.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.

        Returns
        -------
        pandas.DataFrame
            For each subject, both statistics, their replicated means and predictive p-values.
        """
        return predictive.build_chi_square_table(self._split_trials(by, None))

    def zroc(
        self,
        lures: Mapping[str, Any],
        targets: Mapping[str, Any] | None = None,
        *,
        by: Names = None,
        subject: Any = None,
    ) -> pd.DataFrame:
        """Tabulate the z-ROC's slope and curvature. A U shape has positive curvature.

        Parameters
        ----------
        lures : mapping
            The conditions that give false alarms, as in {"item": "new"}.
        targets : mapping, optional
            The conditions that give hits. Defaults to all others.
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        subject : label, list of labels or "each", optional
            The subjects to show separately. Defaults to the mean over subjects.

        Returns
        -------
        pandas.DataFrame
            `observed` and `predicted`, with the 95% predictive `lower` and `upper`.
        """
        statistics = self._split_trials(by, subject, by_response=True)
        return roc.build_zroc_shape_table(statistics, lures, targets)

    def plot_quantiles(
        self, by: Names = None, subject: Any = None, kind: QuantilePlotKind | None = None
    ) -> Figure:
        """Plot observed RT quantiles with 95% predictive intervals.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        subject : label, list of labels or "each", optional
            The subjects to show separately. Defaults to the mean over subjects.
        kind : {"probability", "condition", "response", "bootstrap"}, optional
            What the x axis shows. Defaults to "response" for ratings, and to "probability"
            otherwise. "bootstrap" is "probability" with the data's 95% ellipses.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot_quantiles(subject="each").savefig("quantiles.png")  # doctest: +SKIP
        """
        kind = kind or ("response" if self.posterior.problem.family.is_rating else "probability")
        if kind not in (kinds := get_args(QuantilePlotKind.__value__)):
            raise build_unknown_name_error("kind", kind, kinds)
        statistics = self._split_trials(by, subject, by_response=kind == "response")
        table = predictive.build_quantile_table(statistics)
        if table.empty:
            raise InputError(
                "No cell has enough trials for quantiles. Choose fewer columns with `by`."
            )
        if kind == "condition":
            return predictive_plots.plot_quantiles_by_condition(table, statistics.by)
        if kind == "response":
            return predictive_plots.plot_quantiles_by_response(
                table, statistics.by, statistics.outcomes
            )
        if kind == "bootstrap":
            if subject is not None:
                raise InputError("The bootstrap resamples subjects, so leave out `subject`.")
            rng = np.random.default_rng(self.posterior.draws.metadata.seed)
            intervals = build_bootstrap_table(statistics, _BOOTSTRAP_REPLICATE_COUNT, rng)
            table = table.merge(intervals, on=[*statistics.by, "outcome", "quantile"])
        proportions = predictive.build_proportion_table(statistics)
        return predictive_plots.plot_quantile_probability(table, proportions, statistics.by)

    def plot_densities(self, by: Names = None, subject: Any = None) -> Figure:
        """Plot observed RT densities with 95% predictive intervals.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        subject : label, list of labels or "each", optional
            The subjects to show separately. Defaults to the mean over subjects.

        Returns
        -------
        matplotlib.figure.Figure
        """
        statistics = self._split_trials(by, subject)
        table = predictive.build_density_table(statistics)
        return predictive_plots.plot_over_time(table, statistics.by, statistics.outcomes, "Density")

    def plot_hazards(self, by: Names = None, subject: Any = None) -> Figure:
        """Plot each outcome's hazard function with 95% predictive intervals.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        subject : label, list of labels or "each", optional
            The subjects to show separately. Defaults to the mean over subjects.

        Returns
        -------
        matplotlib.figure.Figure
        """
        statistics = self._split_trials(by, subject)
        table = predictive.build_hazard_table(statistics)
        return predictive_plots.plot_over_time(table, statistics.by, statistics.outcomes, "Hazard")

    def plot_agreement(self, by: Names = None, *, pool_subjects: bool = False) -> Figure:
        """Plot predicted against observed proportions and RT quantiles, for every subject.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        pool_subjects : bool, default False
            Whether to pool all subjects' trials, which gives one point for each condition and
            outcome. Use it where a subject has few trials in each condition, as with items.

        Returns
        -------
        matplotlib.figure.Figure
        """
        subjects = None if pool_subjects else list(self.posterior.trials.subjects)
        statistics = CellStatistics(self._replications, by, subjects, pool_subjects=pool_subjects)
        quantiles = None
        if self.posterior.problem.family.has_rt:
            quantiles = predictive.build_quantile_table(statistics)
        return agreement.plot_agreement(predictive.build_proportion_table(statistics), quantiles)

    def plot_confusion(self, by: Names = (), subject: Any = None) -> Figure:
        """Plot the confusion matrices of the data and the model, and their difference.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. By default all conditions are pooled.
        subject : label, list of labels or "each", optional
            The subjects to show separately. Defaults to the mean over subjects.

        Returns
        -------
        matplotlib.figure.Figure
        """
        trials = self.posterior.trials
        if trials.correct is None:
            raise InputError("A confusion matrix needs a `stimulus`. Use plot_proportions().")
        stimulus = str(trials.selection.stimulus)
        columns = list_names(by or ())
        statistics = self._split_trials([*columns, stimulus], subject, by_response=True)
        table = predictive.build_proportion_table(statistics)
        return agreement.plot_confusion(table, columns, stimulus, trials.responses)

    def plot_proportions(self, by: Names = None, subject: Any = None) -> Figure:
        """Plot accuracy by condition or, without a correct response, each response's proportion.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        subject : label, list of labels or "each", optional
            The subjects to show separately. Defaults to the mean over subjects.

        Returns
        -------
        matplotlib.figure.Figure
        """
        statistics = self._split_trials(by, subject)
        table = predictive.build_proportion_table(statistics)
        if statistics.correct is None:
            return predictive_plots.plot_proportions_by_response(
                table, statistics.by, statistics.outcomes
            )
        return predictive_plots.plot_proportions_by_condition(table, statistics.by)

    def plot_roc(
        self,
        lures: Mapping[str, Any],
        targets: Mapping[str, Any] | None = None,
        *,
        z: bool = False,
        by: Names = None,
        subject: Any = None,
    ) -> Figure:
        """Plot the ROC of ratings with 95% predictive intervals.

        Parameters
        ----------
        lures : mapping
            The conditions that give false alarms, as in {"item": "new"}.
        targets : mapping, optional
            The conditions that give hits. Defaults to all others.
        z : bool, default False
            Whether to plot the z-ROC.
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        subject : label, list of labels or "each", optional
            The subjects to show separately. Defaults to the mean over subjects.

        Returns
        -------
        matplotlib.figure.Figure
        """
        statistics = self._split_trials(by, subject, by_response=True)
        table = roc.build_roc_table(statistics, lures, targets, z)
        return confidence.plot_roc(table, statistics.by, z)

    def plot_thresholds(self) -> Figure:
        """Plot each response's threshold, for the typical subject and for every subject.

        Returns
        -------
        matplotlib.figure.Figure
        """
        name = self.posterior.problem.family.threshold_parameter
        design = self.posterior.hierarchy.design
        variables = design.get_variables(name) if name in design.parameter_by_name else []
        if ACCUMULATOR not in variables:
            raise InputError("This model has one threshold for all responses. Use plot_subjects().")
        group = summarise_draws(self._group_values)
        subjects = summarise_draws(self._subject_values)
        return confidence.plot_thresholds(
            group[group["parameter"] == name],
            subjects[subjects["parameter"] == name],
            [variable for variable in variables if variable != ACCUMULATOR],
            self.posterior.trials.responses,
        )

    def plot_subjects(self, parameters: Names = None) -> Figure:
        """Plot each subject's estimates with 95% credible intervals, over the typical subject's.

        Parameters
        ----------
        parameters : str or sequence of str, optional
            Defaults to all estimated parameters.

        Returns
        -------
        matplotlib.figure.Figure
        """
        labels = self._subject_values.labels.copy()
        estimated = list(labels["parameter"].unique())
        selected = estimated if parameters is None else list_names(parameters)
        for name in selected:
            if name not in estimated:
                raise build_unknown_name_error("estimated parameter", name, estimated)
        # Values that differ only in which response is the correct one are a single quantity.
        for name in estimated:
            variables = self.posterior.hierarchy.design.get_variables(name)
            unused = labels.columns.difference(["subject", "parameter", *variables])
            labels.loc[labels["parameter"] == name, unused] = None
        is_shown = labels["parameter"].isin(selected) & ~labels.duplicated()
        group_labels = labels.reindex(columns=self._group_values.labels.columns)
        names = pd.Series(LabelledDraws(group_labels, self._subject_values.draws).format_names())
        group = summarise_draws(self._group_values).set_axis(self._group_values.format_names())
        subjects = summarise_draws(self._subject_values)
        return estimates.plot_forest(subjects[is_shown], list(names[is_shown]), group)
