"""Resolve each parameter's entry: a formula, a fixed value, a `Derived`, or None for off."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from bayes_rt.design.formula import Term, list_variables, parse_formula, parse_item_terms
from bayes_rt.families.base import Family
from bayes_rt.families.interface import TaskContext
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Derived, Entry, Parameter
from bayes_rt.families.validation import validate_range
from bayes_rt.utils.errors import InputError, build_unknown_name_error


def iterate_parameters(parameters: tuple[Parameter, ...]) -> Iterator[Parameter]:
    """Yield each parameter, followed by its parts if it is derived."""
    for parameter in parameters:
        yield parameter
        if isinstance(parameter.default, Derived):
            yield from iterate_parameters(parameter.default.parts)


def resolve_entries(
    family: Family, task: TaskContext, shared: Mapping[str, Parameter]
) -> tuple[Parameter, ...]:
    """Return the family's parameters, each with the user's entry as its `default`.

    A fixed value becomes a tuple of floats, or None if it equals the parameter's `off` value.
    `shared` holds the parameters that another task of a joint model has already resolved.
    """
    response_count = task.response_count
    if family.response_count not in (None, response_count):
        raise InputError(
            f"{family.name} needs {family.response_count} responses, not {response_count}."
        )
    entries = dict(task.entries)
    parameters = tuple(
        shared.get(parameter.name) or _resolve_entry(parameter, entries, response_count)
        for parameter in family.resolve_parameters(task)
    )
    parameter_by_name = {parameter.name: parameter for parameter in iterate_parameters(parameters)}
    for name in entries:
        if name not in parameter_by_name:
            raise build_unknown_name_error("parameter", name, parameter_by_name, family.name)
    for parameter in iterate_parameters(parameters):
        if parameter != parameter_by_name[parameter.name]:
            raise InputError(f"Two different parameters are named {parameter.name!r}. Rename one.")
    return parameters


def _resolve_entry(
    parameter: Parameter, entries: dict[str, Entry], response_count: int
) -> Parameter:
    """Resolve one parameter and its parts.

    A formula for a parameter that is derived by default applies to its first part, and is added
    to `entries` under that part's name.
    """
    name = parameter.name
    entry = entries.get(name, parameter.default)
    if isinstance(entry, str) and isinstance(parameter.default, Derived):
        part_name = parameter.default.parts[0].name
        if entries.setdefault(part_name, entry) != entry:
            raise InputError(
                f"A formula for {name!r} applies to {part_name!r}. Give only one of them."
            )
        entry = parameter.default
    if isinstance(entry, Derived):
        parts = tuple(_resolve_entry(part, entries, response_count) for part in entry.parts)
        entry = replace(entry, parts=parts)
    elif entry is None:
        if parameter.off is None:
            raise InputError(
                f"{name!r} cannot be switched off. Give it a formula or a fixed value."
            )
    elif not isinstance(entry, str):
        entry = _resolve_fixed_value(parameter, entry, response_count)
    return replace(parameter, default=entry)


def _resolve_fixed_value(
    parameter: Parameter, entry: object, response_count: int
) -> tuple[float, ...] | None:
    values = np.array(entry, dtype=object).ravel()
    if any(isinstance(value, bool) or not isinstance(value, Real) for value in values):
        raise InputError(f"{parameter.name!r} must be a formula, a number or None, not {entry!r}.")
    width = parameter.get_width(response_count)
    if len(values) not in (1, width):
        raise InputError(f"{parameter.name!r} takes {width} value(s) here, not {len(values)}.")
    validate_range(parameter, values.astype(float))
    if (values == parameter.off).all():
        return None
    return tuple(values.astype(float))


def parse_formulas(parameters: tuple[Parameter, ...]) -> dict[str, list[Term]]:
    """Return the subject-level terms of each free parameter, by its name."""
    return {
        parameter.name: parse_formula(parameter.default, parameter.name)
        for parameter in iterate_parameters(parameters)
        if isinstance(parameter.default, str)
    }


def find_predictor_columns(
    family: Family, entries: Mapping[str, Entry], relations: set[str]
) -> list[str]:
    """Return the data columns that `entries` and the family use. This requires no data."""
    names = [column for conditions in family.zero_conditions.values() for column in conditions]
    for name, entry in _iterate_entries(family, entries):
        if isinstance(entry, str):
            names += [variable.name for variable in list_variables(parse_formula(entry, name))]
            if item_terms := parse_item_terms(entry, name):
                names.append(item_terms.column)
        elif isinstance(entry, Derived):
            names += entry.columns.values()
    generated_names = {MATCH, ACCUMULATOR, *relations}
    return [name for name in dict.fromkeys(names) if name not in generated_names]


def find_factor_columns(family: Family, entries: Mapping[str, Entry]) -> set[str]:
    """Return the columns that are categorical even if numeric: those in C(), and the items."""
    columns: set[str] = set()
    for name, entry in _iterate_entries(family, entries):
        if isinstance(entry, str):
            variables = list_variables(parse_formula(entry, name))
            columns |= {variable.name for variable in variables if variable.is_declared_factor}
            if item_terms := parse_item_terms(entry, name):
                columns.add(item_terms.column)
    return columns


def _iterate_entries(family: Family, entries: Mapping[str, Entry]) -> Iterator[tuple[str, Entry]]:
    """Yield each parameter's name and its entry or default, including the parts of derived ones."""
    defaults = {parameter.name: parameter.default for parameter in family.all_parameters}
    merged_entries = defaults | dict(entries)
    parameters = tuple(Parameter(name, default=entry) for name, entry in merged_entries.items())
    for parameter in iterate_parameters(parameters):
        yield parameter.name, entries.get(parameter.name, parameter.default)
