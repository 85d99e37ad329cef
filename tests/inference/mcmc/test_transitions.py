"""The transitions' adaptation, and NUTS on a density with a known distribution."""

import numpy as np
import pytest

from bayes_rt.families.parameter import TermPrior
from bayes_rt.hierarchy.pooling import Coefficient, GroupCoefficient, Pooling
from bayes_rt.inference.approximation.build import Approximation
from bayes_rt.inference.approximation.whitening import Gaussian
from bayes_rt.inference.mcmc.chain import move_given_population
from bayes_rt.inference.mcmc.level import LevelValues, Window
from bayes_rt.inference.mcmc.transitions.units import Nuts
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.population import Population
from bayes_rt.kernels import kernel
from bayes_rt.kernels.interfaces import UNIT_LIKELIHOOD
from tests.inference.mcmc.support import assert_mean

SIZE = 2


@kernel
def evaluate_log_exponential(reference, unit, coefficients, crossed, gradient, with_gradient):
    """The log of an exponential variable, whose upper tail is too steep for a fixed step size."""
    total = 0.0
    for index, value in enumerate(coefficients):
        total += value - np.exp(value)
        gradient[index] = 1 - np.exp(value)
    if not np.isfinite(total) or coefficients[0] < -30:
        gradient[:] = 0
        return -np.inf
    return total


class LogExponentialTarget(Target):
    def __init__(self, unit_count):
        names = "ab"
        coefficients = [Coefficient(name, frozenset(), name, 0) for name in names]
        group = [
            GroupCoefficient(name, index, TermPrior(0, 1, 1), name, is_effect=False)
            for index, name in enumerate(names)
        ]
        super().__init__(Pooling(coefficients, group, {"a": 1.0}, np.ones((unit_count, SIZE))))

    def bind_closure(self):
        return UNIT_LIKELIHOOD.bind(evaluate_log_exponential, (0,))

    def fisher_information(self, coefficients):
        return np.tile(np.eye(SIZE), (len(coefficients), 1, 1))


def run_nuts(start, step_size, draw_count):
    """Return draws [unit, draw, coefficient] under a nearly flat population."""
    target = LogExponentialTarget(len(start))
    gaussian = Gaussian(0.2 * target.fisher_information(start), np.zeros_like(start))
    approximation = Approximation(gaussian, np.ones(SIZE, bool), [])
    population = Population(np.zeros_like(start), np.full(SIZE, 1e4))
    nuts = Nuts(len(start))
    nuts.step_sizes[:] = step_size
    rng = np.random.default_rng(0)
    draws = [start[None]]
    for _ in range(draw_count):
        draws.append(
            move_given_population(target, approximation, nuts, population, draws[-1], rng)[0]
        )
    return np.concatenate(draws[1:]).swapaxes(0, 1)


@pytest.mark.slow
def test_nuts_samples_density_that_needs_subdivided_steps():
    draws = run_nuts(np.zeros((1000, SIZE)), step_size=1.2, draw_count=120)[:, 40:]
    assert_mean(np.exp(draws), 1)
    assert_mean(draws, -np.euler_gamma)


@pytest.mark.slow
def test_nuts_can_leave_start_with_zero_density():
    start = np.tile([-30.001, 0], (200, 1))
    draws = run_nuts(start, step_size=0.3, draw_count=1)
    assert (draws[:, 0, 0] > -30).mean() > 0.35


def test_only_slow_unit_gets_more_repeats():
    draws = np.random.default_rng(0).standard_normal((2, 400, 5, SIZE))
    draws[:, :, 1, 1] = draws[:, :, 1, 1].cumsum(axis=1)
    nuts = Nuts(5)
    nuts.adapt_repeat_counts(Window(LogExponentialTarget(5), LevelValues(draws, draws[..., 0, :])))
    assert nuts.repeat_counts[1] >= 2
    assert (np.delete(nuts.repeat_counts, 1) <= 1).all()


def test_divergence_shortens_only_that_unit_s_steps():
    nuts = Nuts(3)
    nuts.adapt_to_divergences(np.array([0, 2, 0]))
    assert (nuts.step_sizes < Nuts.initial_step_size).tolist() == [False, True, False]


def test_step_size_follows_acceptance():
    nuts = Nuts(3)
    nuts.adapt_step_sizes(np.array([[10, 2.0], [0, 0], [10, 10]]))
    assert np.sign(nuts.step_sizes - Nuts.initial_step_size).tolist() == [-1, 0, 1]


def test_repeats_stay_bounded_if_all_units_are_slow():
    draws = np.random.default_rng(0).standard_normal((2, 400, 5, SIZE)).cumsum(axis=1)
    window = Window(LogExponentialTarget(5), LevelValues(draws, draws[..., 0, :]))
    nuts = Nuts(5)
    for _ in range(4):
        nuts.adapt_repeat_counts(window)
        nuts.limit_repeat_counts()
    assert np.median(nuts.repeat_counts) <= 2
