"""Profile likelihoods along a coefficient whose likelihood is multimodal or far from Gaussian.

For each bin of that coefficient, a table holds every subject's Gaussian approximation for the other
coefficients, and the likelihood with those integrated out. The latter gives a proposal for the
coefficient, and the former moves the others to match.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_rt.hierarchy.draws import flatten_chains
from bayes_rt.inference.approximation.axes import ProfileAxis
from bayes_rt.inference.approximation.whitening import Gaussian, Whitening
from bayes_rt.inference.targets.population import Population
from bayes_rt.kernels.mcmc.positions import PositionTable, draw_positions
from bayes_rt.kernels.mcmc.whitening import GaussianTable
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.utils.typing import Array

MIN_LOG_LIKELIHOOD = -1e9
"""A finite substitute for the log of zero, which keeps a table free of NaN."""


class Expansion(NamedTuple):
    """Second-order expansions of log likelihoods. All fields have the same leading axes."""

    location: Array
    """[..., coefficient]."""
    value: Array
    gradient: Array
    """[..., coefficient]."""
    precision: Array
    """[..., coefficient, coefficient]: the negative Hessian."""

    @property
    def gaussian(self) -> Gaussian:
        """The same quadratics, without their constants."""
        return Gaussian(self.precision, self.gradient + np.matvec(self.precision, self.location))

    def move_to(self, location: Array) -> Expansion:
        """Return the same quadratics, expanded at `location`."""
        offset = location - self.location
        gradient = self.gradient - np.matvec(self.precision, offset)
        value = self.value + np.vecdot(offset, self.gradient + gradient) / 2
        return Expansion(location, value, gradient, self.precision)


def compute_log_marginal(
    expansion: Expansion, population: Population, free_mask: Array, column: int
) -> tuple[Array, Whitening]:
    """Integrate the free coefficients out of `expansion` [subject], given the one at `column`.

    That one's marginal prior is left out. Also returns the posterior of the free coefficients.
    """
    whitening = Whitening(expansion.gaussian.to_table(free_mask), population, expansion.location)
    mode = whitening.mode
    axis_z = (mode - population.mean)[:, column] / population.sd[column]
    return whitening.log_density(mode, expansion.move_to(mode).value) + axis_z**2 / 2, whitening


@dataclass(frozen=True)
class ProfileLikelihood:
    """Every subject's approximate likelihood in each bin of one coefficient."""

    axis: ProfileAxis
    free_mask: Array
    """[coefficient]: those that are integrated out, and that move with the profiled one."""
    expansion: Expansion
    """With leading axes [subject, bin], and located at each bin's centre on the axis."""
    population: Population
    """The marginal likelihood is accurate near this population."""
    auxiliary_mask: Array
    """[coefficient]: those that copy part of a population mean."""

    @cached_property
    def table(self) -> GaussianTable:
        """The piecewise Gaussian likelihoods, for compiled code."""
        at_origin = self.expansion.move_to(np.zeros_like(self.expansion.location))
        return GaussianTable(
            column=self.axis.coefficient_index,
            edges=self.axis.edges.copy(),
            constant=np.ascontiguousarray(at_origin.value),
            shift=np.ascontiguousarray(at_origin.gradient),
            precision=np.ascontiguousarray(at_origin.precision),
            free_indices=np.flatnonzero(self.free_mask),
        )

    @cached_property
    def positions(self) -> PositionTable:
        """The marginal likelihoods along the axis, for compiled code."""
        shape = self.expansion.value.shape
        terms, axis_gradients = self._expand_log_marginal()
        terms = terms.reshape(*shape, -1).mT
        terms[:, 0] -= terms[:, 0].max(axis=1, keepdims=True)

        def pad_bins(array: Array, mode: str) -> Array:
            widths = [(0, 0)] * (array.ndim - 1) + [(0, -shape[1] % WIDTH)]
            return np.pad(array, widths, mode).copy()  # type: ignore[call-overload]

        return PositionTable(
            column=self.axis.coefficient_index,
            edges=self.axis.edges.copy(),
            centres=pad_bins(self.axis.centres, "edge"),
            widths=pad_bins(np.diff(self.axis.edges), "constant"),
            axis_gradients=axis_gradients.reshape(shape).copy(),
            mean_indices=np.r_[np.flatnonzero(self.free_mask), np.flatnonzero(self.auxiliary_mask)],
            reference_mean=self.population.mean.copy(),
            terms=pad_bins(terms, "edge"),
        )

    def _expand_log_marginal(self) -> tuple[Array, Array]:
        """Return `PositionTable.terms` and `axis_gradients`, with one leading axis [subject × bin].

        For an offset d of the population's mean, the log marginal likelihood is c + g'd + d'Hd / 2.
        H = B C B' - A, where C is the posterior covariance of the free coefficients, B is their
        coupling with d, and A is the precision of d at fixed coefficients.
        """
        free_mask = self.free_mask
        auxiliary_mask = self.auxiliary_mask
        column = self.axis.coefficient_index
        expansion = Expansion(*map(flatten_chains, self.expansion))
        means = self.population.mean.repeat(self.expansion.value.shape[1], axis=0)
        population = replace(self.population, mean=means)
        constant, whitening = compute_log_marginal(expansion, population, free_mask, column)
        likelihood_gradient = expansion.move_to(whitening.mode).gradient
        prior_gradient = population.log_density_grad(whitening.mode)
        # An auxiliary coefficient equals its mean, so its derivatives are those of the likelihood.
        gradient = np.hstack(
            [-prior_gradient[:, free_mask], likelihood_gradient[:, auxiliary_mask]]
        )

        prior_precision = population.precision[np.ix_(free_mask, free_mask)]
        auxiliary_rows = expansion.precision[:, auxiliary_mask]
        prior_coupling = np.broadcast_to(prior_precision, (len(means), *prior_precision.shape))
        coupling = np.hstack([prior_coupling, -auxiliary_rows[..., free_mask]])
        free_count = len(prior_precision)
        hessian = coupling @ whitening.compute_covariance() @ coupling.mT
        hessian[:, :free_count, :free_count] -= prior_precision
        hessian[:, free_count:, free_count:] -= auxiliary_rows[..., auxiliary_mask]
        # Only the upper triangle is stored, so the factor of 1/2 remains on the diagonal alone.
        hessian *= 1 - np.eye(gradient.shape[1]) / 2
        upper_triangle = hessian[:, *np.triu_indices(gradient.shape[1])]

        uncorrelated = replace(population, correlation_cholesky=None)
        axis_gradients = (
            likelihood_gradient + prior_gradient - uncorrelated.log_density_grad(whitening.mode)
        )
        return np.column_stack([constant, gradient, upper_triangle]), axis_gradients[:, column]

    def draw_positions(
        self, population: Population, quantiles: Array, positions: Array
    ) -> tuple[Array, Array]:
        """Return the positions at `quantiles` [draw, subject] and their proposal's log density.

        Where a quantile is NaN, the position is taken from `positions` [subject].
        """
        new_positions = np.tile(positions, (len(quantiles), 1))
        population_arrays = population.to_arrays()
        log_densities = draw_positions(self.positions, population_arrays, quantiles, new_positions)
        return new_positions, log_densities
