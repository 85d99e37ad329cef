"""The transition between the optima of pooled multimodal coefficients."""

import numpy as np

from bayes_rt.inference.approximation.build import Approximation
from bayes_rt.inference.approximation.pooled_optima import PooledOptima
from bayes_rt.inference.mcmc.level import Window
from bayes_rt.inference.mcmc.transitions.base import Transition, bind_transport
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.mcmc.level import Level
from bayes_rt.kernels.mcmc.team import TASK
from bayes_rt.kernels.mcmc.transitions import mode_jump

# Flattens the optima's Laplace masses in the proposal, since they are approximate.
_INVERSE_TEMPERATURE = 0.5


class PooledJump(Transition):
    """A jump of the group means and all units to the same standard scores at another optimum."""

    initial_repeat_count = 4.0
    repeat_count_range = (2.0, 32.0)

    def __init__(self, pooled_optima: PooledOptima) -> None:
        super().__init__()
        self._pooled_optima = pooled_optima

    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Bind `pooled_jump_step`."""
        optima = self._pooled_optima.optima
        pooled_entries = self._pooled_optima.entries
        # With the pooled entries last, their new values do not depend on the other means.
        other_entries = np.delete(np.arange(len(level.layout.prior_mean)), pooled_entries)
        order = np.concatenate([other_entries, pooled_entries])
        covariances = np.array([optimum.covariance[np.ix_(order, order)] for optimum in optima])
        modes = mode_jump.ModeSet(
            locations=np.array([optimum.estimate.group_mean[order] for optimum in optima]),
            precision_factors=np.linalg.cholesky(np.linalg.inv(covariances)),
            log_weights=_INVERSE_TEMPERATURE * np.array([optimum.log_mass for optimum in optima]),
            first_deciding_index=len(other_entries),
        )
        gaussians = [optimum.estimate.gaussian for optimum in optima]
        free_mask = approximation.nuts_mask
        old_table = gaussians[0].to_table(free_mask)
        new_table = gaussians[0].to_table(free_mask)
        data = mode_jump.PooledJump(
            level,
            order,
            modes,
            shifts=np.array([gaussian.shift for gaussian in gaussians]),
            precisions=np.array([gaussian.precision for gaussian in gaussians]),
            old_table=old_table,
            new_table=new_table,
            transport=bind_transport(level, old_table, new_table=new_table),
        )
        return TASK.bind(mode_jump.pooled_jump_step, data)

    def measure_autocorrelation_times(self, window: Window) -> float:
        """Return the time of the slowest pooled multimodal entry."""
        return window.group_times[self._pooled_optima.entries].max()
