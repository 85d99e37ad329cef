"""Coupling matrices, which distribute one accumulator's step over all accumulators of a race."""

from collections.abc import Sequence

import numpy as np

from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array

type Coupling = str | Sequence[Sequence[float]] | Array
"""The name of a coupling, or its matrix [stepping accumulator, receiving accumulator]."""

# The fraction of a step that each accumulator on the same side of the rating scale receives.
# The accumulators on the other side lose equal amounts, so that the summed evidence is constant.
_SAME_SIDE_FRACTIONS = {"opposite": 0.0, "friends": 0.5}


def _build_two_sided_matrix(name: str, response_count: int) -> Array:
    if response_count % 2:
        raise InputError(
            f"coupling={name!r} needs an even number of responses, but there are {response_count}."
        )
    side_size = response_count // 2
    same_side_fraction = _SAME_SIDE_FRACTIONS[name]
    other_side_fraction = -(1 + same_side_fraction * (side_size - 1)) / side_size
    side = np.arange(response_count) // side_size
    return np.where(side[:, None] == side, same_side_fraction, other_side_fraction)


def build_coupling_matrix(coupling: Coupling, response_count: int) -> Array:
    """Return the fraction of a step that each accumulator receives, as [stepping, receiving].

    `coupling` is "none", "all", "opposite", "friends" or a square matrix. The diagonal is set to 1.
    """
    shape = (response_count, response_count)
    if not isinstance(coupling, str):
        matrix = np.array(coupling, float)
        if matrix.shape != shape or not np.isfinite(matrix).all():
            raise InputError(
                f"`coupling` must be a {response_count} by {response_count} matrix of finite "
                f"numbers, not {matrix.tolist()}."
            )
    elif coupling == "none":
        matrix = np.zeros(shape)
    elif coupling == "all":
        matrix = np.full(shape, -1 / (response_count - 1))
    elif coupling in _SAME_SIDE_FRACTIONS:
        matrix = _build_two_sided_matrix(coupling, response_count)
    else:
        raise build_unknown_name_error("coupling", coupling, ["all", *_SAME_SIDE_FRACTIONS])
    np.fill_diagonal(matrix, 1)
    return matrix
