"""Each prior's `logp`, `draw` and `to_pymc` agree with SciPy, and so with one another."""

import numpy as np
import pymc as pm
import pytest
from pytensor.compile.mode import Mode
from scipy import stats

from bayes_rt.hierarchy.distributions import HalfNormalPrior, LKJPrior, NormalPrior

COMPONENT_COUNT = 3
DRAW_COUNT = 5000
MIN_P_VALUE = 1e-4
PYTHON_MODE = Mode(linker="py", optimizer=None)  # Evaluates a graph without compiling it.

MEAN = np.array([-1.0, 0.0, 3.0])
SCALE = np.array([0.2, 1.0, 2.5])
BETA_SHAPE = np.array([2.5, 2.5, 2.0])

for_each_prior = pytest.mark.parametrize(
    ("prior", "reference"),
    [
        pytest.param(NormalPrior(MEAN, SCALE), stats.norm(MEAN, SCALE), id="normal"),
        pytest.param(HalfNormalPrior(SCALE), stats.halfnorm(0, SCALE), id="half-normal"),
        pytest.param(LKJPrior(2.0, 3), stats.beta(BETA_SHAPE, BETA_SHAPE, -1, 2), id="lkj"),
    ],
)


def build_pymc_variable(prior):
    with pm.Model(coords={"component": range(COMPONENT_COUNT)}):
        return prior.to_pymc("variable", "component")


@for_each_prior
def test_logp_matches_scipy(prior, reference):
    values = reference.ppf(np.linspace(0.001, 0.999, 9)[:, None])
    np.testing.assert_allclose(prior.logp(values), reference.logpdf(values))


@for_each_prior
def test_draws_follow_the_scipy_distribution(prior, reference):
    draws = prior.draw(np.random.default_rng(0), (1, DRAW_COUNT))
    assert draws.shape == (1, DRAW_COUNT, COMPONENT_COUNT)
    assert stats.kstest(reference.cdf(draws[0]), "uniform").pvalue.min() > MIN_P_VALUE


@for_each_prior
def test_pymc_density_matches_logp(prior, reference):
    value = reference.ppf([0.05, 0.6, 0.99])
    actual = pm.logp(build_pymc_variable(prior), value).eval(mode=PYTHON_MODE)
    np.testing.assert_allclose(actual, prior.logp(value), rtol=1e-6)


def test_normal_precision_is_the_curvature_of_logp():
    prior = NormalPrior(MEAN, SCALE)
    second_difference = prior.logp(MEAN + 1) - 2 * prior.logp(MEAN) + prior.logp(MEAN - 1)
    np.testing.assert_allclose(prior.precision, -second_difference)
