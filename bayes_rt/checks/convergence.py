"""Convergence diagnostics: rank-normalised split R-hat and ESS (Vehtari et al., 2021)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_rt.checks import parameter_draws
from bayes_rt.checks.parameter_draws import LabelledDraws
from bayes_rt.execution.parallel import parallel_map
from bayes_rt.inference.criteria import MAX_DIVERGENT_FRACTION, MAX_R_HAT, MIN_ESS
from bayes_rt.inference.posterior import Posterior
from bayes_rt.kernels.diagnostics import Diagnostics, compute_diagnostics
from bayes_rt.utils.typing import Array

_STUCK_DIAGNOSTICS = {"r_hat": np.inf, "ess_bulk": 0.0, "ess_tail": 0.0}
"""For a sampled coefficient whose draws are constant, which means that the sampler is stuck."""
_SUBJECT_EXCESS_RATIO = 3
"""The hint names a subject only if its R-hat - 1 exceeds all others' by this factor."""
_SUGGESTED_DRAW_FACTOR = 4
"""Four times as many draws halve the Monte Carlo error."""
_BATCH_ELEMENT_COUNT = 2**20
"""The draws in one parallel task: 8 MB, and about 0.1 s of work."""


@dataclass(frozen=True)
class Verdict:
    """The result of a fit's convergence checks, as returned by `Fit.verdict`.

    Its truth value is `converged`, and it prints as `text`.

    Attributes
    ----------
    converged : bool
        Whether R-hat is at most 1.01, bulk and tail ESS are at least 400, under 0.1% of the draws
        diverged, and the backend's checks of numerical accuracy passed.
    text : str
        A summary of the diagnostics, or of each failed check with a suggested fix.
    r_hat : float
        The largest R-hat in `Fit.diagnostics`.
    ess : float
        The smallest bulk or tail effective sample size in `Fit.diagnostics`.
    divergent_fraction : float
        The fraction of draws with a divergent transition.
    """

    converged: bool
    text: str
    r_hat: float
    ess: float
    divergent_fraction: float

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        return self.converged


def _diagnose_varying(draws: Array) -> Array:
    """Return [quantity, diagnostic] from [chain, draw, quantity], with NaN for a constant."""
    is_varying = np.ptp(draws, axis=(0, 1)) > parameter_draws.CONSTANT_TOLERANCE
    return np.where(is_varying, compute_diagnostics(draws), np.nan).T


def _build_table(batches: list[Array]) -> pd.DataFrame:
    return pd.DataFrame(np.vstack(batches), columns=Diagnostics._fields)


def compute_r_hat_and_ess(quantities: LabelledDraws) -> pd.DataFrame:
    """Return `r_hat`, `ess_bulk` and `ess_tail` for each quantity, or NaN if it is constant."""
    batch_count = quantities.draws.size // _BATCH_ELEMENT_COUNT + 1
    batches = np.array_split(quantities.draws, batch_count, axis=-1)
    return _build_table(parallel_map(_diagnose_varying, batches))


def _diagnose_subjects(posterior: Posterior) -> pd.DataFrame:
    """Diagnose the coefficients that vary over subjects, without a copy of all their draws."""
    coefficients = posterior.draws.coefficients

    def diagnose_batch(batch: Array) -> Array:
        draws = batch.compress(posterior.hierarchy.is_varying, axis=-1)
        return _diagnose_varying(draws.reshape(*draws.shape[:2], -1))

    batch_count = coefficients.size // _BATCH_ELEMENT_COUNT + 1
    batches = np.array_split(coefficients, batch_count, axis=2)
    return _build_table(parallel_map(diagnose_batch, batches))


def _iterate_diagnostics_tables(posterior: Posterior) -> Iterator[pd.DataFrame]:
    """Yield the parts of `build_diagnostics_table`, starting with the group's coefficients."""
    coefficients = parameter_draws.get_coefficient_draws(posterior)
    table = compute_r_hat_and_ess(coefficients).fillna(_STUCK_DIAGNOSTICS)
    yield table.set_axis(coefficients.format_names())
    table = _diagnose_subjects(posterior).fillna(_STUCK_DIAGNOSTICS)
    yield table.set_axis(parameter_draws.format_subject_coefficient_names(posterior))
    if item_effects := parameter_draws.get_item_effect_draws(posterior):
        table = compute_r_hat_and_ess(item_effects).fillna(_STUCK_DIAGNOSTICS)
        yield table.set_axis(item_effects.format_names())
    group_values = parameter_draws.compute_group_values(posterior)
    names = [f"{name} (natural units)" for name in group_values.format_names()]
    yield compute_r_hat_and_ess(group_values).set_axis(names).dropna()


def build_diagnostics_table(posterior: Posterior) -> pd.DataFrame:
    """Tabulate R-hat and ESS of all sampled coefficients and of the group's natural values."""
    return pd.concat(_iterate_diagnostics_tables(posterior))


def _format_r_hat_hint(posterior: Posterior, r_hat: pd.Series) -> str:
    subject_names = parameter_draws.format_subject_coefficient_names(posterior)
    is_subject_level = r_hat.index.isin(subject_names)
    excess = r_hat - 1
    if excess[is_subject_level].max() > _SUBJECT_EXCESS_RATIO * excess[~is_subject_level].max():
        return "If that does not help, inspect that subject's trials, or pool the parameter."
    return (
        "If that does not help, the data may not identify it: fix it, pool it or narrow its prior."
    )


def _list_failures(
    posterior: Posterior, r_hat: pd.Series, ess: pd.Series, divergent_fraction: float
) -> list[str]:
    """Return a message for each failed check."""
    failures = []
    suggested_draw_count = _SUGGESTED_DRAW_FACTOR * posterior.draws.coefficients.shape[1]
    draws_hint = f"Try more draws (max_draws={suggested_draw_count})."
    if high_count := (r_hat > MAX_R_HAT).sum():
        failures.append(
            f"R-hat is above {MAX_R_HAT} for {high_count} of {len(r_hat)} quantities, and highest "
            f"for {r_hat.idxmax()} ({r_hat.max():.3f}). {draws_hint} "
            f"{_format_r_hat_hint(posterior, r_hat)}"
        )
    if (ess < MIN_ESS).any():
        message = (
            f"The effective sample size of {ess.idxmin()} is {ess.min():.0f}, below {MIN_ESS}."
        )
        failures.append(message if high_count else f"{message} {draws_hint}")
    if divergent_fraction >= MAX_DIVERGENT_FRACTION:
        failures.append(
            f"{divergent_fraction:.1%} of the draws diverged. Try a longer warm-up (tune=1000) or "
            "narrower priors."
        )
    return [*failures, *posterior.draws.metadata.errors]


def assess_convergence(posterior: Posterior, diagnostics: pd.DataFrame) -> Verdict:
    """Apply the convergence criteria to the table from `build_diagnostics_table`."""
    r_hat = diagnostics["r_hat"]
    ess = diagnostics[["ess_bulk", "ess_tail"]].min(axis=1)
    divergent_fraction = float(np.mean(posterior.draws.stats.get("diverging", 0)))
    failures = _list_failures(posterior, r_hat, ess, divergent_fraction)
    if failures:
        sentences = ["Not converged.", *failures]
    else:
        sentences = [
            f"Converged. R-hat is at most {r_hat.max():.3f} and the effective sample size at "
            f"least {ess.min():,.0f} over {len(diagnostics):,} quantities, with "
            f"{divergent_fraction:.2%} divergent draws."
        ]
    return Verdict(
        converged=not failures,
        text=" ".join([*sentences, *posterior.draws.metadata.notes]),
        r_hat=float(r_hat.max()),
        ess=float(ess.min()),
        divergent_fraction=divergent_fraction,
    )


def is_converged(posterior: Posterior) -> bool:
    """Return `Verdict.converged`, stopping at the first part of the table that fails."""
    return all(
        table.empty or assess_convergence(posterior, table).converged
        for table in _iterate_diagnostics_tables(posterior)
    )


def compute_worst_group_diagnostics(posterior: Posterior) -> dict[str, float]:
    """Return the largest `r_hat` and the smallest bulk `ess` of the group-level coefficients."""
    coefficients = parameter_draws.get_coefficient_draws(posterior)
    table = compute_r_hat_and_ess(coefficients).fillna(_STUCK_DIAGNOSTICS)
    return {"r_hat": table["r_hat"].max(), "ess": table["ess_bulk"].min()}
