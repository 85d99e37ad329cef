import numpy as np
import pytest

from bayes_rt.hierarchy.graph import build_prior_model
from bayes_rt.hierarchy.values import compute_cell_values
from tests.hierarchy.support import build_problem

pytestmark = pytest.mark.slow


def test_single_subject_model_matches_numpy_prior_and_values():
    problem = build_problem("prw", keep={"subject": "s0"})
    hierarchy = problem.hierarchy
    model, values = build_prior_model(hierarchy, problem.matrices, ["s0"])
    draws = hierarchy.draw_prior(1, np.random.default_rng(0)).select(0)
    (variable,) = model.free_RVs
    log_prior = model.compile_logp()({variable.name: draws.coefficients})
    assert log_prior == pytest.approx(hierarchy.compute_log_prior(draws))
    expected = compute_cell_values(hierarchy, problem.matrices, draws.coefficients)
    np.testing.assert_allclose(values.eval({variable: draws.coefficients}), expected)
