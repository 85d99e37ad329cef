"""Prior or posterior draws of a hierarchy's variables."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.utils.typing import Array


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of all variables. An optional field is None if the model lacks that variable."""

    coefficients: Array
    """[chain, draw, subject, coefficient]."""
    group_mean: Array
    """[chain, draw, group coefficient]. The last axis is empty for a single subject."""
    group_sd: Array
    """[chain, draw, term]. The last axis is empty for a single subject."""
    stats: dict[str, Array] = field(default_factory=dict)
    """The sampler's statistics, by name."""
    metadata: FitMetadata = field(default_factory=FitMetadata)
    surrogate_arrays: dict[str, Array] = field(default_factory=dict)
    """The arrays of the surrogate likelihood, if there is one."""
    partial_correlation: Array | None = None
    """[chain, draw, pair]."""
    item_effects: Array | None = None
    """[chain, draw, item, item coefficient]."""
    item_sd: Array | None = None
    """[chain, draw, item term]."""

    def map(self, function: Callable[[Array], Array]) -> Draws:
        """Apply `function` to each variable. `stats` and `surrogate_arrays` stay unchanged."""
        changes: dict[str, Any] = {}
        for draws_field in fields(self):
            value = getattr(self, draws_field.name)
            if isinstance(value, np.ndarray):
                changes[draws_field.name] = function(value)
        return replace(self, **changes)

    def select(self, indices: ArrayLike) -> Draws:
        """Index the concatenated chains. The shape of `indices` replaces [chain, draw]."""
        return self.map(lambda array: array[np.divmod(indices, array.shape[1])])


def flatten_chains(draws: Array) -> Array:
    """Reshape [chain, draw, ...] to [chain × draw, ...]."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])
