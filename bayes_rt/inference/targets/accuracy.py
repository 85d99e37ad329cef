"""Check a likelihood's quadrature levels at the posterior, against finer levels.

An error e in the log likelihood shifts the posterior mean of a quantity q by cov(q, e), to first
order. Sampling needs that shift to be small. LOO needs e itself to be small.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.hierarchy.draws import Draws, flatten_chains
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.quadrature import MAX_TAIL_LEVEL, Quadrature
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

MAX_SHIFT = 0.1
"""The largest shift of any posterior mean that the final draws may have, in posterior SDs."""
_MAX_WARMUP_SHIFT = 0.08
"""The limit in warm-up, which is lower so that the final draws are seldom discarded."""
_CHECK_DRAW_COUNT = 64
"""The draws at which a sampler's likelihood is compared with the reference."""
_MIN_DRAW_COUNT = 32
"""With fewer warm-up draws, the estimated shift is mostly noise, so the limit is doubled."""
_DRAWS_PER_REGRESSOR = 3
"""With fewer draws for each coefficient, the error is not regressed on the coefficients."""
_VARIANCE_BLOCK_COUNT = 64
"""Variances are summed over this many blocks of draws, so that temporary arrays stay small."""
_SCORING_DRAW_COUNT = 8
"""The draws at which LOO's likelihood is compared with the reference."""
_MAX_SCORING_ERROR = 0.25
"""In nats, for the log likelihood of all trials. Differences in elpd under 4 are immaterial."""

_TAIL_LEVEL_GAP = 2
"""How many tail levels finer the reference is. The trapezoid rule converges fast, so 2 suffice."""


@dataclass(frozen=True)
class _TaskChecks:
    """The latest results of one task's checks: an entry of `FitMetadata.numerical_accuracy`."""

    problem: Problem
    results: dict[str, float] = field(default_factory=dict)


_active_checks: ContextVar[list[_TaskChecks] | None] = ContextVar("active_checks", default=None)
"""Where `record_check` writes while `sample_with_checks` runs.

Samplers copy and replace their targets, and return only draws, so no target can carry the results.
"""


def select_draws(draws: Draws, max_count: int) -> Array:
    """Return evenly spaced indices into the draws of all chains."""
    draw_count = len(flatten_chains(draws.coefficients))
    return np.linspace(0, draw_count, min(draw_count, max_count), endpoint=False).astype(int)


def iterate_cell_values(problem: Problem, draws: Draws, indices: Array) -> Iterator[Array]:
    """Yield the parameter values [cell, value] of the draws at `indices`."""
    for draw in map(draws.select, indices):
        yield compute_cell_values(
            problem.hierarchy, problem.matrices, draw.coefficients, draw.item_effects
        )


def _compute_difference(actual: Array, reference: Array) -> Array:
    """Return the difference, which is 0 where both are -inf."""
    return np.subtract(actual, reference, out=np.zeros(actual.shape), where=actual != reference)


def estimate_shift(draws: Draws, indices: Array, errors: Array) -> float:
    """Return the largest shift of a posterior mean in SDs, given `errors` [index, subject].

    The part of each subject's error that is linear in its coefficients is extended to all draws.
    That control variate keeps Monte Carlo noise from inflating the maximum over many quantities.
    """
    if not np.isfinite(errors).all():
        return np.inf
    coefficients = flatten_chains(draws.coefficients)
    residual = (errors - errors.mean(axis=0)).sum(axis=1)
    linear = np.zeros(len(coefficients))
    if len(indices) >= _DRAWS_PER_REGRESSOR * coefficients.shape[-1]:
        selected = coefficients[indices]
        centre = selected.mean(axis=0)
        inverse = np.linalg.pinv((selected - centre).swapaxes(0, 1), rtol=1e-8)
        gradient = np.matvec(inverse, (errors - errors.mean(axis=0)).T).ravel()
        linear = coefficients.reshape(len(coefficients), -1) @ gradient - centre.ravel() @ gradient
        residual -= linear[indices]
    # A quantity's covariance with the error is a weighted sum of its draws, which needs no copy.
    weights = linear / len(linear) + np.bincount(indices, residual, len(linear)) / len(indices)
    weights -= weights.mean()
    shift = 0.0
    for array in vars(draws).values():
        if isinstance(array, np.ndarray) and array.size:
            quantities = array.reshape(len(coefficients), -1)
            mean = quantities.mean(axis=0)
            variance = sum(
                ((block - mean) ** 2).sum(axis=0)
                for block in np.array_split(quantities, _VARIANCE_BLOCK_COUNT)
            )
            sd = np.sqrt(variance / len(quantities)).clip(1e-9)
            shift = max(shift, float(np.abs(weights @ quantities / sd).max()))
    return shift


def _build_reference(quadrature: Quadrature, has_tails: bool) -> Quadrature:
    """Return the levels to check `quadrature` against. An unused rule keeps its level.

    The finest density is slow, so it checks only the second finest, which checks all the others.
    """
    finest_level = len(quadrature.densities) - 1
    density_level = max(finest_level - 1, quadrature.density_level + 1)
    return replace(
        quadrature,
        density_level=min(density_level, finest_level),
        tail_level=min(quadrature.tail_level + _TAIL_LEVEL_GAP * has_tails, MAX_TAIL_LEVEL),
    )


def _refine_until(
    quadrature: Quadrature,
    has_tails: bool,
    evaluate_likelihood: Callable[[Quadrature], Array],
    summarise_errors: Callable[[Array], float],
    tolerance: float,
) -> tuple[Quadrature, float]:
    """Raise the level of the rule with the largest error until the error is within `tolerance`.

    Return the levels and their error. The finest levels serve only as the reference, because
    their own error cannot be measured.
    """

    @cache
    def evaluate_levels(density_level: int, tail_level: int) -> Array:
        return evaluate_likelihood(Quadrature(quadrature.densities, density_level, tail_level))

    def measure_error(density_level: int, tail_level: int) -> float:
        expected = evaluate_levels(reference.density_level, reference.tail_level)
        actual = evaluate_levels(density_level, tail_level)
        return summarise_errors(_compute_difference(actual, expected))

    while True:
        reference = _build_reference(quadrature, has_tails)
        density_level = quadrature.density_level
        tail_level = quadrature.tail_level
        error = measure_error(density_level, tail_level)
        if error <= tolerance:
            return quadrature, error
        density_error = measure_error(density_level, reference.tail_level)
        if density_error > measure_error(reference.density_level, tail_level):
            if density_level + 2 >= len(quadrature.densities):
                return quadrature, error
            quadrature = replace(quadrature, density_level=density_level + 1)
        else:
            if tail_level + 1 >= reference.tail_level:
                return quadrature, error
            quadrature = replace(quadrature, tail_level=tail_level + 1)


def refine_for_sampling(
    problem: Problem, observed: Observations, quadrature: Quadrature, draws: Draws, is_final: bool
) -> Quadrature:
    """Return the coarsest levels, from `quadrature` up, that leave the means of `draws` intact.

    `is_final` is true for the draws that a sampler is about to return, and false in warm-up.
    """
    has_tails = problem.window.needs_tails(problem.observed)
    if _build_reference(quadrature, has_tails) == quadrature:
        return quadrature
    indices = select_draws(draws, _CHECK_DRAW_COUNT)
    subject = problem.matrices.cells.subject

    def evaluate_subjects(candidate: Quadrature) -> Array:
        likelihood = problem.window.apply(candidate, observed)
        return np.array(
            [
                np.bincount(subject, likelihood.evaluate_cells(values, with_gradient=False)[0])
                for values in iterate_cell_values(problem, draws, indices)
            ]
        )

    if is_final:
        tolerance = MAX_SHIFT
    elif len(indices) < _MIN_DRAW_COUNT:
        tolerance = 2 * _MAX_WARMUP_SHIFT
    else:
        tolerance = _MAX_WARMUP_SHIFT
    refined, shift = _refine_until(
        quadrature, has_tails, evaluate_subjects, partial(estimate_shift, draws, indices), tolerance
    )
    levels = {}
    if len(refined.densities) > 1:
        levels["density_level"] = refined.density_level
    if has_tails:
        levels["tail_level"] = refined.tail_level
    record_check(problem, quadrature_shift=shift, **levels)
    return refined


def refine_for_scoring(
    problem: Problem, quadrature: Quadrature, draws: Draws
) -> tuple[Quadrature, float]:
    """Return the coarsest levels that are accurate enough for LOO, and their error in nats."""
    has_tails = problem.window.needs_tails(problem.observed)
    tail_level = 0 if has_tails else quadrature.tail_level
    quadrature = replace(quadrature, density_level=0, tail_level=tail_level)
    if _build_reference(quadrature, has_tails) == quadrature:
        return quadrature, 0.0
    indices = select_draws(draws, _SCORING_DRAW_COUNT)

    def evaluate_trials(candidate: Quadrature) -> Array:
        likelihood = problem.window.apply(candidate, problem.deduplicated)
        cell_values = iterate_cell_values(problem, draws, indices)
        return np.array([likelihood.evaluate_trials(values) for values in cell_values])

    def summarise_errors(errors: Array) -> float:
        # Errors that cancel in the total still count, by their Euclidean norm.
        return float(np.maximum(np.abs(errors.sum(axis=1)), np.linalg.norm(errors, axis=1)).mean())

    return _refine_until(
        quadrature, has_tails, evaluate_trials, summarise_errors, _MAX_SCORING_ERROR
    )


def record_check(problem: Problem, **results: float) -> None:
    """Store `results` for the enclosing `sample_with_checks`, if there is one.

    Later results overwrite earlier ones, since a sampler's last check is of the draws it returns.
    """
    checks = _active_checks.get()
    if checks is None:
        return
    task = next((task for task in checks if task.problem is problem), None)
    if task is None:
        task = _TaskChecks(problem)
        checks.append(task)
    task.results.update(results)


def sample_with_checks[*Arguments](
    sample: Callable[[*Arguments], Draws], *arguments: *Arguments
) -> Draws:
    """Call a sampler, and add its last checks to the metadata, with one entry for each task."""
    checks: list[_TaskChecks] = []
    with _active_checks.set(checks):
        draws = sample(*arguments)
    if not checks:
        return draws
    metadata = FitMetadata(numerical_accuracy=[task.results for task in checks])
    shift = max(task.results.get("quadrature_shift", 0.0) for task in checks)
    if shift > MAX_SHIFT:
        message = (
            f"At its finest level, the likelihood's quadrature still shifts a posterior mean by "
            f"{shift:.2f} SD, above {MAX_SHIFT}. With many responses, use method='smc' or switch "
            "the variability over trials off. With rt_limits, widen them."
        )
        metadata = replace(metadata, errors=(message,))
    return replace(draws, metadata=draws.metadata.merge(metadata))
