import numpy as np
import pytest

import bayes_rt as brt
from tests.hierarchy.support import build_word_model, build_word_trials
from tests.support import build_prior_fit


def test_term_can_vary_over_items(two_choice_trials):
    trials = two_choice_trials.assign(picture=np.arange(len(two_choice_trials)) % 5)
    parameters = {"rate": "match + (match | picture)"}
    model = brt.Model(brt.PRW(), trials, stimulus="stimulus", parameters=parameters)
    assert set(build_prior_fit(model).item_effects()["parameter"]) == {"rate", "rate: match"}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("(1 | subject)", "already varies by subject"),
        ("(1 | wrod)", "Did you mean 'word'"),
        ("frequency * (1 | word)", "may add one term"),
        ("(1 | word) + (1 | frequency)", "may add one term"),
        ("(frequency | word)", "outside the parentheses"),
        ("frequency + (frequency | word)", "never changes within"),
        ("C(word) + (1 | word)", "both a predictor and the items"),
        ("(open('x') | word)", "run no code"),
    ],
)
def test_invalid_item_term_raises(formula, message):
    with pytest.raises(brt.InputError, match=message):
        build_word_model(build_word_trials(), formula)
