"""Coordinates in which every subject is close to a standard normal, for any group values.

Each subject's likelihood is approximated by a Gaussian. With the population's normal distribution
as its prior, that gives a normal posterior, and the coordinate `z` is the standard score under it.
This interpolates between the centred and non-centred parameterisations (Papaspiliopoulos, Roberts
and Sköld 2007). The approximation affects only a sampler's efficiency, never its distribution.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_rt.inference.targets.population import Population
from bayes_rt.kernels.mcmc.whitening import GaussianTable, whiten_all
from bayes_rt.utils.typing import Array


class Gaussian(NamedTuple):
    """Each subject's log likelihood in canonical form: x' shift - x' precision x / 2."""

    precision: Array
    """[subject, coefficient, coefficient]."""
    shift: Array
    """[subject, coefficient]."""

    def to_table(self, free_mask: Array) -> GaussianTable:
        """Return a copy for compiled code, as a table with one bin."""
        subject_count = len(self.shift)
        return GaussianTable(
            column=0,
            edges=np.zeros((subject_count, 2)),
            constant=np.zeros((subject_count, 1)),
            shift=self.shift[:, None].copy(),
            precision=self.precision[:, None].copy(),
            free_indices=np.flatnonzero(free_mask),
        )


class Whitening:
    """The affine map z = L'(x - mode) of each subject's free coefficients x.

    L L' is the likelihood's precision plus the population's, over the free coefficients.

    Parameters
    ----------
    table : GaussianTable
        The approximate likelihoods, and the coefficients to whiten.
    population : Population
        The subjects' prior.
    coefficients : array, [subject, coefficient]
        The values to condition on where they are not free. Pooled coefficients take the
        population's mean instead.

    Attributes
    ----------
    mode : array, [subject, coefficient]
        The coefficients at z = 0.
    log_volume : array, [subject]
        The log Jacobian determinant of x with respect to z, -log det L.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a subject's posterior precision is not positive definite.
    """

    def __init__(self, table: GaussianTable, population: Population, coefficients: Array) -> None:
        self.free_indices = table.free_indices
        self.population = population
        self._cholesky, self.mode, self.log_volume = whiten_all(
            table, population.to_arrays(), np.array(coefficients, order="C")
        )
        if not math.isfinite(self.log_volume.sum()):
            raise np.linalg.LinAlgError("A subject's precision is not positive definite.")

    @cached_property
    def _inverse_cholesky(self) -> Array:
        return np.linalg.inv(self._cholesky)

    def to_coefficients(self, z: Array) -> Array:
        """Map z [subject, free coefficient] to coefficients [subject, coefficient]."""
        coefficients = self.mode.copy()
        coefficients[:, self.free_indices] += np.vecmat(z, self._inverse_cholesky)
        return coefficients

    def to_z(self, coefficients: Array) -> Array:
        """Map coefficients [subject, coefficient] to z [subject, free coefficient]."""
        return np.vecmat((coefficients - self.mode)[:, self.free_indices], self._cholesky)

    def compute_covariance(self) -> Array:
        """Return (L L')^-1, [subject, free coefficient, free coefficient]."""
        return self._inverse_cholesky.mT @ self._inverse_cholesky

    def compute_variances(self) -> Array:
        """Return the diagonal of the covariance, [subject, free coefficient]."""
        return (self._inverse_cholesky**2).sum(axis=1)

    def log_density(self, coefficients: Array, log_likelihood: Array) -> Array:
        """Return each subject's unnormalised log posterior density with respect to z."""
        return log_likelihood + self.population.log_density(coefficients) + self.log_volume
