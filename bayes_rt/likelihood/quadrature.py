"""The quadrature rules whose resolution is selected for a whole fit."""

from dataclasses import dataclass

import numpy as np

from bayes_rt.likelihood.analytic import get_unit_gauss_legendre_rule
from bayes_rt.likelihood.base import Likelihood, LikelihoodFactory, Observations
from bayes_rt.utils.typing import Array

MAX_TAIL_LEVEL = 5
"""The finest level of the tail quadrature. Each level halves the step and doubles the cost."""
DEFAULT_TAIL_LEVEL = 2
"""The level for uses that have no posterior check, such as `model.pymc` and point fits."""


@dataclass(frozen=True)
class Quadrature:
    """A `LikelihoodFactory` with the levels of its quadrature rules. Level 0 is the coarsest.

    Attributes
    ----------
    densities : tuple of LikelihoodFactory
        Successively more accurate versions of the same likelihood.
    density_level : int
        The index of the one in use.
    tail_level : int
        The level of the rules that integrate the density for censoring and truncation.
    """

    densities: tuple[LikelihoodFactory, ...]
    density_level: int = 0
    tail_level: int = DEFAULT_TAIL_LEVEL

    def __call__(self, observed: Observations) -> Likelihood:
        """Build the likelihood of `observed` at `density_level`."""
        return self.densities[self.density_level](observed)

    def with_density(self, density: LikelihoodFactory) -> Quadrature:
        """Return the quadrature of another density, with the same tail level."""
        return Quadrature((density,), tail_level=self.tail_level)


def as_quadrature(likelihood_factory: LikelihoodFactory) -> Quadrature:
    """Return a `Quadrature` unchanged, and wrap any other factory with the default levels."""
    if isinstance(likelihood_factory, Quadrature):
        return likelihood_factory
    return Quadrature((likelihood_factory,))


def build_panel_rule(edges: Array, node_count: int) -> tuple[Array, Array]:
    """Return Gauss-Legendre nodes and weights [panel, node] for the intervals between `edges`."""
    unit_nodes, unit_weights = get_unit_gauss_legendre_rule(node_count)
    widths = np.diff(edges)[:, None]
    return edges[:-1, None] + widths * unit_nodes, widths * unit_weights
