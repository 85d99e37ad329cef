"""Validate a user-defined family's parameters and simulator, and the range of any value."""

from collections.abc import Callable

import numpy as np

from bayes_rt.families.interface import UNFINISHED
from bayes_rt.families.links import Link
from bayes_rt.families.parameter import Parameter, Prior
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

# Cheap to simulate, and unlikely to equal another axis's length, so that a wrong shape shows.
_TEST_TRIAL_COUNT = 101
# A larger median decision time indicates a simulator that returns milliseconds.
_MAX_MEDIAN_SECONDS = 60

type Simulator = Callable[[int, np.random.Generator], tuple[Array, Array]]
"""From a trial count and a generator to decision times and responses."""


def is_shipped(definition: object) -> bool:
    """Return whether a class or function is defined in this package, and not by a user."""
    return str(getattr(definition, "__module__", "")).startswith("bayes_rt.")


def _is_valid_parameter(parameter: object) -> bool:
    return (
        isinstance(parameter, Parameter)
        and isinstance(parameter.link, Link)
        and isinstance(parameter.prior, Prior)
    )


def validate_parameters(
    family_name: str, parameters: object, timing_parameters: tuple[Parameter, ...]
) -> None:
    """Raise an InputError unless `parameters` holds `Parameter` records with unreserved names."""
    if not isinstance(parameters, tuple | list) or not all(map(_is_valid_parameter, parameters)):
        raise InputError(
            f"{family_name}.parameters must be a tuple such as "
            "(Parameter('speed', LOG, Prior(0, 1)),), with a trailing comma after a single element."
        )
    reserved_names = {parameter.name for parameter in timing_parameters}
    for parameter in parameters:
        if parameter.name in reserved_names:
            raise InputError(
                f"{parameter.name!r} is added to every family. "
                f"Remove it from {family_name}.parameters."
            )


def validate_simulator(family_name: str, simulate: Simulator, response_count: int) -> None:
    """Run `simulate` twice with one seed, and raise an InputError if it violates the contract."""
    result = simulate(_TEST_TRIAL_COUNT, np.random.default_rng(0))
    repeated_result = simulate(_TEST_TRIAL_COUNT, np.random.default_rng(0))
    prefix = f"{family_name}.decide must"
    if len(result) != 2 or any(np.shape(array) != (_TEST_TRIAL_COUNT,) for array in result):
        raise InputError(
            f"{prefix} return two arrays, each with one entry for each row of `values`."
        )
    decision_time, response = result
    if np.asarray(response).dtype.kind not in "iu":
        raise InputError(f"{prefix} return the times first, and then the responses as integers.")
    if not np.isin(response, range(UNFINISHED, response_count)).all():
        raise InputError(f"{prefix} number the responses from 0 to {response_count - 1}.")
    median_time = np.median(decision_time)
    if _MAX_MEDIAN_SECONDS < median_time < np.inf:
        raise InputError(
            f"{prefix} return times in seconds, but their median is {median_time:.0f}."
        )
    if not np.array_equal(result, repeated_result, equal_nan=True):
        raise InputError(
            f"{prefix} draw all its randomness from `rng`, so that a seed is reproducible."
        )


def validate_range(parameter: Parameter, value: Array) -> None:
    """Raise an InputError unless each element is within the link's bounds, or the `off` value."""
    link = parameter.link
    is_in_bounds = np.isfinite(value) & (value >= link.lower) & (value <= link.upper)
    if (is_in_bounds | (value == parameter.off)).all():
        return
    requirement = "a finite number"
    if np.isfinite(link.lower):
        requirement += f" from {link.lower:g}"
    if np.isfinite(link.upper):
        requirement += f" to {link.upper:g}"
    raise InputError(f"{parameter.name!r} must be {requirement}, not {value.tolist()}.")
