"""The target of a joint model of several tasks."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.joint import TaskIndices, select_task_draws
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.inference.targets.base import WARMUP_TOLERANCE_FACTOR, Target
from bayes_rt.inference.targets.compressed import build_exact_target
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.interfaces import UNIT_LIKELIHOOD
from bayes_rt.kernels.unit_likelihood import JointData, build_handle_array, evaluate_joint_unit
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array


class JointTarget(Target):
    """The sum of the tasks' log likelihoods.

    `task_indices` locates each task's subjects and coefficients in the joint `pooling`.
    """

    def __init__(
        self, pooling: Pooling, problems: Sequence[Problem], task_indices: Sequence[TaskIndices]
    ) -> None:
        super().__init__(pooling)
        self._tasks = list(zip(map(build_exact_target, problems), task_indices, strict=True))

    def bind_closure(self) -> Closure:
        """Bind the sum of the closures of the tasks that each subject performed."""
        closures = [target.closure for target, _ in self._tasks]
        task_units = np.full((len(self._tasks), self.pooling.subject_count), -1)
        for units, (_, indices) in zip(task_units, self._tasks, strict=True):
            units[indices.subjects] = np.arange(len(indices.subjects))
        coefficient_indices = [indices.coefficients for _, indices in self._tasks]
        data = JointData(
            handles=build_handle_array(closures),
            task_units=task_units,
            coefficient_indices=np.concatenate(coefficient_indices, dtype=np.int64),
            coefficient_starts=np.cumsum([0, *map(len, coefficient_indices)]),
        )
        return UNIT_LIKELIHOOD.bind(evaluate_joint_unit, data)

    def fisher_information(self, coefficients: Array) -> Array:
        """Sum the tasks' information into one array [subject, coefficient, coefficient]."""
        information = np.zeros((*coefficients.shape, coefficients.shape[1]))
        for target, indices in self._tasks:
            task_coefficients = coefficients[np.ix_(indices.subjects, indices.coefficients)]
            block = np.ix_(indices.subjects, indices.coefficients, indices.coefficients)
            information[block] += target.fisher_information(task_coefficients)
        return information

    def refine(self, draws: Draws, tolerance_factor: float = WARMUP_TOLERANCE_FACTOR) -> Self:
        """Refine each task's target, and return this same object if none changes."""
        refined = copy(self)
        refined._tasks = [
            (target.refine(select_task_draws(draws, indices), tolerance_factor), indices)
            for target, indices in self._tasks
        ]
        return self if refined._tasks == self._tasks else refined
