import pytest

import bayes_rt as brt
from tests.support import build_prw_model


@pytest.mark.slow
def test_fit_raises_if_initial_likelihood_is_zero(two_choice_trials):
    with pytest.raises(brt.InputError, match="impossible under this model"):
        model = build_prw_model(two_choice_trials, parameters={"t0": 0.5, "lapse": None})
        model.fit(progress=False)
