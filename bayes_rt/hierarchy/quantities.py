"""The group-level quantities of a hierarchy, each with a display label and a kind."""

from dataclasses import dataclass
from enum import Enum, auto

from bayes_rt.hierarchy.structure import Hierarchy


class QuantityKind(Enum):
    """The role of a quantity. Logic tests this, and never the display label."""

    INTERCEPT = auto()
    EFFECT = auto()
    SUBJECT_SD = auto()
    CORRELATION = auto()
    ITEM_SD = auto()


@dataclass(frozen=True)
class Quantity:
    """A row of `Fit.coefficients`."""

    label: str
    kind: QuantityKind


def list_group_quantities(hierarchy: Hierarchy) -> list[Quantity]:
    """Return the means, then the SDs over subjects, the correlations and the SDs over items."""
    quantities = [
        Quantity(member.label, QuantityKind.EFFECT if member.is_effect else QuantityKind.INTERCEPT)
        for member in hierarchy.group_coefficients
    ]
    if hierarchy.has_group:
        quantities += [
            Quantity(f"SD of {term}", QuantityKind.SUBJECT_SD) for term in hierarchy.sd_terms
        ]
    quantities += [
        Quantity(f"correlation of {pair}", QuantityKind.CORRELATION)
        for pair in hierarchy.get_coords([])["pair"]
    ]
    if hierarchy.items:
        quantities += [
            Quantity(f"SD over items of {term}", QuantityKind.ITEM_SD)
            for term in hierarchy.items.sd_terms
        ]
    return quantities
