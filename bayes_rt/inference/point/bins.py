"""Trials binned at their RT quantiles, and a model's cumulative probabilities at those edges.

Cumulative probabilities are [cell, response, bin]: the probability of the response with an RT up to
the bin's upper edge. The last bin has no upper edge, so its entry is the response's probability.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from bayes_rt.kernels.observation import T0_RANGE
from bayes_rt.likelihood.analytic import get_unit_gauss_legendre_rule
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.lapses import MAX_ANTICIPATION_RT
from bayes_rt.likelihood.tails import get_onset
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.quantiles import (
    MIN_TRIALS_TO_BIN,
    QUANTILE_PROBABILITIES,
    compute_grouped_quantiles,
)
from bayes_rt.utils.typing import Array

_BIN_PROPORTIONS = np.diff(QUANTILE_PROBABILITIES, prepend=0, append=1)
"""The proportion of a response's trials in each bin."""
_MIN_BIN_PROBABILITY = 1e-7
"""Keeps the fit statistics finite where the model excludes a bin."""
_PSEUDOCOUNT = 0.25
"""Added to each bin's simulated count, so that no bin is empty."""

_NODES_PER_PANEL = 6
"""Gauss-Legendre nodes. The cost of an evaluation is proportional to their number."""
_MAX_RT = 1000.0
"""In seconds: the upper limit of integration if the observation window has none."""
_EARLY_EDGE_FACTORS = [0, 0.2, 0.4, 0.6, 0.75, 0.85, 0.93]
"""Panel edges in the first bin, as multiples of the first quantile."""
_LATE_EDGE_FACTORS = [1.2, 1.5, 2, 3, 6, 20, 100, 1000]
"""Panel edges in the last bin, as multiples of the last quantile."""
_KINK_DELAYS = np.append(0, 1e-4 * 4.0 ** np.arange(7))
"""Panel edges in seconds after a kink. The density may vary there on any of these time scales."""


@dataclass(frozen=True)
class Bins:
    """The counts and RT quantiles that `qmle` and `chi2` fit."""

    counts: Array
    """[cell, response]."""
    quantiles: Array
    """[cell, response, quantile]. NaN for a response with too few trials, which is one bin."""

    @classmethod
    def from_observations(cls, observed: Observations, cell_count: int) -> Bins:
        """Count the trials of each cell and response, and compute their quantiles."""
        group = observed.cell * observed.response_count + observed.response
        group_count = cell_count * observed.response_count
        counts = np.bincount(group, minlength=group_count)
        quantiles = compute_grouped_quantiles(observed.rt, group, group_count, MIN_TRIALS_TO_BIN)
        shape = (cell_count, observed.response_count)
        return cls(counts.reshape(shape), quantiles.reshape(*shape, -1))

    def take(self, cells: Array) -> Bins:
        """Return the bins of `cells`, given as indices or as a mask."""
        return Bins(self.counts[cells], self.quantiles[cells])

    def average_by_condition(self, condition: Array) -> Bins:
        """Sum the counts and average (vincentise) the quantiles within each `condition` [cell]."""
        parts = [self.take(condition == index) for index in range(condition.max() + 1)]
        with warnings.catch_warnings():
            # A response for which no subject has quantiles averages to NaN, as intended.
            warnings.simplefilter("ignore", RuntimeWarning)
            quantiles = np.array([np.nanmean(part.quantiles, axis=0) for part in parts])
        return Bins(np.array([part.counts.sum(axis=0) for part in parts]), quantiles)

    @property
    def _has_quantiles(self) -> Array:
        """[cell, response, 1]."""
        return np.isfinite(self.quantiles[..., :1])

    @property
    def _is_used(self) -> Array:
        """[cell, response, bin]. A response without quantiles uses only its first bin."""
        return self._has_quantiles | (np.arange(len(_BIN_PROPORTIONS)) == 0)

    @property
    def observed_counts(self) -> Array:
        """The number of trials in each used bin, as a flat array."""
        proportions = np.where(self._has_quantiles, _BIN_PROPORTIONS, 1)
        return (self.counts[..., None] * proportions)[self._is_used]

    @property
    def cell_totals(self) -> Array:
        """The number of trials in each used bin's cell, in the order of `observed_counts`."""
        is_used = self._is_used
        return np.broadcast_to(self.counts.sum(axis=1)[:, None, None], is_used.shape)[is_used]

    def compute_expected_counts(self, cumulative: Array) -> Array:
        """Return the counts that `cumulative` probabilities predict, like `observed_counts`.

        They are conditional on a response within the observation window.
        """
        cell_probability = cumulative[..., -1].sum(axis=1)
        probabilities = np.diff(cumulative, prepend=0) / cell_probability[:, None, None]
        return self.cell_totals * probabilities[self._is_used].clip(_MIN_BIN_PROBABILITY)


class QuadratureCdf:
    """The cumulative probabilities of `bins`, by Gauss-Legendre quadrature of the exact density.

    Some panel edges are fixed by the observed quantiles. The others follow the density's kinks, at
    the shortest and the longest non-decision time, where fixed panels would miss a sharp rise.
    """

    def __init__(self, problem: Problem, bins: Bins) -> None:
        assert problem.exact_density is not None
        self._likelihood_factory = problem.exact_density
        self._has_t0_range = "t0_range" in problem.active_parameters
        self._rt_limits = (problem.window.lower_limit, min(problem.window.upper_limit, _MAX_RT))
        quantiles = np.nan_to_num(bins.quantiles, nan=np.inf)
        self._bin_edges = np.pad(quantiles, ((0, 0), (0, 0), (0, 1)), constant_values=np.inf)

        # A response without quantiles takes its panels from the typical ones.
        typical_quantiles = np.nanmedian(bins.quantiles, axis=(0, 1))
        inner = np.where(np.isfinite(quantiles), quantiles, typical_quantiles)
        early = inner[..., :1] * _EARLY_EDGE_FACTORS
        early[..., 1] = early[..., 1].clip(max=MAX_ANTICIPATION_RT)
        late = inner[..., -1:] * _LATE_EDGE_FACTORS
        self._fixed_edges = np.concatenate([early, inner, late], axis=-1)

    def _build_panel_edges(self, values: Array) -> Array:
        """Return the sorted edges [cell, response, edge], within the observation window."""
        onset = get_onset(values)
        kinks = [onset, onset + values[:, T0_RANGE]] if self._has_t0_range else [onset]
        kink_edges = np.hstack([kink[:, None] + _KINK_DELAYS for kink in kinks])
        response_count = self._fixed_edges.shape[1]
        kink_edges = kink_edges[:, None].repeat(response_count, axis=1)
        edges = np.concatenate([self._fixed_edges, kink_edges], axis=-1)
        return np.sort(edges, axis=-1).clip(*self._rt_limits)

    def __call__(self, values: Array) -> Array:
        """Return the cumulative probabilities [cell, response, bin] at `values` [cell, value]."""
        edges = self._build_panel_edges(values)
        widths = np.diff(edges)
        unit_nodes, unit_weights = get_unit_gauss_legendre_rule(_NODES_PER_PANEL)
        rt = edges[..., :-1, None] + widths[..., None] * unit_nodes  # [cell, response, panel, node]
        cell, response = np.indices(rt.shape)[:2]
        nodes = Observations(cell.ravel(), response.ravel(), rt.ravel(), rt.shape[1])
        density = np.exp(self._likelihood_factory(nodes).evaluate_trials(values)).reshape(rt.shape)
        panel_probabilities = widths * (density @ unit_weights)
        is_below = edges[..., None, 1:] <= self._bin_edges[..., None]  # [..., bin, panel]
        return np.matvec(is_below, panel_probabilities)


class SimulatedCdf:
    """The cumulative probabilities of `bins`, from `trials_per_cell` simulated trials.

    Every call uses the same `seed`. These common random numbers make the result nearly smooth.
    """

    def __init__(self, problem: Problem, bins: Bins, seed: int, trials_per_cell: int) -> None:
        self._problem = problem
        self._seed = seed
        self._trials_per_cell = trials_per_cell
        self._edges = np.nan_to_num(bins.quantiles, nan=np.inf)

    def __call__(self, values: Array) -> Array:
        """Return the cumulative probabilities [cell, response, bin] at `values` [cell, value]."""
        cell_count, response_count, edge_count = self._edges.shape
        bin_count = edge_count + 1
        rows = values.repeat(self._trials_per_cell, axis=0)
        rt, response = self._problem.family.simulate_observed_rows(
            rows, response_count, self._problem.window, np.random.default_rng(self._seed)
        )
        group = np.arange(cell_count).repeat(self._trials_per_cell) * response_count + response
        bin_index = (rt[:, None] > self._edges.reshape(-1, edge_count)[group]).sum(axis=1)
        flat_index = (group * bin_count + bin_index)[response >= 0]
        counts = np.bincount(flat_index, minlength=cell_count * response_count * bin_count)
        smoothed_counts = counts.reshape(cell_count, response_count, bin_count) + _PSEUDOCOUNT
        return smoothed_counts.cumsum(axis=-1) / self._trials_per_cell
