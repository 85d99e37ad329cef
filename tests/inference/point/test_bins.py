import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.inference.point.bins import Bins, QuadratureCdf
from bayes_rt.likelihood.base import Observations

NARROW_DDM = {"drift": 1.0, "threshold": 0.6, "start": 0.15, "t0": 0.4}
CASES = {
    "narrow DDM": (brt.DDM(), NARROW_DDM),
    "narrow DDM with t0_range": (brt.DDM(), NARROW_DDM | {"t0_range": 0.3}),
    "response without quantiles": (brt.DDM(), NARROW_DDM | {"drift": -8.0}),
    "PRW with a jump at t0": (brt.PRW(), {"rate": [40, 20], "threshold": 1, "t0": 0.3}),
    "PRW with a low threshold": (brt.PRW(), {"rate": [40, 20], "threshold": 1.5, "t0": 0.3}),
    "PRW with a high threshold": (brt.PRW(), {"rate": [120, 20], "threshold": 30, "t0": 0.3}),
    "slow task": (brt.DDM(), {"drift": 0.2, "threshold": 6.0, "t0": 1.0, "lapse": 0.05}),
}


def test_response_with_few_trials_has_one_bin():
    response = np.repeat([0, 1], [20, 7])
    observed = Observations(np.zeros(27, int), response, np.linspace(0.3, 1, 27), 2)
    bins = Bins.from_observations(observed, 1)
    np.testing.assert_allclose(bins.observed_counts, [2, 4, 4, 4, 4, 2, 7])


@pytest.mark.parametrize("rt_limits", [(0, np.inf), (0.31, 8.0)], ids=["all RTs", "rt_limits"])
@pytest.mark.parametrize(("family", "values"), CASES.values(), ids=CASES)
def test_bin_probabilities_match_family_cdf(family, values, rt_limits):
    optional_names = {"t0_range", "lapse", "rate_scale", "encoding_rate"}
    parameters = {
        parameter.name: "1" if parameter.name in values else None
        for parameter in family.all_parameters
        if parameter.name in optional_names
    }
    data = family.simulate(2000, seed=1, **values)
    data = data[data["rt"].between(*rt_limits)]
    model = brt.Model(family, data, responses=[0, 1], parameters=parameters, rt_limits=rt_limits)
    problem = model.problem
    bins = Bins.from_observations(problem.observed, 1)
    compute_cdf = QuadratureCdf(problem, bins)

    lower_limit, upper_limit = rt_limits
    inner_edges = np.nan_to_num(bins.quantiles[0].T, nan=upper_limit)
    edges = np.vstack([[lower_limit] * 2, inner_edges, [upper_limit] * 2])  # [edge, response]
    for t0_shift in (-0.03, 0, 0.02):  # An optimiser also evaluates away from the truth.
        shifted = values | {"t0": values["t0"] + t0_shift}
        expected = np.diff(family.cdf(edges, [0, 1], **shifted), axis=0).T
        actual = np.diff(compute_cdf(family.pack(shifted)[0])[0], prepend=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)
