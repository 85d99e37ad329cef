import numpy as np

from bayes_rt.hierarchy.joint import merge_poolings
from tests.hierarchy.support import build_problem, draw_group_mean


def test_merge_keeps_auxiliary_coefficients_of_a_later_task():
    tasks = [
        build_problem("prw", {"threshold": "group"}).hierarchy,
        build_problem("prw", {"threshold": "group"}, priors={"rate": [20, 60]}).hierarchy,
    ]
    merged, task_indices = merge_poolings(tasks, [np.arange(4)] * 2, {"threshold"})
    group_mean = draw_group_mean(merged)
    for task, indices in zip(tasks, task_indices, strict=True):
        actual = merged.compute_means(group_mean)[:, indices.coefficients]
        expected = task.compute_means(group_mean[indices.group_coefficients])
        np.testing.assert_allclose(actual, expected)
