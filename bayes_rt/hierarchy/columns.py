"""The view of a hierarchy's coefficients that a family's pooling coordinates receive."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_rt.hierarchy.array_backend import ArrayBackend
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.utils.typing import Tensor


@dataclass(frozen=True)
class HierarchyColumns:
    """Implements `bayes_rt.families.coordinates.Columns`.

    A mask has the shape [coefficient], and excludes auxiliary coefficients and those that the
    coordinates skip. `coefficients` is [..., subject, coefficient], and a value that is selected
    from it is [..., subject, 1].
    """

    hierarchy: Hierarchy
    backend: ArrayBackend

    def get_intercept_mask(self, parameter: str) -> Tensor:
        """Return 1 at the parameter's intercept."""
        return self._build_mask(parameter, lambda variables: not variables)

    def get_term_mask(self, parameter: str) -> Tensor:
        """Return 1 at all coefficients of the parameter."""
        return self._build_mask(parameter, lambda variables: True)

    def get_accumulator_mask(self, parameter: str) -> Tensor:
        """Return 1 at the parameter's coefficients that differ between accumulators."""
        names = self.hierarchy.design.accumulator_variables
        return self._build_mask(parameter, lambda variables: not variables.isdisjoint(names))

    def get_link_intercept_mask(self, parameter: str) -> Tensor:
        """Return 1 at the parameter's intercept if its population mean is on the link scale."""
        has_link_mean = self.hierarchy.find_intercept(parameter) in self.hierarchy.link_mean_indices
        return self._build_mask(parameter, lambda variables: has_link_mean and not variables)

    def get_unshifted_intercept(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return each subject's intercept minus the between-subject effects on it."""
        intercept = (coefficients * self.get_intercept_mask(parameter)).sum(axis=-1, keepdims=True)
        shift_index = self.hierarchy.auxiliary_indices.shift.get(parameter)
        if shift_index is None:
            return intercept
        return intercept - self._select_coefficient(coefficients, shift_index)

    def get_mean_intercept(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return the population mean of the unshifted intercept."""
        index = self.hierarchy.auxiliary_indices.population_mean[parameter]
        return self._select_coefficient(coefficients, index)

    def get_baseline(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return the natural value at the unshifted intercept, or the mean fixed value."""
        definition = self.hierarchy.design.parameter_by_name[parameter]
        if isinstance(definition.default, tuple):
            return self.backend.as_tensor(np.mean(definition.default, keepdims=True))
        intercept = self.get_unshifted_intercept(parameter, coefficients)
        return definition.link.to_natural(intercept, self.backend.xp)

    def get_typical_baseline(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return the baseline at the population mean."""
        if parameter not in self.hierarchy.auxiliary_indices.population_mean:
            return self.get_baseline(parameter, coefficients)
        link = self.hierarchy.design.parameter_by_name[parameter].link
        return link.to_natural(self.get_mean_intercept(parameter, coefficients), self.backend.xp)

    def get_link_effects(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return the [..., subject, coefficient] link-scale parts of the parameter's means."""
        return sum(
            self._build_unit_vector(index) * self._select_coefficient(coefficients, auxiliary_index)
            for index, auxiliary_index in self.hierarchy.auxiliary_indices.link_mean.items()
            if self.hierarchy.coefficients[index].parameter == parameter
        )

    def _build_mask(self, parameter: str, predicate: Callable[[frozenset[str]], bool]) -> Tensor:
        """Return 1 at the parameter's coefficients whose variables satisfy `predicate`."""
        mask = [
            coefficient.parameter == parameter
            and predicate(coefficient.variables)
            and not coefficient.is_auxiliary
            and index not in self.hierarchy.link_scale_indices
            for index, coefficient in enumerate(self.hierarchy.coefficients)
        ]
        return self.backend.as_tensor(np.array(mask, float))

    def _build_unit_vector(self, index: int) -> Tensor:
        return self.backend.as_tensor(np.eye(len(self.hierarchy.coefficients))[index])

    def _select_coefficient(self, coefficients: Tensor, index: int) -> Tensor:
        # Unlike an index, a mask is data, so that the compiled graph does not depend on it.
        return (coefficients * self._build_unit_vector(index)).sum(axis=-1, keepdims=True)
