"""One replicate of parameter recovery: simulate, fit, and compare estimates with true values."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from bayes_rt.checks import convergence, loo, parameter_draws, summaries
from bayes_rt.checks.parameter_draws import CONSTANT_TOLERANCE, LabelledDraws
from bayes_rt.hierarchy.draws import flatten_chains
from bayes_rt.hierarchy.quantities import QuantityKind, list_group_quantities
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.posterior import Posterior
from bayes_rt.studies.designs import StudyDesign
from bayes_rt.studies.replicates import ReplicateSampler
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

QUANTITIES_BY_LEVEL: dict[str, Callable[[Posterior], LabelledDraws]] = {
    "coefficient": parameter_draws.get_coefficient_draws,
    "group": parameter_draws.compute_group_values,
    "subject": partial(parameter_draws.compute_subject_values, expand_match=False),
}
_MIN_RANKED_DRAWS = 10
"""Gives a poorly mixed replicate a usable rank, although its draws are then autocorrelated."""
_MAX_RANKED_DRAWS = 100
"""Resolves ranks to 1%, which is finer than any rank histogram."""
_CONVERSION_TOLERANCE = 1e-5
"""The least-squares error below which converted coefficients count as exact, or as zero."""
_RELATIVE_ERROR_FLOOR = 0.01
"""Added to the denominator of a relative error, for true values of zero."""


def _compute_total_log_likelihood(posterior: Posterior, draw_indices: Array) -> LabelledDraws:
    problem = posterior.problem
    by_trial = loo.compute_trial_log_likelihood(posterior, problem.deduplicated, draw_indices)
    labels = pd.DataFrame({"parameter": ["log likelihood"]})
    return LabelledDraws(labels, by_trial.sum(axis=1)[None, :, None])


def _compare_with_truth(
    estimates: LabelledDraws, truth: LabelledDraws, ranked_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Tabulate the truth, posterior summary and rank of each varying quantity that both have.

    The rank is among `ranked_count` thinned draws, which are nearly independent. Uniform jitter
    makes it continuous on (0, 1).
    """
    truth_by_name = pd.Series(truth.draws[0, 0], truth.format_names())
    true_values = truth_by_name.reindex(estimates.format_names()).to_numpy()
    draws = flatten_chains(estimates.draws)
    thinned_draws = draws[np.linspace(0, len(draws), ranked_count, endpoint=False).astype(int)]
    below_counts = (thinned_draws < true_values).sum(axis=0)
    labels_without_subject = estimates.labels.drop(columns="subject", errors="ignore")
    table = summaries.summarise_draws(estimates)[["mean", "sd", "lower", "upper"]]
    table.insert(0, "subject", estimates.labels.get("subject"))
    table.insert(1, "parameter", replace(estimates, labels=labels_without_subject).format_names())
    table.insert(2, "truth", true_values)
    table["rank"] = (below_counts + rng.random(len(true_values))) / (ranked_count + 1)
    return table[np.isfinite(true_values) & (table["sd"] > CONSTANT_TOLERANCE)]


def _describe_coefficients(posterior: Posterior) -> tuple[object, ...]:
    """Return a value that is equal for two posteriors if their draws are interchangeable."""
    hierarchy = posterior.hierarchy
    items = hierarchy.design.items
    item_coefficients = hierarchy.get_coords([]).get("item_coefficient")
    return hierarchy.coefficients, item_coefficients, items.labels if items else None


def _compute_mean_values(posterior: Posterior, group_mean: Array, cells: Array) -> Array:
    """Return the values [cell, value] of subjects whose coefficients are the group means."""
    coefficients = posterior.hierarchy.compute_means(group_mean)
    return compute_cell_values(posterior.hierarchy, posterior.problem.matrices, coefficients)[cells]


def convert_true_coefficients(truth: Posterior, fitted: Posterior) -> LabelledDraws:
    """Express the true group means in the coefficients of the fitted model.

    The models may use different coordinates, and the true one may lack a term. Least squares finds
    the fitted model's group means that give the true parameter values in every cell. If there is
    an exact solution it is merged into the true coefficients, which are otherwise unchanged.
    """
    true_coefficients = parameter_draws.get_coefficient_draws(truth)
    if type(truth.problem.family) is not type(fitted.problem.family):
        return true_coefficients
    true_draw = true_coefficients.draws[0, 0]
    true_means = true_draw[: len(truth.hierarchy.group_coefficients)]
    cell_pairs = [truth.problem.observed.cell, fitted.problem.observed.cell]
    true_cells, fitted_cells = np.unique(cell_pairs, axis=1)
    true_values = _compute_mean_values(truth, true_means, true_cells)
    compute_values = partial(_compute_mean_values, fitted, cells=fitted_cells)
    initial_means = fitted.hierarchy.prior_mean
    # Unequal offsets cannot cancel in a contrast, so only fixed values stay the same.
    offsets = np.linspace(0.1, 0.2, len(initial_means))
    is_free = compute_values(initial_means) != compute_values(initial_means + offsets)

    def compute_relative_errors(means: Array) -> Array:
        errors = compute_values(means) - true_values
        return (errors / (np.abs(true_values) + _RELATIVE_ERROR_FLOOR))[is_free]

    solution = least_squares(compute_relative_errors, initial_means)
    if np.abs(solution.fun).max() > _CONVERSION_TOLERANCE:
        return true_coefficients
    names = [coefficient.label for coefficient in fitted.hierarchy.group_coefficients]
    means = pd.Series(solution.x * (np.abs(solution.x) > _CONVERSION_TOLERANCE), names)
    merged = means.combine_first(pd.Series(true_draw, true_coefficients.format_names()))
    return LabelledDraws(pd.DataFrame({"parameter": merged.index}), merged.to_numpy()[None, None])


def score_against_truth(
    fitted_design: StudyDesign,
    true_design: StudyDesign,
    sampler: ReplicateSampler,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Simulate from `true_design`, fit `fitted_design`, and return the rows of `Recovery.table`."""
    data = true_design.simulate(rng)
    posterior = sampler.sample(fitted_design, data, rng)
    diagnostics = convergence.compute_worst_group_diagnostics(posterior)
    ranked_count = int(np.clip(diagnostics["ess"], _MIN_RANKED_DRAWS, _MAX_RANKED_DRAWS))
    estimates = {level: compute(posterior) for level, compute in QUANTITIES_BY_LEVEL.items()}
    truths = {level: compute(data.truth) for level, compute in QUANTITIES_BY_LEVEL.items()}
    if _describe_coefficients(posterior) == _describe_coefficients(data.truth):
        # A posterior that ignores the data fails only the rank of the log likelihood.
        true_draws = replace(data.truth.draws, surrogate_arrays=posterior.draws.surrogate_arrays)
        draw_indices = posterior.get_thinned_indices(ranked_count)
        estimates["data"] = _compute_total_log_likelihood(posterior, draw_indices)
        truths["data"] = _compute_total_log_likelihood(
            replace(posterior, draws=true_draws), np.arange(1)
        )
    else:
        truths["coefficient"] = convert_true_coefficients(data.truth, posterior)
    tables = {
        level: _compare_with_truth(estimates[level], truths[level], ranked_count, rng)
        for level in estimates
    }
    table = pd.concat(tables, names=["level", None]).reset_index("level")
    if table.empty:
        raise InputError("`model` and `truth` have no parameter in common.")
    effect_labels = [
        quantity.label
        for quantity in list_group_quantities(posterior.hierarchy)
        if quantity.kind in (QuantityKind.EFFECT, QuantityKind.CORRELATION)
    ]
    is_effect = (table["level"] == "coefficient") & table["parameter"].isin(effect_labels)
    return table.assign(**diagnostics, is_effect=is_effect)
