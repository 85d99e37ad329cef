"""Rating models whose scale or formula would reverse or hide the effect of the stimulus."""

import pandas as pd
import pytest

import bayes_rt as brt
from tests.design.support import RATING_COLUMNS, simulate_old_new_ratings


@pytest.fixture(scope="module")
def ratings():
    return simulate_old_new_ratings()


@pytest.mark.parametrize(
    ("arguments", "order"),
    [
        (RATING_COLUMNS, [2, 1]),
        ({"stimulus": "stimulus", "response": "rating"}, [6, 5, 4, 3, 2, 1]),
    ],
)
def test_reversed_scale_raises_and_suggests_the_valid_order(ratings, arguments, order):
    family = brt.DualProcess(lures={"stimulus": 2})
    with pytest.raises(brt.InputError) as error:
        brt.Model(family, ratings, **arguments)
    assert f"responses={order}" in str(error.value)
    trials = brt.Model(family, ratings, responses=order, **arguments).trials
    mean_rating = pd.Series(trials.response).groupby(trials.conditions["stimulus"]).mean()
    assert mean_rating[1] > mean_rating[2]


@pytest.mark.parametrize("family", [brt.SDT(), brt.RTCON2()], ids=lambda family: family.name)
@pytest.mark.parametrize("formula", ["contrast", "intensity", "eeg", "1"])
def test_strength_without_the_stimulus_raises(ratings, family, formula):
    with pytest.raises(brt.InputError, match="stimulus column 'stimulus'"):
        brt.Model(
            family, ratings.assign(rt=0.6), parameters={"strength": formula}, **RATING_COLUMNS
        )


@pytest.mark.parametrize("formula", ["item", "signed_intensity", "C(stimulus) * contrast"])
def test_strength_may_encode_the_stimulus_in_another_column(ratings, formula):
    model = brt.Model(brt.SDT(), ratings, parameters={"strength": formula}, **RATING_COLUMNS)
    assert f"~ {formula}" in str(model)
