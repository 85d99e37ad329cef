"""Build the PyMC model of the priors, and the graph of the cell values.

The design enters as shared variables, so that PyTensor's compilation cache serves other designs.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from bayes_rt.design.matrices import DesignMatrices
from bayes_rt.hierarchy.array_backend import ArrayBackend
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.utils.typing import Array, Tensor

_SUBJECT_VARIABLE = "subject_coefficient"
_SUBJECT_DIMS = ("subject", "coefficient")


def _make_shared(array: Array) -> Tensor:
    """Return a shared variable whose axes of length 1 can broadcast."""
    shape = [1 if size == 1 else None for size in array.shape]
    return pytensor.shared(np.ascontiguousarray(array), shape=shape)


def _apply_matrix(matrix: sparse.csr_array, coefficients: Tensor, slot_count: int) -> Tensor:
    """Return ``matrix @ coefficients.ravel()`` as [cell, slot], by a gather and a scatter-add."""
    entries = matrix.tocoo()
    row, column = (pytensor.shared(index.astype(np.int64)) for index in entries.coords)
    products = pytensor.shared(entries.data) * coefficients.ravel()[column]
    zeros = pytensor.shared(np.zeros(entries.shape[0]))
    return zeros[row].inc(products).reshape((-1, slot_count))


def _concatenate(parts: list[Tensor], cell_count: int, widths: list[int]) -> Tensor:
    """Add `parts` into zeros. Numba compiles that three times as fast as `pt.concatenate`."""
    total_width = sum(widths)
    result = pytensor.shared(np.zeros((cell_count, total_width)), shape=(None, total_width))
    for part, (start, stop) in zip(parts, pairwise(accumulate(widths, initial=0)), strict=True):
        if stop - start == 1:
            result = result[:, start].inc(part[:, 0])
        else:
            result = result[:, start:stop].inc(part)
    return result


PYTENSOR = ArrayBackend(pt, _make_shared, _apply_matrix, _concatenate)


class _GroupVariables(NamedTuple):
    mean: Tensor
    sd: Tensor
    partial_correlation: Tensor | None


def _add_group_priors(pooling: Pooling) -> _GroupVariables:
    """Add the group level to the active model, in the order that `Hyperparameters` uses."""
    mean = pooling.group_mean_prior.to_pymc("group_mean", "group_coefficient")
    sd = pooling.group_sd_prior.to_pymc("group_sd", "term")
    if not pooling.pair_count:
        return _GroupVariables(mean, sd, None)
    partial_correlation = pooling.correlation_prior.to_pymc("correlation_beta", "pair")
    return _GroupVariables(mean, sd, partial_correlation)


def _add_subject_coefficients(pooling: Pooling) -> Tensor:
    """Add the subjects and any group level to the active model. Return [subject, coefficient]."""
    varying = np.flatnonzero(pooling.is_varying)
    if not pooling.has_group:
        variable = pooling.group_mean_prior.to_pymc(_SUBJECT_VARIABLE, _SUBJECT_DIMS)
        return pt.specify_shape(variable, (1, len(varying)))
    group = _add_group_priors(pooling)
    means = (group.mean * pooling.group_design) @ pooling.group_to_coefficient
    sds = group.sd[pooling.sd_index[varying]]
    if group.partial_correlation is None:
        variable = pm.Normal(_SUBJECT_VARIABLE, means[:, varying], sds, dims=_SUBJECT_DIMS)
    else:
        cholesky_factor = pooling.compute_correlation_cholesky(group.partial_correlation, pt)
        correlation = cholesky_factor @ cholesky_factor.T
        pm.Deterministic("correlation", correlation[*pooling.pairs], dims="pair")
        covariance_cholesky = sds[:, None] * cholesky_factor[varying][:, varying]
        variable = pm.MvNormal(
            _SUBJECT_VARIABLE, means[:, varying], chol=covariance_cholesky, dims=_SUBJECT_DIMS
        )
    return means[:, varying].set(variable)  # Pooled coefficients keep their means.


def _add_item_effects(items: Pooling) -> Tensor:
    """Add the items' SDs and effects to the active model. Return [item, item coefficient]."""
    item_sd = items.group_sd_prior.to_pymc("item_sd", "item_term")
    return pm.Normal("item_effect", 0, item_sd[items.sd_index], dims=("item", "item_coefficient"))


def build_prior_model(
    hierarchy: Hierarchy, matrices: DesignMatrices, subjects: list[Any]
) -> tuple[pm.Model, Tensor]:
    """Return the PyMC model without a likelihood, and the [cell, column] values for one."""
    with pm.Model(coords=hierarchy.get_coords(subjects)) as model:
        coefficients = _add_subject_coefficients(hierarchy)
        item_effects = _add_item_effects(hierarchy.items) if hierarchy.items else None
    return model, compute_cell_values(hierarchy, matrices, coefficients, item_effects, PYTENSOR)
