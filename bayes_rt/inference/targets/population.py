"""The normal distribution of subjects' coefficients at one value of the hyperparameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_rt.kernels.mcmc.population import PopulationArrays
from bayes_rt.utils.typing import Array


@dataclass(frozen=True)
class Population:
    """Normal(mean[s], D L Lᵀ D) for each subject s, with D = diag(sd) and L the Cholesky factor."""

    mean: Array
    """[subject, coefficient]."""
    sd: Array
    """[coefficient]. Zero for a pooled coefficient, which does not contribute to the density."""
    correlation_cholesky: Array | None = None
    """[coefficient, coefficient], or None if the coefficients are independent."""

    @cached_property
    def precision(self) -> Array:
        """The inverse covariance, with zero rows and columns for pooled coefficients."""
        is_varying = self.sd > 0
        inverse_sd = is_varying / np.where(is_varying, self.sd, 1)
        if self.correlation_cholesky is None:
            return np.diag(inverse_sd**2)
        whitening_matrix = np.linalg.inv(self.correlation_cholesky) * inverse_sd
        return whitening_matrix.T @ whitening_matrix

    @cached_property
    def _half_log_determinant(self) -> float:
        """Half the log determinant of the varying coefficients' covariance."""
        diagonal = self.sd
        if self.correlation_cholesky is not None:
            diagonal = diagonal * np.diag(self.correlation_cholesky)
        return np.log(diagonal[self.sd > 0]).sum()

    def to_arrays(self) -> PopulationArrays:
        """Return a copy for compiled code."""
        log_normaliser = np.array([-self._half_log_determinant])
        mean = np.array(self.mean, float, order="C")
        return PopulationArrays(mean, self.sd.astype(float), self.precision.copy(), log_normaliser)

    def log_density(self, coefficients: Array) -> Array:
        """Map [..., subject, coefficient] values to log densities, without the 2π constant."""
        gradient = self.log_density_grad(coefficients)
        return np.vecdot(coefficients - self.mean, gradient) / 2 - self._half_log_determinant

    def log_density_grad(self, coefficients: Array) -> Array:
        """Return the [..., subject, coefficient] gradient of `log_density`."""
        return (self.mean - coefficients) @ self.precision
