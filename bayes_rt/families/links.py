"""Link functions, which map a parameter's natural range to the real line where formulas act."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logit

from bayes_rt.utils.typing import Array, Namespace, Tensor


@dataclass(frozen=True)
class Link:
    """A link function with its inverse.

    Compare links with `==`, not with `is`: a worker process holds copies.

    Parameters
    ----------
    name : str
        The name shown in model descriptions.
    to_natural : callable
        The inverse link `(linear, xp) -> natural`, where `xp` is NumPy or PyTensor.
    to_linear : callable
        The link `natural -> linear`, on NumPy arrays.
    lower, upper : float
        The bounds of the natural values.
    couples_responses : bool
        Whether one response's value depends on the others', along the last axis.
    """

    name: str
    to_natural: Callable[[Tensor, Namespace], Tensor] = field(compare=False)
    to_linear: Callable[[Array], Array] = field(compare=False)
    lower: float = -np.inf
    upper: float = np.inf
    couples_responses: bool = False


def _compute_softmax(linear: Tensor, xp: Namespace) -> Tensor:
    weights = xp.exp(linear)
    return weights / weights.sum(axis=-1, keepdims=True)


def build_capped_log_link(lower: float, upper: float) -> Link:
    """Return a link that is log(value - lower) near `lower`, and diverges at `upper`.

    Its inverse is lower + 1 / (exp(-linear) + 1 / (upper - lower)).
    """
    inverse_width = 1 / (upper - lower)
    return Link(
        name=f"log(x - {lower:g}), capped at {upper:g}",
        to_natural=lambda linear, xp: lower + 1 / (xp.exp(-linear) + inverse_width),
        to_linear=lambda natural: -np.log(1 / (natural - lower) - inverse_width),
        lower=lower,
        upper=upper,
    )


IDENTITY = Link("identity", lambda linear, _: linear, lambda natural: natural)
"""The link of a parameter that takes any real value, such as a drift rate."""

LOG = Link("log", lambda linear, xp: xp.exp(linear), np.log, lower=0)
"""The link of a positive parameter, such as a rate or a duration. Effects are multiplicative."""

LOGIT = Link("logit", lambda linear, xp: 1 / (1 + xp.exp(-linear)), logit, lower=0, upper=1)
"""The link of a parameter between 0 and 1, such as a probability. Effects are log odds ratios."""

SOFTMAX = Link("softmax", _compute_softmax, np.log, lower=0, upper=1, couples_responses=True)
"""The link of a per-response parameter whose values sum to 1."""
