"""The support of a family's parameters, as a boolean mask over rows in NumPy or PyTensor."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply, Op

from bayes_rt.families.interface import FamilyInterface
from bayes_rt.families.packing import iterate_timing_constraints
from bayes_rt.utils.typing import Array, Namespace, Tensor

type MaskFunction = Callable[[FamilyInterface, Tensor, int, Namespace], Tensor]
"""From a family, packed values [row, column], the response count and `xp` to a mask [row]."""


class _ValidationMask(Op):
    """Whether each row passes a user-defined `validate_values`, which is called in Python."""

    itypes: Any = (pt.dmatrix,)
    otypes: Any = (pt.TensorType("bool", (None,)),)

    def __init__(self, family: FamilyInterface, response_count: int) -> None:
        self.family = family
        self.response_count = response_count

    def compute_mask(self, packed: Array) -> Array:
        is_valid = np.ones(len(packed), bool)
        for index, row in enumerate(packed):
            values = self.family.unpack(row[None], self.response_count)
            try:
                self.family.validate_values(values, self.response_count)
            except ValueError:  # Includes InputError.
                is_valid[index] = False
        return is_valid

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.compute_mask(inputs[0])


def replace_invalid_rows(
    family: FamilyInterface, packed: Tensor, is_valid: Tensor, response_count: int, xp: Namespace
) -> Tensor:
    """Substitute default values in invalid rows, since kernels index tables without checks."""
    defaults = []
    for parameter in family.all_parameters:
        width = parameter.get_width(response_count)
        if parameter.implicit_value is None:
            defaults.append(parameter.link.to_natural(np.full(width, parameter.prior.mean), np))
        else:
            defaults.append(np.full(width, parameter.implicit_value))
    return xp.where(is_valid[:, None], packed, np.concatenate(defaults))


def compute_nan_free_mask(
    family: FamilyInterface, packed: Tensor, response_count: int, xp: Namespace
) -> Tensor:
    """Return whether each row of `packed` has no NaN."""
    return ~xp.isnan(packed).any(axis=-1)


def _compute_bounds_mask(
    family: FamilyInterface, packed: Tensor, response_count: int, xp: Namespace
) -> Tensor:
    """Return whether every value of a row is within its link's bounds, or is its `off` value."""
    parameters = family.all_parameters
    widths = [parameter.get_width(response_count) for parameter in parameters]
    lower_bounds = np.repeat([parameter.link.lower for parameter in parameters], widths)
    upper_bounds = np.repeat([parameter.link.upper for parameter in parameters], widths)
    # None becomes NaN, which equals nothing.
    off_values = np.repeat(np.array([parameter.off for parameter in parameters], float), widths)
    is_in_bounds = (packed >= lower_bounds) & (packed <= upper_bounds) & ~xp.isinf(packed)
    # In PyTensor, `==` is not elementwise.
    is_off = (packed >= off_values) & (packed <= off_values)
    return (is_in_bounds | is_off).all(axis=-1)


def compute_support_mask(
    family: FamilyInterface, packed: Tensor, response_count: int, xp: Namespace
) -> Tensor:
    """Return whether each row of `packed` satisfies the link bounds and the joint constraints."""
    is_valid = _compute_bounds_mask(family, packed, response_count, xp)
    values = family.unpack(packed, response_count)
    constraints = chain(
        iterate_timing_constraints(family, values),
        family.iterate_constraints(values, response_count),
    )
    for is_satisfied, _ in constraints:
        is_valid = is_valid & is_satisfied
    if type(family).validate_values is FamilyInterface.validate_values:
        return is_valid

    validation_mask = _ValidationMask(family, response_count)
    packed = replace_invalid_rows(family, packed, is_valid, response_count, xp)
    if xp is np:
        return is_valid & validation_mask.compute_mask(packed)
    return is_valid & validation_mask(disconnected_grad(pt.as_tensor(packed)))
