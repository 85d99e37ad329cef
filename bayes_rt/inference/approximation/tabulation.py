"""Compute a profile likelihood, by a Laplace approximation of every subject in each bin."""

import numpy as np

from bayes_rt.execution.parallel import parallel_map
from bayes_rt.inference.approximation.axes import ProfileAxis
from bayes_rt.inference.approximation.laplace import maximise_newton
from bayes_rt.inference.approximation.profile import (
    MIN_LOG_LIKELIHOOD,
    Expansion,
    ProfileLikelihood,
    compute_log_marginal,
)
from bayes_rt.inference.approximation.whitening import Whitening
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.population import Population
from bayes_rt.utils.typing import Array

# In nats. A subject's scan stops after a period whose bins all lie this far below its best bin.
_MAX_LOG_DENSITY_DEFICIT = 14.0
# The group SD is only an estimate, so that stopping rule uses a prior this much wider.
_SD_INFLATION = 1.5
# For each bin. Its fit starts from the adjacent bin's, so few are needed.
_MAX_NEWTON_ITERATIONS = 2
# The first bin has no adjacent fit to start from, so its fit is repeated.
_FIRST_BIN_FIT_COUNT = 3
# On the link scale. Limits the extrapolation from one bin to the next.
_MAX_EXTRAPOLATION = 0.5


class _ProfileBuilder:
    """Fits one bin after another. The arguments are those of `tabulate_profile`."""

    def __init__(
        self,
        target: Target,
        axis: ProfileAxis,
        free_mask: Array,
        start: Array,
        wide_population: Population,
    ) -> None:
        self._target = target
        self._axis = axis
        self._column = axis.coefficient_index
        self._free_mask = free_mask
        self._start = start
        self._population = wide_population

    def optimise(self, coefficients: Array, is_active: Array) -> Expansion:
        """Expand the active subjects' likelihoods at their modes given the profiled coefficient."""
        location, value, gaussian = maximise_newton(
            self._target,
            coefficients,
            self._population,
            self._free_mask,
            _MAX_NEWTON_ITERATIONS,
            is_active,
        )
        gradient = gaussian.shift - np.matvec(gaussian.precision, location)
        return Expansion(location, np.fmax(value, MIN_LOG_LIKELIHOOD), gradient, gaussian.precision)

    def fit_bin(self, previous: Expansion, bin_index: int, is_active: Array) -> Expansion:
        """Fit one bin from the previous fit. An inactive subject gets that fit, translated."""
        location = previous.location.copy()
        location[:, self._column] = self._axis.centres[:, bin_index]
        translated = previous._replace(location=location)
        if not is_active.any():
            return translated
        table = previous.gaussian.to_table(self._free_mask)
        step = Whitening(table, self._population, location).mode - location
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _MAX_EXTRAPOLATION, 1)
        # Inactive subjects are evaluated too, and the likelihood is slow at extreme values.
        fitted = self.optimise(
            np.where(is_active[:, None], location + step, self._start), is_active
        )
        for fitted_field, translated_field in zip(fitted, translated, strict=True):
            fitted_field[~is_active] = translated_field[~is_active]
        return fitted

    def _compute_log_density(self, expansion: Expansion) -> Array:
        """Return each subject's log posterior density on the axis, for the stopping rule."""
        population = self._population
        column = self._column
        log_marginal, _ = compute_log_marginal(expansion, population, self._free_mask, column)
        offset = (expansion.location - population.mean)[:, column]
        return log_marginal - (offset / (_SD_INFLATION * population.sd[column])) ** 2 / 2

    def scan_bins(self, previous: Expansion, bin_indices: range) -> list[Expansion]:
        """Fit consecutive bins, for each subject until its posterior density is negligible."""
        start_position = self._start[:, self._column]
        best_log_density = self._compute_log_density(previous)
        is_active = np.ones(len(start_position), bool)
        is_period_plausible = np.ones_like(is_active)
        expansions = []
        for bin_index in bin_indices:
            previous = self.fit_bin(previous, bin_index, is_active)
            expansions.append(previous)
            log_density = self._compute_log_density(previous)
            best_log_density = np.fmax(best_log_density, log_density)
            is_period_plausible |= log_density > best_log_density - _MAX_LOG_DENSITY_DEFICIT
            distance_to_start = start_position - previous.location[:, self._column]
            is_period_plausible |= bin_indices.step * distance_to_start > 0
            if self._axis.is_period_end[bin_index]:
                is_active = is_active & is_period_plausible
                is_period_plausible = np.zeros_like(is_active)
        return expansions


def tabulate_profile(
    target: Target,
    axis: ProfileAxis,
    free_mask: Array,
    start: Array,
    population: Population,
    wide_population: Population,
) -> ProfileLikelihood:
    """Fit every bin, scanning outward in both directions from the subjects' median bin.

    Parameters
    ----------
    target : Target
        The subjects' likelihoods.
    axis : ProfileAxis
        The profiled coefficient and its bins.
    free_mask : array of bool, [coefficient]
        The coefficients to integrate out.
    start : array, [subject, coefficient]
        The subjects' conditional modes.
    population : Population
        The prior under which the marginal likelihood is expanded.
    wide_population : Population
        The prior of the fits, which also covers the uncertainty of the group means.
    """
    builder = _ProfileBuilder(target, axis, free_mask, start, wide_population)
    subject_count, bin_count = axis.centres.shape
    start_bins = np.abs(axis.centres - start[:, [axis.coefficient_index]]).argmin(axis=1)
    first_bin = int(np.median(start_bins))
    all_active = np.ones(subject_count, bool)
    first = builder.optimise(start, all_active)
    for _ in range(_FIRST_BIN_FIT_COUNT):
        first = builder.fit_bin(first, first_bin, all_active)
    lower, upper = parallel_map(
        lambda bin_indices: builder.scan_bins(first, bin_indices),
        [range(first_bin - 1, -1, -1), range(first_bin + 1, bin_count)],
    )
    fields = zip(*reversed(lower), first, *upper, strict=True)
    expansion = Expansion(*(np.stack(field, axis=1) for field in fields))
    auxiliary_mask = np.array([member.is_auxiliary for member in target.pooling.coefficients])
    return ProfileLikelihood(axis, free_mask, expansion, population, auxiliary_mask)
