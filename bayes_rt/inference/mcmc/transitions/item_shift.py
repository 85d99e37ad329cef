"""The transition that shifts the items and the subjects in opposite directions."""

import numpy as np

from bayes_rt.inference.approximation.build import Approximation
from bayes_rt.inference.approximation.item_shifts import ItemShifts, find_item_shifts
from bayes_rt.inference.mcmc.level import Window
from bayes_rt.inference.mcmc.transitions.base import Transition, bind_transport
from bayes_rt.inference.targets.trial import TrialTarget
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.mcmc.level import Level
from bayes_rt.kernels.mcmc.team import TASK
from bayes_rt.kernels.mcmc.transitions import item_shift


class ItemShift(Transition):
    """A transition of the subjects' level that also changes the items' effects."""

    target_acceptance = 0.4
    initial_step_size = 0.5
    max_step_size = 1.0
    initial_repeat_count = 0.0
    repeat_count_range = (1.0, 4.0)

    shifts: ItemShifts

    def adapt_proposal(self, window: Window, approximation: Approximation) -> None:
        """Find the directions at the median draw."""
        target = window.target
        assert isinstance(target, TrialTarget)  # No other target has items.
        fixed_mask = np.zeros_like(approximation.is_varying)
        if profile := approximation.conditioning_profile:
            fixed_mask[profile.axis.coefficient_index] = True
        self.shifts = find_item_shifts(
            target, *window.median, target.crossed_coefficients, fixed_mask
        )

    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Bind `item_shift_step`."""
        proposal = level.proposal._replace(crossed=np.zeros_like(level.current.crossed))
        level = level._replace(proposal=proposal)
        table = approximation.gaussian.to_table(np.zeros_like(approximation.is_varying))
        data = item_shift.ItemShift(
            level,
            transport=bind_transport(level, table),
            step_size=self.step_sizes,
            item_directions=self.shifts.items.copy(),
            subject_directions=self.shifts.subjects.copy(),
            group_directions=self.shifts.group.copy(),
        )
        return TASK.bind(item_shift.item_shift_step, data)

    def measure_autocorrelation_times(self, window: Window) -> float:
        """Return the time of the slowest group mean, or of a single subject's coefficients."""
        mean_entries = window.target.hyperparameters.mean_entries
        return (window.group_times[mean_entries] if len(mean_entries) else window.unit_times).max()

    def compute_useful_repeat_count(self) -> float:
        """Return the number of steps that together equal one independent proposal."""
        return 1 / self.step_sizes[0] ** 2
