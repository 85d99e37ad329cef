import pytest

import bayes_rt as brt
from bayes_rt import InputError
from tests.support import build_prw_model


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rt": None}, "predicts RTs"),
        ({"parameters": {"t0": 250}}, "in seconds"),
        ({"priors": {"t0": [150, 400]}}, "in seconds"),
        ({"priors": {"rate:level": [0.2, 0.6]}}, "centred on zero"),
        ({"parameters": {"rate": "level"}}, r"match \* level"),
        ({"parameters": {"t0": "group"}, "pooled": ["t0:group"]}, "between-subject"),
        ({"relations": {"step": "line"}}, "needs the order"),
        ({"subject": "age", "parameters": {"t0": "subject"}}, "Rename yours"),
    ],
)
def test_invalid_model_argument_raises(two_choice_trials, arguments, message):
    with pytest.raises(InputError, match=message):
        build_prw_model(two_choice_trials, **arguments)


def test_between_subject_factor_that_varies_in_one_subject_warns(two_choice_trials):
    group = two_choice_trials["group"].where(two_choice_trials.index > 0, "old")
    with pytest.warns(UserWarning, match="not for 's0'"):
        build_prw_model(two_choice_trials.assign(group=group), parameters={"t0": "group"})


def test_rating_model_depends_on_the_named_stimulus():
    data = brt.simulate("rtcon2", subjects=1, trials=20, seed=1)
    assert "item: factor" in str(brt.Model(brt.SDT(), data, response="rating", stimulus="item"))
    with pytest.raises(InputError, match="no level 'lure'"):
        brt.Model(brt.DualProcess(lures={"item": "lure"}), data, response="rating")
