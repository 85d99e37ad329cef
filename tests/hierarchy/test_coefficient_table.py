import pytest

from tests.hierarchy.support import build_word_model, build_word_trials


@pytest.mark.filterwarnings(r"ignore:.*C\(word\)")
def test_slope_and_factor_of_one_column_do_not_share_an_sd_with_another_parameter():
    hierarchy = build_word_model(build_word_trials(), "word + C(word)").problem.hierarchy
    sd_labels = list(hierarchy.sd_terms)
    actual = [sd_labels[coefficient.sd_index] for coefficient in hierarchy.coefficients]
    assert actual == ["drift", "drift: word", "drift: word", "drift: word", "threshold"]
