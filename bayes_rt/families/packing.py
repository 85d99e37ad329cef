"""Convert the keyword arguments of `pdf` and `simulate` to a validated, packed row of values."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from bayes_rt.families.interface import Constraint, FamilyInterface, TensorValues
from bayes_rt.families.validation import validate_range
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array


def count_responses(family: FamilyInterface, lengths: Mapping[str, int]) -> int:
    """Return the number of responses, given how many values each named parameter has.

    A single value of a per-response parameter is broadcast, and so implies no number.
    """
    parameters = {parameter.name: parameter for parameter in family.all_parameters}
    for name in lengths:
        if name not in parameters:
            raise build_unknown_name_error("parameter", name, parameters, family.name)
    for name, parameter in parameters.items():
        if parameter.implicit_value is None and name not in lengths:
            raise InputError(f"{family.name} needs a value for {name!r}.")

    implied_counts = {}
    for name, length in lengths.items():
        parameter = parameters[name]
        if length > 1 and not parameter.per_response:
            raise InputError(f"{name!r} takes one value, not {length}.")
        if length > 1 or parameter.width_reduction:
            implied_counts[name] = length + parameter.width_reduction
    if family.response_count:
        implied_counts[family.name] = family.response_count

    distinct_counts = set(implied_counts.values())
    if len(distinct_counts) != 1:
        details = ", ".join(f"{name} implies {count}" for name, count in implied_counts.items())
        raise InputError(
            "The values must agree on the number of responses, "
            f"but {details or 'no parameter has one value per response'}."
        )
    return distinct_counts.pop()


def pack_values(
    family: FamilyInterface, values: Mapping[str, ArrayLike | None]
) -> tuple[Array, int]:
    """Return validated values as a packed row [1, column], and the number of responses.

    A parameter that is missing or None takes its `implicit_value`.
    """
    arrays = {}
    for name, value in values.items():
        if value is None:
            continue
        if np.ndim(value) > 1:
            raise InputError(
                f"{name!r} takes one value, or one per response, but has the shape "
                f"{np.shape(value)}. Call once for each condition."
            )
        arrays[name] = np.ravel(value).astype(float)
    response_count = count_responses(family, {name: len(array) for name, array in arrays.items()})

    columns = []
    for parameter in family.all_parameters:
        array = arrays.get(parameter.name, np.array([parameter.implicit_value]))
        validate_range(parameter, array)
        columns.append(np.broadcast_to(array, parameter.get_width(response_count)))
    packed_row = np.concatenate(columns)[None]

    unpacked = family.unpack(packed_row, response_count)
    family.validate_values(unpacked, response_count)
    for is_satisfied, message in iterate_timing_constraints(family, unpacked):
        if not is_satisfied.all():
            raise InputError(message)
    return packed_row, response_count


def iterate_timing_constraints(
    family: FamilyInterface, values: TensorValues
) -> Iterator[Constraint]:
    """Yield the condition that no non-decision time is negative.

    It is separate from `iterate_constraints`, which `Model` also requires of the prior mean.
    """
    if family.has_rt:
        yield Constraint(
            values["t0_range"] <= 2 * values["t0"],
            "'t0_range' is centred on 't0', so it can be at most twice 't0'.",
        )


def find_active_parameters(family: FamilyInterface, packed: Array, response_count: int) -> set[str]:
    """Return the names of the parameters that differ from their `off` value in any row."""
    values = family.unpack(packed, response_count)
    return {
        parameter.name
        for parameter in family.all_parameters
        if np.any(values[parameter.name] != parameter.off)
    }
