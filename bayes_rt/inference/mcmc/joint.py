"""Sample the posterior of several tasks whose subjects share some coefficients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.joint import TaskIndices
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.inference.approximation.axes import ProfileAxis, find_profile_axes
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.mcmc.backend import INITIALISATION_STAGE_TITLE, sample_target
from bayes_rt.inference.targets.joint import JointTarget
from bayes_rt.specification.problem import Problem


def _embed_axis(axis: ProfileAxis, indices: TaskIndices, subject_count: int) -> ProfileAxis:
    """Express a task's axis in the joint hierarchy. Absent subjects get the median edges."""
    edges = np.tile(np.median(axis.edges, axis=0), (subject_count, 1))
    edges[indices.subjects] = axis.edges
    return replace(
        axis, coefficient_index=int(indices.coefficients[axis.coefficient_index]), edges=edges
    )


def sample(
    pooling: Pooling,
    problems: Sequence[Problem],
    task_indices: Sequence[TaskIndices],
    context: RunContext,
) -> Draws:
    """Sample the joint hierarchy `pooling`, in which `task_indices` locates each of `problems`."""
    context.progress.start_stage(INITIALISATION_STAGE_TITLE)
    initial_coefficients = pooling.compute_means(pooling.prior_mean)
    axis_by_coefficient = {}
    # In reverse, so that a shared coefficient keeps the first task's initial value and axis.
    for problem, indices in reversed(list(zip(problems, task_indices, strict=True))):
        task_block = np.ix_(indices.subjects, indices.coefficients)
        initial_coefficients[task_block] = problem.compute_initial_coefficients()
        for task_axis in find_profile_axes(problem, include_pooled=True):
            axis = _embed_axis(task_axis, indices, pooling.subject_count)
            axis_by_coefficient[axis.coefficient_index] = axis
    target = JointTarget(pooling, problems, task_indices)
    return sample_target(target, initial_coefficients, list(axis_by_coefficient.values()), context)
