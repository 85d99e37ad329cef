"""The design: a model's coefficients, and their weights in each cell's linear predictors."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.design.cells import Cells, get_slot_labels
from bayes_rt.design.contrasts import Codings, Factor, infer_coding
from bayes_rt.design.effects import Effect, build_effects
from bayes_rt.design.formula import list_variables
from bayes_rt.design.items import find_items
from bayes_rt.design.layout import ParameterLayout, ZeroConditions
from bayes_rt.design.matrices import (
    DesignMatrices,
    build_derived_columns,
    build_multipliers,
    build_sparse_matrix,
)
from bayes_rt.design.terms import Block
from bayes_rt.design.variable_validation import (
    validate_evidence_formula,
    validate_formula_variables,
    validate_zero_conditions,
)
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Parameter
from bayes_rt.trials.labels import find_label_indices
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array
from bayes_rt.utils.validation import MAX_COEFFICIENTS, validate_limit


class Design(ParameterLayout):
    """The coefficients that the formulas define on the observed cells.

    Parameters
    ----------
    parameters, responses, relations, zero_conditions
        As for `ParameterLayout`.
    cells : Cells
        The distinct cells of the data, sorted by subject.
    reference_designs : mapping of str to Design
        By parameter, another design whose codings and coefficients that parameter reuses.
    trial_counts : array
        [cell] numbers of trials.
    level_order : mapping of str to list
        The declared levels of categorical columns.
    stored_codings : mapping
        By parameter, a saved fit's codings, which replace those inferred from the data.
    evidence_parameter : str or None
        The parameter that must differ between accumulators for accuracy to exceed chance.

    Attributes
    ----------
    between_subject_variables : set of str
        The condition columns that are constant within every subject.
    codings : dict
        By free parameter, the coding of each variable in its formula.
    effects : list of Effect
        The within-subject terms, in the order of a subject's `coefficient_count` coefficients.
    items : Items or None
        The item effects, if a formula has any.
    """

    def __init__(
        self,
        parameters: tuple[Parameter, ...],
        cells: Cells,
        responses: list[Any],
        relations: Mapping[str, Array],
        zero_conditions: ZeroConditions,
        reference_designs: Mapping[str, Design],
        *,
        trial_counts: Array,
        level_order: Mapping[str, list[Any]],
        stored_codings: Mapping[str, Codings],
        evidence_parameter: str | None,
    ) -> None:
        super().__init__(parameters, responses, relations, zero_conditions)
        self.cells = cells
        self.trial_counts = trial_counts
        self.subject_count = int(cells.subject.max()) + 1
        max_level_counts = cells.conditions.groupby(cells.subject).nunique().max()
        self.between_subject_variables: set[str] = {
            column for column in cells.conditions if not max_level_counts[column] > 1
        }
        self._validate_variables(reference_designs, evidence_parameter)

        self.codings: dict[str, Codings] = {}
        self.effects: list[Effect] = []
        self._origins: dict[str, Array | float] = {}
        for name in self.formulas:
            if name in reference_designs:
                self._copy_parameter(name, reference_designs[name])
            else:
                self._add_parameter(name, stored_codings.get(name), level_order)
        self.coefficient_count = sum(len(effect.block.column_indices) for effect in self.effects)
        hint = "Use fewer interactions."
        validate_limit(MAX_COEFFICIENTS, self.coefficient_count, "coefficients per subject", hint)
        self.items = find_items(self, cells, self.codings, self.between_subject_variables)

    @property
    def factors(self) -> set[str]:
        """The names of the variables that any formula codes as a factor."""
        return {
            coding.variable.name
            for codings in self.codings.values()
            for coding in codings.values()
            if isinstance(coding, Factor)
        }

    @cached_property
    def typical_cells(self) -> Cells:
        """The distinct cells without the item column, in which all item effects are zero."""
        if not self.items:
            return self.cells
        conditions = self.cells.conditions.drop(columns=self.items.column)
        cells, _ = replace(self.cells, conditions=conditions).deduplicate()
        return cells

    def encode(self, name: str, rows: pd.DataFrame, blocks: list[Block] | None = None) -> Array:
        """Return the [row, coefficient] design matrix of parameter `name`.

        `blocks` defaults to the parameter's within-subject terms.
        """
        if blocks is None:
            blocks = [effect.block for effect in self.effects if effect.parameter == name]
        if not blocks:
            return np.empty((len(rows), 0))
        return np.hstack([block.encode(rows, self.codings[name]) for block in blocks])

    def build_matrices(
        self, cells: Cells, subject_count: int | None = None, item_labels: list[Any] | None = None
    ) -> DesignMatrices:
        """Encode observed or new cells with this design's codings.

        Parameters
        ----------
        cells : Cells
            The cells to encode. Without the item column, they have no item effects.
        subject_count : int, optional
            The length of the coefficients' subject axis. Defaults to the observed number.
        item_labels : list, optional
            The labels along the item effects' item axis. Defaults to the observed items.
        """

        def encode_subject_terms(name: str, rows: pd.DataFrame) -> Array:
            return self.encode(name, rows) - self._origins[name]

        matrix = build_sparse_matrix(
            self, cells, encode_subject_terms, cells.subject, subject_count or self.subject_count
        )
        matrices = DesignMatrices(
            cells, matrix, build_multipliers(self, cells), build_derived_columns(self, cells)
        )
        items = self.items
        if not items or items.column not in cells.conditions:
            return matrices

        def encode_item_terms(name: str, rows: pd.DataFrame) -> Array:
            return self.encode(name, rows, items.blocks.get(name, []))

        labels = item_labels or items.labels
        codes, observed_labels = pd.factorize(cells.conditions[items.column])
        item_index = find_label_indices(observed_labels, labels)[codes]
        item_matrix = build_sparse_matrix(self, cells, encode_item_terms, item_index, len(labels))
        return replace(matrices, item=item_index, item_matrix=item_matrix)

    def build_group_design(self, cells: Cells) -> Array:
        """Return the [subject, group coefficient] between-subject design matrix of `cells`."""
        _, first_cell_indices = np.unique(cells.subject, return_index=True)
        rows = cells.conditions.iloc[first_cell_indices]
        parts = []
        for effect in self.effects:
            codings = self.codings[effect.parameter]
            # Each coefficient of a term has the same between-subject predictors.
            predictors = [block.encode(rows, codings) for block in effect.between_blocks]
            parts += predictors * len(effect.block.column_indices)
        return np.hstack(parts)

    def _validate_variables(
        self, reference_designs: Mapping[str, Design], evidence_parameter: str | None
    ) -> None:
        if not self.formulas:
            raise InputError(
                "Every parameter is fixed, so there is nothing to fit. Give at least one a formula."
            )
        for name in self.parameter_by_name:
            if name not in reference_designs:
                validate_zero_conditions(self, self.cells, name)
        for name in self.formulas:
            validate_formula_variables(self, self.cells, name)
        if evidence_parameter in self.parameter_by_name:
            validate_evidence_formula(self, self.cells, evidence_parameter)

    def _add_parameter(
        self, name: str, stored_codings: Codings | None, level_order: Mapping[str, list[Any]]
    ) -> None:
        """Add the codings, effects and origin that the formula of `name` has in these data."""
        rows = self.build_nonzero_rows(self.cells, name)
        if not len(rows):
            raise InputError(
                f"{name!r} would be zero everywhere. Fix it at zero in fewer conditions."
            )
        codings = stored_codings or self._infer_codings(name, rows, level_order)
        self.codings[name] = codings
        self.effects += build_effects(self, name, rows, codings, self.between_subject_variables)
        self._origins[name] = self._compute_origin(name)

    def _copy_parameter(self, name: str, reference_design: Design) -> None:
        """Reuse another design's codings, effects and origin, so that coefficients agree."""
        conflicts = reference_design.between_subject_variables - self.between_subject_variables
        for variable in self.get_variables(name):
            if variable in conflicts:
                raise InputError(
                    f"{variable!r} is constant for each subject in the first task, but varies in "
                    "another. List the task in which it varies first."
                )
        self.codings[name] = reference_design.codings[name]
        self.effects += [effect for effect in reference_design.effects if effect.parameter == name]
        self._origins[name] = reference_design._origins[name]

    def _infer_codings(
        self, name: str, rows: pd.DataFrame, level_order: Mapping[str, list[Any]]
    ) -> Codings:
        """Code each variable in the formula of `name`, given its `build_nonzero_rows`."""
        parameter = self.parameter_by_name[name]
        trial_counts = self.trial_counts[rows.index // self.get_width(name)]
        level_order = {**level_order, MATCH: [True, False]}
        if parameter.per_response:
            level_order[ACCUMULATOR] = get_slot_labels(parameter, self.responses).tolist()
        return {
            variable: infer_coding(
                variable, rows[variable.name], trial_counts, level_order.get(variable.name)
            )
            for variable in list_variables(self.formulas[name])
        }

    def _compute_origin(self, name: str) -> Array | float:
        """Return the mean design row of the conditions in `Parameter.origin`, or zero without one.

        It is subtracted from every row, so that the linear predictor averages zero there.
        """
        origin = self.parameter_by_name[name].origin
        variables = self.get_variables(name)
        if origin is None or not variables:
            return 0.0
        rows = self.build_rows(self.cells, name)[variables].drop_duplicates()
        for variable, level in origin.items():
            if variable not in rows:
                continue
            is_origin = find_label_indices(rows[variable], [level]) == 0
            if not is_origin.any():
                raise build_unknown_name_error(
                    "level", level, rows[variable].unique(), repr(variable)
                )
            rows = rows[is_origin]
        return self.encode(name, rows).mean(axis=0)
