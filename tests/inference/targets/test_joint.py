import gc
import pickle

import cloudpickle
import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.inference.targets.compressed import build_exact_target
from bayes_rt.inference.targets.joint import JointTarget
from tests.support import build_choice_trials, build_ddm_model, compute_central_differences

pytestmark = pytest.mark.slow  # The kernels compile at the first call.


@pytest.fixture(scope="module")
def problem():
    """Two tasks with different coefficients, each of which one subject lacks."""
    trials = build_choice_trials()
    first = build_ddm_model(trials[trials["subject"] != "s1"][::2])
    second = build_ddm_model(trials[trials["subject"] != "s3"][1::2], drift="1")
    return brt.JointModel({"first": first, "second": second}, shared=["t0", "threshold"]).problem


def get_task_problems(problem):
    return [task.problem for task in problem.tasks.values()]


def build_target(problem):
    target = JointTarget(problem.pooling, get_task_problems(problem), problem.task_indices)
    means = problem.pooling.compute_means(problem.pooling.prior_mean)
    return target, means + np.random.default_rng(0).normal(0, 0.1, means.shape)


def test_closure_sums_tasks_and_matches_finite_differences(problem):
    target, coefficients = build_target(problem)
    expected = np.zeros(len(coefficients))
    for task, indices in zip(get_task_problems(problem), problem.task_indices, strict=True):
        block = coefficients[np.ix_(indices.subjects, indices.coefficients)]
        expected[indices.subjects] += build_exact_target(task).log_likelihood(block)
    log_likelihood, gradient = target.value_and_gradient(coefficients)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(log_likelihood, expected, rtol=1e-12)
    differences = compute_central_differences(
        lambda x: target.log_likelihood(x).sum(), coefficients
    )
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=1e-4)


def test_unpickled_target_binds_its_tasks_again(problem):
    target, coefficients = build_target(problem)
    expected = target.value_and_gradient(coefficients)
    payload = cloudpickle.dumps(target)
    del target
    gc.collect()
    np.testing.assert_equal(pickle.loads(payload).value_and_gradient(coefficients), expected)
