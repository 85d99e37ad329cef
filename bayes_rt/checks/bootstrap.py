"""The two-level bootstrap of Blurton et al. (2020): resample subjects, then their trials."""

import numpy as np
import pandas as pd

from bayes_rt.checks.cell_statistics import (
    MIN_TRIALS_FOR_QUANTILES,
    CellStatistics,
    ignore_empty_cell_warnings,
)
from bayes_rt.checks.tables import INTERVAL_PROBABILITIES, validate_new_columns
from bayes_rt.execution.parallel import parallel_map
from bayes_rt.utils.quantiles import QUANTILE_PROBABILITIES, compute_grouped_quantiles
from bayes_rt.utils.typing import Array
from bayes_rt.utils.validation import validate_count

_RT_COLUMNS = ("correlation", "rt", "rt_lower", "rt_upper")
_PROPORTION_COLUMNS = ("response_share", "response_share_lower", "response_share_upper")


class _StratifiedTrials:
    """The observed trials, sorted by stratum. A stratum is one subject in one condition."""

    def __init__(self, cells: CellStatistics) -> None:
        trials = cells.replications.trials
        self.shape = cells.shape
        subject_count, condition_count, outcome_count = cells.shape
        stratum = trials.subject * condition_count + cells.condition
        order = np.argsort(stratum, kind="stable")
        self.rt = trials.rt[order]
        self.outcome = cells.assign_cells(0)[order] % outcome_count
        self.sizes = np.bincount(stratum, minlength=subject_count * condition_count)
        self.offsets = self.sizes.cumsum() - self.sizes

    def compute_observed_statistics(self) -> Array:
        """Return the statistics of the data without resampling."""
        stratum = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return self._compute_statistics(self.rt, self.outcome, stratum)

    def compute_resampled_statistics(self, rng: np.random.Generator) -> Array:
        """Draw subjects, then trials within each of their conditions, both with replacement."""
        subject_count, condition_count, _ = self.shape
        subjects = rng.integers(subject_count, size=subject_count)
        source_strata = (subjects[:, None] * condition_count + np.arange(condition_count)).ravel()
        stratum = np.repeat(np.arange(len(source_strata)), self.sizes[source_strata])
        source_stratum = source_strata[stratum]
        rows = self.offsets[source_stratum] + rng.integers(self.sizes[source_stratum])
        return self._compute_statistics(self.rt[rows], self.outcome[rows], stratum)

    def _compute_statistics(self, rt: Array, outcome: Array, stratum: Array) -> Array:
        """Return subject means as [RT or proportion, condition, outcome, quantile]."""
        outcome_count = self.shape[2]
        cell = stratum * outcome_count + outcome
        cell_count = len(self.sizes) * outcome_count
        counts = np.bincount(cell, minlength=cell_count).reshape(*self.shape, 1)
        quantiles = compute_grouped_quantiles(rt, cell, cell_count, MIN_TRIALS_FOR_QUANTILES)
        with np.errstate(invalid="ignore"):
            proportions = counts / counts.sum(axis=2, keepdims=True)
        statistics = np.broadcast_arrays(quantiles.reshape(*self.shape, -1), proportions)
        return np.nanmean(statistics, axis=1)[:, :, :-1]  # The last outcome is "no response".


def build_bootstrap_table(
    cells: CellStatistics, replicate_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Tabulate vincentised RT quantiles and response proportions with 95% bootstrap intervals.

    The column `correlation` is that between the two statistics over the bootstrap replicates.
    """
    validate_count("replicates", replicate_count, 2)
    strata = _StratifiedTrials(cells)
    with ignore_empty_cell_warnings():
        observed = strata.compute_observed_statistics()
        table = cells.build_labels(
            (1, *observed.shape[1:]), outcome=cells.outcomes, quantile=QUANTILE_PROBABILITIES
        )
        validate_new_columns(table, _RT_COLUMNS + _PROPORTION_COLUMNS)
        replicates = np.array(
            parallel_map(strata.compute_resampled_statistics, rng.spawn(replicate_count))
        )
        resampled = {}
        for index, name in enumerate(("rt", "response_share")):
            resampled[name] = pd.DataFrame(replicates[:, index].reshape(replicate_count, -1))
            table[name] = observed[index].ravel()
            interval = resampled[name].quantile(INTERVAL_PROBABILITIES).T
            table[[f"{name}_lower", f"{name}_upper"]] = interval
        table["correlation"] = resampled["rt"].corrwith(resampled["response_share"])
    if cells.replications.trials.selection.rt is None:
        return table.drop(columns=["quantile", *_RT_COLUMNS]).drop_duplicates(ignore_index=True)
    return table
