"""Merge cells that differ only by a permutation of the responses.

With rates that depend on `match` alone, an error to one stimulus has the same density as an error
to any other. A kernel's cost is mostly per cell and response, so merging saves most of it.
"""

from dataclasses import replace

import numpy as np

from bayes_rt.design.matrices import DesignMatrices
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.hierarchy.values import compute_natural_values
from bayes_rt.likelihood.base import Observations
from bayes_rt.utils.typing import Array

_PROBE_SD = 0.3
"""Any SD separates unequal values. A small one keeps them away from their links' bounds."""
_HASH_DECIMALS = 11
"""Coarser than the rounding error of a sum in another order, and far finer than any difference."""


def _hash_accumulators(
    hierarchy: Hierarchy, matrices: DesignMatrices, response_count: int
) -> Array:
    """Return [cell, response]: a random projection of all values at random coefficients.

    Values that are equal at random coefficients are, almost surely, equal at all coefficients.
    """
    rng = np.random.default_rng(0)
    coefficients = hierarchy.compute_means(hierarchy.prior_mean)
    coefficients += rng.normal(0, _PROBE_SD, coefficients.shape)
    item_effects = hierarchy.draw_prior(1, rng).select(0).item_effects
    values = compute_natural_values(hierarchy, matrices, coefficients, item_effects)
    arrays = [values[name] for name in hierarchy.design.parameter_by_name]
    hashes = np.zeros((len(matrices.cells), response_count))
    for array in (*arrays, *matrices.columns.values(), *matrices.multipliers.values()):
        hashes += rng.uniform(1, 2) * np.log1p(np.abs(array)) * np.sign(array)
    return hashes


def deduplicate_cells(
    hierarchy: Hierarchy, matrices: DesignMatrices, observed: Observations
) -> Observations:
    """Assign each trial to its subject's first cell and response with the same density."""
    accumulator_hash = _hash_accumulators(hierarchy, matrices, observed.response_count)
    cell_hash = np.sin(accumulator_hash).sum(axis=1, keepdims=True)  # Ignores their order.
    keys = np.broadcast_arrays(matrices.cells.subject[:, None], accumulator_hash, cell_hash)
    key_rows = np.round(keys, _HASH_DECIMALS).reshape(3, -1).T
    _, first_index, key_index = np.unique(key_rows, axis=0, return_index=True, return_inverse=True)
    representative = first_index[key_index].reshape(accumulator_hash.shape)
    cell, response = np.divmod(
        representative[observed.cell, observed.response], observed.response_count
    )
    is_missed = observed.response < 0
    return replace(
        observed,
        cell=np.where(is_missed, observed.cell, cell),
        response=np.where(is_missed, observed.response, response),
    )
