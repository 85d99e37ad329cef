"""Assemble the population model of a design.

`term_settings` resolves each term's pooling, scale and prior, `coefficient_table` enumerates the
coefficients, `auxiliary` appends those that the pooling coordinates need as inputs, and
`correlations` selects the correlated ones.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_rt.design.design import Design
from bayes_rt.families.coordinates import Coordinates
from bayes_rt.hierarchy.auxiliary import add_auxiliary_coefficients
from bayes_rt.hierarchy.coefficient_table import (
    build_item_table,
    build_subject_table,
    find_intercept_index,
)
from bayes_rt.hierarchy.correlations import select_correlated_indices
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.hierarchy.term_settings import TermSettings


class Hierarchy(Pooling):
    """A `Pooling` of a design's coefficients, with what maps them to the link scales.

    Parameters
    ----------
    design : Design
        Defines the coefficients.
    coordinates : sequence of Coordinates
        The family's pooling coordinates. The attribute holds those that apply to this model.
    priors, pooled, correlated
        As for `Model`.

    Attributes
    ----------
    link_scale_indices : set of int
        The coefficients that the coordinates skip: pooled ones, or a single subject's with a prior.
    link_mean_indices : set of int
        The coefficients in coordinates whose population mean is at least partly on the link scale.
    auxiliary_indices : AuxiliaryIndices
        The auxiliary coefficients, which follow those of the design.
    """

    def __init__(
        self,
        design: Design,
        coordinates: Sequence[Coordinates],
        priors: Mapping[str, object],
        pooled: Sequence[str],
        correlated: bool | Sequence[str] = False,
    ) -> None:
        settings = TermSettings(design, coordinates, priors, pooled)
        table = build_subject_table(settings)
        self.auxiliary_indices = add_auxiliary_coefficients(table, design, settings.coordinates)
        super().__init__(
            table.coefficients,
            table.group_coefficients,
            table.sd_terms,
            design.build_group_design(design.cells),
            select_correlated_indices(settings, correlated),
        )
        if design.items:
            item_table = build_item_table(settings, design.items)
            empty_design = np.zeros((len(design.items.labels), 0))
            self.items = Pooling(item_table.coefficients, [], item_table.sd_terms, empty_design)
        self.design = design
        self.coordinates = settings.coordinates
        self.link_scale_indices = table.link_scale_indices
        self.link_mean_indices = table.link_mean_indices
        self._table = table
        self._priors = priors
        self._pooled = pooled
        self._correlated = correlated

    def find_intercept(self, parameter: str) -> int | None:
        """Return the index of the intercept of `parameter`, or None if it has none."""
        return find_intercept_index(self.coefficients, parameter)

    def has_link_means(self, coordinates: Coordinates) -> bool:
        """Return whether any population mean must be converted from its link to `coordinates`."""
        return self._table.has_link_means(coordinates)

    def drop_link_mean_coordinates(self) -> Hierarchy:
        """Return a copy without the coordinates that read a population mean, for point fits."""
        remaining = [
            coordinates for coordinates in self.coordinates if not self.has_link_means(coordinates)
        ]
        return Hierarchy(self.design, remaining, self._priors, self._pooled, self._correlated)

    def get_coords(self, subjects: list[Any]) -> dict[str, list[Any]]:
        """Return the labels along each dimension, including those of any items."""
        coords = super().get_coords(subjects)
        if self.items and self.design.items:
            item_coords = self.items.get_coords(self.design.items.labels)
            coords["item"] = item_coords["subject"]
            coords["item_coefficient"] = item_coords["coefficient"]
            coords["item_term"] = item_coords["term"]
        return coords
