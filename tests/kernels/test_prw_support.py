"""The walk's kernels at values that no link produces, but that a `Derived` function can."""

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.kernels.prw.path_tables import MAX_THRESHOLD
from bayes_rt.likelihood.base import Observations

PRW = brt.PRW()
RESPONSE_COUNTS = [2, pytest.param(3, marks=pytest.mark.slow)]


def evaluate_two_cells(response_count, name, value):
    """Evaluate two equal cells, after setting the first column of `name` to `value` in cell 0."""
    values = {"rate": [40, 20, 10][:response_count], "threshold": 3, "rate_scale": 2.0}
    rows = PRW.pack(values)[0].repeat(2, axis=0)
    if name is not None:
        rows[0, PRW.get_slices(response_count)[name].start] = value
    cells = np.array([0, 0, 1, 1])
    responses = np.array([0, 1, 0, 1])
    observations = Observations(cells, responses, np.full(4, 0.8), response_count)
    likelihood = PRW.get_likelihood_factory(response_count, set(values))(observations)
    return likelihood.evaluate_cells(rows)


def assert_only_first_cell_has_zero_density(response_count, name, value):
    log_likelihoods, gradients = evaluate_two_cells(response_count, name, value)
    expected_log_likelihoods, expected_gradients = evaluate_two_cells(response_count, None, None)
    assert log_likelihoods[0] == -np.inf
    np.testing.assert_array_equal(gradients[0], 0)
    assert log_likelihoods[1] == pytest.approx(expected_log_likelihoods[1], rel=1e-12)
    np.testing.assert_allclose(gradients[1], expected_gradients[1], rtol=1e-12)


@pytest.mark.parametrize("response_count", RESPONSE_COUNTS)
@pytest.mark.parametrize("threshold", [40.01, 70, 1e9, 1e300, np.inf, np.nan, 0.5, -np.inf])
def test_density_is_zero_for_threshold_outside_tables(response_count, threshold):
    assert_only_first_cell_has_zero_density(response_count, "threshold", threshold)


@pytest.mark.parametrize("response_count", RESPONSE_COUNTS)
def test_density_is_positive_at_max_threshold(response_count):
    log_likelihoods, _ = evaluate_two_cells(response_count, "threshold", MAX_THRESHOLD)
    assert np.isfinite(log_likelihoods).all()


@pytest.mark.parametrize("response_count", RESPONSE_COUNTS)
@pytest.mark.parametrize("rate_scale", [1e30, 1e100, 1e300, np.inf, np.nan, -1])
def test_density_is_zero_for_unsupported_rate_scale(response_count, rate_scale):
    assert_only_first_cell_has_zero_density(response_count, "rate_scale", rate_scale)
