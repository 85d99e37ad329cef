"""Posterior draws with their model and trials: the input of every check."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.inference.surrogate.model import Surrogate
from bayes_rt.inference.targets.accuracy import refine_for_scoring
from bayes_rt.likelihood.base import LikelihoodFactory
from bayes_rt.likelihood.quadrature import Quadrature, as_quadrature
from bayes_rt.specification.problem import Problem
from bayes_rt.trials.table import Trials
from bayes_rt.utils.typing import Array

_MAX_BATCH_ELEMENTS = 10_000_000
"""Bounds memory: an array of one batch takes at most 80 MB in double precision."""


class _ScoringLevels(NamedTuple):
    """The quadrature levels for LOO, and their error in nats."""

    density_level: int
    tail_level: int
    error: float


@dataclass(frozen=True)
class Posterior:
    """The `draws` of a `problem`, and the table of `trials` that it was built from."""

    trials: Trials
    problem: Problem
    draws: Draws

    @property
    def hierarchy(self) -> Hierarchy:
        """The coefficients and priors that the draws refer to."""
        return self.problem.hierarchy

    def _build_default_quadrature(self) -> Quadrature:
        """Return the surrogate that was trained for these draws, or else the exact density."""
        exact_density = self.problem.exact_density
        if exact_density and not self.draws.surrogate_arrays:
            return as_quadrature(exact_density)
        surrogate = Surrogate.from_arrays(self.problem, self.draws.surrogate_arrays)
        return as_quadrature(surrogate.build_likelihood)

    @cached_property
    def _scoring_levels(self) -> _ScoringLevels:
        """Not saved with a fit, so a loaded fit measures them again."""
        quadrature, error = refine_for_scoring(
            self.problem, self._build_default_quadrature(), self.draws
        )
        return _ScoringLevels(quadrature.density_level, quadrature.tail_level, error)

    @property
    def likelihood_factory(self) -> LikelihoodFactory:
        """The density at quadrature levels that are accurate enough for LOO at these draws."""
        return replace(
            self._build_default_quadrature(),
            density_level=self._scoring_levels.density_level,
            tail_level=self._scoring_levels.tail_level,
        )

    @property
    def likelihood_error(self) -> float:
        """The possible error of elpd in nats, from a surrogate likelihood and from quadrature."""
        return (self.draws.metadata.likelihood_error or 0.0) + self._scoring_levels.error

    @property
    def draw_count(self) -> int:
        """The number of draws in all chains together."""
        return int(np.prod(self.draws.coefficients.shape[:2]))

    def get_thinned_indices(self, count: int) -> Array:
        """Return `count` evenly spaced indices into the draws of all chains."""
        return np.linspace(0, self.draw_count, count, endpoint=False).astype(int)


def iterate_batches(item_count: int, elements_per_item: int) -> Iterator[slice]:
    """Return slices of `item_count` items, each small enough to process in memory."""
    batch_size = max(_MAX_BATCH_ELEMENTS // max(elements_per_item, 1), 1)
    return (slice(start, start + batch_size) for start in range(0, item_count, batch_size))
