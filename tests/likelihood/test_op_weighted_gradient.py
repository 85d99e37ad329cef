import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.likelihood.analytic import AnalyticLikelihood
from bayes_rt.likelihood.op import build_log_likelihood_graph
from tests.custom_family import build_exponential_family
from tests.likelihood.support import assert_units_match_trials, simulate_cells
from tests.support import build_prw_model, compute_central_differences


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*object mode")
@pytest.mark.parametrize("rt_limits", [None, (0.3, 1.0)])
def test_gradient_of_weighted_sum_matches_finite_differences(two_choice_trials, rt_limits):
    problem = build_prw_model(two_choice_trials[::20], rt_limits=rt_limits).problem
    hierarchy = problem.hierarchy
    likelihood = problem.build_exact_likelihood()
    coefficients = hierarchy.compute_means(hierarchy.prior_mean)
    packed = compute_cell_values(hierarchy, problem.matrices, coefficients)
    weights = np.linspace(-1, 2, len(problem.observed))

    symbolic_packed = pt.matrix()
    weighted_sum = build_log_likelihood_graph(likelihood, symbolic_packed) @ weights
    gradient = pt.grad(weighted_sum, symbolic_packed)
    actual = pytensor.function([symbolic_packed], gradient, mode="FAST_COMPILE")(packed)

    def compute_weighted_sum(rates):
        return likelihood.evaluate_trials(np.hstack([rates, packed[:, 2:]])) @ weights

    expected = compute_central_differences(compute_weighted_sum, packed[:, :2])
    np.testing.assert_allclose(actual[:, :2], expected, rtol=1e-3, atol=1e-5)


@brt.kernel
def evaluate_exponential(values, groups, time, tables, log_density, derivatives, with_gradient):
    """Take the responses' log probabilities from a table, and leave the rate to the `vjp`."""
    for cell, response, start, stop in groups:
        rate = values[cell, 0]
        for point in range(start, stop):
            log_density[point] = tables[1][response] + np.log(rate) - rate * time[point]
            derivatives[0, point] = 0.0
            derivatives[1, point] = -rate


@brt.kernel
def add_rate_gradient(values, groups, time, tables, log_density, weights, gradient):
    for cell, _, start, stop in groups:
        for point in range(start, stop):
            gradient[cell, 0] += weights[point] * (1 / values[cell, 0] - time[point])


@pytest.mark.slow
def test_compiled_op_passes_tables_and_vjp_to_pipeline():
    packed, observed = simulate_cells(build_exponential_family(), {"rate": 3.0, "t0": 0.2})
    tables = (np.zeros((2, 2), int), np.log([0.3, 0.7]))
    density = brt.Density(evaluate_exponential, lambda _: tables, add_rate_gradient)
    likelihood = AnalyticLikelihood(density, observed, allows_t0_range=False)
    assert_units_match_trials(likelihood, observed, packed)
    symbolic_packed = pt.matrix()
    terms = build_log_likelihood_graph(likelihood, symbolic_packed)
    gradient = pt.grad(terms @ observed.weights, symbolic_packed)
    function = pytensor.function([symbolic_packed], [terms, gradient], mode="NUMBA")
    for _ in range(2):  # A wrong reference count would free the tables in the first call.
        actual_terms, actual_gradient = function(packed)
        np.testing.assert_allclose(actual_terms, likelihood.evaluate_trials(packed), atol=1e-6)
        expected = likelihood.compute_gradient(packed, observed.weights)
        np.testing.assert_allclose(actual_gradient, expected)
