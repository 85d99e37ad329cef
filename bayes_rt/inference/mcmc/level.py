"""The values and draws of one level, the subjects or the items, and their compiled counterparts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_rt.hierarchy.draws import flatten_chains
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.population import Population
from bayes_rt.kernels.diagnostics import compute_diagnostics
from bayes_rt.kernels.mcmc.level import COUNTER_COLUMN_COUNT, Level, Point
from bayes_rt.kernels.mcmc.streams import STREAM_WORD_COUNT
from bayes_rt.utils.typing import Array

# Shrinks the group's estimated correlations toward zero, as if by this many independent draws.
_SHRINKAGE_DRAW_COUNT = 10
# Keeps that covariance positive definite where an entry has not moved.
_MIN_VARIANCE = 1e-10


class LevelValues(NamedTuple):
    """One level's variables. A state has the leading axis [chain], and a trace [chain, draw]."""

    coefficients: Array
    """[..., unit, coefficient], on the link scale."""
    group: Array
    """[..., entry]: the vector that `Hyperparameters` defines."""


def allocate_level(target: Target, team: Array, coefficients: Array, crossed: Array) -> Level:
    """Allocate one chain's arrays, around its `coefficients` and those of the other level.

    `load_level` must fill them before a transition runs.
    """
    hyperparameters = target.hyperparameters
    pooling = target.pooling
    unit_count = len(coefficients)
    prior_group = hyperparameters.pack(pooling.prior_mean, pooling.sd_prior_scale)

    def allocate_point(point_coefficients: Array) -> Point:
        population = hyperparameters.get_population(prior_group).to_arrays()
        return Point(
            point_coefficients, prior_group.copy(), population, np.zeros(unit_count), crossed
        )

    return Level(
        likelihood=target.closure,
        layout=hyperparameters.layout,
        current=allocate_point(coefficients),
        proposal=allocate_point(np.zeros_like(coefficients)),
        crossed_precision=np.zeros((0, 0)),
        gradient=np.zeros_like(coefficients),
        log_ratios=np.zeros(unit_count),
        counters=np.zeros((unit_count, COUNTER_COLUMN_COUNT), np.int64),
        streams=np.zeros((unit_count + 1, STREAM_WORD_COUNT), np.uint64),
        team=team,
    )


def load_level(
    level: Level,
    coefficients: Array,
    group: Array,
    population: Population,
    rng: np.random.Generator,
) -> None:
    """Set a chain's values and seed its streams. Its log likelihood is then out of date."""
    level.current.coefficients[:] = coefficients
    level.current.group[:] = group
    for point in (level.current, level.proposal):
        for destination, source in zip(point.population, population.to_arrays(), strict=True):
            destination[:] = source
    level.counters[:] = 0
    level.streams[:, 0] = rng.integers(2**64, size=len(level.streams), dtype=np.uint64)


def estimate_autocorrelation_times(draws: Array) -> Array:
    """Return the draws per effective draw of [chain, draw, ...], for the worse of bulk and tail."""
    chain_count, draw_count, *shape = draws.shape
    diagnostics = compute_diagnostics(draws.reshape(chain_count, draw_count, -1))
    times = chain_count * draw_count / np.fmin(diagnostics.ess_bulk, diagnostics.ess_tail)
    return np.nan_to_num(times, nan=1.0).reshape(shape)


@dataclass(frozen=True)
class Window:
    """All chains' recent draws of one level, which the transitions adapt to."""

    target: Target
    """The level's likelihood, given the median of any other level."""
    trace: LevelValues

    @cached_property
    def median(self) -> LevelValues:
        """The elementwise median of the second half of the draws."""
        start = self.trace.group.shape[1] // 2
        return LevelValues(*(np.median(field[:, start:], axis=(0, 1)) for field in self.trace))

    @cached_property
    def population(self) -> Population:
        """The population at `median`."""
        return self.target.hyperparameters.get_population(self.median.group)

    @cached_property
    def group_covariance(self) -> Array:
        """[entry, entry]."""
        groups = flatten_chains(self.trace.group)
        deviations = groups - groups.mean(axis=0)
        covariance = deviations.T @ deviations / len(groups)
        weight = len(groups) / (len(groups) + _SHRINKAGE_DRAW_COUNT)
        return weight * covariance + np.diag((1 - weight) * np.diag(covariance) + _MIN_VARIANCE)

    @cached_property
    def unit_times(self) -> Array:
        """The autocorrelation times [unit, coefficient], in sweeps."""
        return estimate_autocorrelation_times(self.trace.coefficients)

    @cached_property
    def group_times(self) -> Array:
        """The autocorrelation times [entry], in sweeps."""
        return estimate_autocorrelation_times(self.trace.group)

    def thin_coefficients(self, max_draw_count: int) -> Array:
        """Return at most so many evenly spaced draws [draw, unit, coefficient], from all chains."""
        chain_count, draw_count = self.trace.group.shape[:2]
        total_count = chain_count * draw_count
        indices = np.linspace(0, total_count - 1, min(max_draw_count, total_count)).astype(int)
        return self.trace.coefficients[np.divmod(indices, draw_count)]
