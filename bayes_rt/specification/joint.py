"""Combine tasks whose subjects share some parameters.

The first task is the reference: it sets the formulas, priors and pooling of all that is shared.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bayes_rt.design.entries import iterate_parameters
from bayes_rt.hierarchy.joint import TaskIndices, merge_poolings
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.specification.task import Task
from bayes_rt.trials.labels import find_label_indices, get_label_key
from bayes_rt.utils.errors import InputError, build_unknown_name_error


@dataclass(frozen=True)
class JointProblem:
    """Several tasks under one hierarchy."""

    tasks: dict[str, Task]
    pooling: Pooling
    """The coefficients of all tasks, in which a shared one occurs once."""
    task_indices: list[TaskIndices]
    """For each task, the indices of its subjects and coefficients in `pooling`."""


def _list_parameter_names(task: Task) -> list[str]:
    return [parameter.name for parameter in task.specification.family.all_parameters]


def _expand_derived(task: Task, names: Sequence[str]) -> set[str]:
    """Return these names, and those of the parameters that they are derived from."""
    parameter_by_name = task.problem.hierarchy.design.parameter_by_name
    parameters = tuple(parameter_by_name[name] for name in names)
    return {parameter.name for parameter in iterate_parameters(parameters)}


def _get_parameter_name(key: str) -> str:
    """Return the parameter in a key of `priors` or `pooled`, such as "rate:level"."""
    return key.partition(":")[0].strip()


def _is_per_response(task: Task, names: set[str]) -> bool:
    parameter_by_name = task.problem.hierarchy.design.parameter_by_name
    return any(parameter_by_name[name].per_response for name in names)


def _validate_no_override(task_name: str, task: Task, reference: Task, names: set[str]) -> None:
    """Raise if a dependent task states anything else than the reference about these parameters."""
    specification = task.specification
    reference_entries = reference.specification.parameters
    keys = [
        name
        for name, entry in specification.parameters.items()
        if name not in reference_entries or entry != reference_entries[name]
    ]
    keys += [*specification.priors, *specification.pooled]
    if specification.silent and specification.silent != reference.specification.silent:
        keys.append(str(specification.family.silent_parameter))
    for key in keys:
        if _get_parameter_name(key) in names:
            raise InputError(
                f"{key!r} is shared, so the first task sets it. Remove it from {task_name!r}."
            )


def _validate_same_meaning(task_name: str, task: Task, reference: Task, shared: list[str]) -> None:
    """Require the same links, and the same order of responses where that matters."""
    family = task.specification.family
    reference_family = reference.specification.family
    reference_parameters = {p.name: p for p in reference_family.all_parameters}
    for parameter in family.all_parameters:
        if parameter.name not in shared:
            continue
        expected = reference_parameters[parameter.name]
        if parameter.link != expected.link or parameter.per_response != expected.per_response:
            raise InputError(
                f"{parameter.name!r} means different things in {reference_family.name} and "
                f"{family.name}. Remove it from `shared`."
            )
    names = _expand_derived(reference, shared)
    order = [get_label_key(label) for label in task.trials.responses]
    reference_order = [get_label_key(label) for label in reference.trials.responses]
    # The sign of a drift or a strength means the opposite once the responses are reversed.
    is_signed = set(order) == set(reference_order) and names - {p.name for p in family.timing}
    if order != reference_order and (_is_per_response(reference, names) or is_signed):
        raise InputError(
            f"What {task_name!r} shares depends on the responses, so it needs the first task's, "
            f"in their order: {reference.trials.responses}. Use `responses` or `labels`."
        )


def _build_dependent_task(task_name: str, task: Task, reference: Task, shared: list[str]) -> Task:
    """Return `task` with the reference's formulas, priors and pooling for what is shared."""
    names = _expand_derived(reference, shared)
    _validate_no_override(task_name, task, reference, names)
    _validate_same_meaning(task_name, task, reference, shared)
    source = reference.specification
    entries = {name: entry for name, entry in source.parameters.items() if name in names}
    priors = {key: p for key, p in source.priors.items() if _get_parameter_name(key) in names}
    pooled = [key for key in source.pooled if _get_parameter_name(key) in names]
    relations = source.relations if _is_per_response(reference, names) else {}
    original = task.specification
    specification = replace(
        original,
        parameters={**original.parameters, **entries},
        priors={**original.priors, **priors},
        pooled=[*original.pooled, *pooled],
        relations={**original.relations, **relations},
        silent=source.silent if source.family.silent_parameter in names else original.silent,
        shared=shared,
    )
    trials = task.source.read_trials(specification)
    problem = specification.build_problem(trials, reference.problem.hierarchy.design)
    return Task(specification, task.source, trials, problem)


def _validate_tasks(tasks: Mapping[str, Task], shared: list[str]) -> None:
    for task_name, task in tasks.items():
        if task.problem.hierarchy.items or task.specification.correlated:
            raise InputError(
                f"A joint model has no items or correlations. Remove them from {task_name!r}, or "
                "fit it alone."
            )
        if task.problem.exact_density is None:
            raise InputError(
                f"Every task of a joint model needs a density. Fit {task_name!r} alone."
            )
    reference_name, *other_names = tasks
    in_others = {name for other in other_names for name in _list_parameter_names(tasks[other])}
    common = [name for name in _list_parameter_names(tasks[reference_name]) if name in in_others]
    for name in shared:
        if name not in common:
            scope = f"both {reference_name!r} and another task"
            raise build_unknown_name_error("parameter", name, common, scope)


def build_joint_problem(tasks: Mapping[str, Task], shared: list[str]) -> JointProblem:
    """Rebuild each task with the shared coefficients, and merge their hierarchies."""
    _validate_tasks(tasks, shared)
    (reference_name, reference), *others = tasks.items()
    specification = replace(reference.specification, shared=shared)
    problem = specification.build_problem(reference.trials)
    reference = replace(reference, specification=specification, problem=problem)
    joint_tasks = {reference_name: reference}
    subjects = list(reference.trials.subjects)
    for task_name, task in others:
        task_shared = [name for name in shared if name in _list_parameter_names(task)]
        is_new = find_label_indices(task.trials.subjects, subjects) < 0
        if not task_shared or is_new.all() or (len(is_new) > 1) != (len(subjects) > 1):
            raise InputError(
                f"{task_name!r} needs a shared parameter, and subjects in common with "
                f"{reference_name!r}. Check `shared`, and that both label their subjects alike."
            )
        joint_tasks[task_name] = _build_dependent_task(task_name, task, reference, task_shared)
        subjects += [task.trials.subjects[index] for index in is_new.nonzero()[0]]
    pooling, task_indices = merge_poolings(
        [task.problem.hierarchy for task in joint_tasks.values()],
        [find_label_indices(task.trials.subjects, subjects) for task in joint_tasks.values()],
        _expand_derived(reference, shared),
    )
    return JointProblem(joint_tasks, pooling, task_indices)
