"""The three priors of the group level.

Each is a vector of independent components with the same three methods. `logp` maps
[..., component] values to normalised log densities of that shape, `draw` returns
[*shape, component] draws, and `to_pymc` adds the vector to the active PyMC model.

PyMC takes seconds to import, so only `to_pymc` imports it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

from bayes_rt.utils.typing import Array, Tensor

type Dims = str | tuple[str, ...]

_LOG_2 = np.log(2)
_LOG_SQRT_2_PI = np.log(2 * np.pi) / 2


@dataclass(frozen=True, eq=False)
class NormalPrior:
    """Normal(mean, sd), the prior of the group coefficients."""

    mean: Array
    sd: Array

    @property
    def precision(self) -> Array:
        """The inverse variances, for conjugate updates."""
        return self.sd**-2.0

    def logp(self, value: Array) -> Array:
        """Return the log density of each component."""
        z = (value - self.mean) / self.sd
        return -(z**2) / 2 - np.log(self.sd) - _LOG_SQRT_2_PI

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return [*shape, component] draws."""
        return rng.normal(self.mean, self.sd, (*shape, len(self.mean)))

    def to_pymc(self, name: str, dims: Dims) -> Tensor:
        """Add a normal variable to the active model, and return it."""
        import pymc as pm

        return pm.Normal(name, self.mean, self.sd, dims=dims)


@dataclass(frozen=True, eq=False)
class HalfNormalPrior:
    """HalfNormal(scale), the prior of the SDs over subjects or items."""

    scale: Array

    def logp(self, value: Array) -> Array:
        """Return the log density of each component, for non-negative values."""
        z = value / self.scale
        return -(z**2) / 2 - np.log(self.scale) - _LOG_SQRT_2_PI + _LOG_2

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return [*shape, component] draws."""
        return np.abs(rng.normal(0, self.scale, (*shape, len(self.scale))))

    def to_pymc(self, name: str, dims: Dims) -> Tensor:
        """Add a half-normal variable with a softplus transform to the active model."""
        import pymc as pm

        from bayes_rt.hierarchy.transforms import SoftplusTransform

        return pm.HalfNormal(name, self.scale, dims=dims, default_transform=SoftplusTransform())


@dataclass(frozen=True, eq=False)
class LKJPrior:
    """LKJ(eta) on a `size` × `size` correlation matrix, expressed in partial correlations.

    The components are the C-vine partial correlations z[i, j], i > j, in the order of
    `numpy.tril_indices`: z[i, j] is the correlation of variables i and j given those before j.
    They are independent, with (z[i, j] + 1) / 2 ~ Beta(b, b) and b = eta + (size - 2 - j) / 2 for
    j counted from 0 (Lewandowski, Kurowicka and Joe, 2009).
    """

    eta: float
    size: int

    @property
    def beta_shape(self) -> Array:
        """The shape parameter b of each component."""
        _, column = np.tril_indices(self.size, -1)
        return self.eta + (self.size - 2 - column) / 2

    def logp(self, value: Array) -> Array:
        """Return the log density of each partial correlation, for values between -1 and 1."""
        beta_shape = self.beta_shape
        log_normaliser = betaln(beta_shape, beta_shape) + (2 * beta_shape - 1) * _LOG_2
        return (beta_shape - 1) * np.log1p(-(value**2)) - log_normaliser

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return [*shape, component] partial correlations."""
        beta_shape = self.beta_shape
        return 2 * rng.beta(beta_shape, beta_shape, (*shape, len(beta_shape))) - 1

    def to_pymc(self, name: str, dims: Dims) -> Tensor:
        """Add the beta variables to the active model, and return the partial correlations."""
        import pymc as pm

        beta_shape = self.beta_shape
        return 2 * pm.Beta(name, beta_shape, beta_shape, dims=dims) - 1
