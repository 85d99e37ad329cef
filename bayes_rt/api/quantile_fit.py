"""Point fits of published quantiles and counts, where the trials are not available."""

from typing import Any, Literal, Never, Unpack

import numpy as np
import pandas as pd

from bayes_rt.api.model import Model, ModelOptions
from bayes_rt.api.point_fit import PointFit, fit_points
from bayes_rt.execution.settings import Settings
from bayes_rt.families.base import Family
from bayes_rt.inference.point.backend import PointBackend
from bayes_rt.inference.point.bins import Bins
from bayes_rt.trials.columns import SECONDS_PER_UNIT
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.quantiles import MIN_TRIALS_TO_BIN
from bayes_rt.utils.typing import Array

_QUANTILE_COLUMNS = ["q10", "q30", "q50", "q70", "q90"]
_NUMBER_COLUMNS = ["count", *_QUANTILE_COLUMNS]
_METHODS = ("qmle", "chi2")


class QuantileFit(PointFit):
    """A `PointFit` without trials, and so without predictive plots."""

    @property
    def _replications(self) -> Never:
        raise InputError("These plots need trials. Compare `predict()` with your table instead.")


def _parse_table(table: pd.DataFrame) -> tuple[Array, Array]:
    """Return the validated counts [row] and quantiles [row, probability]."""
    for name in _NUMBER_COLUMNS:
        if name not in table:
            raise build_unknown_name_error("column", name, table.columns, "the table of quantiles")
    numbers = table[_NUMBER_COLUMNS].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    counts = numbers[:, 0]
    quantiles = numbers[:, 1:]
    is_blank = table[_QUANTILE_COLUMNS].isna().all(axis=1).to_numpy()
    is_increasing = (np.diff(quantiles, prepend=0) > 0).all(axis=1)
    is_valid = (counts >= 0) & (is_blank | is_increasing)
    if not is_valid.all() or is_blank.all():
        raise InputError(
            f"Row {is_valid.argmin() + 1} of the table needs a count of zero or more, and "
            f"{', '.join(_QUANTILE_COLUMNS)} either rising from above zero or, in some rows, "
            "all empty."
        )
    return counts, quantiles


def _build_bins(model: Model, counts: Array, quantiles: Array) -> Bins:
    """Assign each row of the table to its cell and response in `model`."""
    observed = model.problem.observed
    if model.trials.excluded or len(observed.groups) < len(counts):
        raise InputError(
            "The table needs exactly one complete row for each condition and response. Remove any "
            "others, and name in `conditions` the columns that no formula uses."
        )
    shape = (len(model.problem.matrices.cells), observed.response_count)
    bins = Bins(np.zeros(shape), np.full((*shape, len(_QUANTILE_COLUMNS)), np.nan))
    seconds = quantiles * SECONDS_PER_UNIT[str(model.trials.selection.rt_unit)]
    index = (observed.cell, observed.response)
    bins.counts[index] = counts
    bins.quantiles[index] = np.where(counts[:, None] < MIN_TRIALS_TO_BIN, np.nan, seconds)
    if not bins.counts.sum(axis=1).all():
        raise InputError("A condition has a count of zero for every response. Remove its rows.")
    return bins


def fit_quantiles(
    family: Family,
    table: Any,
    method: Literal["qmle", "chi2"] = "qmle",
    *,
    seed: int | None = None,
    restarts: int = 3,
    cores: int | None = None,
    progress: bool = True,
    **arguments: Unpack[ModelOptions],
) -> PointFit:
    """Fit published RT quantiles and counts.

    Parameters
    ----------
    family : Family
        The decision model.
    table : DataFrame
        A row for each condition and response, with its `count` and the RT quantiles `q10`, `q30`,
        `q50`, `q70` and `q90`. The quantiles of a rare response may be empty.
    method : {"qmle", "chi2"}, default "qmle"
        The statistic that is optimised.
    seed : int, optional
        One seed gives one result.
    restarts : int, default 3
        The number of starting points.
    cores : int, optional
        Defaults to all available cores.
    progress : bool, default True
        Whether to show a progress bar.
    **arguments
        Keyword arguments of `Model`.

    Returns
    -------
    PointFit
        It has no predictive plots, since those need trials.
    """
    if method not in _METHODS:
        raise build_unknown_name_error("method", method, _METHODS, "a fit of quantiles")
    options = {"progress": progress} if cores is None else {"progress": progress, "cores": cores}
    settings = Settings.from_arguments(seed, options)
    table = pd.DataFrame(table).reset_index(drop=True)
    counts, quantiles = _parse_table(table)
    # One placeholder trial for each row gives the design its cells, and `t0` its initial value.
    placeholder_rt = np.nan_to_num(quantiles[:, 0], nan=np.nanmedian(quantiles))
    model = Model(
        family, table.drop(columns=_NUMBER_COLUMNS).assign(rt=placeholder_rt), **arguments
    )
    backend = PointBackend(method, restarts=restarts, bins=_build_bins(model, counts, quantiles))
    fit = fit_points(model.trials, model.problem, backend, settings)
    return QuantileFit(method, fit.statistics, fit.posterior)
