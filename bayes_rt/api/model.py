"""`Model`: a family, trials and formulas, ready to fit."""

import inspect
import os
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

import numpy as np
import pandas as pd

from bayes_rt.api.fit import Fit, warn_unless_converged
from bayes_rt.api.joint_model import JointModel
from bayes_rt.api.point_fit import PointFit, fit_points
from bayes_rt.api.pymc_changes import record_variables, validate_pymc_unchanged
from bayes_rt.checks.bootstrap import build_bootstrap_table
from bayes_rt.checks.cell_statistics import CellStatistics, Replications
from bayes_rt.checks.simulation import predict_trials
from bayes_rt.design.relations import normalise_relation
from bayes_rt.execution.settings import (
    DEFAULT_CHAINS,
    DEFAULT_DRAWS,
    DEFAULT_MAX_DRAWS,
    Settings,
)
from bayes_rt.families.base import Family
from bayes_rt.families.parameter import Entry
from bayes_rt.fitting.sampling import sample_posterior
from bayes_rt.inference.backends import POINT_BACKENDS, SAMPLING_BACKENDS
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification.description import collect_warnings
from bayes_rt.specification.model_file import ModelFile, read_model_file
from bayes_rt.specification.problem import Problem
from bayes_rt.specification.specification import Specification
from bayes_rt.specification.task import TrialSource, build_task
from bayes_rt.trials.columns import Selection
from bayes_rt.trials.table import Trials
from bayes_rt.utils.arguments import copy_containers, list_names, validate_keywords
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.validation import validate_count

if TYPE_CHECKING:
    import pymc as pm

type SamplingMethod = Literal["nuts", "smc", "abc"]
type PointMethod = Literal["ml", "qmle", "chi2"]

_SAMPLER_SETTINGS = frozenset({"chains", "draws", "tune", "max_draws", "simulations", "checkpoint"})
_POINT_SETTINGS = frozenset({"observer", "restarts"})


class ModelOptions(TypedDict, total=False):
    """The keyword arguments of `Model`, for the functions that pass them on."""

    subject: str | None
    rt: str
    response: str
    stimulus: str | None
    responses: Sequence[Any] | None
    parameters: Mapping[str, Entry] | None
    priors: Mapping[str, Any] | None
    pooled: Sequence[str]
    correlated: bool | Sequence[str]
    conditions: Sequence[str]
    confidence: str | None
    accuracy: str | None
    exposure: str | None
    relations: Mapping[str, Any] | None
    silent: Mapping[str, Sequence[Any]] | None
    keep: Mapping[str, Any] | None
    drop: Mapping[str, Any] | None
    labels: Mapping[str, Mapping[Any, Any]] | None
    rt_unit: Literal["s", "ms"] | None
    rt_limits: Sequence[float] | None
    deadline: float | None


class Model:
    """A hierarchical model of choices and response times.

    `print(model)` shows how the data were read, and every prior.

    Parameters
    ----------
    family : Family
        The decision model, such as `PRW()` or `DDM()`.
    data : DataFrame, path, glob or list of paths
        One row per trial. A pandas or Polars frame, or files of text, spreadsheets, Parquet,
        JSON, SPSS or R data.
    subject : str, optional
        The column of subjects. By default it is detected by its name, or taken from file names.
    rt : str, default "rt"
        The column of response times.
    response : str, default "response"
        The column of responses or ratings.
    stimulus : str, optional
        The column that holds the correct response's label. It defines `match` in formulas.
    responses : sequence, optional
        The response labels in order, from low to high for ratings. By default they are sorted.
    parameters : mapping, optional
        By parameter: a formula on its link scale, a fixed value in natural units, a `Derived`,
        or None to switch it off. Every coefficient of a formula varies by subject.
    priors : mapping, optional
        By parameter or "parameter:term": a 95% interval in natural units, or a mapping with
        `between`, `mean`, `sd`, `subject_sd` or `item_sd`.
    pooled : sequence of str, optional
        The parameters or terms that are the same for all subjects.
    correlated : bool or sequence of str, default False
        The parameters or terms whose subject effects may correlate. True selects every term that
        has one coefficient.
    conditions : sequence of str, optional
        Further columns by which to split plots and binned fits.
    confidence : str, optional
        A column of confidence, which forms one rating scale with a two-choice `response`.
    accuracy : str, optional
        A column of 1 and 0, which with `stimulus` replaces `response` in a two-choice task.
    exposure : str, optional
        The column of exposure durations, for `PoissonCounter`.
    relations : mapping, optional
        Variables that relate each accumulator to the stimulus: "line", "circle" or a table.
    silent : mapping, optional
        The levels of such variables at which an accumulator's rate is zero.
    keep, drop : mapping, optional
        By column, the values whose rows are included or excluded.
    labels : mapping, optional
        By column, new labels for old ones. They are applied first.
    rt_unit : {"s", "ms"}, optional
        The unit of the RT column. By default it is inferred from the median.
    rt_limits : (float, float), optional
        Trials outside these limits, in seconds, are excluded, and the likelihood is truncated.
    deadline : float, optional
        Trials without a response by this time, in seconds, are censored.

    Raises
    ------
    InputError
        If the data or an argument are invalid. The message names the cause and the fix.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> trials = brt.simulate("blurton_2020_exp1", subjects=4, trials=50, seed=1)
    >>> model = brt.Model(
    ...     brt.PRW(), trials, stimulus="stimulus", parameters={"rate": "match * tilt"}
    ... )
    >>> model.trials.responses
    ['left', 'right']
    """

    def __init__(
        self,
        family: Family,
        data: Any,
        *,
        subject: str | None = None,
        rt: str = "rt",
        response: str = "response",
        stimulus: str | None = None,
        responses: Sequence[Any] | None = None,
        parameters: Mapping[str, Entry] | None = None,
        priors: Mapping[str, Any] | None = None,
        pooled: Sequence[str] = (),
        correlated: bool | Sequence[str] = False,
        conditions: Sequence[str] = (),
        confidence: str | None = None,
        accuracy: str | None = None,
        exposure: str | None = None,
        relations: Mapping[str, Any] | None = None,
        silent: Mapping[str, Sequence[Any]] | None = None,
        keep: Mapping[str, Any] | None = None,
        drop: Mapping[str, Any] | None = None,
        labels: Mapping[str, Mapping[Any, Any]] | None = None,
        rt_unit: Literal["s", "ms"] | None = None,
        rt_limits: Sequence[float] | None = None,
        deadline: float | None = None,
    ) -> None:
        if not isinstance(family, Family):
            raise InputError(
                f"The first argument must be a family, such as bayes_rt.PRW(), not {family!r:.60}."
            )
        relations = {name: normalise_relation(table) for name, table in (relations or {}).items()}
        specification = Specification(
            family=family,
            parameters=copy_containers(parameters or {}),
            priors=copy_containers(priors or {}),
            pooled=list_names(pooled),
            relations=copy_containers(relations),
            silent=copy_containers(silent or {}),
            correlated=[correlated] if isinstance(correlated, str) else copy_containers(correlated),
        )
        selection = Selection(
            subject=subject,
            rt=rt,
            response=response,
            stimulus=stimulus,
            confidence=confidence,
            accuracy=accuracy,
            responses=None if responses is None else list(responses),
            keep=copy_containers(keep or {}),
            drop=copy_containers(drop or {}),
            labels=copy_containers(labels or {}),
            rt_unit=rt_unit,
            rt_limits=copy_containers(rt_limits),
            deadline=deadline,
            exposure=exposure,
        )
        if isinstance(data, pd.DataFrame):
            data = data.copy(deep=False)  # Copy-on-write isolates it from later changes.
        self.task = build_task(specification, TrialSource(data, selection, list_names(conditions)))
        for message in collect_warnings(self.trials, self.problem.hierarchy.design):
            warnings.warn(message, stacklevel=2)

    @classmethod
    def from_file(
        cls, model: str | os.PathLike[str], data: Any, **overrides: Unpack[ModelOptions]
    ) -> Model | JointModel:
        """Build a model from a TOML file.

        Parameters
        ----------
        model : str or path
            A TOML file, the name of a shipped one, or a family's name for its defaults.
        data : DataFrame, path, glob or list of paths
            The trials, as for `Model`.
        **overrides
            Keyword arguments of `Model`, which replace those in the file.

        Returns
        -------
        Model or JointModel
            A `JointModel` if the file has several tasks.
        """

        def build_model(task_file: ModelFile) -> Model:
            family, arguments = task_file.build_arguments()
            arguments.update(overrides)
            return cls(family, data, **arguments)

        model_file = read_model_file(model)
        if isinstance(model_file, ModelFile):
            return build_model(model_file)
        models = {name: build_model(task_file) for name, task_file in model_file.tasks.items()}
        return JointModel(models, model_file.shared)

    def __repr__(self) -> str:
        return repr(self.task)

    @property
    def trials(self) -> Trials:
        """The trials that were read, with the counts of those that were excluded."""
        return self.task.trials

    @property
    def specification(self) -> Specification:
        """The family, formulas and priors."""
        return self.task.specification

    @property
    def problem(self) -> Problem:
        """The model and its trials in numbers, as the backends take them."""
        return self.task.problem

    @cached_property
    def pymc(self) -> pm.Model:
        """The model in PyMC, with the trials as the observed variable `trials`.

        It has the same posterior as `fit`. After adding to it, sample it with `pm.sample`.
        """
        # PyMC takes seconds to import.
        from bayes_rt.families.distribution import add_observed_trials
        from bayes_rt.hierarchy.graph import build_prior_model

        problem = self.problem
        model, values = build_prior_model(problem.hierarchy, problem.matrices, self.trials.subjects)
        model.add_coords({"trial": np.arange(len(self.trials)), "outcome": ["rt", "response"]})
        with model:
            add_observed_trials(
                "trials",
                problem.family,
                values,
                problem.observed,
                problem.active_parameters,
                problem.window,
                ("trial", "outcome"),
            )
        return record_variables(model)

    def prior_predictive(self, draws: int = 50, seed: int | None = None) -> pd.DataFrame:
        """Simulate the study from the prior.

        Parameters
        ----------
        draws : int, default 50
            The number of prior draws. Each gives one copy of all trials.
        seed : int, optional
            One seed gives one table.

        Returns
        -------
        pandas.DataFrame
            The simulated trials in the data's columns, labels and RT unit, with a column `draw`.
        """
        validate_count("draws", draws)
        rng = np.random.default_rng(seed)
        prior = self.problem.hierarchy.draw_prior(draws, rng)
        return predict_trials(Posterior(self.trials, self.problem, prior), None, draws, rng)

    @overload
    def fit(
        self,
        method: SamplingMethod | None = None,
        *,
        seed: int | None = None,
        chains: int = ...,
        draws: int = ...,
        tune: int | None = None,
        max_draws: int = ...,
        simulations: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        cores: int | None = None,
        progress: bool = True,
        executor: Executor | None = None,
    ) -> Fit: ...

    @overload
    def fit(
        self,
        method: PointMethod,
        *,
        seed: int | None = None,
        observer: Literal["each", "average"] = "each",
        restarts: int = ...,
        cores: int | None = None,
        progress: bool = True,
        executor: Executor | None = None,
    ) -> PointFit: ...

    @validate_keywords
    def fit(
        self,
        method: SamplingMethod | PointMethod | None = None,
        *,
        seed: int | None = None,
        chains: int = DEFAULT_CHAINS,
        draws: int = DEFAULT_DRAWS,
        tune: int | None = None,
        max_draws: int = DEFAULT_MAX_DRAWS,
        simulations: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        observer: Literal["each", "average"] = "each",
        restarts: int = 3,
        cores: int | None = None,
        progress: bool = True,
        executor: Executor | None = None,
    ) -> Fit | PointFit:
        """Sample the posterior until it has converged, or find point estimates.

        Parameters
        ----------
        method : {"nuts", "smc", "abc", "ml", "qmle", "chi2"}, optional
            Defaults to "nuts" if the family has a density, and to "smc" otherwise. The last three
            are point fits.
        seed : int, optional
            One seed gives one result, on any number of cores.
        chains : int, default 4
            The number of chains.
        draws : int, default 500
            The draws of each chain before convergence is first checked.
        tune : int, optional
            The warm-up iterations of each chain. Defaults to 200.
        max_draws : int, default 5000
            The draws of each chain at which sampling stops, converged or not.
        simulations : int, optional
            The budget of simulated trials, for "smc" and "abc".
        checkpoint : path, optional
            A directory for finished steps. Repeating the call resumes from it.
        observer : {"each", "average"}, default "each"
            Whether a point fit is of each subject, or of the vincentised quantiles.
        restarts : int, default 3
            The number of starting points of a point fit.
        cores : int, optional
            Defaults to all available cores.
        progress : bool, default True
            Whether to show a progress bar.
        executor : concurrent.futures.Executor, optional
            Where simulations and point fits run, such as a Dask cluster.

        Returns
        -------
        Fit or PointFit
            A `PointFit` for "ml", "qmle" and "chi2". A `Fit` that has not converged comes with a
            warning.

        Examples
        --------
        >>> fit = model.fit(seed=1)  # doctest: +SKIP
        >>> points = model.fit("qmle", seed=1)  # doctest: +SKIP
        """
        validate_pymc_unchanged(self)
        method_name: str = method or self.problem.default_method
        if method_name not in (methods := [*SAMPLING_BACKENDS, *POINT_BACKENDS]):
            raise build_unknown_name_error("method", method_name, methods)
        arguments = _select_changed_settings(
            chains=chains,
            draws=draws,
            tune=tune,
            max_draws=max_draws,
            simulations=simulations,
            checkpoint=checkpoint,
            observer=observer,
            restarts=restarts,
            cores=cores,
            progress=progress,
            executor=executor,
        )
        is_point_fit = method_name in POINT_BACKENDS
        if unused := arguments.keys() & (_SAMPLER_SETTINGS if is_point_fit else _POINT_SETTINGS):
            raise InputError(
                f"Method {method_name!r} has no setting {min(unused)!r}. Remove it, or choose "
                "another method."
            )
        point_options = {name: arguments.pop(name) for name in _POINT_SETTINGS & arguments.keys()}
        settings = Settings.from_arguments(seed, arguments)
        if is_point_fit:
            backend = replace(POINT_BACKENDS[method_name], **point_options)
            return fit_points(self.trials, self.problem, backend, settings)
        posterior = sample_posterior(
            self.trials, self.problem, SAMPLING_BACKENDS[method_name], settings
        )
        fit = Fit(self.specification, posterior)
        warn_unless_converged(fit)
        return fit

    def bootstrap(
        self, by: Sequence[str] | str | None = None, replicates: int = 1000, seed: int | None = None
    ) -> pd.DataFrame:
        """Resample subjects, and then their trials, for intervals of the data's statistics.

        Parameters
        ----------
        by : str or sequence of str, optional
            The condition columns. Defaults to all that the model uses.
        replicates : int, default 1000
            The number of bootstrap samples.
        seed : int, optional
            One seed gives one table.

        Returns
        -------
        pandas.DataFrame
            Vincentised RT quantiles and response proportions, with 95% intervals.
        """
        statistics = CellStatistics(Replications.from_data(self.trials, self.problem), by, None)
        return build_bootstrap_table(statistics, replicates, np.random.default_rng(seed))


def _select_changed_settings(**arguments: Any) -> dict[str, Any]:
    """Return those keyword arguments of `Model.fit` that differ from their defaults."""
    parameters = inspect.signature(Model.fit).parameters
    return {name: value for name, value in arguments.items() if value != parameters[name].default}
