"""`Fit`: a posterior, with its summaries, checks and predictions."""

import html
import os
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from bayes_rt.api.estimate_methods import EstimateMethods
from bayes_rt.checks import convergence, loo
from bayes_rt.checks.datatree import build_datatree
from bayes_rt.checks.parameter_draws import compute_subject_values
from bayes_rt.checks.simulation import predict_trials
from bayes_rt.checks.summaries import build_contrast_table
from bayes_rt.execution.settings import SamplerOptions, Settings
from bayes_rt.fitting.reloo import repair_loo
from bayes_rt.inference.posterior import Posterior
from bayes_rt.report.methods import format_methods_paragraph
from bayes_rt.report.page import write_page
from bayes_rt.specification.description import format_trial_lines
from bayes_rt.specification.specification import Specification
from bayes_rt.storage.schema import LooResults
from bayes_rt.storage.write import build_task_tree, write_tree
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.validation import validate_count

type LooUnit = Literal["trial", "subject"]
type LooScore = Literal["joint", "response"]

_TABLE_STYLE: dict[str, Any] = {"index": False, "na_rep": "", "float_format": "{:.4g}".format}
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


def warn_unless_converged(*fits: Fit) -> None:
    """Issue each unconverged fit's verdict as a warning, attributed to the user's code."""
    for fit in fits:
        if not fit.converged:
            warnings.warn(fit.verdict.text, skip_file_prefixes=(_PACKAGE_DIRECTORY + os.sep,))


class Fit(EstimateMethods):
    """The posterior of a `Model`, as `Model.fit` and `load` return it.

    `print(fit)` shows the verdict and the summary.

    Examples
    --------
    >>> fit = model.fit(seed=1)  # doctest: +SKIP
    >>> fit.summary()  # doctest: +SKIP
    >>> fit.plot_quantiles().savefig("quantiles.png")  # doctest: +SKIP
    >>> fit.save("fit.nc")  # doctest: +SKIP
    """

    def __init__(
        self,
        specification: Specification,
        posterior: Posterior,
        loo_results: LooResults | None = None,
        added_groups: Mapping[str, xr.DataTree] | None = None,
    ) -> None:
        self.specification = specification
        self.posterior = posterior
        self._loo_results = loo_results or {}
        self._added_groups = added_groups or {}

    def _format_heading(self) -> str:
        title = f"{self.specification.family.name} fit by {self.facts['method']}."
        return f"{title} {' '.join(format_trial_lines(self.posterior.trials))}\n{self.verdict}"

    def __repr__(self) -> str:
        return f"{self._format_heading()}\n\n{self.summary().to_string(**_TABLE_STYLE)}"

    def _repr_html_(self) -> str:
        heading = html.escape(self._format_heading()).replace("\n", "<br>")
        table = self.summary().to_html(border=0, **_TABLE_STYLE)
        # The classes keep a notebook from typesetting labels that hold a dollar sign.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{heading}</p>{table}</div>'

    @property
    def facts(self) -> dict[str, Any]:
        """The run's metadata: `method`, `seed`, `tune`, `seconds`, and what its backend adds."""
        return self.posterior.draws.metadata.to_dict()

    @property
    def excluded(self) -> dict[str, int]:
        """The number of input rows that were excluded, by reason."""
        return self.posterior.trials.excluded

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """R-hat and bulk and tail ESS of every coefficient, the subjects' included."""
        return convergence.build_diagnostics_table(self.posterior)

    @cached_property
    def verdict(self) -> convergence.Verdict:
        """Whether the fit has converged and, if not, why. It is true only if it has."""
        return convergence.assess_convergence(self.posterior, self.diagnostics)

    @property
    def converged(self) -> bool:
        """Whether the fit meets all convergence criteria."""
        return self.verdict.converged

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws for ArviZ, under the names of `Model.pymc`."""
        return build_datatree(self.posterior, self._group_values).assign(self._added_groups)

    def add_log_likelihood(self) -> xr.DataTree:
        """Add each trial's log likelihood to `idata`, at 8 bytes per trial and draw.

        Returns
        -------
        xarray.DataTree
            `idata`, with the group `log_likelihood`.
        """
        values = loo.compute_log_likelihood(self.posterior)
        dimensions = ("chain", "draw", "trial")
        coordinates: dict[str, Any] = dict(
            zip(dimensions, map(np.arange, values.shape), strict=True)
        )
        coordinates |= loo.get_source_coordinates(self.posterior.trials.source_rows)
        self.idata["log_likelihood"] = xr.Dataset({"trials": (dimensions, values)}, coordinates)
        return self.idata

    def contrast(
        self,
        parameter: str,
        factor: str | None = None,
        /,
        *,
        ratio: bool = False,
        by_subject: bool = False,
        **conditions: Any,
    ) -> pd.DataFrame:
        """Summarise a difference, or a ratio, between conditions or groups.

        Parameters
        ----------
        parameter : str
            An estimated parameter.
        factor : str, optional
            A condition, of which every pair of levels is compared.
        ratio : bool, default False
            Whether to divide, in place of subtracting.
        by_subject : bool, default False
            Whether to compare within each subject, in place of the typical subject.
        **conditions
            A pair of levels to compare, in place of `factor`, or one level to select.

        Returns
        -------
        pandas.DataFrame
            The mean, SD and 95% credible interval in natural units, with `p_greater`, the
            posterior probability that the first level is the larger.

        Examples
        --------
        >>> fit.contrast("threshold", "condition")  # doctest: +SKIP
        >>> fit.contrast("rate", frequency=("high", "low"), match=True)  # doctest: +SKIP
        """
        warn_unless_converged(self)
        values = compute_subject_values(self.posterior, False) if by_subject else self._group_values
        return build_contrast_table(values, parameter, factor, conditions, ratio)

    def predict(self, data: Any = None, draws: int = 100, seed: int | None = None) -> pd.DataFrame:
        """Simulate trials from the posterior predictive distribution.

        Parameters
        ----------
        data : DataFrame, optional
            A new design, with one row per trial. Defaults to the fitted trials. A subject or an
            item that the fit has not seen is drawn from the group.
        draws : int, default 100
            The number of posterior draws. Each gives one copy of all trials.
        seed : int, optional
            Defaults to the fit's seed.

        Returns
        -------
        pandas.DataFrame
            The simulated trials in the data's columns, labels and RT unit, with a column `draw`.
        """
        validate_count("draws", draws)
        rng = np.random.default_rng(self.posterior.draws.metadata.seed if seed is None else seed)
        return predict_trials(self.posterior, data, draws, rng)

    def loo(self, by: LooUnit = "trial", score: LooScore = "joint") -> ELPDDataLOO:
        """Estimate predictive accuracy by PSIS-LOO (Vehtari, Gelman & Gabry 2017).

        Parameters
        ----------
        by : {"trial", "subject"}, default "trial"
            The unit that is left out.
        score : {"joint", "response"}, default "joint"
            Whether to score the response with its RT, or the response alone.

        Returns
        -------
        arviz_stats.utils.ELPDDataLOO
            ArviZ's result, which is cached and saved. By trial, its pointwise terms have the
            coordinates `row`, and `index` or `file` if needed, that identify the input rows.
        """
        if by not in (units := ("trial", "subject")):
            raise build_unknown_name_error("value of `by`", by, units)
        if score not in (scores := ("joint", "response")):
            raise build_unknown_name_error("value of `score`", score, scores)
        if not self.specification.family.has_rt:
            score = "joint"
        key = (by, score)
        if by == "trial":
            if key not in self._loo_results:
                self._loo_results[key] = loo.compute_trial_loo(self.posterior, score == "response")
            source_rows = self.posterior.trials.source_rows
            return loo.add_source_coordinates(self._loo_results[key], source_rows)
        if score == "response":
            raise InputError("Responses alone are scored by trial. Use by='trial'.")
        if self.specification.shared:
            raise InputError("The tasks of a joint model are scored by trial. Use by='trial'.")
        if key not in self._loo_results:
            self._loo_results[key] = loo.compute_subject_loo(self.posterior)
        return self._loo_results[key]

    def repair_loo(
        self, by: LooUnit = "trial", *, seed: int | None = None, **settings: Unpack[SamplerOptions]
    ) -> ELPDDataLOO:
        """Replace each LOO term of high Pareto k by that of a refit without its unit.

        From then on `loo`, `compare` and `save` use the result.

        Parameters
        ----------
        by : {"trial", "subject"}, default "trial"
            The unit that is left out.
        seed : int, optional
            Defaults to the fit's seed.
        **settings
            The sampler settings of `Model.fit`, for the refits.

        Returns
        -------
        arviz_stats.utils.ELPDDataLOO
            The repaired result.
        """
        metadata = self.posterior.draws.metadata
        if self.specification.shared or metadata.method == "abc":
            raise InputError("Only a single task's fit by 'nuts' or 'smc' can be refitted.")
        validated = Settings.from_arguments(metadata.seed if seed is None else seed, settings)
        self._loo_results[by, "joint"] = repair_loo(self.posterior, self.loo(by), by, validated)
        return self.loo(by)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the fit, with its trials, to one NetCDF file that `load` opens.

        Parameters
        ----------
        path : str or path
            The file, which is written atomically.
        overwrite : bool, default False
            Whether to replace an existing file.

        Returns
        -------
        pathlib.Path
            The file's path.
        """
        if self.specification.shared:
            raise InputError("This is one task of a joint fit. Save the joint fit, which holds it.")
        return write_tree(Path(path), self._build_stored_tree(), overwrite)

    def _build_stored_tree(self) -> xr.DataTree:
        return build_task_tree(self.specification, self.posterior, self.idata, self._loo_results)

    def methods(self) -> str:
        """Write a paragraph for a paper's methods section.

        Returns
        -------
        str
            The model, priors, sampler, exclusions, diagnostics and software versions.
        """
        return format_methods_paragraph(self, has_loo=bool(self._loo_results))

    def report(self, path: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write a self-contained HTML page with the verdict, the estimates, LOO and the plots.

        Parameters
        ----------
        path : str or path
            The file to write.
        overwrite : bool, default False
            Whether to replace an existing file.

        Returns
        -------
        pathlib.Path
            The file's path.
        """
        return write_page(Path(path), {self.specification.family.name: self}, overwrite=overwrite)
