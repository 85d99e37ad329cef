import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.likelihood.base import Observations
from tests.support import COUNTER_VALUES, assert_gradient

SDT_VALUES = {"strength": 0.7, "strength_sd": 1.3, "criteria": [-1, 0.2, 1.5]}
CASES = {
    "full_counter": (brt.PoissonCounter(), COUNTER_VALUES),
    "plain_counter": (
        brt.PoissonCounter(),
        {"rate": [300, 9], "exposure": 0.1, "guess": [0.4, 0.5]},
    ),
    "sdt": (brt.SDT(), SDT_VALUES),
    "dual_process": (brt.DualProcess(), SDT_VALUES | {"recollection": 0.3}),
}


@pytest.mark.parametrize(("family", "values"), CASES.values(), ids=CASES)
def test_simulated_proportions_match_probabilities(family, values):
    trial_count = 200_000
    expected = family.probabilities(**values)
    response = family.simulate(trial_count, seed=1, **values)["response"].to_numpy()
    actual = np.bincount(response[response >= 0], minlength=len(expected)) / trial_count
    assert (np.abs(actual - expected) < 4 * np.sqrt(expected / trial_count) + 1e-5).all()


@pytest.mark.parametrize(("family", "values"), CASES.values(), ids=CASES)
def test_likelihood_gradient_matches_finite_differences(family, values):
    trial_count = 500
    packed_row, response_count = family.pack(values)
    response = family.simulate(trial_count, seed=1, **values)["response"].to_numpy()
    observations = Observations(
        np.zeros(trial_count, int), response, np.zeros(trial_count), response_count
    )
    likelihood = family.get_likelihood_factory(response_count, set(values))(observations)
    is_estimated = np.zeros(packed_row.shape, bool)
    for name, columns in family.get_slices(response_count).items():
        is_estimated[:, columns] = name in values and name != "exposure"
    assert_gradient(likelihood, packed_row, only=is_estimated)


@pytest.mark.parametrize("method_name", ["pdf", "logpdf", "cdf"])
def test_rt_methods_raise(method_name):
    with pytest.raises(brt.InputError, match="SDT has no RTs"):
        getattr(brt.SDT(), method_name)(0.5, 0, **SDT_VALUES)
