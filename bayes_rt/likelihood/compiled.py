"""Base classes of the likelihoods that consist of closures."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.kernels.trial_likelihood import LOG_GRADIENT, NO_GRADIENT, call_trial_likelihood
from bayes_rt.likelihood.base import Likelihood, LikelihoodFactory, Observations
from bayes_rt.likelihood.units import UnitTrials, bind_weighted_sum, split_trials
from bayes_rt.utils.typing import Array


class ClosureOwner:
    """A base class that omits closures from pickles. Each must be a `cached_property`."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, Closure)}


def require_values(values: Array) -> Array:
    """Return `values` as writable, C-contiguous floats, the type that kernels are compiled for."""
    return np.require(values, float, ["C", "W"])


class TrialLikelihood(ClosureOwner, ABC):
    """The `Likelihood` of trials that all have a response, from a `TRIAL_LIKELIHOOD`."""

    def __init__(self, observed: Observations) -> None:
        self.observed = observed

    @abstractmethod
    def bind_trials(self, trials: UnitTrials) -> Closure:
        """Return the closure of `TRIAL_LIKELIHOOD` for `trials`, a split of `observed`."""

    def bind_survival(self) -> Closure | None:
        """Return the survival function as a closure of `INTEGRAL`, if it has a closed form."""
        return None

    def bind_units(self, unit_cells: Sequence[Array]) -> Closure:
        """Return the closure of `CELL_LIKELIHOOD`. See `Likelihood`."""
        trials = split_trials(self.observed, unit_cells)
        return bind_weighted_sum(self.bind_trials(trials), trials, self.observed.weights)

    @cached_property
    def _all_trials(self) -> Closure:
        """The closure of `TRIAL_LIKELIHOOD` with a single unit, which has every cell."""
        cells = np.arange(self.observed.cell.max(initial=0) + 1)
        return self.bind_trials(split_trials(self.observed, [cells]))

    @cached_property
    def _weights(self) -> Array:
        return self.observed.sort_and_pad(self.observed.weights)

    def _evaluate_sorted(self, values: Array, weights: Array, mode: int) -> tuple[Array, Array]:
        """Return the sorted log likelihood [trial] and the gradient [cell, column]."""
        closure = self._all_trials
        out = np.empty(len(weights))
        gradient = np.empty(values.shape)
        call_trial_likelihood(closure.handle, require_values(values), weights, out, gradient, mode)
        return out[:-WIDTH], gradient

    def evaluate_cells(self, values: Array, with_gradient: bool = True) -> tuple[Array, Array]:
        """Return the log likelihood [cell] and its gradient [cell, column]. See `Likelihood`."""
        mode = LOG_GRADIENT if with_gradient else NO_GRADIENT
        log_likelihood, gradient = self._evaluate_sorted(values, self._weights, mode)
        log_likelihood *= self._weights[:-WIDTH]
        group_cells, _, group_starts, _ = self.observed.groups.T
        group_sums = np.add.reduceat(log_likelihood, group_starts)
        return np.bincount(group_cells, group_sums, len(values)), gradient

    def evaluate_trials(self, values: Array) -> Array:
        """Return the unweighted log likelihood [trial], in the order of the observations."""
        log_likelihood, _ = self._evaluate_sorted(values, self._weights, NO_GRADIENT)
        return log_likelihood[self.observed.inverse_order]

    def compute_gradient(self, values: Array, weights: Array) -> Array:
        """Return the gradient [cell, column] of `weights @ evaluate_trials(values)`."""
        sorted_weights = self.observed.sort_and_pad(weights)
        _, gradient = self._evaluate_sorted(values, sorted_weights, LOG_GRADIENT)
        return gradient


class MappedLikelihood(ABC):
    """A likelihood that maps each cell's values to those of an inner likelihood.

    Censoring and truncation are applied to the inner one, so that a costly map runs only once.

    Attributes
    ----------
    inner_factory : LikelihoodFactory
    """

    inner_factory: LikelihoodFactory

    @abstractmethod
    def map_values(self, values: Array) -> Array:
        """Return the inner likelihood's values [cell, inner column] for `values` [cell, column]."""

    @abstractmethod
    def with_inner(self, inner_factory: LikelihoodFactory, observed: Observations) -> Likelihood:
        """Return the likelihood of `observed`, with the same map and another inner likelihood."""
