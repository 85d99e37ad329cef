"""PSIS-LOO by trial and by subject (Vehtari, Gelman and Gabry, 2017).

Pointwise results are passed as an array [3, unit], whose rows are the LOO elpd, the Pareto k and
the within-sample log predictive density. A unit is a trial or a subject.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from bayes_rt.checks.psis import compute_pointwise_loo
from bayes_rt.checks.rt_interpolation import interpolate_log_likelihood
from bayes_rt.checks.trial_likelihood import TrialChunk, find_distinct_trials, map_trial_chunks
from bayes_rt.inference.posterior import Posterior
from bayes_rt.likelihood.base import Observations
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

_MAX_DRAWS = 2000
"""The size of a default run. A longer one is thinned, since the cost is linear in the draws."""
_MAX_DRAWS_WITH_INTEGRAL = 600
"""For scores that integrate over RTs in each draw, which is far slower."""
_MAX_GOOD_PARETO_K = 0.7
"""Above this, PSIS is unreliable for any practical number of draws (Vehtari et al., 2024)."""


def compute_trial_log_likelihood(
    posterior: Posterior, observed: Observations, draw_indices: Array
) -> Array:
    """Return the log likelihood [draw, trial] of `observed`, whose cells are the problem's."""
    distinct, distinct_index = find_distinct_trials(posterior.problem.matrices, observed)
    log_likelihood = np.empty((len(draw_indices), len(observed)))

    def evaluate_chunk(chunk: TrialChunk) -> None:
        indices = distinct_index - chunk.start
        is_in_chunk = (indices >= 0) & (indices < len(chunk.observed))
        values = chunk.compute_log_likelihood(np.arange(len(chunk.observed)), draw_indices)
        log_likelihood[:, is_in_chunk] = values[indices[is_in_chunk]].T

    map_trial_chunks(evaluate_chunk, posterior, distinct, len(draw_indices))
    return log_likelihood


def compute_log_likelihood(posterior: Posterior) -> Array:
    """Return the log likelihood of all draws and fitted trials, as [chain, draw, trial]."""
    log_likelihood = compute_trial_log_likelihood(
        posterior, posterior.problem.deduplicated, np.arange(posterior.draw_count)
    )
    return log_likelihood.reshape(*posterior.draws.coefficients.shape[:2], -1)


def compute_subject_log_likelihood(posterior: Posterior, is_fitted: bool = True) -> Array:
    """Return the log likelihood [draw, subject], marginal over each subject's effects.

    `is_fitted` states whether the draws are conditioned on the trials of these subjects.
    """
    # Deferred, so that loading a saved fit does not import the sampler's approximations.
    from bayes_rt.inference.approximation.marginal import estimate_subject_marginals

    if not posterior.hierarchy.has_group:
        raise InputError("by='subject' requires at least 2 subjects. Use by='trial'.")
    # Leaving out a subject gives heavy tails, which fewer draws often fail to reveal in k.
    draw_count = min(posterior.draw_count, _MAX_DRAWS)
    draws = posterior.draws.select(posterior.get_thinned_indices(draw_count))
    rng = np.random.default_rng(posterior.draws.metadata.seed)
    return estimate_subject_marginals(
        posterior.problem, posterior.likelihood_factory, draws, rng, is_fitted
    )


def compute_trial_loo(posterior: Posterior, responses_only: bool) -> ELPDDataLOO:
    """Estimate leave-one-trial-out elpd.

    With `responses_only`, the score is the response's probability. The importance weights still
    come from the joint density, since the whole trial is left out.
    """
    max_draws = _MAX_DRAWS_WITH_INTEGRAL if responses_only else _MAX_DRAWS
    draw_count = min(posterior.draw_count, max_draws)
    draw_indices = posterior.get_thinned_indices(draw_count)

    def evaluate_chunk(chunk: TrialChunk) -> Array:
        log_likelihood = interpolate_log_likelihood(
            chunk.observed, draw_indices, chunk.compute_log_likelihood
        )
        log_score = chunk.compute_log_response_probability(draw_indices) if responses_only else None
        return compute_pointwise_loo(log_likelihood, log_score)

    problem = posterior.problem
    distinct, distinct_index = find_distinct_trials(problem.matrices, problem.deduplicated)
    chunk_results = map_trial_chunks(evaluate_chunk, posterior, distinct, draw_count)
    pointwise = np.hstack(chunk_results)[:, distinct_index]
    return build_loo_result(pointwise, draw_count, "trial", np.arange(len(posterior.trials)))


def compute_subject_loo(posterior: Posterior) -> ELPDDataLOO:
    """Estimate leave-one-subject-out elpd from the subjects' marginal likelihoods."""
    log_likelihood = compute_subject_log_likelihood(posterior)
    pointwise = compute_pointwise_loo(log_likelihood.T)
    labels = np.array(posterior.trials.subjects)
    return build_loo_result(pointwise, len(log_likelihood), "subject", labels)


def build_loo_result(pointwise: Array, draw_count: int, unit: str, labels: Array) -> ELPDDataLOO:
    """Build ArviZ's result from `pointwise` [3, unit], with `labels` along the dimension `unit`."""
    elpd, pareto_k, within_sample_lpd = pointwise
    good_k = min(1 - 1 / np.log10(draw_count), _MAX_GOOD_PARETO_K)
    return ELPDDataLOO(
        elpd=float(elpd.sum()),
        se=float(np.sqrt(len(elpd)) * elpd.std(ddof=1)),
        p=float((within_sample_lpd - elpd).sum()),
        n_samples=draw_count,
        n_data_points=len(elpd),
        scale="log",
        warning=bool((pareto_k > good_k).any()),
        good_k=float(good_k),
        elpd_i=xr.DataArray(elpd, {unit: labels}, name="elpd_i"),
        pareto_k=xr.DataArray(pareto_k, {unit: labels}, name="pareto_k"),
    )


def get_pointwise_results(result: ELPDDataLOO) -> Array:
    """Invert `build_loo_result`. Only the total `p` is known, so each unit gets an equal part."""
    elpd = np.asarray(result.elpd_i)
    return np.array([elpd, np.asarray(result.pareto_k), elpd + result.p / len(elpd)])


def add_source_coordinates(result: ELPDDataLOO, source_rows: pd.DataFrame | None) -> ELPDDataLOO:
    """Label the pointwise terms with the input row of each trial."""
    coordinates = get_source_coordinates(source_rows)
    return replace(
        result,
        elpd_i=result.elpd_i.assign_coords(coordinates),
        pareto_k=result.pareto_k.assign_coords(coordinates),
    )


def get_source_coordinates(source_rows: pd.DataFrame | None) -> dict[str, tuple[str, Array]]:
    """Return the xarray coordinates along "trial" that identify the input rows, if known."""
    if source_rows is None:
        return {}
    return {str(name): ("trial", column.to_numpy()) for name, column in source_rows.items()}
