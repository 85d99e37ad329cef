"""Transitions of each unit given the group."""

import math

import numpy as np

from bayes_rt.inference.approximation.build import Approximation
from bayes_rt.inference.approximation.modes import Modes, find_modes
from bayes_rt.inference.mcmc.level import Window
from bayes_rt.inference.mcmc.transitions.base import (
    TARGET_AUTOCORRELATION_TIME,
    Transition,
    bind_transport,
)
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.mcmc.level import Level
from bayes_rt.kernels.mcmc.team import TASK
from bayes_rt.kernels.mcmc.transitions import mode_jump, nuts, profile_jump
from bayes_rt.utils.typing import Array

# Half a period of the standard normal's dynamics is π. Half of a trajectory that long is the mean
# distance to the draw, at which draws are independent.
_NUTS_DURATION = 2.4
# Such a trajectory ends only at a U-turn, which costs about twice as much and reaches heavy tails.
_LONG_TRAJECTORY_PROBABILITY = 0.1
# In nats. A lower limit subdivides more steps, and leaves fewer trajectories to be rejected.
_MAX_STEP_ENERGY_ERROR = 4.0
# Shortens the steps of a unit that diverged. Its trajectories lengthen in proportion.
_DIVERGENT_STEP_FACTOR = 0.7
# Of the tuned step size. It bounds the cost of divergences that no step size prevents.
_MIN_DIVERGENT_STEP_FRACTION = 0.25
# In sweeps. A unit that mixes faster does not need jumps between its modes.
_MIN_MODE_AUTOCORRELATION_TIME = 12.0
# Times the initial count. A typical unit's draws are then nearly independent given the group.
_MAX_MEDIAN_REPEAT_FACTOR = 1.5
# Each chain is thinned to this many draws for the mode search, which bounds its memory.
_MAX_MODE_SEARCH_DRAW_COUNT = 200


def _measure_unit_times(window: Window) -> Array:
    """Return each unit's longest autocorrelation time, less the part that the group explains.

    Coefficients that are shrunk toward a slowly mixing group are slow in all units alike.
    """
    times = window.unit_times[:, window.target.pooling.is_varying]
    if len(times) > 1:
        typical_times = np.median(times, axis=0)
        excess = np.maximum(typical_times / TARGET_AUTOCORRELATION_TIME, 1)
        times = times / np.sqrt(excess)
    return times.max(axis=1)


class UnitTransition(Transition):
    """A transition with a row for each unit, which repeats it by that unit's need."""

    def measure_autocorrelation_times(self, window: Window) -> Array:
        """Return the time of each unit's slowest coefficient."""
        return _measure_unit_times(window)

    def limit_repeat_counts(self) -> None:
        """Also limit the median unit's count. If most units are slow, the group is the cause."""
        if len(self.repeat_counts) > 1:
            max_median = _MAX_MEDIAN_REPEAT_FACTOR * self.initial_repeat_count
            self.repeat_counts *= min(max_median / np.median(self.repeat_counts), 1)
        super().limit_repeat_counts()


class Nuts(UnitTransition):
    """The No-U-Turn sampler, in each unit's standard scores."""

    target_acceptance = 0.85
    initial_step_size = 0.4
    max_step_size = math.pi / 2
    repeat_count_range = (1.0, 12.0)

    def __init__(self, row_count: int) -> None:
        super().__init__(row_count)
        self.inverse_temperatures = np.ones(row_count)
        self.max_step_energy_error = _MAX_STEP_ENERGY_ERROR
        self._min_step_sizes = np.zeros(row_count)

    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Bind `nuts_step`."""
        data = nuts.Nuts(
            level,
            approximation.nuts_table,
            self.step_sizes,
            self.inverse_temperatures,
            _NUTS_DURATION,
            _LONG_TRAJECTORY_PROBABILITY,
            self.max_step_energy_error,
        )
        return TASK.bind(nuts.nuts_step, data)

    def adapt_step_sizes(self, statistics: Array) -> None:
        """Update the step sizes, and with them the limit of `adapt_to_divergences`."""
        super().adapt_step_sizes(statistics)
        self._min_step_sizes = _MIN_DIVERGENT_STEP_FRACTION * self.step_sizes

    def adapt_to_divergences(self, divergence_counts: Array) -> None:
        """Shorten the steps of the units that diverged, and of no others."""
        shortened = np.maximum(_DIVERGENT_STEP_FACTOR * self.step_sizes, self._min_step_sizes)
        self.step_sizes[:] = np.where(divergence_counts > 0, shortened, self.step_sizes)


class ProfileJump(UnitTransition):
    """An independence step along one profile.

    Its step size is the angle by which the other coefficients' standard scores are rotated toward
    new noise. At a right angle, the whole proposal is independent of the current point.
    """

    target_acceptance = 0.45
    initial_step_size = 0.5
    max_step_size = math.pi / 2
    initial_repeat_count = 2.0
    repeat_count_range = (1.5, 24.0)

    def __init__(self, row_count: int, profile_index: int) -> None:
        super().__init__(row_count)
        self._profile_index = profile_index

    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Bind `profile_jump_step`."""
        profile = approximation.profiles[self._profile_index]
        transport = bind_transport(
            level, profile.table, is_group_fixed=True, angles=self.step_sizes
        )
        data = profile_jump.ProfileJump(level, profile.positions, transport)
        return TASK.bind(profile_jump.profile_jump_step, data)


class ProfileWalk(UnitTransition):
    """A random walk along a profile whose coefficient NUTS does not move."""

    target_acceptance = 0.4
    initial_step_size = 0.3
    repeat_count_range = (0.5, 8.0)

    def __init__(self, row_count: int, profile_index: int) -> None:
        super().__init__(row_count)
        self._profile_index = profile_index

    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Bind `profile_walk_step`."""
        table = approximation.profiles[self._profile_index].table
        transport = bind_transport(level, table, is_group_fixed=True)
        data = profile_jump.ProfileWalk(level, table.column, self.step_sizes, transport)
        return TASK.bind(profile_jump.profile_walk_step, data)


class ModeJump(Transition):
    """A jump between separate modes, for the units in which the chains have visited several."""

    initial_repeat_count = 0.0
    repeat_count_range = (0.0, 1.0)

    def __init__(self, row_count: int) -> None:
        super().__init__(row_count)
        self.modes: Modes | None = None

    def adapt_proposal(self, window: Window, approximation: Approximation) -> None:
        """Search the draws of the units that mix very slowly for modes."""
        is_slow = _measure_unit_times(window) > _MIN_MODE_AUTOCORRELATION_TIME
        if not is_slow.any():
            return
        draws = window.trace.coefficients
        stride = math.ceil(draws.shape[1] / _MAX_MODE_SEARCH_DRAW_COUNT)
        free_mask = approximation.nuts_mask
        modes = find_modes(window.target, draws[:, ::stride], window.population, free_mask)
        if modes:
            has_several_modes = np.isfinite(modes.log_weight).sum(axis=0) > 1
            self.modes = modes
            self.repeat_counts[:] = has_several_modes & (is_slow | (self.repeat_counts > 0))

    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Bind `unit_jump_step`."""
        assert self.modes, "A transition without repeats is not bound."
        indices = np.flatnonzero(approximation.is_varying)
        # A pooled coefficient has a unit row in the factor, so the remainder is a factor too.
        factors = self.modes.precision_cholesky[..., indices[:, None], indices]
        data = mode_jump.UnitJump(
            level,
            indices,
            locations=self.modes.location[..., indices].swapaxes(0, 1).copy(),
            precision_factors=factors.swapaxes(0, 1).copy(),
            log_weights=self.modes.log_weight.T.copy(),
        )
        return TASK.bind(mode_jump.unit_jump_step, data)
