"""Statistics of observed and replicated trials, by subject, condition and outcome."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_rt.checks.parameter_draws import find_continuous_columns
from bayes_rt.checks.simulation import simulate_replicates
from bayes_rt.checks.tables import INTERVAL_PROBABILITIES, apply_level_order, validate_new_columns
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification.problem import Problem
from bayes_rt.trials.labels import find_label_indices, sort_labels
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import build_unknown_name_error
from bayes_rt.utils.quantiles import compute_grouped_quantiles
from bayes_rt.utils.typing import Array

MIN_TRIALS_FOR_QUANTILES = 5
"""One trial for each reported quantile. A smaller cell has missing quantiles."""
_MAX_REPLICATIONS = 200
"""Leaves five replications beyond each end of a 95% interval. More would cost simulation time."""
_MIN_REPLICATIONS = 40
"""Leaves one replication beyond each end of a 95% interval, however large the data are."""
_MAX_SIMULATED_TRIALS = 12_000_000
"""Bounds time and memory, at 9 bytes a trial, by using fewer replications for large data."""
_CONTINUOUS_BIN_COUNT = 3
"""A continuous predictor is split into tertiles, which show a trend and keep the cells large."""

type SubjectSelection = Hashable | Sequence[Hashable] | None
"""A subject's label, a list of labels, "each", or None for the mean over subjects."""
type Statistic = Callable[[int], Array]
"""A function from a replication's index to an array [subject, condition, outcome, point]."""


@dataclass(frozen=True)
class Replications:
    """The observed trials, followed by posterior predictive replications of the same design.

    Attributes
    ----------
    trials : Trials
        The observed trials and their conditions.
    rt, response : ndarray
        [replication, trial]. Replication 0 is the data. A negative response means no response.
    default_by : list of str
        The condition columns that split the trials when the user names none.
    continuous_columns : list of str
        The condition columns that are binned before they split the trials.
    """

    trials: Trials
    rt: Array
    response: Array
    default_by: list[str]
    continuous_columns: list[str]

    @classmethod
    def from_data(cls, trials: Trials, problem: Problem) -> Replications:
        """Wrap the observed trials, without any replication."""
        design = problem.hierarchy.design
        predictors = {
            variable for name in design.parameter_by_name for variable in design.get_variables(name)
        }
        identifiers = {trials.selection.subject, trials.selection.stimulus}
        if design.items:
            identifiers.add(design.items.column)
        return cls(
            trials=trials,
            rt=trials.rt[None],
            response=trials.response.astype(np.int8)[None],
            default_by=[name for name in trials.conditions if name not in identifiers - predictors],
            continuous_columns=find_continuous_columns(trials, design),
        )

    @classmethod
    def from_posterior(cls, posterior: Posterior, seed: int) -> Replications:
        """Simulate one replication for each of an evenly thinned set of draws."""
        problem = posterior.problem
        observed = cls.from_data(posterior.trials, problem)
        affordable_count = _MAX_SIMULATED_TRIALS // len(posterior.trials)
        replication_count = int(np.clip(affordable_count, _MIN_REPLICATIONS, _MAX_REPLICATIONS))
        draws = posterior.draws.select(posterior.get_thinned_indices(replication_count))
        rt, response = simulate_replicates(
            problem, problem.matrices, problem.observed.cell, draws, np.random.default_rng(seed)
        )
        return replace(
            observed,
            rt=np.vstack([observed.rt, rt]),
            response=np.vstack([observed.response, response]),
        )


class CellStatistics:
    """Statistics of each cell of subject, condition and outcome, for any replication.

    Parameters
    ----------
    replications : Replications
        The observed and replicated trials.
    by : str or sequence of str, optional
        The columns whose combinations are the conditions. Defaults to `replications.default_by`.
    subject : label, list of labels or "each", optional
        The subjects that tables report separately. Defaults to the mean over subjects.
    by_response : bool
        Use the responses as outcomes even where they could be scored as correct or error.
    pool_subjects : bool
        Treat all trials as those of one subject. `subject` must then be None.

    Attributes
    ----------
    conditions : DataFrame
        One row per condition, with the columns `by`.
    condition : ndarray
        [trial], the row of `conditions`.
    correct : ndarray or None
        [trial], the correct response, or None if the outcomes are the responses.
    shape : tuple of int
        The numbers of subjects, conditions and outcomes. It counts a last outcome, "no response",
        that `outcomes` and the `compute_` methods omit.
    """

    def __init__(
        self,
        replications: Replications,
        by: Sequence[str] | str | None,
        subject: SubjectSelection,
        by_response: bool = False,
        pool_subjects: bool = False,
    ) -> None:
        trials = replications.trials
        self.replications = replications
        self.by = _resolve_columns(replications, by)
        self.conditions, self.condition = _group_conditions(replications, self.by)
        self.correct = None if by_response else trials.correct
        self.outcomes = trials.responses if self.correct is None else ["correct", "error"]
        self.subject_indices = _resolve_subject_indices(trials, subject)
        trial_subject = np.zeros(len(trials), int) if pool_subjects else trials.subject
        subject_count = 1 if pool_subjects else len(trials.subjects)
        self.shape = (subject_count, len(self.conditions), len(self.outcomes) + 1)
        self.cell_count = int(np.prod(self.shape))
        self._first_cell = np.ravel_multi_index((trial_subject, self.condition, 0), self.shape)

    def assign_cells(self, replication: int) -> Array:
        """Return each trial's cell, as a flat index into `shape`."""
        response = self.replications.response[replication]
        outcome = response if self.correct is None else response != self.correct
        cell = self._first_cell + outcome
        is_missed = response < 0
        cell[is_missed] = self._first_cell[is_missed] + len(self.outcomes)
        return cell

    def count_trials(self, replication: int) -> Array:
        """Return the number of trials in each cell, as an array of `shape`."""
        counts = np.bincount(self.assign_cells(replication), minlength=self.cell_count)
        return counts.reshape(self.shape)

    def compute_proportions(self, replication: int) -> Array:
        """Return each outcome's proportion of all trials, as [subject, condition, outcome, 1]."""
        counts = self.count_trials(replication)
        return (counts / counts.sum(axis=-1, keepdims=True))[..., :-1, None]

    def compute_quantiles(self, replication: int) -> Array:
        """Return RT quantiles in seconds, as [subject, condition, outcome, quantile]."""
        quantiles = compute_grouped_quantiles(
            self.replications.rt[replication],
            self.assign_cells(replication),
            self.cell_count,
            MIN_TRIALS_FOR_QUANTILES,
        )
        return quantiles.reshape(*self.shape, -1)[..., :-1, :]

    def _compute_histogram(self, replication: int, edges: Array) -> Array:
        """Count RTs as [*shape, bin], with an open bin at each end. NaN falls in the last."""
        bin_count = len(edges) + 1
        bin_index = np.searchsorted(edges, self.replications.rt[replication])
        flat_index = self.assign_cells(replication) * bin_count + bin_index
        counts = np.bincount(flat_index, minlength=self.cell_count * bin_count)
        return counts.reshape(*self.shape, bin_count)

    def compute_densities(self, replication: int, edges: Array) -> Array:
        """Return defective RT densities in 1/s, as [subject, condition, outcome, bin]."""
        counts = self._compute_histogram(replication, edges)
        return counts[..., :-1, 1:-1] / counts.sum(axis=(-2, -1), keepdims=True) / np.diff(edges)

    def compute_hazards(self, replication: int, edges: Array) -> Array:
        """Return cause-specific hazards in 1/s, as [subject, condition, outcome, bin].

        This is the life-table estimate: events / (trials at risk at the bin's midpoint * width).
        """
        counts = self._compute_histogram(replication, edges)
        event_counts = counts.sum(axis=-2, keepdims=True)
        at_risk_counts = (_sum_upper_tails(event_counts) - event_counts / 2)[..., 1:-1]
        hazards = counts[..., :-1, 1:-1] / at_risk_counts / np.diff(edges)
        return np.where(at_risk_counts >= MIN_TRIALS_FOR_QUANTILES, hazards, np.nan)

    def compute_upper_tails(self, replication: int, is_reversed: bool = False) -> Array:
        """Return P(rating >= outcome) among responses, as [subject, condition, outcome, 1].

        With `is_reversed`, the outcome axis runs from the last response to the first.
        """
        counts = self.count_trials(replication)[..., :-1]
        if is_reversed:
            counts = counts[..., ::-1]
        return (_sum_upper_tails(counts) / counts.sum(axis=-1, keepdims=True))[..., None]

    def evaluate_statistic(self, statistic: Statistic) -> Array:
        """Return `statistic` as [replication, subject, ...], for the selected subjects.

        Without a selection, the subject axis has length 1 and holds the mean over subjects.
        """
        values = map(statistic, range(len(self.replications.rt)))
        with ignore_empty_cell_warnings():
            if self.subject_indices is None:
                return np.array([np.nanmean(value, axis=0, keepdims=True) for value in values])
            return np.array([value[self.subject_indices] for value in values])

    def build_labels(self, shape: Sequence[int], **axes: Sequence[object] | Array) -> pd.DataFrame:
        """Return one row of labels for each element of an array [subject, condition, *axes]."""
        subject, condition, *axis_indices = np.indices(shape).reshape(len(shape), -1)
        table = self.conditions.iloc[condition].reset_index(drop=True)
        validate_new_columns(table, axes)
        if self.subject_indices is not None:
            subject_labels = np.array(self.replications.trials.subjects, object)
            table["subject"] = subject_labels[self.subject_indices][subject]
        for (name, levels), index in zip(axes.items(), axis_indices, strict=False):
            table[name] = np.asarray(levels, object if name == "outcome" else None)[index]
        return table

    def build_table(self, statistic: Statistic, **points: Array) -> pd.DataFrame:
        """Tabulate the observed `statistic` with its predictive median and 95% interval.

        `points` gives the name and values of the statistic's last axis, unless its length is 1.
        """
        values = self.evaluate_statistic(statistic)
        labels = self.build_labels(values.shape[1:], outcome=self.outcomes, **points)
        return add_predictive_intervals(labels, values)


@contextmanager
def ignore_empty_cell_warnings() -> Iterator[None]:
    """Suppress NumPy's warnings about 0/0 and all-NaN slices, which empty cells cause."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def add_predictive_intervals(labels: pd.DataFrame, values: Array) -> pd.DataFrame:
    """Add the columns `observed`, `predicted`, `lower` and `upper` from [replication, ...].

    A prediction is missing if the statistic is undefined in more than half of the replications.
    Rows with neither an observation nor a prediction are dropped.
    """
    replicated = np.sort(values[1:].reshape(len(values) - 1, -1), axis=0)  # NaN comes last.
    counts = (~np.isnan(replicated)).sum(axis=0)
    quantiles = np.full((3, len(counts)), np.nan)
    # `nanquantile` would loop over the statistics in Python.
    for count in np.unique(counts[counts >= len(replicated) / 2]):
        with ignore_empty_cell_warnings():
            quantiles[:, counts == count] = np.quantile(
                replicated[:count, counts == count], [0.5, *INTERVAL_PROBABILITIES], axis=0
            )
    median, lower, upper = quantiles
    table = labels.assign(observed=values[0].ravel(), predicted=median, lower=lower, upper=upper)
    return table.dropna(subset=["observed", "predicted"], how="all").reset_index(drop=True)


def _sum_upper_tails(counts: Array) -> Array:
    return counts[..., ::-1].cumsum(axis=-1)[..., ::-1]


def _resolve_columns(replications: Replications, by: Sequence[str] | str | None) -> list[str]:
    if by is None:
        return replications.default_by
    columns = [by] if isinstance(by, str) else list(by)
    conditions = replications.trials.conditions
    if unknown := [name for name in columns if name not in conditions]:
        raise build_unknown_name_error("column", unknown[0], conditions, "the model")
    return columns


def _group_conditions(replications: Replications, by: list[str]) -> tuple[pd.DataFrame, Array]:
    """Return the sorted distinct combinations of `by`, and each trial's index among them."""
    trials = replications.trials
    table = pd.DataFrame(index=trials.conditions.index)
    for name in by:
        table[name] = apply_level_order(trials.conditions[name], trials)
        if name in replications.continuous_columns:
            table[name] = pd.qcut(table[name], _CONTINUOUS_BIN_COUNT, duplicates="drop")
    condition = table.groupby(by or np.zeros(len(table)), observed=True).ngroup().to_numpy()
    _, first_rows = np.unique(condition, return_index=True)
    return table.iloc[first_rows].reset_index(drop=True), condition


def _resolve_subject_indices(trials: Trials, subject: SubjectSelection) -> Array | None:
    if subject is None:
        return None
    labels = list(subject) if isinstance(subject, list | tuple) else [subject]
    indices = find_label_indices(labels, trials.subjects)
    if labels == ["each"] and indices[0] < 0:  # A subject may itself be labelled "each".
        return find_label_indices(sort_labels(trials.subjects), trials.subjects)
    if (indices < 0).any():
        raise build_unknown_name_error("subject", labels[indices.argmin()], trials.subjects)
    return indices
