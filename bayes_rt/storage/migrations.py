"""Bring a fit of an earlier format up to the current one, without changing what its draws mean.

Format 1 stored neither the codings nor the choice of coordinates, but derived both on loading.
The functions here derive them by the rules of that format.
"""

from dataclasses import replace
from typing import Any

import xarray as xr

from bayes_rt.design.contrasts import Coding, Factor, Slope
from bayes_rt.design.design import Design
from bayes_rt.design.formula import Variable
from bayes_rt.families.parameter import MATCH

_FORMAT_1_COORDINATE_NAMES = {
    "rate": {"pace", "accuracy"},
    "t0": {"log non-decision time"},
    "strength": {"relative strength"},
    "criteria_centre": {"relative criteria_centre"},
    "criteria_gaps": {"relative criteria_gaps"},
}
"""How format 1 labelled a parameter's coefficients if they were in the family's coordinates."""


def upgrade_format_1_record(record: dict[str, Any], posterior: xr.DataTree) -> dict[str, Any]:
    """Add the keys of format 2. `codings` is left empty for `derive_format_1_codings`."""
    dimension = "group_coefficient" if "group_coefficient" in posterior.coords else "coefficient"
    names = {label.partition(":")[0] for label in posterior[dimension].to_numpy().tolist()}
    plain_links = [
        parameter
        for parameter, coordinate_names in _FORMAT_1_COORDINATE_NAMES.items()
        if names.isdisjoint(coordinate_names)
    ]
    return record | {
        "plain_links": plain_links,
        "behaviour": None,
        "codings": {},
        "level_order": {},
        "source_levels": {},
        "selection_counts": [],
    }


def derive_format_1_codings(design: Design) -> dict[str, dict[Variable, Coding]]:
    """Order each factor's levels by first appearance, and standardise slopes over cells."""
    codings: dict[str, dict[Variable, Coding]] = {}
    for parameter, current_codings in design.codings.items():
        rows = design.build_rows(design.cells, parameter)
        rows = rows[design.compute_nonzero_mask(parameter, rows)]
        codings[parameter] = {}
        for variable, coding in current_codings.items():
            column = rows[variable.name]
            if isinstance(coding, Slope):
                values = Slope(variable).encode(column)
                coding = replace(coding, mean=values.mean(), sd=values.std())
            elif variable.name != MATCH:
                coding = Factor(variable, column.unique().tolist())
            codings[parameter][variable] = coding
    return codings
