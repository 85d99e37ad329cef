import numpy as np
import pytest

from bayes_rt.inference.approximation.axes import find_profile_axes
from bayes_rt.inference.approximation.build import build_approximation
from tests.inference.numpy_target import NumpyTarget
from tests.support import build_prw_model


class BimodalThresholdTarget(NumpyTarget):
    """Modes at thresholds of 2.5 and 3.5. The log likelihood is 50 nats lower between them."""

    def value_and_gradient(self, coefficients, active=None):
        link = self.pooling.design.parameter_by_name["threshold"].link
        threshold = link.to_natural(coefficients[:, 0], np)
        return -200 * (np.abs(threshold - 3) - 0.5) ** 2, np.zeros_like(coefficients)

    def fisher_information(self, coefficients):
        return np.zeros((*coefficients.shape, coefficients.shape[1]))


@pytest.mark.slow
def test_profile_includes_mode_beyond_low_density_region(two_choice_trials):
    problem = build_prw_model(two_choice_trials, parameters={"rate": 30, "threshold": "1"}).problem
    hierarchy = problem.hierarchy
    target = BimodalThresholdTarget(hierarchy)
    group = target.hyperparameters.pack(hierarchy.prior_mean, hierarchy.sd_prior_scale)
    start = problem.compute_initial_coefficients()
    (profile,) = build_approximation(target, find_profile_axes(problem), start, group).profiles
    population = target.hyperparameters.get_population(group)
    quantiles = np.tile(np.linspace(0.005, 0.995, 100)[:, None], len(start))
    positions, _ = profile.draw_positions(population, quantiles, start[:, 0])
    midpoint = hierarchy.design.parameter_by_name["threshold"].link.to_linear(np.array(3.0))
    lower_mode_mass = (positions < midpoint).mean(axis=0)
    assert lower_mode_mass == pytest.approx(0.4, abs=0.15)
