"""Compute each cell's natural parameter values from coefficients, in NumPy or PyTensor.

The steps are: pooling coordinates to link scales, the design matrices, each parameter's inverse
link or `Derived` function, and the multipliers.
"""

from dataclasses import dataclass, field

import numpy as np

from bayes_rt.design.design import Design
from bayes_rt.design.matrices import DesignMatrices
from bayes_rt.families.links import SOFTMAX
from bayes_rt.families.parameter import Derived, Parameter
from bayes_rt.hierarchy.array_backend import NUMPY, ArrayBackend
from bayes_rt.hierarchy.columns import HierarchyColumns
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.utils.typing import Tensor

PACKED = " packed"
"""The key of the family's concatenated parameters, as kernels and simulators take them."""


def link_coefficients(
    hierarchy: Hierarchy, coefficients: Tensor, backend: ArrayBackend = NUMPY
) -> Tensor:
    """Convert [..., subject, coefficient] values to the link scales, and drop auxiliary ones."""
    columns = HierarchyColumns(hierarchy, backend)
    for coordinates in hierarchy.coordinates:
        if hierarchy.has_link_means(coordinates):
            coefficients = coordinates.convert_link_means(coefficients, columns, backend.xp)
        coefficients = coordinates.to_links(coefficients, columns, backend.xp)
    if len(hierarchy.coefficients) > hierarchy.design.coefficient_count:
        return coefficients[..., : hierarchy.design.coefficient_count]
    return coefficients


def compute_natural_values(
    hierarchy: Hierarchy,
    matrices: DesignMatrices,
    coefficients: Tensor,
    item_effects: Tensor = None,
    backend: ArrayBackend = NUMPY,
) -> dict[str, Tensor]:
    """Evaluate every parameter in every cell, including the parts of derived parameters.

    Parameters
    ----------
    hierarchy : Hierarchy
        Defines the coefficients.
    matrices : DesignMatrices
        The encoded cells.
    coefficients : tensor
        [..., subject, coefficient] values.
    item_effects : tensor, optional
        [..., item, item coefficient] values. Defaults to no item effects.
    backend : ArrayBackend
        The array library of the tensors.

    Returns
    -------
    dict of str to tensor
        Each parameter's [..., cell, slot] values, and the result of `compute_cell_values` under
        the key `PACKED`. Only that result includes the multipliers, except for a softmax link.
    """
    design = hierarchy.design
    linked = link_coefficients(hierarchy, coefficients, backend)
    predictors = backend.apply_matrix(matrices.matrix, linked, design.slot_count)
    if item_effects is not None:
        item_predictors = backend.apply_matrix(
            matrices.item_matrix, item_effects, design.slot_count
        )
        predictors = predictors + item_predictors
    evaluator = _ParameterEvaluator(design, matrices, predictors, backend)
    parts = [evaluator.evaluate(parameter) for parameter in design.parameters]
    widths = [design.get_width(parameter.name) for parameter in design.parameters]
    return evaluator.values | {PACKED: backend.concatenate(parts, len(matrices.cells), widths)}


def compute_cell_values(
    hierarchy: Hierarchy,
    matrices: DesignMatrices,
    coefficients: Tensor,
    item_effects: Tensor = None,
    backend: ArrayBackend = NUMPY,
) -> Tensor:
    """Return the family's concatenated parameters as [..., cell, column].

    The arguments are those of `compute_natural_values`.
    """
    return compute_natural_values(hierarchy, matrices, coefficients, item_effects, backend)[PACKED]


@dataclass(frozen=True, eq=False)
class _ParameterEvaluator:
    """Evaluates parameters recursively, and records each in `values`.

    A recursive closure would form a reference cycle, and keep large arrays alive.
    """

    design: Design
    matrices: DesignMatrices
    predictors: Tensor
    """[..., cell, slot] linear predictors."""
    backend: ArrayBackend
    values: dict[str, Tensor] = field(default_factory=dict)

    def evaluate(self, parameter: Parameter) -> Tensor:
        """Return the parameter's [..., cell, slot] values, with its multipliers applied."""
        name = parameter.name
        value = self._evaluate_entry(parameter)
        self.values[name] = value
        if name not in self.matrices.multipliers:
            return value
        value = value * self.backend.as_tensor(self.matrices.multipliers[name])
        if parameter.link == SOFTMAX:  # Renormalise over the responses that are not silent.
            value = value / value.sum(axis=-1, keepdims=True)
            self.values[name] = value
        return value

    def _evaluate_entry(self, parameter: Parameter) -> Tensor:
        xp = self.backend.xp
        as_tensor = self.backend.as_tensor
        entry = parameter.default
        width = self.design.get_width(parameter.name)
        if isinstance(entry, str):
            slots = self.design.slots[parameter.name]
            if width == 1:  # An integer index gives PyTensor a broadcastable last axis.
                return parameter.link.to_natural(self.predictors[..., slots.start][..., None], xp)
            return parameter.link.to_natural(self.predictors[..., slots], xp)
        # Adding zeros broadcasts a value to [..., cell, slot].
        cell_zeros = xp.zeros_like(self.predictors[..., 0])[..., None]
        if isinstance(entry, Derived):
            parts = {part.name: self.evaluate(part) for part in entry.parts}
            columns = {
                argument: as_tensor(self.matrices.columns[column])
                for argument, column in entry.columns.items()
            }
            return entry.function(xp, **parts, **columns) + cell_zeros + as_tensor(np.zeros(width))
        fixed_value = parameter.off if entry is None else entry
        return cell_zeros + as_tensor(np.full(width, fixed_value))
