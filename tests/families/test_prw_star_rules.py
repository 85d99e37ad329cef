"""The many-choice walk on both sides of each switch between its quadrature rules."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import bayes_rt as brt
from bayes_rt.families import prw
from bayes_rt.kernels.prw import beta_rule, star_sobol
from bayes_rt.kernels.prw.star_groups import Accuracy
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.likelihood.analytic import AnalyticLikelihood
from bayes_rt.likelihood.base import Observations
from tests.families import star_oracle
from tests.support import assert_gradient

pytestmark = pytest.mark.slow  # Compiles the many-choice kernels.

PRW = brt.PRW()
FINEST_USABLE_RULE = prw._REFINED_RULES[-2]
SOBOL_RULE = prw._DirichletRule(Accuracy(1.0, 1e-6, 0, 1.0), 2**14, 8)
SEEDS = st.integers(0, 2**31)


def build_likelihood(values, trials, rule=FINEST_USABLE_RULE):
    row, response_count = PRW.pack(values)
    responses = trials["response"].to_numpy()
    observed = Observations(0 * responses, responses, trials["rt"].to_numpy(), response_count)
    density = prw._build_many_choice_density(rule, response_count, set(values))
    return AnalyticLikelihood(density, observed), row


def simulate_trials(values, trial_count=100, seed=1):
    return PRW.simulate(trial_count, seed=seed, **values).query("rt < 5")


def evaluate_log_gradient(likelihood, row):
    """Return the log likelihood [trial], and its sum's gradient for the log of each value."""
    return likelihood.evaluate_trials(row), (likelihood.evaluate_cells(row)[1] * row)[0]


@brt.kernel
def build_beta_rule(first_shape, second_shape, node_count):
    rule = np.empty((beta_rule.ROW_COUNT, node_count + 2 * WIDTH))
    total = first_shape + second_shape
    beta_rule.fill_rule(first_shape / total, 1 / total, node_count, True, rule)
    return rule[:, :node_count]


@given(st.floats(-2, 2.5), st.floats(-2, 2.5), st.integers(2, 64))
def test_beta_rule_matches_scipy_and_differentiates_a_moment(log_first, log_second, node_count):
    first_shape = 10**log_first
    second_shape = 10**log_second
    total = first_shape + second_shape
    rule = build_beta_rule(first_shape, second_shape, node_count)
    nodes = rule[beta_rule.NODE]
    weights = rule[beta_rule.WEIGHT]
    roots, root_weights = special.roots_jacobi(node_count, second_shape - 1, first_shape - 1)
    np.testing.assert_allclose(nodes[::-1], (roots + 1) / 2, atol=1e-9)
    np.testing.assert_allclose(weights[::-1], root_weights / root_weights.sum(), atol=1e-7)

    # The mean's derivative is 1 for itself, and follows from mean = a / (a + b) for the shapes.
    node_derivatives, weight_derivatives = rule[beta_rule.GRAD_MEAN : beta_rule.GRAD_MEAN + 2]
    assert weights @ (node_derivatives + nodes * weight_derivatives) == pytest.approx(1, abs=1e-3)
    scores = rule[beta_rule.SCORE : beta_rule.SCORE + 2]
    expected = np.array([second_shape, -first_shape]) / total**2
    np.testing.assert_allclose(scores @ (weights * nodes), expected, rtol=1e-5)


@settings(max_examples=15)
@given(st.integers(3, 5), SEEDS)
def test_equal_and_nearly_equal_rates_agree(response_count, seed):
    """Every response has trials, so the gradient is not symmetric in the equal rates."""
    rng = np.random.default_rng(seed)
    rates = rng.choice(rng.uniform(8, 40, 2), response_count)
    values = {"rate": rates, "threshold": rng.uniform(1, 5), "rate_scale": rng.uniform(0.1, 5)}
    likelihood, row = build_likelihood(values, simulate_trials(values))
    tied = evaluate_log_gradient(likelihood, row)
    row[0, :response_count] *= 1 + 1e-12 * np.arange(response_count)
    untied = evaluate_log_gradient(likelihood, row)
    np.testing.assert_allclose(tied[0], untied[0], atol=2e-4)
    np.testing.assert_allclose(tied[1], untied[1], atol=2e-3)


@pytest.mark.parametrize("rule", [prw._INITIAL_RULE, SOBOL_RULE], ids=["product", "Sobol"])
@pytest.mark.parametrize("rate_scale", [2.0, 30.0])
def test_gradient_for_equal_rates_sums_to_common_derivative(rule, rate_scale):
    values = {"rate": [40, 14, 14, 14, 9, 9], "threshold": 2.6, "rate_scale": rate_scale}
    likelihood, row = build_likelihood(values, simulate_trials(values), rule)
    gradient = evaluate_log_gradient(likelihood, row)[1]
    for value in (40, 14, 9, 2.6, rate_scale):
        direction = row == value
        upper = likelihood.evaluate_trials(row * (1 + 1e-6 * direction)).sum()
        lower = likelihood.evaluate_trials(row * (1 - 1e-6 * direction)).sum()
        assert gradient @ direction[0] == pytest.approx((upper - lower) / 2e-6, rel=1e-4, abs=1e-3)


def test_gradient_with_many_nodes_is_accurate_for_small_shapes():
    values = {"rate": [12, 0.5, 0.4], "threshold": [1.55, 1.6, 1.5], "rate_scale": 13.0}
    rule = prw._DirichletRule(Accuracy(9.0, 1e-6, np.inf, 9.0), WIDTH, 8)
    assert_gradient(*build_likelihood(values, simulate_trials(values, 500), rule))


@pytest.mark.parametrize("rate_scale", [1.0, 6.0], ids=["large shapes", "shapes around 1"])
def test_sobol_rule_matches_product_rule_and_finite_differences(rate_scale):
    thresholds = [3.3, 2.6, 3.1, 2.8, 2.4]
    values = {"rate": [30, 15, 6.5, 5.5, 1], "threshold": thresholds, "rate_scale": rate_scale}
    trials = simulate_trials(values)
    likelihood, row = build_likelihood(values, trials, SOBOL_RULE)
    assert_gradient(likelihood, row)
    expected = build_likelihood(values, trials)[0].evaluate_trials(row)
    np.testing.assert_allclose(likelihood.evaluate_trials(row), expected, atol=0.01)


def test_sobol_rule_is_nearly_continuous_where_a_shape_is_raised():
    rates = np.array([30, 15, 8, 6, 4 * star_sobol._MIN_DIRECT_SHAPE])
    values = {"rate": rates, "threshold": 2.5, "rate_scale": 4.0}
    likelihood, row = build_likelihood(values, simulate_trials(values), SOBOL_RULE)
    step = 1e-9 * (row == rates[-1])
    expected = likelihood.evaluate_trials(row + step)
    np.testing.assert_allclose(likelihood.evaluate_trials(row - step), expected, atol=0.005)


@settings(max_examples=10)
@given(st.integers(2, 9), st.floats(0.5, 6), SEEDS)
def test_rare_response_matches_oracle_with_and_without_tilt(threshold, rate_scale, seed):
    """The rates run from shapes that are tilted to shapes that share the cell's quadrature."""
    rates = [40.0, 25.0, 10 ** np.random.default_rng(seed).uniform(-1, 1.4)]
    values = {"rate": rates, "threshold": threshold, "rate_scale": rate_scale}
    times = np.array([0.1, 0.3, 0.7])
    expected = np.log(star_oracle.compute_density(times, 2, **values, max_count=400))
    np.testing.assert_allclose(PRW.logpdf(times, 2, **values), expected, atol=2e-3)


@pytest.mark.parametrize("rate_scale", [1e-14, 5e-11, 1e-10, 1e-8])
def test_tiny_rate_scale_acts_as_fixed_rates(rate_scale):
    values = {"rate": [40, 15, 15], "threshold": 3.4}
    trials = simulate_trials(values)
    expected = evaluate_log_gradient(*build_likelihood(values, trials, prw._INITIAL_RULE))
    values["rate_scale"] = rate_scale
    actual = evaluate_log_gradient(*build_likelihood(values, trials, prw._INITIAL_RULE))
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-6)
    np.testing.assert_allclose(actual[1], expected[1], atol=2e-3)


@pytest.mark.parametrize("response_count", [8, 12])
def test_finest_usable_rule_shifts_no_estimate_for_many_similar_rates(response_count):
    """The shift is the gradient's error in standard errors, at 1,500 trials."""
    values = {"rate": [20, *[12] * (response_count - 1)], "threshold": 3, "rate_scale": 3}
    trials = PRW.simulate(1500, seed=1, **values).query("rt < 5")
    trials["response"] = np.minimum(trials["response"], 1)
    likelihood, row = build_likelihood(values, trials)
    reference = build_likelihood(values, trials, prw._REFINED_RULES[-1])[0]
    directions = np.array([row[0] == 20, row[0] == 12, np.arange(row.size) == 2 * response_count])
    error = evaluate_log_gradient(likelihood, row)[1] - evaluate_log_gradient(reference, row)[1]
    perturbed = [likelihood.evaluate_trials(row * (1 + 1e-6 * mask)) for mask in directions]
    scores = (np.array(perturbed) - likelihood.evaluate_trials(row)) / 1e-6
    covariance = np.linalg.inv(scores @ scores.T)
    shift = covariance @ directions @ error / np.sqrt(np.diag(covariance))
    assert np.abs(shift).max() < 0.05
