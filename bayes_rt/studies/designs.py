"""The design of a simulation study: a model on the user's trials, or on a resized copy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_rt.api.fit import Fit
from bayes_rt.api.model import Model
from bayes_rt.api.pymc_changes import validate_pymc_unchanged
from bayes_rt.checks.comparison import align_trials
from bayes_rt.checks.simulation import simulate_replicates
from bayes_rt.hierarchy.draws import Draws, flatten_chains
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification.problem import Problem
from bayes_rt.specification.specification import Specification
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array
from bayes_rt.utils.validation import MAX_TRIALS, validate_count, validate_limit


class SimulatedData(NamedTuple):
    """One simulated data set, with `rt` and `response` as [trial]."""

    truth: Posterior
    """The generating values, as one chain of one draw."""
    rt: Array
    response: Array


@dataclass(frozen=True)
class StudyDesign:
    """A model on a fixed set of trials, which can generate data and be fitted to them."""

    specification: Specification
    trials: Trials
    problem: Problem
    pilot_draws: Draws | None
    """The posterior from which true group-level values are drawn, or None to use the prior."""

    @classmethod
    def from_model(cls, model: Model | Fit) -> StudyDesign:
        """Take the design of a model, or of a fit together with its draws."""
        if isinstance(model, Model):
            validate_pymc_unchanged(model)
            return cls(model.specification, model.trials, model.problem, None)
        if isinstance(model, Fit) and not model.specification.shared:
            posterior = model.posterior
            return cls(model.specification, posterior.trials, posterior.problem, posterior.draws)
        raise InputError(
            f"A study takes a Model or a Fit of one task, not a {type(model).__name__}."
        )

    def select_trials(self, rows: Array, subject: Array) -> StudyDesign:
        """Return the design of the trials `rows`, assigned to new subjects numbered `subject`.

        The factors and covariates keep their codings, so the coefficients keep their meaning.
        """
        self._validate_selection(rows, subject_count=subject.max() + 1)
        subject_column = self.trials.selection.subject or "subject"
        conditions = self.trials.conditions.iloc[rows].reset_index(drop=True)
        conditions[subject_column] = subject + 1
        trials = replace(
            self.trials,
            selection=replace(self.trials.selection, subject=subject_column),
            conditions=conditions,
            rt=self.trials.rt[rows],
            response=self.trials.response[rows],
            source_rows=None,
        )
        problem = self.specification.build_problem(trials, self.problem.hierarchy.design)
        return replace(self, trials=trials, problem=problem)

    def _validate_selection(self, rows: Array, subject_count: int) -> None:
        hierarchy = self.problem.hierarchy
        is_valid = subject_count > 1 if hierarchy.has_group else subject_count == 1
        is_single_subject_prior = not hierarchy.has_group and self.pilot_draws is None
        if not (is_valid or is_single_subject_prior):
            raise InputError(
                f"Invalid subjects={subject_count}: a hierarchical source requires subjects >= 2, "
                "and a single-subject Fit requires subjects=1."
            )
        for name, column in self.trials.conditions.items():
            if name in hierarchy.design.factors and column.iloc[rows].nunique() < column.nunique():
                raise InputError(
                    f"The resized design would lack a level of {name!r}. Increase `subjects` or "
                    "`trials`."
                )

    def _draw_truth(self, rng: np.random.Generator) -> Draws:
        """Draw from the prior, or draw a group from the pilot with new subjects and items."""
        hierarchy = self.problem.hierarchy
        if self.pilot_draws is None:
            return hierarchy.draw_prior(1, rng)
        draw_count = len(flatten_chains(self.pilot_draws.coefficients))
        truth = self.pilot_draws.select(rng.integers(draw_count, size=(1, 1)))
        if hierarchy.has_group:
            truth = replace(truth, coefficients=hierarchy.draw_subjects(truth, rng))
        if hierarchy.items:
            item_count = hierarchy.items.subject_count  # Items are the units of their hierarchy.
            truth = replace(truth, item_effects=hierarchy.draw_items(truth, item_count, rng))
        return truth

    def simulate(self, rng: np.random.Generator) -> SimulatedData:
        """Draw true values, and simulate every trial from them."""
        problem = self.problem
        truth = self._draw_truth(rng)
        rt, response = simulate_replicates(
            problem, problem.matrices, problem.observed.cell, truth.select([0]), rng
        )
        return SimulatedData(Posterior(self.trials, problem, truth), rt[0], response[0].astype(int))

    def replace_outcomes(self, data: SimulatedData) -> StudyDesign:
        """Return this design with `data` as its observed RTs and responses.

        Without a deadline, trials that never ended are censored at the longest finite RT.
        """
        problem = self.problem
        window = problem.window
        if problem.family.has_rt and (data.response < 0).any() and np.isinf(window.deadline):
            window = replace(window, deadline=np.nanmax(data.rt))
        observed = replace(problem.observed, rt=data.rt, response=data.response)
        return replace(
            self,
            trials=replace(self.trials, rt=data.rt, response=data.response, excluded={}),
            problem=replace(problem, observed=observed, window=window),
        )


def _sample_systematically(values: Array, sample_size: int) -> Array:
    """Return evenly spaced elements, which repeat if `sample_size` exceeds their number."""
    return values[((np.arange(sample_size) + 0.5) * len(values) / sample_size).astype(int)]


def _resize_design(
    conditions: pd.DataFrame, subject: Array, subject_count: int, trials_per_subject: int | None
) -> tuple[Array, Array]:
    """Return the source row and the new subject index of each trial of the resized design.

    Subjects and trials are sorted by their conditions and sampled systematically, which preserves
    the proportions of the groups and conditions.
    """
    # The constant column keeps the table two-dimensional for a model without conditions.
    columns = [pd.factorize(conditions[name], sort=True)[0] for name in conditions]
    codes = pd.DataFrame(np.column_stack([np.zeros(len(subject), int), *columns]))
    # The last key of `lexsort` is the primary one. Columns with few levels come last, so that
    # items and covariates cannot unbalance the factors.
    codes = codes[codes.nunique().sort_values(kind="stable", ascending=False).index]
    between_codes = codes.loc[:, codes.groupby(subject).nunique().max() == 1]
    order = np.lexsort([*codes.to_numpy().T, subject, *between_codes.to_numpy().T])
    rows_by_subject = np.split(order, np.flatnonzero(np.diff(subject[order])) + 1)
    selected_rows = []
    for index in _sample_systematically(np.arange(len(rows_by_subject)), subject_count):
        rows = rows_by_subject[index]
        selected_rows.append(_sample_systematically(rows, trials_per_subject or len(rows)))
    trial_counts = [len(rows) for rows in selected_rows]
    return np.concatenate(selected_rows), np.repeat(np.arange(subject_count), trial_counts)


def plan_designs(
    models: Mapping[str, Model | Fit], subject_count: int | None, trials_per_subject: int | None
) -> list[StudyDesign]:
    """Return one design per model, all with the same trials in the same order.

    `subject_count` and `trials_per_subject` resize the design. None keeps the original size.
    """
    for name, count in {"subjects": subject_count, "trials": trials_per_subject}.items():
        if count is not None:
            validate_count(name, count)
    designs = {name: StudyDesign.from_model(model) for name, model in models.items()}
    outcome_types = {
        (*design.trials.responses, design.problem.family.has_rt) for design in designs.values()
    }
    if len(outcome_types) > 1:
        raise InputError(
            "These models must all have RTs or all lack them, and list the same `responses`."
        )
    first_name, first = next(iter(designs.items()))
    trials_by_model = {name: design.trials for name, design in designs.items()}
    orders = align_trials(trials_by_model, first.problem.family.has_rt)
    is_reordered = any((np.diff(order) < 0).any() for order in orders.values())
    if not (subject_count or trials_per_subject or is_reordered):
        return list(designs.values())

    subject = first.trials.subject[orders[first_name]]
    subject_count = subject_count or len(first.trials.subjects)
    max_trial_count = subject_count * (trials_per_subject or int(np.bincount(subject).max()))
    validate_limit(MAX_TRIALS, max_trial_count, "trials", "Reduce `subjects` or `trials`.")
    tables = [
        trials.conditions.iloc[orders[name]].reset_index(drop=True)
        for name, trials in trials_by_model.items()
    ]
    conditions = pd.concat(tables, axis=1, ignore_index=True)
    rows, new_subject = _resize_design(conditions, subject, subject_count, trials_per_subject)
    return [
        design.select_trials(orders[name][rows], new_subject) for name, design in designs.items()
    ]
