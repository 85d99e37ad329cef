"""Convert a posterior to an ArviZ DataTree, with the variable names of `Model.pymc`."""

import numpy as np
import xarray as xr

from bayes_rt.checks.parameter_draws import LabelledDraws
from bayes_rt.inference.posterior import Posterior
from bayes_rt.trials.table import Trials
from bayes_rt.utils.typing import Array

_SAMPLE_DIMS = ("chain", "draw")

type _Variables = dict[str, xr.Variable]


def _create_variable(draws: Array, *dims: str) -> xr.Variable:
    return xr.Variable((*_SAMPLE_DIMS, *dims), draws)


def _build_sampled_variables(posterior: Posterior) -> _Variables:
    hierarchy = posterior.hierarchy
    draws = posterior.draws
    coefficients = draws.coefficients[..., hierarchy.is_varying]
    variables = {"subject_coefficient": _create_variable(coefficients, "subject", "coefficient")}
    if hierarchy.has_group:
        variables["group_mean"] = _create_variable(draws.group_mean, "group_coefficient")
        variables["group_sd"] = _create_variable(draws.group_sd, "term")
    if draws.partial_correlation is not None:
        correlation = hierarchy.compute_correlations(draws.partial_correlation)
        variables["partial_correlation"] = _create_variable(draws.partial_correlation, "pair")
        # The free variable of `Model.pymc`, without which PyMC cannot evaluate a draw.
        variables["correlation_beta"] = (variables["partial_correlation"] + 1) / 2
        variables["correlation"] = _create_variable(correlation, "pair")
    if draws.item_effects is not None and draws.item_sd is not None:
        variables["item_effect"] = _create_variable(draws.item_effects, "item", "item_coefficient")
        variables["item_sd"] = _create_variable(draws.item_sd, "item_term")
    return variables


def _build_natural_variables(group_values: LabelledDraws) -> tuple[_Variables, dict[str, Array]]:
    """Return one variable per parameter, and the coordinates of their `<name>_level` dimensions.

    Constant values are omitted, because ArviZ cannot compute their R-hat.
    """
    variables = {}
    coords = {}
    levels = np.array(group_values.format_levels())
    is_varying = group_values.is_varying
    for name, indices in group_values.labels.groupby("parameter", sort=False).indices.items():
        indices = indices[is_varying[indices]]
        if len(indices) == 1 and not levels[indices[0]]:
            variables[name] = _create_variable(group_values.draws[..., indices[0]])
        elif len(indices):
            dimension = f"{name}_level"
            variables[name] = _create_variable(group_values.draws[..., indices], dimension)
            coords[dimension] = levels[indices]
    return variables, coords


def _build_observed_data(trials: Trials) -> xr.Dataset:
    outcomes = np.column_stack([np.nan_to_num(trials.rt), trials.response])
    coords = {"trial": np.arange(len(trials)), "outcome": ["rt", "response"]}
    return xr.Dataset({"trials": (("trial", "outcome"), outcomes)}, coords)


def build_datatree(posterior: Posterior, group_values: LabelledDraws) -> xr.DataTree:
    """Build the groups `posterior`, `sample_stats` and `observed_data`.

    The first has the sampled variables, and `group_values` under their parameters' names.
    """
    chain_count, draw_count = posterior.draws.coefficients.shape[:2]
    sample_coords = {"chain": np.arange(chain_count), "draw": np.arange(draw_count)}
    natural_variables, level_coords = _build_natural_variables(group_values)
    variables = _build_sampled_variables(posterior) | natural_variables
    model_coords = posterior.hierarchy.get_coords(posterior.trials.subjects)
    coords = {**sample_coords, **model_coords, **level_coords}
    used_dims = {str(dimension) for variable in variables.values() for dimension in variable.dims}
    stats = {name: _create_variable(values) for name, values in posterior.draws.stats.items()}
    return xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(variables, {name: coords[name] for name in used_dims}),
            "sample_stats": xr.Dataset(stats, sample_coords),
            "observed_data": _build_observed_data(posterior.trials),
        }
    )
