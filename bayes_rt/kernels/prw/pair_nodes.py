"""Quadrature rules for the two-choice walk's sum over the pair index v = 0, 1, 2, ...

Pair v holds the counts 2 v + 1 and 2 v + 2, and a slow trial can need tens of thousands of pairs.
Once every start can reach the boundary, the terms are smooth in v, so a Gauss rule for sums
replaces them. With gamma rates of mean shape a, they resemble the product of two negative binomial
distributions, and have a mode whose variance is at least v (1 + v / a) / 2. The nodes start on the
integers, and their spacing grows in proportion to that standard deviation.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.utils.typing import Array

# Added to the shape, because a mode with a small shape is skewed, and needs a finer spacing.
_SHAPE_OFFSET = 2.0


class NodeSettings(NamedTuple):
    """The trade-off between the number of nodes and the accuracy of the sum over pairs."""

    extra_integer_count: int
    """Every count up to the walk's width plus this number is in a pair with an integer index."""
    spacing: float
    """The distance between later nodes, in standard deviations of the narrowest mode."""
    max_count: int
    shape_limits: tuple[float, ...]
    """Ascending limits on the rates' mean shape, with one rule each. The last must be infinite."""


# A spacing of h gives a relative error of 2 exp(-2 pi^2 / h^2). More limits need more memory.
DEFAULT_NODES = NodeSettings(0, 1.1, 60_000, (4.0, 12.0, 36.0, 110.0, 330.0, math.inf))
# A step time narrows the mode of the terms, and also limits the counts that fit into an RT.
STEP_TIME_NODES = NodeSettings(1000, 0.5, 16_000, (math.inf,))


@cache
def _build_constant_rate_rule(spacing: float, max_count: int) -> tuple[Array, Array]:
    """Return the lower half of the nodes and weights of a Gauss rule for `max_count` pairs.

    The rule comes from the Jacobi matrix of the Gram polynomials (Golub & Welsch, 1969).
    """
    degree = np.arange(1, np.pi * np.sqrt(2 * max_count) / spacing)
    diagonal = np.full(len(degree) + 1, (max_count - 1) / 2)
    off_diagonal = degree / 2 * np.sqrt((max_count**2 - degree**2) / (4 * degree**2 - 1))
    nodes, eigenvectors = eigh_tridiagonal(diagonal, off_diagonal)
    node_count = len(degree) // 2
    return np.maximum(nodes[:node_count], 0), max_count * eigenvectors[0, :node_count] ** 2


@cache
def _build_rule(spacing: float, max_count: int, shape_limit: float) -> tuple[Array, Array]:
    """Return the ascending nodes and the weights for mean shapes up to `shape_limit`.

    The narrowest mode has a constant width in x = asinh(sqrt(v / shape)). The result is the Gauss
    rule in cos(pi x / max x) for the rule of constant rates, so its nodes are evenly spaced in x.
    """
    nodes, weights = _build_constant_rate_rule(spacing, max_count)
    if math.isinf(shape_limit):
        return nodes, weights
    shape = shape_limit + _SHAPE_OFFSET
    x = np.arcsinh(np.sqrt(nodes / shape))
    node_count = math.ceil(math.sqrt(8 * shape) * x[-1] / spacing)
    angles = np.pi * x / x[-1]
    cosines = np.cos(angles[:, None] * np.arange(node_count))
    basis = np.linalg.qr(cosines * np.sqrt(weights)[:, None]).Q
    # Unlike the cosine itself, this affine function of it does not cancel near v = 0.
    haversines, eigenvectors = np.linalg.eigh(basis.T * np.sin(angles / 2) ** 2 @ basis)
    gauss_x = np.arcsin(np.sqrt(haversines.clip(0, 1))) * 2 * x[-1] / np.pi
    return shape * np.sinh(gauss_x) ** 2, weights.sum() * eigenvectors[0] ** 2


def build_nodes(width: int, shape_limit: float, settings: NodeSettings) -> tuple[Array, Array]:
    """Return the ascending pair indices [node] and their weights, truncated to whole vectors."""
    integer_count = (width + settings.extra_integer_count + 1) // 2
    gauss_nodes, gauss_weights = _build_rule(settings.spacing, settings.max_count, shape_limit)
    nodes = np.append(np.arange(integer_count), gauss_nodes + integer_count)
    weights = np.append(np.ones(integer_count), gauss_weights)
    node_count = len(nodes) // WIDTH * WIDTH
    return nodes[:node_count], weights[:node_count]
