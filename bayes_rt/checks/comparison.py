"""Compare fits of the same trials by their LOO elpd (Vehtari, Gelman and Gabry, 2017)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO
from scipy.special import ndtri, stdtrit

from bayes_rt.checks.tables import INTERVAL_PROBABILITIES, validate_new_columns
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

_UPPER_PROBABILITY = INTERVAL_PROBABILITIES[1]
_RT_STEPS_PER_SECOND = 1e6
"""RTs are matched to the microsecond, so that rounding in a unit conversion does not matter."""


@dataclass(frozen=True)
class ScoredFit:
    """The parts of a fit that a comparison needs."""

    subject_indices: Array
    """[trial], the subject's index in order of appearance."""
    loo: ELPDDataLOO
    likelihood_error: float
    """The error of the total elpd, in nats, from a surrogate likelihood or from quadrature."""
    converged: bool


def _encode_outcomes(trials: Trials, order: Array, with_rt: bool) -> Array:
    """Return [variable, trial] codes that do not depend on the subject and response labels."""
    codes = [pd.factorize(column[order])[0] for column in (trials.subject, trials.response)]
    if with_rt:
        codes.append(np.rint(np.nan_to_num(trials.rt[order]) * _RT_STEPS_PER_SECOND))
    return np.array(codes)


def _argsort_trials(trials: Trials, condition_columns: list[str], with_rt: bool) -> Array:
    """Return the order by subject, RT, response and conditions. The last key is the primary."""
    keys = [pd.factorize(trials.conditions[name], sort=True)[0] for name in condition_columns]
    keys.append(trials.response)
    if with_rt:
        keys.append(np.nan_to_num(trials.rt))
    subject_ranks, _ = pd.factorize(pd.Series(trials.subjects).astype(str), sort=True)
    return np.lexsort([*keys, subject_ranks[trials.subject]])


def _have_equal_outcomes(
    trials_by_model: Mapping[str, Trials], orders: Mapping[str, Array], with_rt: bool
) -> bool:
    first, *others = (
        _encode_outcomes(trials, orders[name], with_rt) for name, trials in trials_by_model.items()
    )
    return all(np.array_equal(first, other) for other in others)


def align_trials(trials_by_model: Mapping[str, Trials], with_rt: bool) -> dict[str, Array]:
    """Return, for each model, the row order in which its trials match those of the others.

    Raises
    ------
    InputError
        If the trials differ, or if `with_rt` and the RT limits or deadlines differ.
    """
    orders = {name: np.arange(len(trials)) for name, trials in trials_by_model.items()}
    if not _have_equal_outcomes(trials_by_model, orders, with_rt):
        column_sets = [set(trials.conditions) for trials in trials_by_model.values()]
        common_columns = sorted(set.intersection(*column_sets))
        orders = {
            name: _argsort_trials(trials, common_columns, with_rt)
            for name, trials in trials_by_model.items()
        }
        if not _have_equal_outcomes(trials_by_model, orders, with_rt):
            counts = ", ".join(f"{name!r} has {len(order):,}" for name, order in orders.items())
            raise InputError(
                f"These fits are of different trials ({counts}), so their elpd cannot be "
                "compared. Fit all to the same rows, with the same subjects, exclusions and "
                "responses."
            )
    windows = {
        (*(trials.selection.rt_limits or (0, np.inf)), trials.selection.deadline)
        for trials in trials_by_model.values()
    }
    if with_rt and len(windows) > 1:
        raise InputError(
            "These fits have different RT limits or deadlines, so their densities are normalised "
            "differently. Use the same `rt_limits` and `deadline` for all."
        )
    return orders


def _compute_clustered_se(terms: Array, cluster: Array) -> tuple[float, float]:
    """Return the cluster-robust SE of `terms.sum()`, and the half-width of its 95% t interval."""
    cluster_sums = np.bincount(cluster, terms - terms.mean())
    degrees_of_freedom = len(cluster_sums) - 1
    if not degrees_of_freedom:
        return 0.0, 0.0
    se = float(np.sqrt((cluster_sums**2).sum() * len(cluster_sums) / degrees_of_freedom))
    return se, se * stdtrit(degrees_of_freedom, _UPPER_PROBABILITY)


def summarise_difference(
    differences: Array, subject: Array, likelihood_error: float = 0.0
) -> dict[str, float]:
    """Return the sum of pointwise elpd differences, with its standard error and 95% interval.

    Both are clustered by subject, and the interval has one degree of freedom fewer than there are
    subjects. Neither is smaller than its value for independent trials, because a few subjects can
    agree by chance. `likelihood_error` is added to both as an independent normal error.
    """
    se, half_width = np.maximum(
        _compute_clustered_se(differences, subject),
        _compute_clustered_se(differences, np.arange(len(differences))),
    )
    total = float(differences.sum())
    half_width = float(np.hypot(half_width, ndtri(_UPPER_PROBABILITY) * likelihood_error))
    return {
        "elpd_diff": total,
        "dse": float(np.hypot(se, likelihood_error)),
        "diff_lower": total - half_width,
        "diff_upper": total + half_width,
    }


def _reorder_pointwise(result: ELPDDataLOO, order: Array) -> ELPDDataLOO:
    return replace(
        result,
        elpd_i=xr.DataArray(np.asarray(result.elpd_i)[order], dims="unit"),
        pareto_k=xr.DataArray(np.asarray(result.pareto_k)[order], dims="unit"),
    )


def build_comparison_table(
    fits: Mapping[str, ScoredFit], orders: Mapping[str, Array], by: str
) -> pd.DataFrame:
    """Rank the fits by elpd, best first, with each one's difference from the best.

    `orders` is the result of `align_trials`, and `by` is the unit left out: "trial" or "subject".
    """
    subjects = {name: fit.subject_indices[orders[name]] for name, fit in fits.items()}
    clusters = next(iter(subjects.values()))
    if by == "subject":
        orders = {name: pd.unique(subject) for name, subject in subjects.items()}
        clusters = np.arange(clusters.max() + 1)
    ranking = sorted(fits, key=lambda name: -fits[name].loo.elpd)
    best = ranking[0]
    results = {name: _reorder_pointwise(fits[name].loo, orders[name]) for name in ranking}
    weights = arviz_stats.compare(results, round_to="none")["weight"]
    rows = []
    for rank, (name, result) in enumerate(results.items()):
        differences = np.asarray(result.elpd_i) - np.asarray(results[best].elpd_i)
        likelihood_error = float(np.hypot(fits[name].likelihood_error, fits[best].likelihood_error))
        rows.append(
            {
                "rank": rank,
                "elpd": result.elpd,
                "p": result.p,
                **summarise_difference(differences, clusters, likelihood_error if rank else 0.0),
                "weight": weights[name],
                "se": result.se,
                "high_pareto_k": int((result.pareto_k > result.good_k).sum()),
                "likelihood_error": fits[name].likelihood_error,
                "converged": fits[name].converged,
            }
        )
    return pd.DataFrame(rows, index=pd.Index(ranking, name="model"))


def build_differences_table(
    elpd: Mapping[str, Array], trials: pd.DataFrame, by: list[str]
) -> pd.DataFrame:
    """Tabulate each model's elpd difference from the best model, for each combination of `by`.

    `elpd` has each model's pointwise terms for the rows of `trials`, which has a `subject` column.
    """
    columns = ["model", "against", "trials", "elpd_diff", "dse", "diff_lower", "diff_upper"]
    validate_new_columns(trials[by], columns)
    best = max(elpd, key=lambda name: elpd[name].sum())
    differences = {name: terms - elpd[best] for name, terms in elpd.items() if name != best}
    rows = []
    for _, group in trials.groupby(by, dropna=False, observed=True):
        subject, _ = pd.factorize(group["subject"])
        levels = {column: group[column].iloc[0] for column in by}
        for name, terms in differences.items():
            summary = summarise_difference(terms[group.index], subject)
            rows.append({**levels, "model": name, "against": best, "trials": len(group), **summary})
    return pd.DataFrame(rows, columns=[*by, *columns])
