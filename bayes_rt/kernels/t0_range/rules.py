"""Gauss-Lobatto rules on [-1, 1], with an estimate of their error.

The nodes include both ends, so a rule cannot miss a steep end, and adjacent panels join
continuously. The integrand's two highest Legendre coefficients estimate the error of interpolating
it. The rule is exact to about twice that degree, so its relative error is about their square.
"""

import numpy as np
from scipy.special import eval_legendre, roots_jacobi

from bayes_rt.kernels import inline
from bayes_rt.kernels.simd.elementary import absolute
from bayes_rt.kernels.simd.lanes import Lanes, where
from bayes_rt.utils.typing import Array

MAX_NODE_COUNT = 32
"""Enough for the exponential of any panel's polynomial, over a range of 25 nats."""

# The rows of a rule. The last two are the weights times orthonormal Legendre polynomials.
NODE, WEIGHT, HIGHEST, SECOND_HIGHEST = range(4)

_MIN_NODE_COUNT = 3
_UNRESOLVED_COEFFICIENT = 0.3  # Relative to the integral. Above it, one node has most of the mass.
_UNBOUNDED_ERROR = 1e100  # Exceeds any tolerance, even for a piece whose weight is exp(-100).


def _build_rules() -> Array:
    rules = np.zeros((MAX_NODE_COUNT + 1, 4, MAX_NODE_COUNT))
    for count in range(_MIN_NODE_COUNT, MAX_NODE_COUNT + 1):
        nodes = np.concatenate([[-1], roots_jacobi(count - 2, 1, 1)[0], [1]])
        weights = 2 / (count * (count - 1) * eval_legendre(count - 1, nodes) ** 2)
        rules[count, NODE, :count] = nodes
        rules[count, WEIGHT, :count] = weights
        for row, degree in ((HIGHEST, count - 1), (SECOND_HIGHEST, count - 2)):
            polynomial = eval_legendre(degree, nodes) * np.sqrt(2 * degree + 1)
            rules[count, row, :count] = weights * polynomial
    return rules


RULES = _build_rules()
"""[node count, row, node]"""


@inline
def estimate_relative_error(
    integral: Lanes, highest: Lanes, second_highest: Lanes, has_interior_mode: Lanes
) -> Lanes:
    """Estimate a rule's error from its sums with the rows WEIGHT, HIGHEST and SECOND_HIGHEST.

    An unresolved mode between two nodes can have any height, so its error is unbounded.
    """
    coefficient = (absolute(highest) + absolute(second_highest)) / integral
    is_unbounded = has_interior_mode * (coefficient > _UNRESOLVED_COEFFICIENT)
    return where(is_unbounded, _UNBOUNDED_ERROR, coefficient * coefficient)
