"""Censoring by a deadline and truncation by RT limits, as a wrapper of any likelihood.

A missed trial is censored: its likelihood is the probability of no response by the deadline. With
RT limits, each trial's likelihood is divided by the probability of an RT within the limits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayes_rt.kernels.censoring import (
    CORRECTION,
    NO_RULE,
    CorrectedUnits,
    Interval,
    Rules,
    add_unit_correction,
    call_correction,
    correct_cells,
)
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.interfaces import CELL_LIKELIHOOD
from bayes_rt.likelihood.base import Likelihood, LikelihoodFactory, Observations
from bayes_rt.likelihood.compiled import ClosureOwner, MappedLikelihood, require_values
from bayes_rt.likelihood.lapses import compute_lapse_mass
from bayes_rt.likelihood.quadrature import as_quadrature, build_panel_rule
from bayes_rt.likelihood.tails import bind_closed_form, bind_rule, bind_short_rule, bind_tail
from bayes_rt.likelihood.units import compute_offsets
from bayes_rt.utils.typing import Array

_MIN_COARSE_PROBABILITY = 0.01
"""The lower bound on the probability within the RT limits at tail level 0.

At that level, the quadrature error of a small probability could give a poor model a high
likelihood. The posterior check raises the level if this bound is reached.
"""
_MIN_PROBABILITY = 1e-200
"""The bound at every other level, which only keeps the logarithm and the gradient finite."""
_MIN_MISS_PROBABILITY = float(np.finfo(float).tiny)
"""The bound for a miss, at every level. It only keeps the logarithm finite."""
_TRUNCATION_ERROR_SCALE = 0.1
"""A truncated tail is subtracted from 1, so a smaller one needs no more accuracy than this one."""
_PANEL_COUNT = 4
"""The number of panels of the direct rule at tail level 0. Each level doubles it."""
_PANEL_NODE_COUNT = 8
"""The Gauss-Legendre nodes per panel. The tail level, not this number, controls the accuracy."""


@dataclass(frozen=True)
class ObservationWindow:
    """The RTs that the data can contain, in seconds.

    Attributes
    ----------
    lower_limit, upper_limit : float
        Responses outside these limits were excluded from the data (truncation).
    deadline : float
        Trials without a response by this time are in the data as misses (censoring).
    """

    lower_limit: float = 0.0
    upper_limit: float = np.inf
    deadline: float = np.inf

    @property
    def is_truncated(self) -> bool:
        """Whether the limits exclude any RT before the deadline."""
        return self.lower_limit > 0 or self.upper_limit < self.deadline

    def contains(self, rt: Array) -> Array:
        """Return a mask of the RTs that would be in the data, as responses or as misses."""
        return (rt >= self.lower_limit) & ((rt <= self.upper_limit) | (rt > self.deadline))

    def needs_tails(self, observed: Observations) -> bool:
        """Return whether the likelihood of `observed` includes truncation or a censored trial."""
        if self.is_truncated:
            return True
        return bool(np.isfinite(self.deadline) and (observed.response < 0).any())

    def apply(self, likelihood_factory: LikelihoodFactory, observed: Observations) -> Likelihood:
        """Build the likelihood of `observed`, with any censoring and truncation that it needs."""
        if not self.needs_tails(observed):
            return likelihood_factory(observed)
        responses = likelihood_factory(observed.take(observed.response >= 0))
        if isinstance(responses, MappedLikelihood):
            inner_factory = as_quadrature(likelihood_factory).with_density(responses.inner_factory)
            return responses.with_inner(partial(self.apply, inner_factory), observed)
        corrections = _build_corrections(likelihood_factory, observed, self)
        return WindowedLikelihood(responses, corrections, observed)


class _Correction(ClosureOwner):
    """The log probability of an RT from `min_rt` to `max_rt`, as a term of some trials.

    Parameters
    ----------
    likelihood_factory : LikelihoodFactory
    observed : Observations
    trial_mask : [trial]
        The trials whose log likelihood includes the term.
    min_rt, max_rt : float
    is_truncation : bool
        If True, the term is subtracted, and the interval is expected to hold most of the mass.
    """

    def __init__(
        self,
        likelihood_factory: LikelihoodFactory,
        observed: Observations,
        trial_mask: Array,
        min_rt: float,
        max_rt: float,
        is_truncation: bool,
    ) -> None:
        self.trial_mask = trial_mask
        self.trial_cells = observed.cell[trial_mask]
        self._quadrature = as_quadrature(likelihood_factory)
        self._response_count = observed.response_count
        self._min_rt = float(min_rt)
        self._max_rt = float(max_rt)
        self._is_truncation = is_truncation

    def _bind_direct_rule(self) -> Closure:
        """Return the closure of `INTEGRAL` for Gauss-Legendre panels over a finite interval."""
        panel_count = _PANEL_COUNT * 2**self._quadrature.tail_level
        edges = np.linspace(self._min_rt, self._max_rt, panel_count + 1)
        nodes, weights = build_panel_rule(edges, _PANEL_NODE_COUNT)
        return bind_rule(self._quadrature, self._response_count, nodes.ravel(), weights.ravel())

    def _bind_rules(self) -> Rules:
        closed_form = bind_closed_form(self._quadrature, self._response_count)
        tail = closed_form or bind_tail(self._quadrature, self._response_count)

        def bind_short(limit: float, is_upper: bool) -> Closure | int:
            if closed_form or not 0 < limit < np.inf:
                return NO_RULE
            min_mass = _TRUNCATION_ERROR_SCALE if self._is_truncation else 0.0
            return bind_short_rule(
                self._quadrature, self._response_count, limit, is_upper, min_mass
            )

        if not self._is_truncation:
            return Rules(tail, NO_RULE, bind_short(self._min_rt, is_upper=True), NO_RULE)
        direct: Closure | int = NO_RULE
        if self._quadrature.tail_level > 0:
            direct = tail if np.isinf(self._max_rt) else self._bind_direct_rule()
        lower = bind_short(self._min_rt, is_upper=False)
        return Rules(tail, lower, bind_short(self._max_rt, is_upper=True), direct)

    @cached_property
    def closure(self) -> Closure:
        """The closure of `CORRECTION`."""
        is_coarse = self._quadrature.tail_level == 0
        min_probability = _MIN_MISS_PROBABILITY
        if self._is_truncation:
            min_probability = _MIN_COARSE_PROBABILITY if is_coarse else _MIN_PROBABILITY
        interval = Interval(
            min_rt=self._min_rt,
            max_rt=self._max_rt,
            lapse_mass=compute_lapse_mass(self._min_rt, self._max_rt),
            sign=-1.0 if self._is_truncation else 1.0,
            min_probability=min_probability,
            use_complement=self._is_truncation,
            response_count=self._response_count,
            rules=self._bind_rules(),
        )
        return CORRECTION.bind(correct_cells, interval)

    def sum_by_cell(self, trial_weights: Array, cell_count: int) -> Array:
        """Return the sum [cell] of `trial_weights` [trial] over the corrected trials."""
        return np.bincount(self.trial_cells, trial_weights[self.trial_mask], cell_count)

    def evaluate(self, values: Array, cell_weights: Array, gradient: Array | None = None) -> Array:
        """Return the term [cell] where `cell_weights` is nonzero, and add to any `gradient`."""
        closure = self.closure
        with_gradient = gradient is not None
        if gradient is None:
            gradient = np.empty((0, 0))
        return call_correction(
            closure.handle, require_values(values), cell_weights, gradient, with_gradient
        )


def _build_corrections(
    likelihood_factory: LikelihoodFactory, observed: Observations, window: ObservationWindow
) -> list[_Correction]:
    """Return the corrections for censoring and for truncation, where they apply."""
    build = partial(_Correction, likelihood_factory, observed)
    corrections = []
    is_missed = observed.response < 0
    if is_missed.any():
        corrections.append(build(is_missed, window.deadline, np.inf, is_truncation=False))
    if window.is_truncated and len(observed) > 0:
        max_rt = np.inf if np.isfinite(window.deadline) else window.upper_limit
        all_trials = np.ones(len(observed), bool)
        corrections.append(build(all_trials, window.lower_limit, max_rt, is_truncation=True))
    return corrections


class WindowedLikelihood:
    """The `Likelihood` of trials that an `ObservationWindow` censors or truncates.

    `ObservationWindow.apply` builds it. `response_likelihood` has the trials with a response.
    """

    def __init__(
        self,
        response_likelihood: Likelihood,
        corrections: list[_Correction],
        observed: Observations,
    ) -> None:
        self._has_response = observed.response >= 0
        self._weights = observed.weights
        self._response_likelihood = response_likelihood
        self._corrections = corrections

    def bind_units(self, unit_cells: Sequence[Array]) -> Closure:
        """Return the closure of `CELL_LIKELIHOOD`. See `Likelihood`."""
        closure = self._response_likelihood.bind_units(unit_cells)
        cell_offsets = compute_offsets([len(cells) for cells in unit_cells])
        cells = np.concatenate(unit_cells)
        for correction in self._corrections:
            weights = correction.sum_by_cell(self._weights, cells.max(initial=0) + 1)[cells]
            data = CorrectedUnits(closure, correction.closure, cell_offsets, weights)
            closure = CELL_LIKELIHOOD.bind(add_unit_correction, data)
        return closure

    def evaluate_cells(self, values: Array, with_gradient: bool = True) -> tuple[Array, Array]:
        """Return the log likelihood [cell] and its gradient [cell, column]. See `Likelihood`."""
        log_likelihood, gradient = self._response_likelihood.evaluate_cells(values, with_gradient)
        for correction in self._corrections:
            weights = correction.sum_by_cell(self._weights, len(values))
            terms = correction.evaluate(values, weights, gradient if with_gradient else None)
            log_likelihood = log_likelihood + weights * terms
        return log_likelihood, gradient

    def evaluate_trials(self, values: Array) -> Array:
        """Return the unweighted log likelihood [trial], in the order of the observations."""
        log_likelihood = np.zeros(len(self._weights))
        log_likelihood[self._has_response] = self._response_likelihood.evaluate_trials(values)
        for correction in self._corrections:
            trial_counts = correction.sum_by_cell(np.ones(len(self._weights)), len(values))
            terms = correction.evaluate(values, trial_counts)
            log_likelihood[correction.trial_mask] += terms[correction.trial_cells]
        return log_likelihood

    def compute_gradient(self, values: Array, weights: Array) -> Array:
        """Return the gradient [cell, column] of `weights @ evaluate_trials(values)`."""
        gradient = self._response_likelihood.compute_gradient(values, weights[self._has_response])
        for correction in self._corrections:
            correction.evaluate(values, correction.sum_by_cell(weights, len(values)), gradient)
        return gradient
