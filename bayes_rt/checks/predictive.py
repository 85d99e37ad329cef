"""Posterior predictive checks: observed statistics with their predictive intervals."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayes_rt.checks.cell_statistics import CellStatistics
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.quantiles import (
    MIN_TRIALS_TO_BIN,
    QUANTILE_PROBABILITIES,
    compute_grouped_quantiles,
)
from bayes_rt.utils.statistics import compute_deviance_residuals, compute_pearson_residuals
from bayes_rt.utils.typing import Array

_FIRST_EDGE_PROBABILITY = 0.001
"""The RT quantile that locates the leading edge. The minimum would depend on one outlier."""
_FIRST_EDGE_FACTOR = 0.8
"""Bins start before the leading edge, to show predicted RTs that are too fast."""
_DENSITY_END_PROBABILITY = 0.985
"""The RT quantile at which densities end. The remaining tail would take most of the axis."""
_DENSITY_BIN_COUNT = 36
"""Trades the resolution of the leading edge against the noise in each bin."""
_HAZARD_END_PROBABILITY = 0.93
"""Hazards end earlier than densities, because few trials remain at risk in the tail."""
_HAZARD_BIN_COUNT = 24
"""Fewer than for densities, because a hazard estimate is noisier."""
_MIN_EXPECTED_COUNT = 1e-12
"""Avoids 0/0 in a bin that is empty in every replication."""


def build_proportion_table(cells: CellStatistics) -> pd.DataFrame:
    """Tabulate the proportion of each outcome."""
    return cells.build_table(cells.compute_proportions)


def build_quantile_table(cells: CellStatistics) -> pd.DataFrame:
    """Tabulate RT quantiles in seconds. Group quantiles are vincentised: means over subjects."""
    _validate_has_rt(cells)
    return cells.build_table(cells.compute_quantiles, quantile=QUANTILE_PROBABILITIES)


def build_density_table(cells: CellStatistics) -> pd.DataFrame:
    """Tabulate each outcome's defective density at the bin midpoints `rt`."""
    return _build_binned_table(
        cells, cells.compute_densities, _DENSITY_END_PROBABILITY, _DENSITY_BIN_COUNT
    )


def build_hazard_table(cells: CellStatistics) -> pd.DataFrame:
    """Tabulate each outcome's hazard at the bin midpoints `rt`."""
    return _build_binned_table(
        cells, cells.compute_hazards, _HAZARD_END_PROBABILITY, _HAZARD_BIN_COUNT
    )


def build_chi_square_table(cells: CellStatistics) -> pd.DataFrame:
    """Tabulate each subject's chi-square and G-squared, with posterior predictive p-values.

    The expected counts are the means over the data and the replications. Including the data makes
    them exchangeable with the replications, and gives every occupied bin a positive expectation.
    """
    _validate_has_rt(cells)
    counts = _count_quantile_bins(cells)
    expected = counts.mean(axis=0) + _MIN_EXPECTED_COUNT
    residual_functions = {"chi2": compute_pearson_residuals, "g2": compute_deviance_residuals}
    table = pd.DataFrame(index=pd.Index(cells.replications.trials.subjects, name="subject"))
    for name, compute_residuals in residual_functions.items():
        statistics = np.array(
            [(compute_residuals(replication, expected) ** 2).sum(axis=1) for replication in counts]
        )
        table[name] = statistics[0]
        table[f"{name}_replicated"] = statistics[1:].mean(axis=0)
        table[f"{name}_p"] = (statistics >= statistics[0]).mean(axis=0)
    return table


def _count_quantile_bins(cells: CellStatistics) -> Array:
    """Count trials between each cell's observed RT quantiles, as [replication, subject, bin].

    A cell with fewer than `MIN_TRIALS_TO_BIN` observed trials is a single bin.
    """
    observed_quantiles = compute_grouped_quantiles(
        cells.replications.rt[0], cells.assign_cells(0), cells.cell_count, MIN_TRIALS_TO_BIN
    )
    edges = np.nan_to_num(observed_quantiles, nan=np.inf)
    bin_count = len(QUANTILE_PROBABILITIES) + 1
    counts = []
    for replication, rt in enumerate(cells.replications.rt):
        cell = cells.assign_cells(replication)
        flat_index = cell * bin_count + (rt[:, None] > edges[cell]).sum(axis=1)
        counts.append(np.bincount(flat_index, minlength=cells.cell_count * bin_count))
    return np.reshape(counts, (len(counts), cells.shape[0], -1))


def _build_binned_table(
    cells: CellStatistics,
    statistic: Callable[[int, Array], Array],
    end_probability: float,
    bin_count: int,
) -> pd.DataFrame:
    """Tabulate `statistic(replication, edges)` over RT bins of equal width."""
    _validate_has_rt(cells)
    probabilities = [_FIRST_EDGE_PROBABILITY, end_probability]
    leading_edge, end = np.nanquantile(cells.replications.trials.rt, probabilities)
    edges = np.linspace(_FIRST_EDGE_FACTOR * leading_edge, end, bin_count + 1)
    midpoints = (edges[1:] + edges[:-1]) / 2
    return cells.build_table(lambda replication: statistic(replication, edges), rt=midpoints)


def _validate_has_rt(cells: CellStatistics) -> None:
    if cells.replications.trials.selection.rt is None:
        raise InputError("This family has no RTs. Use plot_proportions().")
