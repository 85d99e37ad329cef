"""The numeric form of a design for a given set of cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_rt.design.cells import Cells
from bayes_rt.design.contrasts import Slope
from bayes_rt.design.formula import Variable
from bayes_rt.design.layout import ParameterLayout
from bayes_rt.design.variable_validation import validate_variable
from bayes_rt.families.parameter import Derived
from bayes_rt.utils.typing import Array

type Encoder = Callable[[str, pd.DataFrame], Array]
"""Maps a parameter's name and rows to its [row, coefficient] design matrix."""


@dataclass(frozen=True, eq=False)
class DesignMatrices:
    """The arrays that turn coefficients into the parameter values of `cells`.

    The [cell, slot] linear predictors, flattened, are
    ``matrix @ coefficients.ravel() + item_matrix @ item_effects.ravel()``.
    """

    cells: Cells
    matrix: sparse.csr_array
    """[cell × slot, subject × coefficient] weights."""
    multipliers: dict[str, Array]
    """By parameter, [cell, slot] factors of 0, 1 or -1 that apply after the inverse link."""
    columns: dict[str, Array]
    """By column name, the [cell, slot] data that derived parameters use."""
    item: Array | None = None
    """[cell] item indices, if the cells have items."""
    item_matrix: sparse.csr_array | None = None
    """[cell × slot, item × item coefficient] weights, if the cells have items."""


def build_sparse_matrix(
    layout: ParameterLayout, cells: Cells, encode: Encoder, unit_index: Array, unit_count: int
) -> sparse.csr_array:
    """Build the [cell × slot, unit × coefficient] matrix, where a unit is a subject or an item.

    `unit_index` is each cell's unit. Rows in which a parameter is fixed at zero have no entries.
    """
    weights = []
    cell_indices = []
    slot_indices = []
    coefficient_indices = []
    coefficient_count = 0
    for name, slots in layout.slots.items():
        rows = layout.build_nonzero_rows(cells, name)
        encoded = encode(name, rows)
        row, column = np.nonzero(encoded)
        cell, slot = np.divmod(rows.index.to_numpy()[row], layout.get_width(name))
        weights.append(encoded[row, column])
        cell_indices.append(cell)
        slot_indices.append(slots.start + slot)
        coefficient_indices.append(coefficient_count + column)
        coefficient_count += encoded.shape[1]
    cell = np.concatenate(cell_indices)
    row = cell * layout.slot_count + np.concatenate(slot_indices)
    column = unit_index[cell] * coefficient_count + np.concatenate(coefficient_indices)
    shape = (len(cells) * layout.slot_count, unit_count * coefficient_count)
    return sparse.csr_array((np.concatenate(weights), (row, column)), shape)


def build_multipliers(layout: ParameterLayout, cells: Cells) -> dict[str, Array]:
    """Return the factors that fix a parameter at zero, or sign it by the correct response."""
    multipliers = {}
    for name, parameter in layout.parameter_by_name.items():
        if layout.get_zero_conditions(name):
            is_nonzero = layout.compute_nonzero_mask(name, layout.build_rows(cells, name))
            multipliers[name] = is_nonzero.reshape(len(cells), -1).astype(float)
        if parameter.favours_correct and cells.correct is not None:
            multipliers[name] = 2.0 * cells.correct[:, None] - 1
    return multipliers


def build_derived_columns(layout: ParameterLayout, cells: Cells) -> dict[str, Array]:
    """Return the data of derived parameters: [cell, 1], or [cell, slot] for a relation."""
    columns = {}
    for name, parameter in layout.parameter_by_name.items():
        if not isinstance(parameter.default, Derived):
            continue
        for column in parameter.default.columns.values():
            is_condition = column in cells.conditions
            rows = cells.conditions if is_condition else layout.build_rows(cells, name)
            validate_variable(layout, name, column, rows)
            values = Slope(Variable(column)).encode(rows[column])  # In the data's units.
            columns[column] = values.reshape(len(cells), -1)
    return columns
