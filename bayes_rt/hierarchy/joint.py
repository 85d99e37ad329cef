"""Merge the population models of a joint model's tasks, and split the joint draws by task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.pooling import POOLED_SD_INDEX, Coefficient, GroupCoefficient, Pooling
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array


@dataclass(frozen=True)
class TaskIndices:
    """The indices of one task's subjects, coefficients and SDs in the merged pooling."""

    subjects: Array
    coefficients: Array
    group_coefficients: Array
    sd_terms: Array


def merge_poolings(
    tasks: Sequence[Pooling], subjects: Sequence[Array], shared: set[str]
) -> tuple[Pooling, list[TaskIndices]]:
    """Merge the tasks' poolings into one, in which each shared coefficient occurs once.

    Parameters
    ----------
    tasks : sequence of Pooling
        The pooling of each task.
    subjects : sequence of array
        For each task, the indices of its subjects among those of all tasks.
    shared : set of str
        The names of the shared parameters.

    Returns
    -------
    pooling : Pooling
        The merged pooling. The labels of unshared entries start with their task's index.
    task_indices : list of TaskIndices
        Each task's indices in it.
    """
    merger = _Merger(shared)
    for task, subject_indices in zip(tasks, subjects, strict=True):
        merger.add_task(task, subject_indices)
    group_design = _merge_group_designs(tasks, merger.task_indices, len(merger.group_coefficients))
    pooling = Pooling(
        list(merger.coefficients.values()),
        list(merger.group_coefficients.values()),
        merger.sd_terms,
        group_design,
    )
    return pooling, merger.task_indices


def select_task_draws(draws: Draws, indices: TaskIndices) -> Draws:
    """Return one task's part of the joint draws."""
    coefficients = draws.coefficients[:, :, indices.subjects][..., indices.coefficients]
    if not draws.group_mean.size:
        return replace(draws, coefficients=coefficients)
    return replace(
        draws,
        coefficients=coefficients,
        group_mean=draws.group_mean[..., indices.group_coefficients],
        group_sd=draws.group_sd[..., indices.sd_terms],
    )


@dataclass
class _Merger:
    """Collects the tasks' entries by merged label. The first task defines a shared entry."""

    shared: set[str]
    coefficients: dict[str, Coefficient] = field(default_factory=dict)
    group_coefficients: dict[str, GroupCoefficient] = field(default_factory=dict)
    sd_terms: dict[str, float] = field(default_factory=dict)
    task_indices: list[TaskIndices] = field(default_factory=list)

    def add_task(self, task: Pooling, subject_indices: Array) -> None:
        """Add the entries of `task`, and record their indices."""
        sd_indices = self._add_sd_terms(task)
        coefficient_indices = self._add_coefficients(task, sd_indices)
        group_indices = self._add_group_coefficients(task, coefficient_indices)
        indices = TaskIndices(
            subjects=subject_indices,
            coefficients=np.array(coefficient_indices),
            group_coefficients=np.array(group_indices),
            sd_terms=np.array(sd_indices, int),
        )
        self.task_indices.append(indices)

    def _qualify_label(self, parameter: str, label: str) -> str:
        """Prefix `label` with the current task's index, unless `parameter` is shared."""
        return label if parameter in self.shared else f"{len(self.task_indices)}. {label}"

    def _add_sd_terms(self, task: Pooling) -> list[int]:
        parameter_by_sd_index = {
            coefficient.sd_index: coefficient.parameter for coefficient in task.coefficients
        }
        indices = []
        for sd_index, (label, prior_scale) in enumerate(task.sd_terms.items()):
            merged_label = self._qualify_label(parameter_by_sd_index[sd_index], label)
            indices.append(_insert_if_absent(self.sd_terms, merged_label, prior_scale))
        return indices

    def _add_coefficients(self, task: Pooling, sd_indices: list[int]) -> list[int]:
        indices = []
        for coefficient in task.coefficients:
            label = self._qualify_label(coefficient.parameter, coefficient.label)
            sd_index = POOLED_SD_INDEX
            if coefficient.is_varying:
                sd_index = sd_indices[coefficient.sd_index]
            merged = replace(coefficient, label=label, sd_index=sd_index)
            indices.append(_insert_if_absent(self.coefficients, label, merged))
        return indices

    def _add_group_coefficients(self, task: Pooling, coefficient_indices: list[int]) -> list[int]:
        indices = []
        for member in task.group_coefficients:
            parameter = task.coefficients[member.coefficient_index].parameter
            label = self._qualify_label(parameter, member.label)
            coefficient_index = coefficient_indices[member.coefficient_index]
            remapped = replace(
                member, label=label, coefficient_index=coefficient_index, auxiliary_indices=()
            )
            indices.append(_insert_if_absent(self.group_coefficients, label, remapped))
            # Tasks that share a group coefficient may need different auxiliary coefficients.
            merged = self.group_coefficients[label]
            auxiliary_indices = {coefficient_indices[index] for index in member.auxiliary_indices}
            auxiliary_indices.update(merged.auxiliary_indices)
            self.group_coefficients[label] = replace(
                merged, auxiliary_indices=tuple(sorted(auxiliary_indices))
            )
        return indices


def _insert_if_absent[T](entries: dict[str, T], key: str, value: T) -> int:
    """Insert `value` unless `key` exists, and return the index of `key`."""
    entries.setdefault(key, value)
    return list(entries).index(key)


def _merge_group_designs(
    tasks: Sequence[Pooling], task_indices: list[TaskIndices], group_coefficient_count: int
) -> Array:
    """Return the [subject, group coefficient] design matrix over the subjects of all tasks."""
    indexed_tasks = list(zip(tasks, task_indices, strict=True))
    subject_count = max(indices.subjects.max() for indices in task_indices) + 1
    group_design = np.zeros((subject_count, group_coefficient_count))
    # A subject who is absent from a task has that task's mean predictors.
    for task, indices in indexed_tasks:
        group_design[:, indices.group_coefficients] = task.group_design.mean(axis=0)
    for task, indices in indexed_tasks:
        group_design[np.ix_(indices.subjects, indices.group_coefficients)] = task.group_design
    for task, indices in indexed_tasks:
        merged_design = group_design[np.ix_(indices.subjects, indices.group_coefficients)]
        is_overwritten = ~np.isclose(merged_design, task.group_design).all(axis=0)
        if is_overwritten.any():
            label = task.group_coefficients[is_overwritten.argmax()].label
            raise InputError(
                f"{label!r} is a shared between-subject effect, but a subject's value of its "
                "predictor differs by task. Correct the data, or do not share the parameter."
            )
    return group_design
