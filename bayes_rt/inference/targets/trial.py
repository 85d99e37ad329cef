"""The log likelihood of one task's trials, as a function of subject or item coefficients."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.hierarchy.programs import TracedValues
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.targets.accuracy import refine_for_sampling
from bayes_rt.inference.targets.base import (
    DISCARD_TOLERANCE_FACTOR,
    WARMUP_TOLERANCE_FACTOR,
    CrossedTarget,
    validate_coefficients,
)
from bayes_rt.inference.targets.hyperparameters import Hyperparameters
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.interfaces import UNIT_LIKELIHOOD
from bayes_rt.kernels.interpreter import Program
from bayes_rt.kernels.unit_likelihood import TrialData, evaluate_trial_unit
from bayes_rt.likelihood.base import Likelihood, LikelihoodFactory, Observations
from bayes_rt.likelihood.quadrature import Quadrature, as_quadrature
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

_FINITE_DIFFERENCE_STEP = 1e-5
"""For score vectors, on the link scale. It trades truncation error against rounding error."""
_MAX_BATCH_CELL_COUNT = 50_000
"""Of the cells whose values NumPy computes at once. It bounds the memory of a large design."""

# The indices of the factors.
_SUBJECTS = 0
_ITEMS = 1


@dataclass(frozen=True)
class _Factor:
    """The subjects or the items, as the units of a target."""

    pooling: Pooling
    hyperparameters: Hyperparameters
    cell_unit: Array
    """[cell]: the unit of each of the design's cells."""
    unit_cells: list[Array]
    """For each unit, the sorted cells that its trials use."""
    program: Program
    """From a unit's coefficients to the values of those cells."""
    column_count: int


def _split_by_unit(units: Array, unit_count: int) -> list[Array]:
    """Return for each unit the sorted indices at which it occurs in `units`."""
    stops = np.bincount(units, minlength=unit_count).cumsum()
    return np.split(np.argsort(units, kind="stable"), stops[:-1])


def _build_factors(problem: Problem, observed: Observations) -> list[_Factor]:
    """Return the subjects, and then any items."""
    hierarchy = problem.hierarchy
    matrices = problem.matrices
    values = TracedValues(hierarchy, matrices)
    used_cells = np.flatnonzero(np.bincount(observed.cell))
    factors: list[_Factor] = []
    for pooling, cell_unit in (
        (hierarchy, matrices.cells.subject),
        (hierarchy.items, matrices.item),
    ):
        if pooling is None or cell_unit is None:
            continue
        unit_indices = _split_by_unit(cell_unit[used_cells], pooling.subject_count)
        unit_cells = [used_cells[indices] for indices in unit_indices]
        factor = _Factor(
            pooling=pooling,
            hyperparameters=Hyperparameters(pooling),
            cell_unit=cell_unit,
            unit_cells=unit_cells,
            program=values.build_program(unit_cells, are_units_items=bool(factors)),
            column_count=values.column_count,
        )
        factors.append(factor)
    return factors


@dataclass(frozen=True)
class _Binding:
    """One factor's closure for one likelihood. It is bound once, for all copies of a target."""

    factor: _Factor
    likelihood: Likelihood

    def __reduce__(self) -> tuple[type[Self], tuple[_Factor, Likelihood]]:
        return type(self), (self.factor, self.likelihood)

    @cached_property
    def closure(self) -> Closure:
        cell_likelihood = self.likelihood.bind_units(self.factor.unit_cells)
        data = TrialData(self.factor.program, self.factor.column_count, cell_likelihood)
        return UNIT_LIKELIHOOD.bind(evaluate_trial_unit, data)


class TrialTarget(CrossedTarget):
    """A target that maps coefficients to each cell's parameter values, and evaluates the trials.

    A *unit* is a subject, or an item in the target that `for_items` returns. The coefficients of
    the crossed factor are fixed, initially at zero.

    Parameters
    ----------
    problem : Problem
        The model and its trials.
    likelihood_factory : LikelihoodFactory
        The exact density or a surrogate.
    observed : Observations, optional
        The trials to evaluate. Defaults to `problem.deduplicated`.
    """

    def __init__(
        self,
        problem: Problem,
        likelihood_factory: LikelihoodFactory,
        observed: Observations | None = None,
    ) -> None:
        self.problem = problem
        self.observed = problem.deduplicated if observed is None else observed
        self._factors = _build_factors(problem, self.observed)
        self._set_likelihood(likelihood_factory)
        self._set_factor(_SUBJECTS)
        items = problem.hierarchy.items
        shape = (items.subject_count, len(items.coefficients)) if items else (0, 0)
        self._crossed_coefficients = np.zeros(shape)

    def _set_likelihood(self, likelihood_factory: LikelihoodFactory) -> None:
        self.likelihood_factory = likelihood_factory
        self.likelihood = self.problem.window.apply(likelihood_factory, self.observed)
        self._bindings = [_Binding(factor, self.likelihood) for factor in self._factors]

    def _set_factor(self, index: int) -> None:
        self._factor_index = index
        self.pooling = self._factors[index].pooling
        self.hyperparameters = self._factors[index].hyperparameters

    def bind_closure(self) -> Closure:
        """Return the closure, which copies with other crossed coefficients share."""
        return self._bindings[self._factor_index].closure

    @property
    def crossed_coefficients(self) -> Array:
        """The item effects for subjects, or the subjects' coefficients for items."""
        return self._crossed_coefficients

    @property
    def trial_indices(self) -> list[Array]:
        """For each unit, the indices of its trials in `observed`."""
        cell_unit = self._factors[self._factor_index].cell_unit
        return _split_by_unit(cell_unit[self.observed.cell], self.pooling.subject_count)

    def with_likelihood(self, likelihood_factory: LikelihoodFactory) -> Self:
        """Return a copy with this density. A plain density keeps the current tail level."""
        if not isinstance(likelihood_factory, Quadrature):
            current = as_quadrature(self.likelihood_factory)
            likelihood_factory = replace(current, densities=(likelihood_factory,), density_level=0)
        target = copy(self)
        target._set_likelihood(likelihood_factory)
        return target

    def refine(self, draws: Draws, tolerance_factor: float = WARMUP_TOLERANCE_FACTOR) -> Self:
        """Raise the quadrature levels if their error shifts a posterior mean of `draws`."""
        # Quadrature has a separate limit for the final check, and does not scale by the factor.
        is_final = tolerance_factor == DISCARD_TOLERANCE_FACTOR
        current = as_quadrature(self.likelihood_factory)
        refined = refine_for_sampling(self.problem, self.observed, current, draws, is_final)
        return self if refined == current else self.with_likelihood(refined)

    def condition_on_items(self, item_effects: Array | None) -> Self:
        """Return a copy whose crossed factor has these coefficients, which are None without one."""
        target = copy(self)
        if item_effects is not None:
            crossed = self._factors[_ITEMS if self._factor_index == _SUBJECTS else _SUBJECTS]
            target._crossed_coefficients = validate_coefficients(crossed.pooling, item_effects)
        return target

    def for_items(self, coefficients: Array) -> Self:
        """Return the items' target given `coefficients` [subject, coefficient]."""
        target = copy(self)
        target._set_factor(_ITEMS)
        return target.condition_on_items(coefficients)

    def _compute_values(self, coefficients: Array) -> Array:
        """Return the values [..., cell, column] at `coefficients` [..., unit, coefficient]."""
        hierarchy = self.problem.hierarchy
        crossed = self._crossed_coefficients
        crossed = np.broadcast_to(crossed, coefficients.shape[:-2] + crossed.shape)
        if self._factor_index == _ITEMS:
            coefficients, crossed = crossed, coefficients
        item_effects = crossed if hierarchy.items else None
        with np.errstate(all="ignore"):
            return compute_cell_values(hierarchy, self.problem.matrices, coefficients, item_effects)

    def compute_score_vectors(self, coefficients: Array, directions: Array) -> Array:
        """Return the directional derivatives [direction, trial] of the trials' log likelihoods.

        Each is multiplied by the square root of the trial's weight, so that outer products are
        weighted. `directions` is [direction, coefficient], or [direction, unit, coefficient].
        """
        directions = directions.reshape(len(directions), -1, coefficients.shape[1])
        steps = _FINITE_DIFFERENCE_STEP * np.concatenate([0 * directions[:1], directions])
        batch_size = max(_MAX_BATCH_CELL_COUNT // len(self.problem.matrices.cells), 1)
        terms = np.array(
            [
                self.likelihood.evaluate_trials(np.ascontiguousarray(values))
                for start in range(0, len(steps), batch_size)
                for values in self._compute_values(coefficients + steps[start : start + batch_size])
            ]
        )
        derivatives = (terms[1:] - terms[0]) / _FINITE_DIFFERENCE_STEP
        return np.nan_to_num(derivatives, posinf=0, neginf=0) * np.sqrt(self.observed.weights)

    def fisher_information(self, coefficients: Array) -> Array:
        """Return each unit's empirical information: the summed outer products of its scores."""
        scores = self.compute_score_vectors(coefficients, np.eye(coefficients.shape[1]))
        return np.array(
            [scores[:, indices] @ scores[:, indices].T for indices in self.trial_indices]
        )
