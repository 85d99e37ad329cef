"""Validate the variables that formulas and zero conditions name.

Every `Design` runs these checks, also that of a saved fit. Those in `validation` apply only to new
models.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_rt.design.cells import Cells
from bayes_rt.design.entries import iterate_parameters
from bayes_rt.design.formula import list_variables, quote_name
from bayes_rt.design.layout import ParameterLayout
from bayes_rt.families.parameter import ACCUMULATOR, MATCH
from bayes_rt.trials.labels import find_label_indices
from bayes_rt.utils.errors import InputError, build_unknown_name_error


def validate_zero_conditions(layout: ParameterLayout, cells: Cells, name: str) -> None:
    """Require each level at which parameter `name` is fixed at zero to occur in `cells`."""
    conditions = layout.get_zero_conditions(name)
    if not isinstance(conditions, Mapping):
        raise InputError(
            f"Invalid conditions {conditions!r} for {name!r}: map each column to its level, as in "
            "{'item': 'new'}."
        )
    for variable, levels in conditions.items():
        rows = layout.build_rows(cells, name)
        if variable not in rows:
            continue  # `compute_nonzero_mask` reports an unknown variable.
        observed_levels = rows[variable].unique()
        zero_levels = np.ravel(levels)
        unknown_levels = zero_levels[find_label_indices(zero_levels, observed_levels) < 0]
        if len(unknown_levels):
            raise build_unknown_name_error(
                "level", unknown_levels[0], observed_levels, repr(variable)
            )


def validate_formula_variables(layout: ParameterLayout, cells: Cells, name: str) -> None:
    """Require every variable in the formula of `name` to be available to that parameter."""
    for variable in list_variables(layout.formulas[name]):
        # One cell suffices, since only the column names matter.
        rows = layout.build_rows(cells.take(np.arange(1)), name)
        validate_variable(layout, name, variable.name, rows)


def validate_variable(
    layout: ParameterLayout, name: str, variable: str, rows: pd.DataFrame
) -> None:
    """Require `variable` to be a column of `rows` that parameter `name` may depend on."""
    parameter = layout.parameter_by_name[name]
    table = layout.relations.get(variable)
    depends_on_stimulus = variable == MATCH or (table is not None and (table != table[0]).any())
    if depends_on_stimulus and not parameter.allows_match:
        reason = "the observer does not know the correct response. Use 'accumulator' for a bias"
    elif variable in rows:
        return
    elif not parameter.per_response:
        reason = "it has one value for all accumulators. Use a column of the data"
    else:
        reason = "no `stimulus` names the correct response. Rating families never have one"
    raise InputError(f"{name!r} cannot depend on {variable!r}: {reason}.")


def validate_evidence_formula(layout: ParameterLayout, cells: Cells, name: str) -> None:
    """Reject evidence that differs between conditions but never between accumulators."""
    if layout.accumulator_variables.intersection(layout.get_variables(name)):
        return
    for part in iterate_parameters((layout.parameter_by_name[name],)):
        variables = layout.get_variables(part.name)
        if part.per_response and part.name in layout.formulas and variables:
            accumulator_variable = ACCUMULATOR if cells.correct is None else MATCH
            raise InputError(
                f"The formula for {part.name!r} gives every response the same value, so the "
                f"model could only guess. Cross it with {accumulator_variable!r}, as in "
                f"'{accumulator_variable} * {quote_name(variables[0])}'."
            )
