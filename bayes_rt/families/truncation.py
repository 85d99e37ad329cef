"""Simulate trials as they are observed: truncated to `rt_limits`, and censored at a deadline.

Truncation starts with rejection sampling. Where the limits hold too little probability for that,
the remaining trials are drawn from the density on a grid or, without one, from a pool of
simulations.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_rt.families.interface import UNFINISHED, FamilyInterface
from bayes_rt.families.packing import find_active_parameters
from bayes_rt.kernels.observation import LAPSE
from bayes_rt.likelihood.base import LikelihoodFactory, Observations
from bayes_rt.likelihood.censoring import ObservationWindow
from bayes_rt.likelihood.lapses import compute_lapse_density, compute_lapse_mass
from bayes_rt.utils.typing import Array

# Rounds of rejection sampling. This bounds the time spent on a few improbable rows.
_MAX_REJECTION_ROUNDS = 200
# Below this acceptance rate, most proposals are wasted, and rejection sampling stops early.
_MIN_ACCEPTANCE_RATE = 0.01
# Proposals per estimate of the acceptance rate. Fewer would stop sooner, on a noisier estimate.
_ACCEPTANCE_SAMPLE_SIZE = 2000
# Bin edges in each of the RT grid's three spacings. More are slower and follow the density better.
_GRID_SIZE = 150
# Simulated decisions per distinct row of values. A larger pool reaches further into a tail.
_POOL_SIZE_PER_ROW = 4000
# Simulated decisions for all rows together. This bounds the time when rows are many.
_TOTAL_POOL_SIZE = 100_000
# Overrides both limits above, so that many trials do not resample the same few decisions.
_MIN_POOL_SIZE_PER_TRIAL = 20


def simulate_observed_rows(
    family: FamilyInterface,
    packed: Array,
    response_count: int,
    window: ObservationWindow,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Simulate an RT and a response per row of `packed`, truncated and censored by `window`.

    A trial that misses the deadline or never ends has a NaN RT and the response `UNFINISHED`. So
    has, with a warning, a trial whose values give no measurable probability to the RT limits.
    """
    if window.is_truncated:
        rt, response = _TruncatedSampler(family, response_count, window, rng).draw(packed)
    else:
        rt, response = family.simulate_rows(packed, response_count, rng)
    is_missed = (rt > window.deadline) | (response == UNFINISHED)
    return np.where(is_missed, np.nan, rt), np.where(is_missed, UNFINISHED, response)


@dataclass(frozen=True)
class _TruncatedSampler:
    """Draws RTs and responses conditional on `window.contains(rt)`."""

    family: FamilyInterface
    response_count: int
    window: ObservationWindow
    rng: np.random.Generator

    def draw(self, packed: Array) -> tuple[Array, Array]:
        """Return an RT and a response for each row of `packed`."""
        rt, response, pending = self._draw_by_rejection(packed)
        if not len(pending):
            return rt, response

        rows, row_indices, trial_counts = np.unique(
            packed[pending], axis=0, return_inverse=True, return_counts=True
        )
        sorted_pending = pending[np.argsort(row_indices, kind="stable")]
        trials_by_row = np.split(sorted_pending, trial_counts.cumsum()[:-1])
        active = find_active_parameters(self.family, rows, self.response_count)
        likelihood_factory = self.family.get_likelihood_factory(self.response_count, active)
        base_pool_size = min(_POOL_SIZE_PER_ROW, _TOTAL_POOL_SIZE // len(rows))
        for row, trial_indices in zip(rows, trials_by_row, strict=True):
            trial_count = len(trial_indices)
            if likelihood_factory is not None:
                draws = self._draw_from_density(likelihood_factory, row, trial_count)
            else:
                pool_size = max(base_pool_size, _MIN_POOL_SIZE_PER_TRIAL * trial_count)
                draws = self._draw_from_pool(row, trial_count, pool_size)
            if draws is None:
                self._warn_of_zero_probability()
            rt[trial_indices], response[trial_indices] = draws or (np.inf, UNFINISHED)
        return rt, response

    def _simulate_rows(self, packed: Array) -> tuple[Array, Array]:
        return self.family.simulate_rows(packed, self.response_count, self.rng)

    def _draw_by_rejection(self, packed: Array) -> tuple[Array, Array, Array]:
        """Return RTs, responses, and the indices of the trials that remain outside the window."""
        rt, response = self._simulate_rows(packed)
        pending = np.flatnonzero(~self.window.contains(rt))
        proposal_count = 0
        accepted_count = 0
        for _ in range(_MAX_REJECTION_ROUNDS):
            if not len(pending):
                break
            rt[pending], response[pending] = self._simulate_rows(packed[pending])
            is_accepted = self.window.contains(rt[pending])
            pending = pending[~is_accepted]
            proposal_count += len(is_accepted)
            accepted_count += is_accepted.sum()
            if proposal_count >= _ACCEPTANCE_SAMPLE_SIZE:
                if accepted_count < _MIN_ACCEPTANCE_RATE * proposal_count:
                    break
                proposal_count = 0
                accepted_count = 0
        return rt, response, pending

    @cached_property
    def _bin_edges(self) -> Array:
        """RT bin edges that are densest next to the limits, and include each limit."""
        window = self.window
        offsets = np.geomspace(1e-5, 1e3, _GRID_SIZE)
        grids = [
            np.array([window.lower_limit, window.deadline]),
            window.lower_limit + offsets,
            window.upper_limit - offsets,
        ]
        if np.isfinite(window.upper_limit):
            grids.append(np.linspace(window.lower_limit, window.upper_limit, _GRID_SIZE))
        edges = np.unique(np.concatenate(grids))
        return edges[np.isfinite(edges) & (edges >= window.lower_limit)]

    @cached_property
    def _bin_midpoints(self) -> Array:
        """The midpoints of the RT bins, as [response, bin]."""
        midpoints = (self._bin_edges[:-1] + self._bin_edges[1:]) / 2
        return np.tile(midpoints, (self.response_count, 1))

    def _draw_from_bins(self, density: Array, trial_count: int) -> tuple[Array, Array]:
        """Draw from an unnormalised, piecewise constant `density` [response, bin]."""
        widths = np.diff(self._bin_edges)
        mass = (density * widths).ravel()
        flat_indices = self.rng.choice(len(mass), trial_count, p=mass / mass.sum())
        response, bin_indices = np.divmod(flat_indices, len(widths))
        rt = self._bin_edges[bin_indices] + widths[bin_indices] * self.rng.random(trial_count)
        return rt, response

    def _draw_from_density(
        self, likelihood_factory: LikelihoodFactory, row: Array, trial_count: int
    ) -> tuple[Array, Array] | None:
        """Draw from the density at the bins' midpoints. Return None if it is zero at all."""
        midpoints = self._bin_midpoints
        is_inside = self.window.contains(midpoints)
        response = np.nonzero(is_inside)[0]
        grid_trials = Observations(
            cell=np.zeros_like(response),
            response=response,
            rt=midpoints[is_inside],
            response_count=self.response_count,
        )
        log_density = np.full(midpoints.shape, -np.inf)
        log_density[is_inside] = likelihood_factory(grid_trials).evaluate_trials(row[None])
        log_max = log_density.max()
        if not np.isfinite(log_max):
            return None
        return self._draw_from_bins(np.exp(log_density - log_max), trial_count)

    def _draw_from_pool(
        self, row: Array, trial_count: int, pool_size: int
    ) -> tuple[Array, Array] | None:
        """Mix resampled decisions with lapses, each weighted by its probability in the window.

        Return None if both probabilities are zero.
        """
        window = self.window
        pool = np.tile(row, (pool_size, 1))
        pool[:, LAPSE] = 0
        pool_rt, pool_response = self._simulate_rows(pool)
        accepted_indices = self.rng.permutation(np.flatnonzero(window.contains(pool_rt)))

        decision_probability = (1 - row[LAPSE]) * len(accepted_indices) / pool_size
        latest_rt = min(window.upper_limit, window.deadline)
        observed_lapse_mass = compute_lapse_mass(window.lower_limit, latest_rt)
        censored_lapse_mass = compute_lapse_mass(window.deadline, np.inf)
        lapse_probability = row[LAPSE] * (observed_lapse_mass + censored_lapse_mass)
        total_probability = decision_probability + lapse_probability
        if not total_probability > 0:
            return None

        midpoints = self._bin_midpoints
        lapse_density = compute_lapse_density(midpoints) * window.contains(midpoints)
        rt, response = self._draw_from_bins(lapse_density, trial_count)
        is_decision = self.rng.random(trial_count) < decision_probability / total_probability
        selected_indices = np.resize(accepted_indices, is_decision.sum())
        rt[is_decision] = pool_rt[selected_indices]
        response[is_decision] = pool_response[selected_indices]
        return rt, response

    def _warn_of_zero_probability(self) -> None:
        warnings.warn(
            f"At some parameter values, {self.family.name} has no measurable probability within "
            f"rt_limits=({self.window.lower_limit:g}, {self.window.upper_limit:g}). Those "
            "simulated trials have a missing RT and response. Switch 'lapse' on, or narrow the "
            "priors.",
            stacklevel=2,
        )
