"""The `Density` contract, checked with the example in its docstring."""

import doctest

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_rt as brt
from bayes_rt.likelihood.analytic import AnalyticLikelihood
from bayes_rt.likelihood.base import Observations
from tests.support import assert_gradient, assert_simulator_matches_cdf

VALUES = {"rate": 4.0, "bias": 0.75, "t0": 0.2}


def run_docstring_example(definition):
    """Run the example as a user's script, check its output, and return its namespace."""
    example = doctest.DocTestParser().get_doctest(
        definition.__doc__, {"__name__": "user_script"}, definition.__name__, None, None
    )
    result = doctest.DocTestRunner().run(example, clear_globs=False)
    assert result.attempted > 0
    assert result.failed == 0
    return example.globs


@pytest.fixture(scope="module")
def family():
    return run_docstring_example(brt.Density)["GammaFamily"]()


def build_likelihood(family, values, rt, response):
    observed = Observations(np.zeros(len(rt), int), np.array(response), np.array(rt), 2)
    return family.get_likelihood_factory(2, set(values))(observed)


def test_kernel_example_is_compiled():
    assert run_docstring_example(brt.kernel)["compute_exponential_log_density"].signatures


@pytest.mark.parametrize(("response", "probability"), [(0, 0.25), (1, 0.75)])
def test_example_density_matches_scipy(family, response, probability):
    rt = np.linspace(0.05, 2, 20)
    decision = stats.gamma(2, scale=1 / VALUES["rate"])
    expected = probability * decision.pdf(rt - 0.2)
    np.testing.assert_allclose(family.pdf(rt, response, **VALUES), expected, rtol=1e-10)
    expected = probability * (decision.cdf(rt - 0.1) - decision.cdf(rt - 0.3)) / 0.2
    actual = family.pdf(rt, response, **VALUES, t0_range=0.2)
    np.testing.assert_allclose(actual, expected, rtol=1e-8)


def test_example_simulator_matches_density(family):
    assert_simulator_matches_cdf(family, VALUES)


@pytest.mark.parametrize(
    "timing", [{}, {"lapse": 0.05}, {"t0_range": 0.2}, {"t0_range": 0.2, "lapse": 0.05}]
)
def test_example_gradient_matches_finite_differences(family, timing):
    values = VALUES | timing
    trials = family.simulate(301, seed=1, **values | {"t0": 0.21})
    likelihood = build_likelihood(family, values, trials["rt"], trials["response"])
    assert_gradient(likelihood, family.pack(values)[0])


@pytest.mark.parametrize("t0_range", [0.0, 0.1])
def test_derivatives_of_impossible_times_are_ignored(family, t0_range):
    """The example leaves those derivatives uninitialised. Here they are NaN."""
    gamma_kernel = family.density(2, set()).kernel

    def fill_and_evaluate(values, groups, time, tables, log_density, derivatives, with_gradient):
        derivatives[:] = np.nan
        gamma_kernel(values, groups, time, tables, log_density, derivatives, with_gradient)

    row, _ = family.pack(VALUES | {"t0_range": t0_range, "lapse": 0.05})
    observed = Observations(np.zeros(3, int), np.ones(3, int), np.array([0.05, 0.1, 0.6]), 2)
    assert_gradient(AnalyticLikelihood(brt.Density(fill_and_evaluate), observed), row)


@pytest.mark.slow
def test_example_density_compiles_in_pymc_model(family):
    trials = family.simulate(50, seed=1, **VALUES)
    with pm.Model() as model:
        family.distribution("trials", observed=trials, **VALUES | {"rate": pm.Flat("rate")})
    expected = (2 / VALUES["rate"] - (trials["rt"] - VALUES["t0"])).sum()
    assert model.compile_dlogp()({"rate": np.array(VALUES["rate"])}) == pytest.approx(expected)
