"""The interface of a transition, and the adaptation that all transitions share."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from bayes_rt.inference.approximation.build import Approximation
from bayes_rt.inference.mcmc.level import Window
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.mcmc.level import Level, Transport, transport_task
from bayes_rt.kernels.mcmc.sweep import ACCEPTANCE_SUM, PROPOSAL_COUNT
from bayes_rt.kernels.mcmc.team import TASK
from bayes_rt.kernels.mcmc.whitening import GaussianTable
from bayes_rt.utils.typing import Array

TARGET_AUTOCORRELATION_TIME = 3.0
"""In sweeps, for the largest of several noisy estimates. The minimum run then usually converges."""

# The change of the log step size per unit of error in the acceptance rate, at the first update.
_LEARNING_RATE = 2.0
# An update from few proposals is noisy, and is shrunk as if by this many at the target rate.
_PRIOR_PROPOSAL_COUNT = 4
# Autocorrelation times are noisy, so one update changes a repeat count by at most this factor.
_MAX_REPEAT_FACTOR = 2.5


class Transition(ABC):
    """A Markov transition of one level, with its tuning, which all chains share.

    It has a *row* for each unit if it updates them independently, and otherwise one row. A sweep
    applies it `repeat_counts` [row] times on average, with `step_sizes` [row].
    """

    target_acceptance: ClassVar[float] = np.nan
    """NaN if the transition has no step size."""
    initial_step_size: ClassVar[float] = 1.0
    max_step_size: ClassVar[float] = np.inf
    initial_repeat_count: ClassVar[float] = 1.0
    repeat_count_range: ClassVar[tuple[float, float]] = (1.0, 1.0)

    def __init__(self, row_count: int = 1) -> None:
        self.step_sizes = np.full(row_count, self.initial_step_size)
        self.repeat_counts = np.full(row_count, self.initial_repeat_count)
        self._update_count = 0

    @property
    def name(self) -> str:
        """The name under which benchmarks list the transition."""
        return type(self).__name__

    @abstractmethod
    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Return the `TASK` for one chain. It must see later changes of `step_sizes`."""

    def adapt_step_sizes(self, statistics: Array) -> None:
        """Make one Robbins-Monro update, from a batch's `statistics` [row, column]."""
        if np.isnan(self.target_acceptance):
            return
        self._update_count += 1
        proposal_counts = statistics[:, PROPOSAL_COUNT]
        excess = statistics[:, ACCEPTANCE_SUM] - self.target_acceptance * proposal_counts
        error = excess / (proposal_counts + _PRIOR_PROPOSAL_COUNT)
        factor = np.exp(_LEARNING_RATE * error / np.sqrt(self._update_count))
        self.step_sizes[:] = np.minimum(self.step_sizes * factor, self.max_step_size)

    def restart_adaptation(self) -> None:
        """Restore the learning rate of the step sizes, after a change of the proposal or target."""
        self._update_count = 0

    def adapt_proposal(self, window: Window, approximation: Approximation) -> None:  # noqa: B027
        """Adapt to the draws of a finished stage. The transition is then bound again."""

    def measure_autocorrelation_times(self, window: Window) -> Array | float:
        """Return the time [row] that more repeats would shorten. By default it is on target."""
        return TARGET_AUTOCORRELATION_TIME

    def compute_useful_repeat_count(self) -> float:
        """Return the count beyond which repeats achieve little, at the current step size."""
        return np.inf

    def adapt_repeat_counts(self, window: Window) -> None:
        """Scale the repeat counts by need."""
        factor = self.measure_autocorrelation_times(window) / TARGET_AUTOCORRELATION_TIME
        factor = np.clip(factor, 1 / _MAX_REPEAT_FACTOR, _MAX_REPEAT_FACTOR)
        self.repeat_counts *= factor

    def limit_repeat_counts(self) -> None:
        """Keep the repeat counts useful, and within `repeat_count_range`."""
        counts = np.minimum(self.repeat_counts, self.compute_useful_repeat_count())
        self.repeat_counts[:] = np.clip(counts, *self.repeat_count_range)

    def adapt_to_divergences(self, divergence_counts: Array) -> None:  # noqa: B027
        """React to a batch's divergences [unit]. Only NUTS has any."""


def bind_transport(
    level: Level,
    table: GaussianTable,
    *,
    is_group_fixed: bool = False,
    new_table: GaussianTable | None = None,
    angles: Array | None = None,
) -> Closure:
    """Bind `transport_task`. By default it preserves each unit's standard scores under `table`."""
    if angles is None:
        angles = np.zeros(len(level.log_ratios))
    data = Transport(level, table, new_table or table, is_group_fixed, angles)
    return TASK.bind(transport_task, data)
