import pytest

import bayes_rt as brt
from tests.hierarchy.support import build_word_model, build_word_trials


def test_correlated_true_skips_terms_with_several_contrasts():
    model = build_word_model(build_word_trials(), "C(word)", correlated=True)
    assert model.problem.hierarchy.get_coords([])["pair"] == ["drift with threshold"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"correlated": ["threshold"]}, "need two coefficients"),
        ({"drift": "C(word)", "correlated": ["drift:word", "threshold"]}, "cannot be correlated"),
    ],
)
def test_invalid_correlated_terms_raise(arguments, message):
    with pytest.raises(brt.InputError, match=message):
        build_word_model(build_word_trials(), **arguments)
