"""Parameter recovery, and simulation-based calibration (Talts et al., 2018)."""

from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayes_rt.api.fit import Fit
from bayes_rt.api.model import Model
from bayes_rt.execution.settings import SamplerOptions
from bayes_rt.plots.layout import Figure
from bayes_rt.plots.studies import plot_ranks, plot_recovery
from bayes_rt.studies.designs import StudyDesign, plan_designs
from bayes_rt.studies.replicates import Replicates, run_replicates
from bayes_rt.studies.scoring import QUANTITIES_BY_LEVEL, score_against_truth
from bayes_rt.utils.errors import InputError, build_unknown_name_error

_MIN_RELATIVE_SD = 1e-9
"""Values whose SD is a smaller fraction of the posterior SD are constant, with no correlation."""
_FAMILY_WISE_ERROR_RATE = 0.01
"""Bounds the probability that a correct posterior fails the test of any quantity."""
_MIN_REPLICATES = 20
"""With fewer, the uniformity test has too little power for a pass to be informative."""


def _compute_correlation(rows: pd.DataFrame) -> float:
    """Correlate true values with posterior means.

    Subject-level values are centred within each replicate. Otherwise differences between the
    replicates' groups would count as recovery of individual differences.
    """
    values = rows[["truth", "mean"]]
    if rows["subject"].nunique() > 1:
        values = values - values.groupby(rows["replicate"]).transform("mean")
    if len(rows) > 2 and (values.std() > _MIN_RELATIVE_SD * rows["sd"].mean()).all():
        return values["truth"].corr(values["mean"])
    return np.nan


def _summarise_parameter(rows: pd.DataFrame) -> pd.Series:
    truth = rows["truth"]
    lower = rows["lower"]
    upper = rows["upper"]
    errors = rows["mean"] - truth
    is_detected = ((lower > 0) & (truth >= 0)) | ((upper < 0) & (truth <= 0))
    return pd.Series(
        {
            "correlation": _compute_correlation(rows),
            "bias": errors.mean(),
            "rmse": np.sqrt((errors**2).mean()),
            "width": (upper - lower).median(),
            "coverage": truth.between(lower, upper).mean(),
            "power": is_detected.mean(),
        }
    )


class Recovery(Replicates):
    """The result of `recover`.

    Attributes
    ----------
    table : DataFrame
        One row per `replicate`, `level`, `subject` and `parameter`, with the `truth`, the posterior
        `mean`, `sd`, `lower` and `upper`, the truth's `rank`, and the fit's `r_hat` and `ess`.
    failures : dict of int to str
        The error message of each replicate that failed.
    planned : int
        The number of replicates that were requested.
    seed : int
        The seed that reproduces the study.
    """

    def _select_level(self, level: str) -> pd.DataFrame:
        if level not in QUANTITIES_BY_LEVEL:
            raise build_unknown_name_error("level", level, QUANTITIES_BY_LEVEL)
        return self.table[self.table["level"] == level]

    def summary(self, level: str = "coefficient") -> pd.DataFrame:
        """Summarise how well each quantity is recovered.

        Parameters
        ----------
        level : {"coefficient", "group", "subject"}
            The group's coefficients on their link scales, or the parameters of the typical subject
            or of each subject in natural units.

        Returns
        -------
        DataFrame
            For each quantity, the `correlation`, `bias` and `rmse` of the posterior means, and the
            median `width` and the `coverage` of the 95% credible intervals. For the group's effects
            and correlations, `power` is the proportion of intervals that exclude zero on the side
            of the true value. For a true value of zero it is the false positive rate.
        """
        by_parameter = self._select_level(level).groupby("parameter", sort=False)
        table = by_parameter.apply(_summarise_parameter)
        if level != "coefficient":
            return table.drop(columns="power")
        return table.assign(power=table["power"].where(by_parameter["is_effect"].any()))

    def plot(self, level: str = "subject") -> Figure:
        """Plot posterior means and 95% credible intervals against the true values.

        Parameters
        ----------
        level : {"coefficient", "group", "subject"}
            The quantities to show, as for `summary`.

        Returns
        -------
        Figure
            One panel per quantity.
        """
        return plot_recovery(self._select_level(level), self.summary(level))

    def build_outputs(self) -> dict[str, tuple[pd.DataFrame, Figure]]:
        """Return the summary and figure of each level, by the stem of their output files."""
        return {
            f"recovery_{level}": (self.summary(level), self.plot(level))
            for level in QUANTITIES_BY_LEVEL
        }

    def __repr__(self) -> str:
        table = self.summary().round(3).to_string(na_rep="")
        return f"Parameter recovery. {self._format_status()}\n\n{table}"


def _compute_uniformity_p_value(ranks: pd.Series) -> float:
    return float(array_stats.uniformity_test(ranks.to_numpy())[0])


class Calibration(Replicates):
    """The result of `calibrate`.

    Attributes
    ----------
    table : DataFrame
        The columns of `Recovery.table`. `rank` is the true value's rank among thinned posterior
        draws, scaled to (0, 1).
    failures : dict of int to str
        The error message of each replicate that failed.
    planned : int
        The number of replicates that were requested.
    seed : int
        The seed that reproduces the study.
    """

    def _select_ranked_rows(self) -> pd.DataFrame:
        """Return the rows of the coefficients, the log likelihood and the first subject.

        The subjects of one replicate are not independent, so the others are omitted.
        """
        table = self.table[self.table["level"] != "group"]
        is_subject_level = table["level"] == "subject"
        is_later_subject = is_subject_level & table.duplicated(["replicate", "level", "parameter"])
        names = table["parameter"].mask(is_subject_level, "one subject's " + table["parameter"])
        return table.assign(parameter=names)[~is_later_subject]

    def summary(self) -> pd.DataFrame:
        """Test each quantity's ranks for uniformity.

        Returns
        -------
        DataFrame
            For each quantity, the `mean_rank`, the `p` value of ArviZ's uniformity test, and
            whether it `passed` at a Bonferroni-corrected level of 1%.
        """
        ranks = self._select_ranked_rows().groupby("parameter", sort=False)["rank"]
        p_values = ranks.apply(_compute_uniformity_p_value)
        passed = p_values > _FAMILY_WISE_ERROR_RATE / len(p_values)
        return pd.DataFrame({"mean_rank": ranks.mean(), "p": p_values, "passed": passed})

    @property
    def passed(self) -> bool:
        """Whether at least 20 replicates were planned, all finished, and every quantity passed."""
        is_complete = self.finished == self.planned >= _MIN_REPLICATES
        return is_complete and bool(self.summary()["passed"].all())

    def plot(self) -> Figure:
        """Plot rank histograms over the 99% band of a uniform distribution.

        Returns
        -------
        Figure
            One panel per row of `summary`.
        """
        return plot_ranks(self._select_ranked_rows(), self.summary())

    def build_outputs(self) -> dict[str, tuple[pd.DataFrame, Figure]]:
        """Return the summary and figure, by the stem of their output files."""
        return {"ranks": (self.summary(), self.plot())}

    def __repr__(self) -> str:
        result = "passed" if self.passed else "did not pass"
        if self.planned < _MIN_REPLICATES:
            result += f", since it needs {_MIN_REPLICATES} replicates"
        table = self.summary().round(4).to_string()
        return f"Calibration {result}. {self._format_status()}\n\n{table}"


def _plan_model_and_truth(
    model: Model | Fit,
    truth: Model | Fit | None,
    subject_count: int | None,
    trials_per_subject: int | None,
) -> list[StudyDesign]:
    """Return the design to fit, followed by the design to simulate from if `truth` is given."""
    models = {"model": model} if truth is None else {"model": model, "truth": truth}
    return plan_designs(models, subject_count, trials_per_subject)


def recover(
    model: Model | Fit,
    replicates: int = 20,
    *,
    truth: Model | Fit | None = None,
    subjects: int | None = None,
    trials: int | None = None,
    method: str | None = None,
    seed: int | None = None,
    **settings: Unpack[SamplerOptions],
) -> Recovery:
    """Simulate a model's design repeatedly, fit it, and compare the estimates with the truth.

    Parameters
    ----------
    model : Model or Fit
        The single-task model to fit. It also supplies the true values, unless `truth` is given. A
        `Model` draws them from its prior. A `Fit` draws the group from its posterior, and new
        subjects and items from that group.
    replicates : int
        The number of simulated data sets.
    truth : Model or Fit, optional
        Another model or fit of the same trials to simulate from.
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
    Recovery
        The estimates and true values of all replicates, with `summary` and `plot`.

    Raises
    ------
    InputError
        If an argument is invalid, or if every replicate fails.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.DDM().simulate(100, seed=1, drift=1.0, threshold=1.5, t0=0.3)
    >>> study = brt.recover(brt.Model(brt.DDM(), data), 5, trials=200, seed=1, progress=False)
    >>> list(study.summary("group"))
    ['correlation', 'bias', 'rmse', 'width', 'coverage']
    """
    designs = _plan_model_and_truth(model, truth, subjects, trials)
    score_replicate = partial(score_against_truth, designs[0], designs[-1])
    return run_replicates(Recovery, score_replicate, designs, replicates, method, seed, settings)


def calibrate(
    model: Model | Fit,
    replicates: int = 200,
    *,
    truth: Model | None = None,
    subjects: int | None = None,
    trials: int | None = None,
    method: str | None = None,
    seed: int | None = None,
    **settings: Unpack[SamplerOptions],
) -> Calibration:
    """Check that true values drawn from the prior have uniform ranks in their posteriors.

    Parameters
    ----------
    model : Model or Fit
        The single-task model to fit. Its prior supplies the true values, unless `truth` is given.
        A `Fit` is accepted only together with `truth`.
    replicates : int
        The number of simulated data sets. A study needs at least 20 to pass.
    truth : Model, optional
        Another model of the same trials, whose prior supplies the true values.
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
    Calibration
        The ranks of all replicates, with `passed`, `summary` and `plot`.

    Raises
    ------
    InputError
        If the true values would come from a `Fit`, if another argument is invalid, or if every
        replicate fails.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.DDM().simulate(100, seed=1, drift=1.0, threshold=1.5, t0=0.3)
    >>> study = brt.calibrate(brt.Model(brt.DDM(), data), 20, seed=1, progress=False)
    >>> list(study.summary())
    ['mean_rank', 'p', 'passed']
    """
    if StudyDesign.from_model(model if truth is None else truth).pilot_draws:
        raise InputError("Calibration draws the truth from the prior. Pass a Model, not a Fit.")
    designs = _plan_model_and_truth(model, truth, subjects, trials)
    score_replicate = partial(score_against_truth, designs[0], designs[-1])
    return run_replicates(Calibration, score_replicate, designs, replicates, method, seed, settings)
