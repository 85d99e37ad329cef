"""A model without its data, and the two steps that turn it and a table into a `Problem`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_rt.design import entries
from bayes_rt.design.cells import Cells
from bayes_rt.design.contrasts import Coding
from bayes_rt.design.design import Design
from bayes_rt.design.formula import Variable
from bayes_rt.design.relations import build_relation_table
from bayes_rt.families.base import Family
from bayes_rt.families.interface import TaskContext
from bayes_rt.families.parameter import ACCUMULATOR, Derived, Entry, Parameter
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.kernels.observation import T0
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.censoring import ObservationWindow
from bayes_rt.specification.problem import Problem
from bayes_rt.trials.columns import Selection
from bayes_rt.trials.labels import is_number
from bayes_rt.trials.read import read_trials
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import InputError, format_names
from bayes_rt.utils.typing import Array

_MAX_T0_OVER_MEDIAN_RT = 5
"""A `t0` beyond this multiple of the median RT, or of 1 s, was surely given in milliseconds."""

_RESULT_COLUMNS = frozenset(
    {"parameter", "subject", "outcome", "quantile", "observed", "predicted"}
    | {"mean", "sd", "lower", "upper", "r_hat", "ess_bulk", "ess_tail", "p_greater"}
)
"""Columns of the result tables, in which the user's predictors appear too."""


@dataclass(frozen=True)
class Specification:
    """The arguments of `Model` that do not concern the table. See there for the first fields."""

    family: Family
    parameters: Mapping[str, Entry] = field(default_factory=dict)
    priors: Mapping[str, Any] = field(default_factory=dict)
    pooled: Sequence[str] = ()
    relations: Mapping[str, Any] = field(default_factory=dict)
    silent: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    correlated: bool | Sequence[str] = False
    shared: Sequence[str] = ()
    """The parameters that other tasks of a joint model have too."""
    codings: Mapping[str, Mapping[Variable, Coding]] = field(default_factory=dict)
    """A saved fit's codings by parameter. Those of a new model are inferred from its trials."""
    plain_links: Sequence[str] = ()
    """The parameters that a saved fit pooled on their links, not in the family's coordinates."""

    def read_trials(
        self, data: Any, selection: Selection, conditions: Sequence[str] = ()
    ) -> Trials:
        """Read the columns that the model needs, and the further columns in `conditions`."""
        family = self.family
        selection = replace(
            selection,
            rt=selection.rt if family.has_rt else None,
            is_rating=family.is_rating,
            keeps_unanswered=family.keeps_unanswered,
        )
        _validate_selection(family, selection)
        used_columns = entries.find_predictor_columns(family, self.parameters, set(self.relations))
        predictors = [*used_columns, *conditions]
        _validate_predictors(predictors, selection)
        factor_columns = entries.find_factor_columns(family, self.parameters)
        factor_columns |= set(conditions) - set(used_columns)
        return read_trials(data, selection, predictors, factor_columns=factor_columns)

    def build_problem(self, trials: Trials, reference_design: Design | None = None) -> Problem:
        """Build the design, the hierarchy and the observations.

        Coefficients keep the meaning that they have in `reference_design`: those of the `shared`
        parameters in a joint model, and otherwise all.
        """
        family = self.family
        cells, trial_cell = Cells(trials.conditions, trials.subject, trials.correct).deduplicate()
        design = self._build_design(trials, cells, np.bincount(trial_cell), reference_design)
        family.validate_design(_list_within_subject_variables(design))
        # A shared coefficient must mean the same in every task, so it stays on its plain link.
        plain_links = {*self.shared, *self.plain_links}
        coordinates = [c for c in family.coordinates if plain_links.isdisjoint(c.parameters)]
        lower_limit, upper_limit = trials.selection.rt_limits or (0.0, np.inf)
        problem = Problem(
            family=family,
            hierarchy=Hierarchy(design, coordinates, self.priors, self.pooled, self.correlated),
            matrices=design.build_matrices(cells),
            observed=Observations(trial_cell, trials.response, trials.rt, len(trials.responses)),
            window=ObservationWindow(lower_limit, upper_limit, trials.selection.deadline or np.inf),
            subject_labels=trials.subjects,
            subject_column=trials.selection.subject,
        )
        _validate_at_prior_mean(problem)
        return problem

    def _build_design(
        self, trials: Trials, cells: Cells, trial_counts: Array, reference: Design | None
    ) -> Design:
        relations = self._build_relation_tables(trials)
        context = TaskContext(
            len(trials.responses),
            trials.correct is not None,
            self.parameters,
            bool((trials.response < 0).any()),
        )
        inherited: dict[str, Parameter] = {}
        reference_designs = {}
        if reference:
            names = self.shared or [parameter.name for parameter in reference.parameters]
            inherited = {name: reference.parameter_by_name[name] for name in names}
            reference_designs = {
                parameter.name: reference
                for parameter in entries.iterate_parameters(tuple(inherited.values()))
            }
        if self.silent and (self.family.silent_parameter is None or len(trials.responses) < 3):
            raise InputError(
                "`silent` sets rates to zero, so it needs a Poisson family and three or "
                "more responses."
            )
        parameters = entries.resolve_entries(self.family, context, inherited)
        design = Design(
            parameters,
            cells,
            trials.responses,
            relations,
            self._collect_zero_conditions(parameters),
            reference_designs,
            trial_counts=trial_counts,
            level_order=trials.level_order,
            stored_codings=self.codings,
            evidence_parameter=self.family.evidence_parameter,
        )
        if design.items and design.items.column == trials.selection.stimulus:
            raise InputError(
                f"{design.items.column!r} cannot be both the `stimulus` and the items. Copy the "
                "column under another name, and use that for the items."
            )
        return design

    def _build_relation_tables(self, trials: Trials) -> dict[str, Array]:
        responses = trials.responses
        if self.relations and trials.correct is None:
            raise InputError(
                "`relations` relate accumulators to the stimulus, so name a `stimulus`."
            )
        is_ordered = trials.selection.responses or all(map(is_number, responses))
        needs_order = any(isinstance(relation, str) for relation in self.relations.values())
        if needs_order and not is_ordered:
            raise InputError(
                f"A line or a circle needs the order of {format_names(responses)}. List them in "
                "`responses`."
            )
        return {
            name: build_relation_table(name, relation, responses)
            for name, relation in self.relations.items()
        }

    def _collect_zero_conditions(
        self, parameters: tuple[Parameter, ...]
    ) -> dict[str, Mapping[str, Any]]:
        """Return, by parameter, the conditions in which the family or `silent` makes it zero."""
        silenced = tuple(p for p in parameters if p.name == self.family.silent_parameter)
        return dict(self.family.zero_conditions) | {
            part.name: self.silent
            for part in entries.iterate_parameters(silenced)
            if part.per_response
        }


def _validate_selection(family: Family, selection: Selection) -> None:
    if not family.has_rt and (selection.rt_limits or selection.deadline):
        raise InputError(f"{family.name} reads no RTs, so it takes no `rt_limits` or `deadline`.")
    if family.has_rt and selection.rt is None:
        raise InputError(f"{family.name} predicts RTs. Name their column with `rt`.")
    if selection.confidence and selection.stimulus and not family.is_rating:
        raise InputError(
            f"{family.name} has no ratings. Leave out `confidence`, or use a rating family "
            "such as RTCON2."
        )


def _validate_predictors(predictors: Sequence[str], selection: Selection) -> None:
    outcomes = (selection.rt, selection.response, selection.confidence, selection.accuracy)
    for name in predictors:
        if name in outcomes:
            raise InputError(f"{name!r} is what the model predicts, so no formula may use it.")
        if name == (selection.subject or "subject"):
            raise InputError(
                f"Remove {name!r} from the formula: every coefficient already varies by subject."
            )
    for column in (*predictors, selection.stimulus):
        if column in _RESULT_COLUMNS:
            raise InputError(
                f"The result tables have a column {column!r} of their own. Rename yours."
            )


def _list_within_subject_variables(design: Design) -> dict[str, list[str]]:
    """Return what each active parameter varies with. A relation counts as the accumulator."""
    return {
        name: [
            ACCUMULATOR if variable in design.relations else variable
            for variable in design.get_variables(name)
            if variable not in design.between_subject_variables
        ]
        for name, parameter in design.parameter_by_name.items()
        if parameter.default is not None
    }


def _validate_at_prior_mean(problem: Problem) -> None:
    """Check fixed values, priors and a user's code at the typical subject of the prior."""
    family = problem.family
    hierarchy = problem.hierarchy
    response_count = problem.observed.response_count
    coefficients = hierarchy.compute_means(hierarchy.prior_mean)
    values = compute_cell_values(hierarchy, problem.matrices, coefficients)
    family.validate_values(family.unpack(values, response_count), response_count)
    family.validate_simulator(values[:1], response_count)
    parameters = hierarchy.design.parameters
    estimated = [entry.name for entry in parameters if isinstance(entry.default, str | Derived)]
    family.validate_density(values[:1], response_count, problem.active_parameters, estimated)
    if not family.has_rt:
        return
    if values[:, T0].min() > _MAX_T0_OVER_MEDIAN_RT * max(np.nanmedian(problem.observed.rt), 1):
        raise InputError(
            "'t0' and its prior are in seconds, whatever the data's unit. Divide by 1,000."
        )
