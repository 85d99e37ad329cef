"""Auxiliary coefficients, which pass parts of a population mean to the pooling coordinates.

A subject's coefficients are theta[s] = mean[s] + deviation[s], where mean[s] is linear in the
group coefficients. The pooling coordinates then map them to the link scales as T(theta[s]). The
samplers rely on both properties: linear means keep the group coefficients conditionally normal,
and the likelihood depends on theta[s] alone.

Sometimes T needs a part of mean[s] by itself. That part is appended to theta[s] as a pooled
coefficient, which equals its mean. It adds no unknown, and both properties still hold.

Examples
--------
The PRW pools subjects on pace = log(rate) - 2 log(threshold). Let the threshold's intercept be::

    log_threshold[s] = m + x[s] * d + deviation[s]

with a group intercept m, and an effect d of a between-subject predictor x. There are three kinds
of auxiliary coefficient.

1. *Between-subject shift*, x[s] * d. A formula for the threshold must not make the groups' rates
   differ, so T excludes the shift::

       log_rate[s] = pace[s] + 2 * (log_threshold[s] - x[s] * d)

2. *Population mean*, m. With a user's prior on the rate, the group coefficient r is the typical
   log rate, and the subject's coefficient is r plus a deviation in pace. Converting it needs m::

       pace[s] = theta_rate[s] - 2 * m

3. *Link-scale mean*, b. With a user's prior on the rate's `match` term, the group coefficient b is
   a difference of log rates, and the deviation is in accuracy = threshold * that difference.
   Only b must be rescaled::

       accuracy[s] = theta_match[s] + b * (exp(m) - 1)
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bayes_rt.design.design import Design
from bayes_rt.families.coordinates import Coordinates
from bayes_rt.families.links import LOG
from bayes_rt.hierarchy.coefficient_table import CoefficientTable, find_intercept_index
from bayes_rt.hierarchy.pooling import POOLED_SD_INDEX


@dataclass(frozen=True)
class AuxiliaryIndices:
    """The index of each auxiliary coefficient among a subject's coefficients."""

    shift: dict[str, int] = field(default_factory=dict)
    """By parameter, the sum of the between-subject effects on its intercept."""
    population_mean: dict[str, int] = field(default_factory=dict)
    """By parameter, its intercept's population mean without those effects."""
    link_mean: dict[int, int] = field(default_factory=dict)
    """By index of a rescaled coefficient, the link-scale part of its population mean."""


def add_auxiliary_coefficients(
    table: CoefficientTable, design: Design, all_coordinates: Sequence[Coordinates]
) -> AuxiliaryIndices:
    """Append the required auxiliary coefficients to `table`, after those of the design."""
    indices = AuxiliaryIndices()
    input_parameters = [
        name for coordinates in all_coordinates for name in coordinates.input_parameters
    ]
    for parameter in dict.fromkeys(input_parameters):
        intercept_index = find_intercept_index(table.coefficients, parameter)
        if intercept_index is None:
            continue
        mean_index, *shift_indices = table.find_group_indices(intercept_index)
        if shift_indices:
            indices.shift[parameter] = _add_sum(table, "between-subject shift", shift_indices)
        is_mean_required = any(
            parameter in coordinates.input_parameters and table.has_link_means(coordinates)
            for coordinates in all_coordinates
        )
        if is_mean_required:
            indices.population_mean[parameter] = _add_sum(table, "population mean", [mean_index])

    for index in sorted(table.link_mean_indices):
        coefficient = table.coefficients[index]
        link = design.parameter_by_name[coefficient.parameter].link
        if link == LOG and not coefficient.variables:
            continue  # Coordinates shift a log-scale intercept, which does not require its mean.
        group_indices = table.link_mean_group_indices.intersection(table.find_group_indices(index))
        indices.link_mean[index] = _add_sum(table, "link-scale mean", sorted(group_indices))
    return indices


def _add_sum(table: CoefficientTable, description: str, group_indices: list[int]) -> int:
    """Add a pooled coefficient that sums these group coefficients, and return its index."""
    index = len(table.coefficients)
    source = table.coefficients[table.group_coefficients[group_indices[0]].coefficient_index]
    label = f"{description} of {source.label}"
    table.coefficients.append(
        replace(source, label=label, sd_index=POOLED_SD_INDEX, is_auxiliary=True)
    )
    for group_index in group_indices:
        member = table.group_coefficients[group_index]
        auxiliary_indices = (*member.auxiliary_indices, index)
        table.group_coefficients[group_index] = replace(member, auxiliary_indices=auxiliary_indices)
    return index
