"""One task: a specification together with its trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from bayes_rt.design import validation
from bayes_rt.specification.description import describe_model
from bayes_rt.specification.problem import Problem
from bayes_rt.specification.specification import Specification
from bayes_rt.trials.columns import Selection
from bayes_rt.trials.table import Trials


@dataclass(frozen=True)
class TrialSource:
    """Where a task's trials come from. A joint model reads them again, with further columns."""

    data: Any
    selection: Selection
    conditions: Sequence[str]

    def read_trials(self, specification: Specification) -> Trials:
        """Read the columns that `specification` needs."""
        return specification.read_trials(self.data, self.selection, self.conditions)


@dataclass(frozen=True, eq=False)
class Task:
    """What a `Model` holds. A `JointModel` holds several."""

    specification: Specification
    source: TrialSource
    trials: Trials
    problem: Problem

    def __repr__(self) -> str:
        return describe_model(self.trials, self.problem)


def build_task(specification: Specification, source: TrialSource) -> Task:
    """Add the entries that the columns imply, read the trials, and validate the new model."""
    family = specification.family
    selection = source.selection
    entries = {
        **specification.parameters,
        **family.build_exposure_entries(selection.exposure, None),
    }
    if family.is_rating and selection.stimulus:
        # Ratings have no `match`, so the stimulus acts through a formula.
        entries.setdefault(family.stimulus_parameter, f"C(`{selection.stimulus}`)")
    trials = source.read_trials(replace(specification, parameters=entries))
    if selection.exposure is not None:
        # The column's unit is known only once its values have been read.
        exposures = trials.conditions[selection.exposure]
        entries |= family.build_exposure_entries(selection.exposure, exposures)
    specification = replace(specification, parameters=entries)
    problem = specification.build_problem(trials)
    design = problem.hierarchy.design
    validation.validate_intercepts(design)
    if family.is_rating:
        validation.validate_stimulus_effect(design, trials, family.stimulus_parameter)
        for parameter in family.zero_conditions:
            validation.validate_rating_direction(design, trials, parameter)
    return Task(specification, source, trials, problem)
