"""The methods `ml`, `qmle` and `chi2`: optimise each subject's coefficients separately.

`ml` maximises the likelihood of the trials. The other two bin the trials at their RT quantiles.
`qmle` maximises the multinomial likelihood of the bins, which minimises G-squared (Heathcote, Brown
and Mewhort, 2002). `chi2` minimises Pearson's chi-square (Ratcliff and Tuerlinckx, 2002).
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayes_rt.design.cells import Cells, number_distinct_rows
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.point.bins import Bins
from bayes_rt.inference.point.optimise import Observer, fit_observer
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.quantiles import MIN_TRIALS_TO_BIN
from bayes_rt.utils.typing import Array
from bayes_rt.utils.validation import validate_count

_OBSERVERS = ("each", "average")


@dataclass(frozen=True)
class PointBackend:
    """Point estimation, returned as one draw whose `stats` have an entry for each observer."""

    method: str
    observer: str = "each"
    """Whether to fit "each" subject, or the "average" of the subjects' quantiles."""
    restarts: int = 3
    """The number of starts for each observer, including the first."""
    bins: Bins | None = None
    """Published quantiles and counts, which replace those of the trials."""

    def validate(self, problem: Problem) -> None:
        """Require a model without shared coefficients, and enough trials for quantiles."""
        hierarchy = problem.hierarchy
        if self.observer not in _OBSERVERS:
            raise build_unknown_name_error("observer", self.observer, _OBSERVERS)
        validate_count("restarts", self.restarts)
        if not problem.family.has_rt or (problem.observed.response < 0).any():
            raise InputError(
                "Point fits need an RT on every trial. Use the Bayesian fit, or leave out "
                "`deadline`."
            )
        if self.method == "ml" and (self.observer == "average" or problem.exact_density is None):
            raise InputError(
                "Method 'ml' needs a family with a density, and observer='each'. Use method "
                "'qmle' or 'chi2'."
            )
        has_pooled_coefficients = not hierarchy.is_varying.all()
        has_between_subject_terms = len(hierarchy.group_coefficients) > len(hierarchy.coefficients)
        if has_pooled_coefficients or hierarchy.items or has_between_subject_terms:
            raise InputError(
                "Point fits estimate each subject separately. Remove `pooled`, items and "
                "between-subject terms."
            )
        for label, observer in self._build_observers(problem).items():
            if np.isnan(observer.bins.quantiles).all():
                raise InputError(
                    f"Subject {label} has no cell with enough trials for quantiles "
                    f"({MIN_TRIALS_TO_BIN} of one response). Use the Bayesian fit."
                )

    def sample(self, problem: Problem, context: RunContext) -> Draws:
        """Fit the observers in parallel."""
        initial_coefficients = problem.compute_initial_coefficients()
        if self.observer == "average":
            initial_coefficients = initial_coefficients.mean(axis=0)[None]
        results = context.map(
            partial(self._fit_observer, problem, context.settings.seed),
            zip(self._build_observers(problem).values(), initial_coefficients, strict=True),
            stage_title="Fitting subjects",
            use_executor=True,
        )
        estimates, statistics = zip(*results, strict=True)
        # The average observer's estimate is broadcast to all subjects.
        coefficients = np.array(estimates) + np.zeros((problem.hierarchy.subject_count, 1))
        return Draws(
            coefficients=coefficients[None, None],
            group_mean=coefficients.mean(axis=0)[None, None],
            group_sd=np.zeros((1, 1, len(problem.hierarchy.sd_terms))),
            stats={name: np.array([row[name] for row in statistics]) for name in statistics[0]},
        )

    def _fit_observer(
        self, problem: Problem, seed: int, job: tuple[Observer, Array]
    ) -> tuple[Array, dict[str, float]]:
        observer, initial_coefficients = job
        return fit_observer(
            problem, observer, self.method, initial_coefficients, self.restarts, seed
        )

    def _build_observers(self, problem: Problem) -> dict[Hashable, Observer]:
        """Return each observer's data by its label, with cells renumbered from 0."""
        cells = problem.matrices.cells
        bins = self.bins or Bins.from_observations(problem.observed, len(cells))
        single_subject_cells = Cells(cells.conditions, np.zeros_like(cells.subject), cells.correct)
        if self.observer == "average":
            conditions = cells.conditions.drop(columns=[problem.subject_column], errors="ignore")
            condition = number_distinct_rows(conditions)
            first_cells = single_subject_cells.take(np.unique(condition, return_index=True)[1])
            return {"average": Observer(first_cells, bins.average_by_condition(condition), None)}
        observers = {}
        for subject, label in enumerate(problem.subject_labels):
            cell_indices = np.flatnonzero(cells.subject == subject)
            trials = problem.observed.take(problem.trial_subject == subject)
            observers[label] = Observer(
                single_subject_cells.take(cell_indices),
                bins.take(cell_indices),
                replace(trials, cell=trials.cell - cell_indices[0]),
            )
        return observers
