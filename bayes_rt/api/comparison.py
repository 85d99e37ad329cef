"""Compare fits of the same trials."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayes_rt.api.fit import Fit, LooScore, LooUnit
from bayes_rt.api.joint_fit import JointFit
from bayes_rt.api.model import Model
from bayes_rt.checks import comparison
from bayes_rt.checks.tables import apply_level_order
from bayes_rt.trials.table import Trials
from bayes_rt.utils.arguments import list_names
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array


def _get_tasks(fit: Fit | JointFit) -> Mapping[str, Fit]:
    return fit if isinstance(fit, JointFit) else {"": fit}


def _get_subject_labels(trials: Trials) -> Array:
    return np.array(trials.subjects, object)[trials.subject]


def _align_task(trials_by_model: Mapping[str, Trials], score: LooScore) -> dict[str, Array]:
    has_rt = {trials.selection.rt is not None for trials in trials_by_model.values()}
    if len(has_rt) > 1 and score != "response":
        raise InputError(
            "Some of these models predict RTs and some do not. Compare them with score='response'."
        )
    return comparison.align_trials(trials_by_model, with_rt=all(has_rt))


def validate_comparable_models(models: Mapping[str, Model]) -> None:
    """Raise, before any sampling, if the fits of these models could not be compared."""
    _align_task({name: model.trials for name, model in models.items()}, "joint")


def _align_fits(fits: Mapping[str, Fit | JointFit], score: LooScore) -> dict[str, Array]:
    """Return, for each fit, the permutation of its trials that matches the other fits."""
    are_fits = isinstance(fits, Mapping) and all(
        isinstance(fit, Fit | JointFit) for fit in fits.values()
    )
    if not are_fits or len(fits) < 2:
        raise InputError(
            "Give two or more Bayesian fits by name, as in {'prw': fit, 'ddm': other}."
        )
    task_lists = {tuple(_get_tasks(fit)) for fit in fits.values()}
    if len(task_lists) > 1:
        raise InputError("These fits are of different tasks. Give all the same, in one order.")
    orders = {name: np.empty(0, int) for name in fits}
    for task in task_lists.pop():
        trials = {name: _get_tasks(fit)[task].posterior.trials for name, fit in fits.items()}
        for name, task_order in _align_task(trials, score).items():
            orders[name] = np.append(orders[name], task_order + len(orders[name]))
    return orders


def compare(
    fits: Mapping[str, Fit | JointFit], by: LooUnit = "trial", score: LooScore = "joint"
) -> pd.DataFrame:
    """Rank fits of the same trials by LOO.

    Parameters
    ----------
    fits : mapping of str to Fit or JointFit
        Two or more fits by name. Their trials may be in any order.
    by : {"trial", "subject"}, default "trial"
        The unit that is left out.
    score : {"joint", "response"}, default "joint"
        "response" ignores the RTs, and is needed to rank models with and without RTs together.

    Returns
    -------
    pandas.DataFrame
        A row for each fit, the best first. `elpd_diff` is the difference from the best. Its
        standard error `dse`, and its 95% t interval from `diff_lower` to `diff_upper`, are
        clustered by subject and include `likelihood_error`.

    Examples
    --------
    >>> brt.compare({"walk": walk_fit, "diffusion": diffusion_fit})  # doctest: +SKIP
    """
    orders = _align_fits(fits, score)
    scored = {}
    for name, fit in fits.items():
        posteriors = [task.posterior for task in _get_tasks(fit).values()]
        labels = np.concatenate([_get_subject_labels(p.trials) for p in posteriors])
        error = sum(posterior.likelihood_error for posterior in posteriors)
        subject = pd.factorize(labels)[0]
        scored[name] = comparison.ScoredFit(subject, fit.loo(by, score), error, fit.converged)
    return comparison.build_comparison_table(scored, orders, by)


def _collect_conditions(fit: Fit | JointFit, order: Array) -> dict[str, pd.Series]:
    """Return each trial's conditions, subject and any task, in this order."""
    trials_by_task = {name: task.posterior.trials for name, task in _get_tasks(fit).items()}
    tables = []
    for name, trials in trials_by_task.items():
        table = trials.conditions.assign(subject=_get_subject_labels(trials))
        tables.append(table.assign(task=name) if isinstance(fit, JointFit) else table)
    table = pd.concat(tables).iloc[order].reset_index(drop=True)
    first_trials = next(iter(trials_by_task.values()))
    return {column: apply_level_order(table[column], first_trials) for column in table}


def differences(
    fits: Mapping[str, Fit | JointFit],
    by: Sequence[str] | str = "subject",
    score: LooScore = "joint",
) -> pd.DataFrame:
    """Split each model's difference in elpd from the best one, to show where it loses.

    Parameters
    ----------
    fits : mapping of str to Fit or JointFit
        Two or more fits of the same trials, by name.
    by : str or sequence of str, default "subject"
        The columns to split by: "subject", or any that one of the models uses.
    score : {"joint", "response"}, default "joint"
        "response" ignores the RTs.

    Returns
    -------
    pandas.DataFrame
        `elpd_diff`, `dse`, `diff_lower` and `diff_upper` for each level and model.
    """
    orders = _align_fits(fits, score)
    conditions: dict[str, pd.Series] = {}
    for name, fit in fits.items():
        conditions |= _collect_conditions(fit, orders[name])
    columns = list_names(by)
    for column in columns or [""]:
        if column not in conditions:
            raise build_unknown_name_error("column", column, conditions, "these models")
    pointwise_elpd = {
        name: np.asarray(fit.loo("trial", score).elpd_i)[orders[name]] for name, fit in fits.items()
    }
    return comparison.build_differences_table(pointwise_elpd, pd.DataFrame(conditions), columns)
