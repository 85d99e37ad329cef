"""Transitions of the group: given the units, and with the units following."""

import numpy as np

from bayes_rt.inference.approximation.build import Approximation
from bayes_rt.inference.mcmc.level import Window
from bayes_rt.inference.mcmc.transitions.base import Transition, bind_transport
from bayes_rt.inference.targets.hyperparameters import Hyperparameters
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.mcmc.level import Level
from bayes_rt.kernels.mcmc.marginal import Marginalisation, Marginals, marginalise_task
from bayes_rt.kernels.mcmc.team import TASK
from bayes_rt.kernels.mcmc.transitions import collapsed, gibbs, profile_shift
from bayes_rt.utils.typing import Array

# In posterior SDs, for the inner walk of an SD or a correlation at a step size of 1.
_WALK_SCALE = 2.0
# So many collapsed steps of size 1 reach all that the units' fixed standard scores allow.
_SATURATING_STEP_COUNT = 4.0
# Steps of the inner walk of a profile shift. Each costs a Cholesky factorisation for every unit.
_INNER_STEP_COUNT = 6


def _allocate_marginals(level: Level) -> Marginals:
    unit_count, size = level.gradient.shape
    return Marginals(
        np.zeros(unit_count), np.zeros((unit_count, size)), np.zeros((unit_count, size, size))
    )


class Gibbs(Transition):
    """The centred update of the group, which suffices where the data determine the units well."""

    def __init__(self, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        pooling = hyperparameters.pooling
        pooled_entries = hyperparameters.find_mean_entries(~pooling.is_varying)
        correlated_sds = np.unique(hyperparameters.sd_entries[pooling.sd_index[pooling.pairs]])
        self._entries = (
            np.setdiff1d(hyperparameters.mean_entries, pooled_entries),
            np.setdiff1d(hyperparameters.sd_entries, correlated_sds),
            np.concatenate([correlated_sds, hyperparameters.pair_entries]),
        )

    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Bind `gibbs_step`."""
        return TASK.bind(gibbs.gibbs_step, gibbs.Gibbs(level, *self._entries))


class CollapsedStep(Transition):
    """A step of the group with the units approximately integrated out.

    With `moves_pooled` it moves the means of pooled coefficients, and the other means follow.
    Otherwise it moves all other entries. The two are separate so that each has its own step size.
    """

    target_acceptance = 0.4
    initial_step_size = 0.5
    max_step_size = 1.0
    initial_repeat_count = 2.0
    repeat_count_range = (1.0, 16.0)

    def __init__(
        self, hyperparameters: Hyperparameters, covariance: Array, *, moves_pooled: bool
    ) -> None:
        super().__init__()
        self._moves_pooled = moves_pooled
        self._profile_entries = np.empty(0, int)
        self._walk_scales = _WALK_SCALE * np.sqrt(np.diag(covariance))
        pooled_entries = hyperparameters.find_mean_entries(~hyperparameters.pooling.is_varying)
        varying_entries = np.setdiff1d(hyperparameters.mean_entries, pooled_entries)
        if moves_pooled:
            self._mean_entries = np.concatenate([varying_entries, pooled_entries])
            self._following_count = len(varying_entries)
            self._other_entries = np.empty(0, int)
        else:
            self._mean_entries = varying_entries
            self._following_count = 0
            self._other_entries = np.r_[hyperparameters.sd_entries, hyperparameters.pair_entries]

    @property
    def name(self) -> str:
        """The name, with the kind of entries."""
        return super().name + ("(pooled)" if self._moves_pooled else "")

    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Bind `collapsed_step`."""
        table = approximation.group_table
        marginals = _allocate_marginals(level)
        marginalisation = Marginalisation(level.current, table, marginals, with_derivatives=True)
        data = collapsed.Collapsed(
            level,
            marginals,
            marginalise=TASK.bind(marginalise_task, marginalisation),
            transport=bind_transport(level, table),
            step_size=self.step_sizes,
            blocks=np.append(self._other_entries, collapsed.MEAN_BLOCK),
            mean_entries=self._mean_entries,
            following_count=self._following_count,
            walk_scales=self._walk_scales,
        )
        return TASK.bind(collapsed.collapsed_step, data)

    def adapt_proposal(self, window: Window, approximation: Approximation) -> None:
        """Scale the inner walks by the posterior SDs."""
        self._walk_scales = _WALK_SCALE * np.sqrt(np.diag(window.group_covariance))
        if profile := approximation.conditioning_profile:
            column = profile.axis.coefficient_index
            self._profile_entries = window.target.hyperparameters.find_entries(column)

    def measure_autocorrelation_times(self, window: Window) -> float:
        """Return the time of the slowest entry that this step moves, and no `ProfileShift`."""
        entries = np.r_[self._mean_entries[self._following_count :], self._other_entries]
        return window.group_times[np.setdiff1d(entries, self._profile_entries)].max(initial=0)

    def compute_useful_repeat_count(self) -> float:
        """Return the count after which the group is nearly independent given the units' scores."""
        return _SATURATING_STEP_COUNT / self.step_sizes[0] ** 2


class ProfileShift(Transition):
    """A step of the profiled coefficient's group means and SD, with the positions following.

    `uses_posterior_quantiles` selects how they follow. The kernel's module describes both ways.
    """

    target_acceptance = 0.3
    initial_step_size = 0.5
    repeat_count_range = (0.25, 6.0)

    def __init__(
        self,
        hyperparameters: Hyperparameters,
        covariance: Array,
        coefficient_index: int,
        *,
        uses_posterior_quantiles: bool,
    ) -> None:
        super().__init__()
        self._entries = hyperparameters.find_entries(coefficient_index)
        self._uses_posterior_quantiles = uses_posterior_quantiles
        self._following_entries = np.empty(0, int)
        if not uses_posterior_quantiles:
            self._following_entries = np.setdiff1d(hyperparameters.mean_entries, self._entries)
        self._directions = self._compute_directions(covariance)

    @property
    def name(self) -> str:
        """The name, with the kind of quantiles."""
        return f"{super().name}({'posterior' if self._uses_posterior_quantiles else 'population'})"

    def _compute_directions(self, covariance: Array) -> Array:
        """Return steps of one posterior SD, along which all entries follow by their regression."""
        block = covariance[np.ix_(self._entries, self._entries)]
        directions = np.linalg.solve(np.linalg.cholesky(block), covariance[self._entries]).T
        return np.ascontiguousarray(directions)

    def bind(self, level: Level, approximation: Approximation) -> Closure:
        """Bind `profile_shift_step`."""
        profile = approximation.conditioning_profile
        assert profile, "The transition is selected only for such a profile."
        marginals = _allocate_marginals(level)
        with_derivatives = len(self._following_entries) > 0
        marginalisation = Marginalisation(
            level.proposal, profile.table, marginals, with_derivatives
        )
        following = profile_shift.Following(
            level,
            profile.positions,
            self._uses_posterior_quantiles,
            is_first_call=np.zeros(1, np.int64),
            quantiles=np.zeros_like(marginals.value),
            log_jacobians=np.zeros_like(marginals.value),
            marginalise=TASK.bind(marginalise_task, marginalisation),
        )
        data = profile_shift.ProfileShift(
            following,
            follow=TASK.bind(profile_shift.follow_task, following),
            marginals=marginals,
            transport=bind_transport(level, profile.table),
            step_size=self.step_sizes,
            inner_step_count=_INNER_STEP_COUNT,
            directions=self._directions,
            following_entries=self._following_entries,
        )
        return TASK.bind(profile_shift.profile_shift_step, data)

    def adapt_proposal(self, window: Window, approximation: Approximation) -> None:
        """Estimate the directions from the covariance of the group's draws."""
        self._directions = self._compute_directions(window.group_covariance)

    def measure_autocorrelation_times(self, window: Window) -> float:
        """Return the time of the slowest of the coefficient's means and SD."""
        return window.group_times[self._entries].max()

    def compute_useful_repeat_count(self) -> float:
        """Limit the count if the steps are short, since the other kind of shift is then better."""
        return self.repeat_count_range[1] * self.step_sizes[0] ** 3
