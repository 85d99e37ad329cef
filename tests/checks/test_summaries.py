import arviz as az
import pytest

import bayes_rt as brt
from tests.support import build_prior_fit, build_prw_model

pytestmark = pytest.mark.filterwarnings("ignore:Not converged")


@pytest.fixture(scope="module")
def prior_fit(two_choice_trials):
    return build_prior_fit(build_prw_model(two_choice_trials))


@pytest.mark.slow
def test_summary_recovers_true_rates_in_natural_units(prw_fit):
    assert prw_fit.converged, prw_fit.verdict
    rates = prw_fit.summary().query("parameter == 'rate'").set_index(["match", "level"])
    true_rates = {(True, "easy"): 60, (False, "easy"): 25, (True, "hard"): 48, (False, "hard"): 32}
    for key, true_rate in true_rates.items():
        assert abs(rates["mean"][key] - true_rate) < 3 * rates["sd"][key]
    assert "rate[match=True, level=easy]" in az.summary(prw_fit.idata).index


def test_subject_parameters_are_labelled_with_user_columns(prior_fit):
    label_columns = ["subject", "stimulus", "match", "level", "accumulator", "parameter"]
    assert list(prior_fit.parameters()) == [*label_columns, "mean", "sd", "lower", "upper"]


def test_contrast_matches_difference_and_ratio_of_draws(prior_fit):
    rates = prior_fit.idata.posterior["rate"]
    easy = rates.sel(rate_level="match=True, level=easy")
    hard = rates.sel(rate_level="match=True, level=hard")
    difference = prior_fit.contrast("rate", level=("easy", "hard"), match=True)
    assert difference["mean"].item() == pytest.approx((easy - hard).mean())
    assert difference["p_greater"].item() == (easy > hard).mean()
    ratio = prior_fit.contrast("rate", "level", ratio=True)
    assert ratio["mean"][0] == pytest.approx((easy / hard).mean())


def test_contrast_by_subject_has_row_per_subject_and_match(prior_fit):
    assert len(prior_fit.contrast("rate", "level", by_subject=True)) == 4 * 2


def test_contrast_with_misspelt_level_raises_with_suggestion(prior_fit):
    with pytest.raises(brt.InputError, match="Did you mean 'easy'"):
        prior_fit.contrast("rate", level=("eazy", "hard"))


@pytest.mark.parametrize(
    "conditions",
    [{}, {"level": ("easy",)}, {"level": ("easy", "hard"), "match": (True, False)}],
)
def test_contrast_without_exactly_one_pair_raises(prior_fit, conditions):
    with pytest.raises(brt.InputError, match="exactly one factor"):
        prior_fit.contrast("rate", **conditions)
