"""Labelled draws of coefficients, and of parameters in natural units for each condition."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_rt.checks.tables import apply_level_order
from bayes_rt.design.cells import Cells, get_slot_labels, number_distinct_rows
from bayes_rt.design.design import Design
from bayes_rt.design.matrices import DesignMatrices
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Derived
from bayes_rt.hierarchy.draws import flatten_chains
from bayes_rt.hierarchy.quantities import list_group_quantities
from bayes_rt.hierarchy.values import compute_natural_values
from bayes_rt.inference.posterior import Posterior, iterate_batches
from bayes_rt.trials.table import Trials
from bayes_rt.utils.typing import Array

MAX_DISCRETE_LEVELS = 12
"""A numeric predictor with more distinct values is continuous: a row for each would be too many."""
CONSTANT_TOLERANCE = 1e-12
"""Draws that differ by less are a constant with rounding error."""
_REFERENCE_PROBABILITIES = (0.1, 0.5, 0.9)
"""The quantiles of a continuous predictor at which parameters are reported."""
_VALUES_PER_MATRIX_ROW = 4
"""An allowance for the intermediate arrays of `compute_natural_values`, which sizes its batches."""


@dataclass(frozen=True)
class LabelledDraws:
    """Draws of several scalar quantities, with a table that identifies each."""

    labels: pd.DataFrame
    """One row per quantity: `parameter` and its conditions, missing where they have no effect."""
    draws: Array
    """[chain, draw, quantity]."""

    @property
    def is_varying(self) -> Array:
        """A mask of the quantities that are not constant over the draws."""
        return np.ptp(self.draws, axis=(0, 1)) > CONSTANT_TOLERANCE

    def format_names(self) -> list[str]:
        """Return each quantity's display name, such as "drift[condition=easy]"."""
        pairs = zip(self.labels["parameter"], self.format_levels(), strict=True)
        return [f"{parameter}[{levels}]" if levels else parameter for parameter, levels in pairs]

    def format_levels(self) -> list[str]:
        """Return each quantity's conditions as text, such as "condition=easy, group=old"."""
        records = self.labels.drop(columns="parameter").to_dict("records")
        return [
            ", ".join(f"{name}={level}" for name, level in record.items() if not pd.isna(level))
            for record in records
        ]


class _DistinctValues(NamedTuple):
    """The distinct values of one parameter."""

    labels: pd.DataFrame
    indices: Array
    """Into the parameter's values, flattened from [cell, accumulator]."""


def find_continuous_columns(trials: Trials, design: Design) -> list[str]:
    """Return the numeric, non-categorical conditions with over `MAX_DISCRETE_LEVELS` values."""
    selection = trials.selection
    categorical = {*design.factors, *trials.level_order, selection.subject, selection.stimulus}
    if design.items:
        categorical.add(design.items.column)
    return [
        name
        for name, column in trials.conditions.select_dtypes("number").items()
        if name not in categorical and column.nunique() > MAX_DISCRETE_LEVELS
    ]


def _get_predictor_cells(posterior: Posterior) -> Cells:
    """Return the typical cells, without the columns that no parameter depends on."""
    design = posterior.hierarchy.design
    used = {
        variable for name in design.parameter_by_name for variable in design.get_variables(name)
    }
    selection = posterior.trials.selection
    used.update(filter(None, [selection.subject, selection.stimulus]))
    cells = design.typical_cells
    return replace(cells, conditions=cells.conditions[[x for x in cells.conditions if x in used]])


def _build_reference_cells(cells: Cells, continuous_columns: list[str]) -> Cells:
    """Cross the distinct discrete conditions with the quantiles of each continuous predictor."""
    continuous_columns = [name for name in continuous_columns if name in cells.conditions]
    quantiles = {
        name: cells.conditions[name].quantile(_REFERENCE_PROBABILITIES, "nearest")
        for name in continuous_columns
    }
    discrete_conditions = cells.conditions.assign(**dict.fromkeys(continuous_columns, 0.0))
    cells, _ = Cells(discrete_conditions, cells.subject, cells.correct).deduplicate()
    for name, values in quantiles.items():
        repeated = cells.take(np.repeat(np.arange(len(cells)), len(values)))
        conditions = repeated.conditions.assign(**{name: np.tile(values, len(cells))})
        cells = Cells(conditions, repeated.subject, repeated.correct)
    return cells


def _is_estimated(design: Design, parameter_name: str) -> bool:
    entry = design.parameter_by_name[parameter_name].default
    if isinstance(entry, Derived):
        return any(_is_estimated(design, part.name) for part in entry.parts)
    return any(effect.parameter == parameter_name for effect in design.effects)


def _varies_within_labels(values: Array, labels: pd.DataFrame, subject: Array) -> bool:
    """Return whether a subject has different values under equal labels.

    That occurs when a value is a fraction of a total, and so depends on the other accumulators.
    """
    groups = pd.Series(values.ravel()).groupby([number_distinct_rows(labels), subject])
    return not np.allclose(groups.min(), groups.max(), rtol=1e-9, atol=0)


def _argsort_labels(labels: pd.DataFrame, trials: Trials) -> Array:
    """Return the order by declared levels, with `match` True first and accumulators unsorted."""
    columns = [name for name in labels if name != ACCUMULATOR]
    ordered = labels.reset_index(drop=True).sort_values(
        columns,
        ascending=[name != MATCH for name in columns],
        key=lambda column: apply_level_order(column, trials),
        kind="stable",
    )
    return ordered.index.to_numpy()


def _find_distinct_values(
    posterior: Posterior,
    cells: Cells,
    parameter_name: str,
    example_values: Array,
    *,
    by_subject: bool,
    expand_match: bool,
) -> _DistinctValues:
    """Label the values of a parameter, of which `example_values` [cell, accumulator] is a draw."""
    design = posterior.hierarchy.design
    trials = posterior.trials
    parameter = design.parameter_by_name[parameter_name]
    rows = design.build_rows(cells, parameter_name)
    subject = np.repeat(cells.subject, parameter.get_width(len(design.responses)))
    columns = design.get_variables(parameter_name)
    uses_stimulus_relation = not {MATCH, *design.relations}.isdisjoint(columns)
    if uses_stimulus_relation and (
        expand_match or _varies_within_labels(example_values, rows[columns], subject)
    ):
        columns = list(dict.fromkeys([str(trials.selection.stimulus), *columns, ACCUMULATOR]))
    if ACCUMULATOR in rows:
        rows[ACCUMULATOR] = np.tile(get_slot_labels(parameter, design.responses), len(cells))
    labels = rows[columns].astype(object)
    if by_subject:
        labels = labels.drop(columns=[trials.selection.subject], errors="ignore")
        labels.insert(0, "subject", np.array(trials.subjects, object)[subject])
    indices = np.flatnonzero(design.compute_nonzero_mask(parameter_name, rows))
    _, first_indices = np.unique(number_distinct_rows(labels.iloc[indices]), return_index=True)
    indices = indices[first_indices]
    indices = indices[_argsort_labels(labels.iloc[indices], trials)]
    return _DistinctValues(labels.iloc[indices].assign(parameter=parameter_name), indices)


def _compute_labelled_values(
    posterior: Posterior,
    matrices: DesignMatrices,
    coefficients: Array,
    *,
    by_subject: bool,
    expand_match: bool,
) -> LabelledDraws:
    """Evaluate the estimated parameters from `coefficients` [chain, draw, subject, coefficient]."""
    hierarchy = posterior.hierarchy
    example_values = compute_natural_values(hierarchy, matrices, coefficients[0, 0])
    distinct_values = {
        name: _find_distinct_values(
            posterior,
            matrices.cells,
            name,
            example_values[name],
            by_subject=by_subject,
            expand_match=expand_match,
        )
        for name in hierarchy.design.parameter_by_name
        if _is_estimated(hierarchy.design, name)
    }
    batches = []
    values_per_draw = _VALUES_PER_MATRIX_ROW * matrices.matrix.shape[0]
    for batch in iterate_batches(posterior.draw_count, values_per_draw):
        values = compute_natural_values(hierarchy, matrices, flatten_chains(coefficients)[batch])
        blocks = [
            values[name].reshape(len(values[name]), -1)[:, distinct.indices]
            for name, distinct in distinct_values.items()
        ]
        batches.append(np.hstack(blocks))
    labels = pd.concat(
        [distinct.labels for distinct in distinct_values.values()], ignore_index=True
    )
    last_columns = [ACCUMULATOR, "parameter"]
    first_columns = [name for name in labels if name not in last_columns]
    return LabelledDraws(
        labels.reindex(columns=first_columns + last_columns),
        np.vstack(batches).reshape(*coefficients.shape[:2], -1),
    )


def compute_subject_values(posterior: Posterior, expand_match: bool = True) -> LabelledDraws:
    """Return each subject's parameters in natural units.

    With `expand_match`, a parameter that depends on `match` or on a relation has a value for each
    stimulus and accumulator. Otherwise equal values are reported once.
    """
    design = posterior.hierarchy.design
    continuous_columns = [
        name
        for name in find_continuous_columns(posterior.trials, design)
        if name not in design.between_subject_variables
    ]
    cells = _build_reference_cells(_get_predictor_cells(posterior), continuous_columns)
    return _compute_labelled_values(
        posterior,
        design.build_matrices(cells),
        posterior.draws.coefficients,
        by_subject=True,
        expand_match=expand_match,
    )


def compute_group_values(posterior: Posterior) -> LabelledDraws:
    """Return, in natural units, the parameters of a subject whose coefficients are the means.

    There is one such typical subject for each combination of between-subject predictors.
    """
    hierarchy = posterior.hierarchy
    design = hierarchy.design
    subject_column = posterior.trials.selection.subject
    cells = _get_predictor_cells(posterior)
    conditions = cells.conditions.drop(columns=[subject_column], errors="ignore")
    cells = Cells(conditions, np.zeros(len(conditions), int), cells.correct)
    cells = _build_reference_cells(cells, find_continuous_columns(posterior.trials, design))
    between_columns = [name for name in conditions if name in design.between_subject_variables]
    typical_subject = number_distinct_rows(cells.conditions[between_columns])
    cells = Cells(cells.conditions, typical_subject, cells.correct)
    if hierarchy.has_group:
        group_design = design.build_group_design(cells)
        coefficients = hierarchy.compute_means(posterior.draws.group_mean, group_design)
    else:
        coefficients = posterior.draws.coefficients
    matrices = design.build_matrices(cells, typical_subject.max() + 1)
    return _compute_labelled_values(
        posterior, matrices, coefficients, by_subject=False, expand_match=False
    )


def get_coefficient_draws(posterior: Posterior) -> LabelledDraws:
    """Return the group means, SDs and correlations on the link scales.

    A single-subject fit has that subject's coefficients in place of the group means.
    """
    hierarchy = posterior.hierarchy
    draws = posterior.draws
    if hierarchy.has_group:
        blocks = [draws.group_mean, draws.group_sd]
    else:
        blocks = [draws.coefficients[:, :, 0]]
    if draws.partial_correlation is not None:
        blocks.append(hierarchy.compute_correlations(draws.partial_correlation))
    if hierarchy.items and draws.item_sd is not None:
        blocks.append(draws.item_sd)
    names = [quantity.label for quantity in list_group_quantities(hierarchy)]
    return LabelledDraws(pd.DataFrame({"parameter": names}), np.concatenate(blocks, axis=-1))


def format_subject_coefficient_names(posterior: Posterior) -> list[str]:
    """Name the coefficients that vary over subjects, in the order [subject, coefficient]."""
    names = posterior.hierarchy.get_coords([])["coefficient"]
    return [f"{name}[subject={label}]" for label in posterior.trials.subjects for name in names]


def get_item_effect_draws(posterior: Posterior) -> LabelledDraws | None:
    """Return the item effects on the link scales, or None if the model has no items."""
    items = posterior.hierarchy.design.items
    effects = posterior.draws.item_effects
    if not items or effects is None:
        return None
    names = posterior.hierarchy.get_coords([])["item_coefficient"]
    index = pd.MultiIndex.from_product([items.labels, names], names=[items.column, "parameter"])
    return LabelledDraws(index.to_frame(index=False), effects.reshape(*effects.shape[:2], -1))
