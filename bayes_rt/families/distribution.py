"""A family's likelihood as a PyMC distribution over (rt, response) pairs."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayes_rt.families.interface import FamilyInterface
from bayes_rt.families.packing import count_responses
from bayes_rt.families.support import (
    MaskFunction,
    compute_nan_free_mask,
    compute_support_mask,
    replace_invalid_rows,
)
from bayes_rt.families.truncation import simulate_observed_rows
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.censoring import ObservationWindow
from bayes_rt.likelihood.op import build_log_likelihood_graph
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array, Tensor


def _depends_on_random_variable(tensor: Tensor) -> bool:
    return any(
        variable.owner and isinstance(variable.owner.op, RandomVariable)
        for variable in ancestors([tensor])
    )


def _build_observations(pairs: Array, cell: Array, response_count: int) -> Observations:
    return Observations(
        cell=cell, response=pairs[:, 1].astype(int), rt=pairs[:, 0], response_count=response_count
    )


def add_observed_trials(
    name: str,
    family: FamilyInterface,
    values: Tensor,
    observed: Observations,
    active: set[str],
    window: ObservationWindow,
    dims: str | Sequence[str] | None = None,
    compute_mask: MaskFunction = compute_nan_free_mask,
) -> Tensor:
    """Add the observed trials to the enclosing `pymc.Model`.

    Parameters
    ----------
    name : str
        The name of the observed variable.
    family : Family
        Supplies the likelihood and the simulator.
    values : TensorVariable [cell, column]
        Packed natural values.
    observed : Observations
        The trials, with their indices into `values`.
    active : set of str
        The names of the parameters that are not switched off.
    window : ObservationWindow
        The RT limits and the deadline.
    dims : str or sequence of str, optional
        The PyMC dimension names of the variable.
    compute_mask : callable, optional
        In cells where it is false, the log likelihood is -inf and a draw is NaN. The default
        excludes only NaN, so that `model.pymc` has the same posterior as the samplers.

    Returns
    -------
    TensorVariable [trial, 2]
        The observed (rt, response) pairs.
    """
    response_count = observed.response_count
    likelihood_factory = family.get_likelihood_factory(response_count, active)

    def build_logp(pairs: Tensor, packed: Tensor, _shape_template: Tensor) -> Tensor:
        if likelihood_factory is None:
            raise InputError(f"{family.name} has no analytic density. Fit it with method 'smc'.")
        if _depends_on_random_variable(pairs):
            raise InputError(
                f"The log density of {name!r} can be evaluated only at constant trials, "
                "not at a random variable."
            )
        # Kernels need the trials sorted and grouped when the graph is built.
        trials = _build_observations(pairs.eval(), observed.cell, response_count)
        is_valid = compute_mask(family, packed, response_count, pt)
        valid_packed = replace_invalid_rows(family, packed, is_valid, response_count, pt)
        likelihood = window.apply(likelihood_factory, trials)
        log_likelihood = build_log_likelihood_graph(likelihood, valid_packed)
        is_defined = is_valid[observed.cell] & ~pt.isnan(log_likelihood)
        return pt.where(is_defined, log_likelihood, -np.inf)

    def draw_pairs(
        packed: Array, _shape_template: Array, rng: np.random.Generator, size: Sequence[int] | None
    ) -> Array:
        packed = packed.reshape(packed.shape[-2:])
        is_valid = compute_mask(family, packed, response_count, np)[observed.cell]
        pairs = np.full((len(observed), 2), np.nan)
        if is_valid.any():
            rows = packed[observed.cell[is_valid]]
            rt, response = simulate_observed_rows(family, rows, response_count, window, rng)
            pairs[is_valid] = np.column_stack([rt, response])
        return pairs

    # PyMC would impute a NaN. The pairs are also a parameter, to give the output its shape.
    observed_pairs = np.column_stack([np.nan_to_num(observed.rt), observed.response])
    return pm.CustomDist(
        name,
        values,
        observed_pairs,
        logp=build_logp,
        random=draw_pairs,
        observed=observed_pairs,
        dims=dims,
        signature="(c,v),(n,k)->(n,k)",
    )


def _pack_tensors(
    family: FamilyInterface, tensors: Mapping[str, Tensor]
) -> tuple[Tensor, int, int]:
    """Return the values packed as [cell, column], the cell count and the response count."""
    parameters = family.all_parameters
    # The given parameters whose last axis is the response.
    vector_names = {
        parameter.name
        for parameter in parameters
        if parameter.per_response and parameter.name in tensors and tensors[parameter.name].ndim
    }
    lengths = {
        name: int(tensor.shape.eval()[-1]) if name in vector_names else 1
        for name, tensor in tensors.items()
    }
    response_count = count_responses(family, lengths)

    blocks = []
    for parameter in parameters:
        default = pt.as_tensor(parameter.implicit_value or 0.0)
        block = tensors.get(parameter.name, default).astype(float)
        if parameter.name not in vector_names:
            block = block[..., None]
        blocks.append(pt.atleast_2d(block))
    cell_count = max(int(block.shape[0].eval()) for block in blocks)
    broadcast_blocks = [
        pt.broadcast_to(block, (cell_count, parameter.get_width(response_count)))
        for parameter, block in zip(parameters, blocks, strict=True)
    ]
    return pt.concatenate(broadcast_blocks, axis=1), cell_count, response_count


def _read_pairs(observed: pd.DataFrame | ArrayLike, response_count: int) -> Array:
    """Return the validated (rt, response) pairs [trial, 2]."""
    if hasattr(observed, "columns"):  # Any library's data frame.
        observed = observed[["rt", "response"]]  # type: ignore[index,call-overload]
    pairs = np.asarray(observed, float)
    has_two_columns = pairs.ndim == 2 and pairs.shape[1] == 2
    if not has_two_columns or not np.isin(pairs[:, 1], range(response_count)).all():
        raise InputError(
            "`observed` needs two columns: RT in seconds, and a response from 0 to "
            f"{response_count - 1}."
        )
    return pairs


def _resolve_cell_indices(cell: ArrayLike | None, trial_count: int, cell_count: int) -> Array:
    """Return each trial's validated row of values."""
    if cell is None:
        cell = np.arange(trial_count) if cell_count > 1 else np.zeros(trial_count, int)
    indices = np.asarray(cell, int)
    if indices.shape != (trial_count,) or not np.isin(indices, range(cell_count)).all():
        raise InputError(
            f"`cell` must give each of the {trial_count} trials a row of the parameter values, "
            f"as an index from 0 to {cell_count - 1}."
        )
    return indices


def build_distribution(
    family: FamilyInterface,
    name: str,
    observed: pd.DataFrame | ArrayLike,
    cell: ArrayLike | None,
    dims: str | Sequence[str] | None,
    values: Mapping[str, Tensor],
) -> Tensor:
    """Implement `Family.distribution`, which documents the arguments."""
    tensors = {
        parameter_name: pt.as_tensor(value).astype(float)
        for parameter_name, value in values.items()
        if value is not None
    }
    packed, cell_count, response_count = _pack_tensors(family, tensors)
    pairs = _read_pairs(observed, response_count)
    cell_indices = _resolve_cell_indices(cell, len(pairs), cell_count)
    return add_observed_trials(
        name,
        family,
        packed,
        _build_observations(pairs, cell_indices, response_count),
        active=set(tensors),
        window=ObservationWindow(),
        dims=dims,
        compute_mask=compute_support_mask,
    )
