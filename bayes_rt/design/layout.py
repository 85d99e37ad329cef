"""The rows and variables of each parameter, which are known before any variable is coded."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.design.cells import Cells
from bayes_rt.design.entries import iterate_parameters, parse_formulas
from bayes_rt.design.formula import list_variables
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Derived, Parameter
from bayes_rt.trials.labels import find_label_indices
from bayes_rt.utils.errors import build_unknown_name_error
from bayes_rt.utils.typing import Array

type ZeroConditions = Mapping[str, Mapping[str, Any]]
"""By parameter and variable, a level or a list of levels. It is zero where all variables match."""


class ParameterLayout:
    """A model's resolved parameters, with the slots and the variables of each.

    Parameters
    ----------
    parameters : tuple of Parameter
        The family's parameters, from `resolve_entries`.
    responses : list
        The response labels.
    relations : mapping of str to array
        Each relation's [stimulus, accumulator] table.
    zero_conditions : mapping
        The conditions in which a parameter is fixed at zero.

    Attributes
    ----------
    parameter_by_name : dict of str to Parameter
        All parameters, including the parts of derived ones.
    formulas : dict of str to list of Term
        The subject-level terms of each free parameter.
    slots : dict of str to slice
        Each free parameter's range among the `slot_count` linear predictors of a cell.
    """

    def __init__(
        self,
        parameters: tuple[Parameter, ...],
        responses: list[Any],
        relations: Mapping[str, Array],
        zero_conditions: ZeroConditions,
    ) -> None:
        self.parameters = parameters
        self.responses = responses
        self.relations = relations
        self.zero_conditions = zero_conditions
        self.parameter_by_name = {
            parameter.name: parameter for parameter in iterate_parameters(parameters)
        }
        self.formulas = parse_formulas(parameters)
        self.slots: dict[str, slice] = {}
        self.slot_count = 0
        for name in self.formulas:
            start = self.slot_count
            self.slot_count += self.get_width(name)
            self.slots[name] = slice(start, self.slot_count)

    @property
    def accumulator_variables(self) -> set[str]:
        """The variables that can differ between the accumulators of a cell."""
        return {MATCH, ACCUMULATOR, *self.relations}

    def get_width(self, name: str) -> int:
        """Return the number of slots that parameter `name` has in each cell."""
        return self.parameter_by_name[name].get_width(len(self.responses))

    def get_zero_conditions(self, name: str) -> Mapping[str, Any]:
        """Return the levels, by variable, at which parameter `name` is fixed at zero."""
        return self.zero_conditions.get(name, {})

    def get_variables(self, name: str) -> list[str]:
        """Return the names of the variables that the value of parameter `name` depends on."""
        parameter = self.parameter_by_name[name]
        entry = parameter.default
        if isinstance(entry, Derived):
            names = [variable for part in entry.parts for variable in self.get_variables(part.name)]
            names += entry.columns.values()
            if parameter.width_reduction:
                names.append(ACCUMULATOR)
        else:
            names = [variable.name for variable in list_variables(self.formulas.get(name, []))]
            if isinstance(entry, tuple) and len(set(entry)) > 1:
                names.append(ACCUMULATOR)
            names += self.get_zero_conditions(name)
        return list(dict.fromkeys(names))

    def build_rows(self, cells: Cells, name: str) -> pd.DataFrame:
        """Tabulate the variables available to parameter `name`, with a row per cell and slot."""
        return cells.build_rows(self.parameter_by_name[name], self.responses, self.relations)

    def build_nonzero_rows(self, cells: Cells, name: str) -> pd.DataFrame:
        """Return the rows where `name` is not fixed at zero, indexed as in `build_rows`."""
        rows = self.build_rows(cells, name)
        return rows[self.compute_nonzero_mask(name, rows)]

    def compute_nonzero_mask(self, name: str, rows: pd.DataFrame) -> Array:
        """Return False for the rows where `name` is fixed at zero, such as silent responses."""
        conditions = self.get_zero_conditions(name)
        is_zero = np.full(len(rows), bool(conditions))
        for variable, zero_levels in conditions.items():
            if variable not in rows:
                raise build_unknown_name_error("variable", variable, rows.columns, "`silent`")
            codes, levels = pd.factorize(rows[variable])
            is_zero &= find_label_indices(levels, np.ravel(zero_levels))[codes] >= 0
        return ~is_zero
