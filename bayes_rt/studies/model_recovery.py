"""Model recovery: how often LOO selects the model that generated the data."""

from collections.abc import Mapping
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd

from bayes_rt.api.comparison import compare
from bayes_rt.api.fit import Fit
from bayes_rt.api.model import Model
from bayes_rt.checks.convergence import compute_worst_group_diagnostics
from bayes_rt.execution.settings import SamplerOptions
from bayes_rt.plots.layout import Figure
from bayes_rt.plots.studies import plot_model_confusion
from bayes_rt.studies.designs import StudyDesign, plan_designs
from bayes_rt.studies.replicates import Replicates, ReplicateSampler, run_replicates
from bayes_rt.utils.errors import InputError


class ModelRecovery(Replicates):
    """The result of `recover_models`.

    Attributes
    ----------
    table : DataFrame
        One row per `replicate`, generating model (`truth`) and fitted `model`, with the `rank`,
        `elpd`, `elpd_diff` and `dse` of `compare`, and the fit's `r_hat` and `ess`.
    failures : dict of int to str
        The error message of each replicate that failed.
    planned : int
        The number of replicates that were requested.
    seed : int
        The seed that reproduces the study.
    """

    def summary(self) -> pd.DataFrame:
        """Compute the confusion matrix of model selection.

        Returns
        -------
        DataFrame
            For each generating model (row), the proportion of replicates in which each fitted
            model (column) ranked first.
        """
        names = self.table["truth"].unique()
        best = self.table[self.table["rank"] == 0]
        proportions = pd.crosstab(best["truth"], best["model"], normalize="index")
        return proportions.reindex(index=names, columns=names, fill_value=0.0)

    def plot(self) -> Figure:
        """Plot the confusion matrix of `summary`.

        Returns
        -------
        Figure
            A heat map with one row per generating model.
        """
        return plot_model_confusion(self.summary())

    def build_outputs(self) -> dict[str, tuple[pd.DataFrame, Figure]]:
        """Return the summary and figure, by the stem of their output files."""
        return {"model_recovery": (self.summary(), self.plot())}

    def __repr__(self) -> str:
        return f"Model recovery. {self._format_status()}\n\n{self.summary().round(2).to_string()}"


def _compare_models(
    designs: Mapping[str, StudyDesign], sampler: ReplicateSampler, rng: np.random.Generator
) -> pd.DataFrame:
    """Simulate one data set from each model, and rank the fits of all models to it."""
    tables = {}
    for true_name, true_design in designs.items():
        data = true_design.simulate(rng)
        fits = {
            name: Fit(design.specification, sampler.sample(design, data, rng))
            for name, design in designs.items()
        }
        diagnostics = {
            name: compute_worst_group_diagnostics(fit.posterior) for name, fit in fits.items()
        }
        ranking = compare(fits)[["rank", "elpd", "elpd_diff", "dse"]]
        tables[true_name] = ranking.join(pd.DataFrame(diagnostics).T)
    return pd.concat(tables, names=["truth", "model"]).reset_index()


def recover_models(
    models: Mapping[str, Model | Fit],
    replicates: int = 10,
    *,
    subjects: int | None = None,
    trials: int | None = None,
    method: str | None = None,
    seed: int | None = None,
    **settings: Unpack[SamplerOptions],
) -> ModelRecovery:
    """Simulate from each model, fit all models to each data set, and rank them by LOO.

    Parameters
    ----------
    models : mapping of str to Model or Fit
        Two or more single-task models of the same trials, by name. A `Model` draws its true values
        from its prior, and a `Fit` from its posterior.
    replicates : int
        The number of data sets simulated from each model.
    subjects : int, optional
        The number of subjects in a replicate. Defaults to that of the data.
    trials : int, optional
        The number of trials per subject, over all conditions. Defaults to that of the data.
    method : {"nuts", "smc", "abc"}, optional
        The sampler. Defaults to that of `Model.fit`.
    seed : int, optional
        The seed of the whole study. By default it is random, and recorded in the result.
    **settings
        `chains`, `draws`, `tune`, `max_draws`, `cores`, `progress`, `simulations`, `executor` and
        `checkpoint`, as for `Model.fit`. Each fit has one chain of 400 draws by default.

    Returns
    -------
    ModelRecovery
        The rankings of all replicates, with `summary` and `plot`.

    Raises
    ------
    InputError
        If an argument is invalid, or if every replicate fails.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.DDM().simulate(100, seed=1, drift=1.0, threshold=1.5, t0=0.3)
    >>> models = {
    ...     "biased": brt.Model(brt.DDM(), data),
    ...     "unbiased": brt.Model(brt.DDM(), data, parameters={"start": 0.5}),
    ... }
    >>> brt.recover_models(models, 2, seed=1, progress=False).summary().shape
    (2, 2)
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError(
            "`models` must map names to two or more models or fits, as in "
            "{'prw': one, 'ddm': other}."
        )
    designs = plan_designs(models, subjects, trials)
    compare_models = partial(_compare_models, dict(zip(map(str, models), designs, strict=True)))
    return run_replicates(
        ModelRecovery, compare_models, designs, replicates, method, seed, settings
    )
