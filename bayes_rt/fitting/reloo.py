"""Replace the PSIS-LOO terms of high Pareto k with exact refits (Vehtari et al., 2017).

A *unit* is what LOO leaves out: a trial or a subject.
"""

import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.utils import ELPDDataLOO
from scipy.special import logsumexp

from bayes_rt.checks import loo
from bayes_rt.checks.convergence import is_converged
from bayes_rt.execution.batch import iterate_fits
from bayes_rt.execution.checkpoint import open_checkpoint
from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.execution.settings import Settings
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.approximation.axes import find_profile_axes
from bayes_rt.inference.context import open_run_context
from bayes_rt.inference.mcmc.backend import sample_target
from bayes_rt.inference.posterior import Posterior
from bayes_rt.inference.targets.compressed import build_target
from bayes_rt.specification.fingerprint import compute_digest, compute_fingerprint
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

_MAX_REFIT_COUNT = 100
"""Each refit costs about one fit, and so many high Pareto k indicate a problem with the model."""

type _RefitResult = tuple[Array, bool]
"""The held-out units' elpd, and whether the refit converged. Checkpoints store plain tuples."""


def _compute_median_coefficients(posterior: Posterior) -> Array:
    return np.median(posterior.draws.coefficients, axis=(0, 1))


def _refit(posterior: Posterior, is_included: Array, settings: Settings) -> Posterior:
    """Sample again from the trials in the mask `is_included`, reusing any surrogate likelihood."""
    problem = replace(posterior.problem, observed=posterior.problem.observed.take(is_included))
    target = build_target(problem, posterior.likelihood_factory)
    initial_coefficients = _compute_median_coefficients(posterior)

    def are_draws_converged(draws: Draws) -> bool:
        return is_converged(replace(posterior, draws=draws))

    with open_run_context(settings, are_draws_converged) as context:
        axes = find_profile_axes(problem, include_pooled=True)
        draws = sample_target(target, initial_coefficients, axes, context)
    draws = replace(
        draws,
        metadata=FitMetadata(seed=settings.seed),
        surrogate_arrays=posterior.draws.surrogate_arrays,
    )
    return replace(posterior, draws=draws)


def _score_held_out_units(
    posterior: Posterior, by: str, settings: Settings, units: Array
) -> _RefitResult:
    """Refit without `units`, and return their log predictive densities under that refit."""
    problem = posterior.problem
    trial_unit = problem.trial_subject if by == "subject" else np.arange(len(posterior.trials))
    refit = _refit(posterior, ~np.isin(trial_unit, units), settings)
    if by == "subject":
        # The coefficients only initialise the integration over each subject's effects. The full
        # fit is the better start, since the refit draws a held-out subject from the population.
        initial_coefficients = _compute_median_coefficients(posterior)
        coefficients = initial_coefficients + np.zeros_like(refit.draws.coefficients)
        initialised = replace(refit, draws=replace(refit.draws, coefficients=coefficients))
        log_likelihood = loo.compute_subject_log_likelihood(initialised, is_fitted=False)[:, units]
    else:
        log_likelihood = loo.compute_trial_log_likelihood(
            refit, problem.observed.take(units), np.arange(refit.draw_count)
        )
    elpd = logsumexp(log_likelihood, axis=0) - np.log(len(log_likelihood))
    return elpd, bool(is_converged(refit))


def _plan_refits(posterior: Posterior, units: Array, by: str) -> list[Array]:
    """Partition `units` into refits of one subject each, or of at most one trial per subject."""
    if by == "subject":
        refit_index = np.arange(len(units))
    else:
        subject = posterior.problem.trial_subject[units]
        refit_index = pd.Series(subject).groupby(subject).cumcount().to_numpy()
    return [units[refit_index == index] for index in np.unique(refit_index)]


def _run_refits(
    posterior: Posterior, folds: list[Array], by: str, settings: Settings
) -> list[_RefitResult]:
    """Refit without the units of each fold, skipping those that the checkpoint already holds."""
    identity: dict[str, object] = {}
    if settings.checkpoint:
        digest = compute_digest([posterior.draws.group_mean, *folds])
        identity = {"by": by, "refits": digest, **settings.draw_determining_settings}
        identity |= compute_fingerprint([posterior.problem])
    with open_checkpoint(settings.checkpoint, identity) as checkpoint:
        # Steps are numbered from 1.
        results = [checkpoint.load_step(index + 1) for index in range(len(folds))]
        pending_indices = [index for index, result in enumerate(results) if result is None]
        pending_folds = [folds[index] for index in pending_indices]
        done_count = len(folds) - len(pending_folds)
        score_fold = partial(_score_held_out_units, posterior, by)
        refits = iterate_fits(score_fold, pending_folds, settings, "Refitting", done_count)
        with closing(refits):
            for position, result in refits:
                index = pending_indices[position]
                results[index] = checkpoint.save_step(index + 1, result)
    return results


def repair_loo(
    posterior: Posterior, result: ELPDDataLOO, by: str, settings: Settings
) -> ELPDDataLOO:
    """Return `result` with a refit's elpd, and a Pareto k of 0, wherever k exceeded `good_k`.

    `by` is "trial" or "subject", as it was for `result`.
    """
    rows = loo.get_pointwise_results(result)
    elpd, pareto_k = rows[:2]  # Views, through which `rows` is updated.
    folds = _plan_refits(posterior, np.flatnonzero(pareto_k > result.good_k), by)
    if len(folds) > _MAX_REFIT_COUNT:
        raise InputError(
            f"repair_loo needs {len(folds)} refits, and the limit is {_MAX_REFIT_COUNT}. So many "
            "high Pareto k mean too few trials for the coefficients, or chains that disagree. "
            "Simplify the model, or pool parameters."
        )
    refits = _run_refits(posterior, folds, by, settings)
    for units, (refit_elpd, _) in zip(folds, refits, strict=True):
        elpd[units] = refit_elpd
        pareto_k[units] = 0.0
    unconverged_count = sum(not converged for _, converged in refits)
    if unconverged_count:
        warnings.warn(
            f"{unconverged_count} of {len(folds)} refits did not converge. Increase max_draws.",
            stacklevel=3,
        )
    return loo.build_loo_result(rows, result.n_samples, by, np.asarray(result.elpd_i[by]))
