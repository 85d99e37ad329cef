"""Enumerate and label the coefficients, group coefficients and SDs of a design."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bayes_rt.design.effects import Effect
from bayes_rt.design.formula import Term
from bayes_rt.design.items import Items
from bayes_rt.families.coordinates import Coordinates
from bayes_rt.hierarchy.pooling import POOLED_SD_INDEX, Coefficient, GroupCoefficient
from bayes_rt.hierarchy.term_settings import TermSettings


@dataclass
class CoefficientTable:
    """The lists that define a `Pooling`, and which of their entries are on the link scale."""

    coefficients: list[Coefficient] = field(default_factory=list)
    group_coefficients: list[GroupCoefficient] = field(default_factory=list)
    sd_terms: dict[str, float] = field(default_factory=dict)
    link_scale_indices: set[int] = field(default_factory=set)
    """The coefficients that their coordinates skip."""
    link_mean_group_indices: set[int] = field(default_factory=set)
    """The group coefficients that are on the link scale while their coefficient is not."""

    @property
    def link_mean_indices(self) -> set[int]:
        """The coefficients whose population mean includes one of `link_mean_group_indices`."""
        return {
            self.group_coefficients[index].coefficient_index
            for index in self.link_mean_group_indices
        }

    def add_sd_term(self, title: str, term: Term, prior_scale: float) -> int:
        """Add the SD that all coefficients of `term` share, and return its index.

        The terms x and C(x) have one name, so they share an SD, as they share a prior.
        """
        label = _format_label(title, *map(str, term))
        self.sd_terms.setdefault(label, prior_scale)
        return list(self.sd_terms).index(label)

    def find_group_indices(self, coefficient_index: int) -> list[int]:
        """Return the group coefficients in a coefficient's population mean, intercept first."""
        return [
            index
            for index, member in enumerate(self.group_coefficients)
            if member.coefficient_index == coefficient_index
        ]

    def has_link_means(self, coordinates: Coordinates) -> bool:
        """Return whether any population mean must be converted from its link to `coordinates`."""
        return any(
            self.coefficients[index].parameter in coordinates.parameters
            for index in self.link_mean_indices
        )


def find_intercept_index(coefficients: Sequence[Coefficient], parameter: str) -> int | None:
    """Return the index of the intercept of `parameter`, or None if it has none."""
    for index, coefficient in enumerate(coefficients):
        is_intercept = not coefficient.variables and not coefficient.is_auxiliary
        if is_intercept and coefficient.parameter == parameter:
            return index
    return None


def build_subject_table(settings: TermSettings) -> CoefficientTable:
    """List the subjects' coefficients, in the column order of the design's matrices."""
    table = CoefficientTable()
    for effect in settings.design.effects:
        _add_effect(table, settings, effect)
    return table


def build_item_table(settings: TermSettings, items: Items) -> CoefficientTable:
    """List the items' coefficients, which are on the link scales and have a mean of zero."""
    table = CoefficientTable()
    for parameter, blocks in items.blocks.items():
        parameter_prior = settings.design.parameter_by_name[parameter].prior
        for block in blocks:
            default_scale = parameter_prior.get_term_prior(block.variables).subject_sd
            prior_scale = settings.resolve_prior(parameter, block.term).item_sd or default_scale
            sd_index = table.add_sd_term(parameter, block.term, prior_scale)
            for contrast in block.labels:
                label = _format_label(parameter, contrast)
                table.coefficients.append(Coefficient(parameter, block.variables, label, sd_index))
    return table


def _add_effect(table: CoefficientTable, settings: TermSettings, effect: Effect) -> None:
    """Add the effect's SD, and for each contrast a coefficient and its group coefficients."""
    parameter = effect.parameter
    block = effect.block
    coordinates = settings.find_coordinates(parameter, block.term)
    is_on_link = settings.is_on_link(effect)

    # A label starts with the name of its scale: the coordinate's, or else the parameter's.
    title = parameter
    coefficient_title = parameter
    if coordinates and not is_on_link:
        title = coordinates.get_name(parameter, block.variables)
        has_link_mean = settings.has_link_mean(parameter, block.term)
        coefficient_title = f"{parameter} + {title} deviation" if has_link_mean else title

    sd_index = POOLED_SD_INDEX
    if not settings.is_pooled(effect):
        prior = settings.resolve_prior(parameter, block.term, is_on_link)
        sd_index = table.add_sd_term(title, block.term, prior.subject_sd)

    for contrast in block.labels:
        index = len(table.coefficients)
        label = _format_label(coefficient_title, contrast)
        table.coefficients.append(Coefficient(parameter, block.variables, label, sd_index))
        if coordinates and is_on_link:
            table.link_scale_indices.add(index)
        _add_group_coefficients(table, settings, effect, index, title, contrast)


def _add_group_coefficients(
    table: CoefficientTable,
    settings: TermSettings,
    effect: Effect,
    coefficient_index: int,
    title: str,
    contrast: str,
) -> None:
    """Add the intercept and the between-subject effects of one coefficient's population mean."""
    parameter = effect.parameter
    # Between-subject effects on an intercept that coordinates read are on the link scale.
    is_coordinate_input = not effect.block.term and any(
        parameter in coordinates.input_parameters for coordinates in settings.coordinates
    )
    for block in effect.between_blocks:
        term = effect.block.term + block.term
        prior = settings.resolve_prior(parameter, term, is_on_link=settings.is_pooled(effect))
        is_link_mean = settings.has_link_mean(parameter, term) and not settings.is_on_link(effect)
        is_shift = is_coordinate_input and bool(block.term)
        group_title = parameter if is_link_mean or is_shift else title
        for between_contrast in block.labels:
            if is_link_mean:
                table.link_mean_group_indices.add(len(table.group_coefficients))
            member = GroupCoefficient(
                label=_format_label(group_title, contrast, between_contrast),
                coefficient_index=coefficient_index,
                prior=prior,
                term_label=_format_label(group_title, *map(str, term)),
                is_effect=bool(term),
            )
            table.group_coefficients.append(member)


def _format_label(title: str, *parts: str) -> str:
    """Return "title: part:part" from the non-empty `parts`, or `title` if there are none."""
    suffix = ":".join(part for part in parts if part)
    return f"{title}: {suffix}" if suffix else title
