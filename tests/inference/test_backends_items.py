import pytest

import bayes_rt as brt
from tests.hierarchy.support import build_word_model, build_word_trials


@pytest.mark.parametrize("method", ["abc", "qmle"])
def test_method_without_item_support_raises(method):
    model = build_word_model(build_word_trials())
    with pytest.raises(brt.InputError, match=r"\bitem(s| effects)"):
        model.fit(method)
