"""Train the surrogate in rounds: simulate around the current draws, refit, and validate.

Coarse rounds follow the particles from the prior, and fine rounds reach the final accuracy at the
posterior. An exploration round replaces a fine one when a subject is out of distribution.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bayes_rt.hierarchy.draws import Draws, flatten_chains
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.surrogate.model import Surrogate
from bayes_rt.inference.surrogate.simulation import SimulatedTrials, simulate_trials
from bayes_rt.inference.surrogate.training import initialise_surrogate, train_surrogate
from bayes_rt.inference.surrogate.validation import SurrogateValidation, estimate_divergences
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

DEFAULT_SIMULATIONS = 90_000_000
"""The default of `simulations`: the number of simulated trials in all rounds."""

type _LazyDataset = Callable[[], SimulatedTrials]


class _RoundPlan(NamedTuple):
    """A round's settings at the default budget. `_draw_points` defines the jitter."""

    point_count: int
    trials_per_point: int
    step_count: int
    learning_rate: float
    jitter_scale: float
    max_jitter: float


_COARSE_ROUND = _RoundPlan(
    point_count=12_000,
    trials_per_point=96,
    step_count=500,
    learning_rate=8e-3,
    jitter_scale=0.4,
    max_jitter=1.0,
)
"""Cheap, since it only has to guide the particles."""
_FINE_ROUND = _RoundPlan(
    point_count=50_000,
    trials_per_point=384,
    step_count=1500,
    learning_rate=4e-3,
    jitter_scale=0.4,
    max_jitter=5.0,
)
"""About a fifth of the budget."""
_EXPLORATION_ROUND = _FINE_ROUND._replace(point_count=12_000, step_count=800, jitter_scale=1.2)
"""Small and wide, since the draws are still moving."""

_JITTER_DEGREES_OF_FREEDOM = 3
"""Heavy tails train the network beyond the posterior, where its errors would attract chains."""
_MIN_DRAWS_PER_ROUND = 200
"""Points share a draw to save time, but come from at least this many draws."""
_COARSE_DATA_WEIGHT = 0.1
"""Of older, wider data relative to the recent data. They keep the surroundings accurate."""
_EXPLORATION_BUDGET_FACTOR = 4 / 3
"""Exploration rounds may exceed the budget, since an out-of-distribution fit is unusable."""
_VALIDATION_POINT_COUNT = 160
"""At the default budget, divided equally among the subjects."""
_VALIDATION_TRIALS_PER_POINT = 16_000
"""The noise of a point's estimated divergence is inversely proportional to this."""

# Lower limits on what scales with the budget, so that a small budget still gives a usable network.
_MIN_POINT_COUNT = 500
_MIN_STEP_COUNT = 150
_MIN_COARSE_BUDGET_SCALE = 0.3
_MIN_VALIDATION_BUDGET_SCALE = 0.2


def _choose_fine_plan(last_validation: SurrogateValidation | None) -> _RoundPlan:
    if last_validation and last_validation.is_out_of_distribution:
        return _EXPLORATION_ROUND
    return _FINE_ROUND


class SurrogateTrainer:
    """The surrogate of one fit, with its training data and its simulation budget.

    Attributes
    ----------
    surrogate : Surrogate
        The result of the latest round. It exists after the first round, which must be coarse.
    simulated_trial_count : int
        The trials that training and validation have used.
    """

    surrogate: Surrogate

    def __init__(self, problem: Problem, context: RunContext) -> None:
        self.problem = problem
        self.context = context
        self.simulated_trial_count = 0
        self._budget = context.settings.simulations or DEFAULT_SIMULATIONS
        self._budget_scale = self._budget / DEFAULT_SIMULATIONS
        self._coarse_datasets: list[_LazyDataset] = []
        self._fine_datasets: list[_LazyDataset] = []
        self._cell_trial_counts = np.bincount(
            problem.deduplicated.cell, minlength=len(problem.matrices.cells)
        )

    def train_round(
        self, draws: Draws, is_fine: bool, last_validation: SurrogateValidation | None = None
    ) -> None:
        """Simulate around `draws` and update `surrogate`.

        Subjects get simulations in proportion to their trials, and to their error in any
        `last_validation`.
        """
        if is_fine:
            plan = _choose_fine_plan(last_validation)
            scale = self._budget_scale
        else:
            plan = _COARSE_ROUND
            scale = max(self._budget_scale, _MIN_COARSE_BUDGET_SCALE)
        point_count = max(int(plan.point_count * scale), _MIN_POINT_COUNT)
        cells = self._draw_training_cells(point_count, last_validation)
        points = self._draw_points(draws, cells, plan.jitter_scale, plan.max_jitter)
        dataset = self._schedule_simulation(points, plan.trials_per_point)
        rng = self.context.rng.spawn(1)[0]
        is_first_round = not self._coarse_datasets
        (self._fine_datasets if is_fine else self._coarse_datasets).append(dataset)
        older, recent = self._select_datasets()
        step_count = max(int(plan.step_count * np.sqrt(scale * len(recent))), _MIN_STEP_COUNT)

        def train_network() -> dict[str, Array]:
            if is_first_round:
                initial = initialise_surrogate(self.problem, dataset(), rng)
            else:
                initial = self.surrogate
            datasets = [simulate() for simulate in (*older, *recent)]
            weights = np.sqrt([len(simulated.values) for simulated in datasets])
            if older:
                recent_weight = weights[len(older) :].sum()
                weights[: len(older)] = _COARSE_DATA_WEIGHT * recent_weight / len(older)
            trained = train_surrogate(
                initial, datasets, weights, step_count, plan.learning_rate, rng, self.context
            )
            return trained.to_arrays()

        arrays = self.context.checkpoint.run_step(train_network)
        self.surrogate = Surrogate.from_arrays(self.problem, arrays)

    def needs_another_round(self, last_validation: SurrogateValidation) -> bool:
        """Return whether the surrogate misses its tolerance and the budget allows a round."""
        plan = _choose_fine_plan(last_validation)
        cost = plan.point_count * plan.trials_per_point * self._budget_scale
        factor = _EXPLORATION_BUDGET_FACTOR if last_validation.is_out_of_distribution else 1
        is_within_budget = self.simulated_trial_count + cost <= self._budget * factor
        return not last_validation.meets_tolerance and is_within_budget

    def validate(self, draws: Draws) -> SurrogateValidation:
        """Compare `surrogate` with new simulations at `draws`, equally many for each subject."""
        trial_counts = np.bincount(self.problem.trial_subject)
        subject_count = len(trial_counts)
        scale = max(self._budget_scale, _MIN_VALIDATION_BUDGET_SCALE)
        points_per_subject = math.ceil(int(_VALIDATION_POINT_COUNT * scale) / subject_count)
        cells = []
        for subject, trial_count in enumerate(trial_counts):
            candidates = np.flatnonzero(self.problem.matrices.cells.subject == subject)
            probabilities = self._cell_trial_counts[candidates] / trial_count
            cells.append(self.context.rng.choice(candidates, points_per_subject, p=probabilities))
        points = self._draw_points(draws, np.concatenate(cells), jitter_scale=0.0, max_jitter=0.0)
        dataset = self._schedule_simulation(points, _VALIDATION_TRIALS_PER_POINT)
        divergences = self.context.checkpoint.run_step(
            lambda: estimate_divergences(self.surrogate, dataset())
        ).reshape(subject_count, points_per_subject)
        return SurrogateValidation(
            divergence=divergences.mean(axis=1),
            trial_counts=trial_counts,
            coefficient_count=draws.coefficients.shape[-1],
            standard_error=divergences.std() / np.sqrt(divergences.size),
        )

    def _select_datasets(self) -> tuple[list[_LazyDataset], list[_LazyDataset]]:
        """Return the older data sets, which get little weight, and the recent ones."""
        if self._fine_datasets:
            return self._coarse_datasets[1:], self._fine_datasets  # The first is the widest.
        return self._coarse_datasets[-2:-1], self._coarse_datasets[-1:]

    def _draw_training_cells(
        self, count: int, last_validation: SurrogateValidation | None
    ) -> Array:
        weights = self._cell_trial_counts.astype(float)
        if last_validation is not None:
            # Adding the mean error ensures that accurate subjects still get simulations.
            mean_error = last_validation.divergence_per_trial
            subject_error = np.maximum(last_validation.divergence, 0) + mean_error + 1e-9
            weights *= subject_error[self.problem.matrices.cells.subject]
        return self.context.rng.choice(len(weights), count, p=weights / weights.sum())

    def _draw_points(
        self, draws: Draws, cells: Array, jitter_scale: float, max_jitter: float
    ) -> Array:
        """Return parameter values [point, value] of `cells` [point], at jittered random `draws`.

        A point's coefficients are a + t * (b - c) for three random draws, so the jitter has the
        posterior's shape. Here t is Student's t times `jitter_scale`, clipped at `max_jitter`.
        """
        problem = self.problem
        rng = self.context.rng
        draw_count = len(flatten_chains(draws.coefficients))
        block_count = max(len(cells) // len(problem.matrices.cells), _MIN_DRAWS_PER_ROUND)
        points = []
        for block in np.array_split(cells, min(len(cells), block_count)):
            base, first, second = map(draws.select, rng.integers(draw_count, size=3))
            subject_count = len(base.coefficients)
            jitter = jitter_scale * rng.standard_t(_JITTER_DEGREES_OF_FREEDOM, (subject_count, 1))
            difference = first.coefficients - second.coefficients
            coefficients = base.coefficients + jitter.clip(-max_jitter, max_jitter) * difference
            values = compute_cell_values(
                problem.hierarchy, problem.matrices, coefficients, base.item_effects
            )
            points.append(values[block])
        return np.vstack(points)

    def _schedule_simulation(self, points: Array, trials_per_point: int) -> _LazyDataset:
        """Charge the budget, but simulate on first use, so that a resumed run can skip it."""
        self.simulated_trial_count += len(points) * trials_per_point
        seed = int(self.context.rng.integers(2**63))
        return cache(
            partial(simulate_trials, self.problem, points, trials_per_point, seed, self.context)
        )
