"""Run the numbered replicates of a simulation study in parallel, with a checkpoint for each."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd

from bayes_rt.execution.batch import iterate_fits
from bayes_rt.execution.checkpoint import open_checkpoint
from bayes_rt.execution.settings import SamplerOptions, Settings
from bayes_rt.fitting.sampling import sample_posterior
from bayes_rt.inference.backends import SAMPLING_BACKENDS, get_sampling_backend
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification.fingerprint import compute_digest, compute_fingerprint
from bayes_rt.studies.designs import SimulatedData, StudyDesign
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.validation import validate_count

_DEFAULT_CHAINS = 1
"""The replicates already occupy the cores, and split R-hat needs only one chain."""
_DEFAULT_DRAWS = 400
"""Fewer than a reported fit needs, because Monte Carlo error averages out over replicates."""
_MAX_R_HAT = 1.1
"""Replicates above this are counted in the printed result. Short chains often exceed 1.01."""

type ReplicateFunction = Callable[[ReplicateSampler, np.random.Generator], pd.DataFrame]
"""Simulates and fits one replicate, and returns its rows of the study's table."""
type _Outcome = dict[str, list[object]] | str
"""A replicate's table as lists by column, or its error message. A checkpoint can store both."""


@dataclass(frozen=True)
class ReplicateSampler:
    """The method and settings with which a study fits its simulated data."""

    method: str | None
    settings: Settings

    def sample(
        self, design: StudyDesign, data: SimulatedData, rng: np.random.Generator
    ) -> Posterior:
        """Fit the model of `design` to `data`, with a seed drawn from `rng`."""
        design = design.replace_outcomes(data)
        settings = replace(self.settings, seed=int(rng.integers(2**31)))
        backend = get_sampling_backend(self.method, design.problem)
        return sample_posterior(
            design.trials, design.problem, backend, settings, is_batch_member=True
        )


@dataclass(frozen=True)
class Replicates:
    """The base class of the results of simulation studies.

    Attributes
    ----------
    table : DataFrame
        The rows of all finished replicates. The column `replicate` numbers them from 1.
    failures : dict of int to str
        The error message of each replicate that failed.
    planned : int
        The number of replicates that were requested.
    seed : int
        The seed that reproduces the study.
    """

    table: pd.DataFrame
    failures: dict[int, str]
    planned: int
    seed: int

    @property
    def finished(self) -> int:
        """The number of replicates in `table`."""
        return self.table["replicate"].nunique()

    @property
    def was_interrupted(self) -> bool:
        """Whether some planned replicates neither finished nor failed."""
        return self.finished + len(self.failures) < self.planned

    def _format_status(self) -> str:
        worst = self.table.groupby("replicate").agg({"r_hat": "max", "ess": "min"})
        high_r_hat_count = (worst["r_hat"] > _MAX_R_HAT).sum()
        lines = [
            f"{self.finished} of {self.planned} replicates, seed {self.seed}. The minimum ESS per "
            f"replicate has a median of {worst['ess'].median():.0f}, and {high_r_hat_count} "
            f"replicates have an R-hat above {_MAX_R_HAT}. None is excluded."
        ]
        if self.was_interrupted:
            lines.append("The study was interrupted, so slow replicates are missing.")
        lines += [f"Replicate {number} failed: {error}" for number, error in self.failures.items()]
        return "\n".join(lines)


def _run_replicate(
    function: ReplicateFunction, method: str | None, settings: Settings, number: int
) -> _Outcome:
    rng = np.random.default_rng([settings.seed, number])
    try:
        return function(ReplicateSampler(method, settings), rng).to_dict("list")
    except (InputError, np.linalg.LinAlgError) as error:
        return str(error)  # An extreme draw of the truth must not end the whole study.


def _build_settings(seed: int | None, options: SamplerOptions) -> Settings:
    """Validate `options`. By default a replicate is one short chain that is never extended."""
    arguments: dict[str, object] = {"chains": _DEFAULT_CHAINS, "draws": _DEFAULT_DRAWS, **options}
    max_draws = arguments.setdefault("max_draws", arguments["draws"])
    is_below_default = isinstance(max_draws, Integral) and int(max_draws) < _DEFAULT_DRAWS
    if is_below_default and "draws" not in options:
        del arguments["draws"]  # `Settings.from_arguments` then lowers it to `max_draws`.
    return Settings.from_arguments(seed, arguments)


def _describe_study(
    study_name: str, designs: list[StudyDesign], method: str | None, settings: Settings
) -> dict[str, object]:
    """Return everything that determines the replicates, which a checkpoint must match."""
    pilot_digest = compute_digest(
        design.pilot_draws.group_mean if design.pilot_draws else 0 for design in designs
    )
    return {
        "study": study_name,
        "method": method,
        "truth": pilot_digest,
        **settings.draw_determining_settings,
        **compute_fingerprint([design.problem for design in designs]),
    }


def _collect_outcomes(outcomes: dict[int, _Outcome]) -> tuple[pd.DataFrame, dict[int, str]]:
    """Return the table of the finished replicates, and the error messages of the others."""
    tables = {}
    failures = {}
    for number, outcome in sorted(outcomes.items()):
        if isinstance(outcome, str):
            failures[number] = outcome
        else:
            tables[number] = pd.DataFrame(outcome)
    if not tables:
        raise InputError(f"Every replicate failed. {next(iter(failures.values()))}")
    table = pd.concat(tables, names=["replicate", None]).reset_index("replicate")
    return table.reset_index(drop=True), failures


def run_replicates[Result: Replicates](
    result_class: type[Result],
    function: ReplicateFunction,
    designs: list[StudyDesign],
    replicate_count: int,
    method: str | None,
    seed: int | None,
    options: SamplerOptions,
) -> Result:
    """Run `function` for each replicate that the checkpoint lacks, and collect the results.

    A replicate depends only on the seed and its number, so a study can be resumed or extended.
    After KeyboardInterrupt, the result has the finished replicates, if there are any.
    """
    validate_count("replicates", replicate_count)
    if method not in (None, *SAMPLING_BACKENDS):
        raise build_unknown_name_error("method", method, SAMPLING_BACKENDS, "a study")
    settings = _build_settings(seed, options)
    description = _describe_study(result_class.__name__, designs, method, settings)
    with open_checkpoint(settings.checkpoint, description) as store:
        stored = {number: store.load_step(number) for number in range(1, replicate_count + 1)}
        outcomes = {number: outcome for number, outcome in stored.items() if outcome is not None}
        pending = [number for number in stored if number not in outcomes]
        run_replicate = partial(_run_replicate, function, method)
        try:
            results = iterate_fits(run_replicate, pending, settings, "Replicates", len(outcomes))
            with closing(results):
                for index, outcome in results:
                    outcomes[pending[index]] = store.save_step(pending[index], outcome)
        except KeyboardInterrupt:
            if all(isinstance(outcome, str) for outcome in outcomes.values()):
                raise
            warnings.warn(f"Interrupted. The result has {len(outcomes)} replicates.", stacklevel=3)
    table, failures = _collect_outcomes(outcomes)
    return result_class(table, failures, replicate_count, settings.seed)
