import numpy as np
import pytest
from scipy import stats

import bayes_rt as brt
from bayes_rt.checks.comparison import summarise_difference
from tests.support import build_prior_fit, build_prw_model


def test_difference_matches_t_test_of_subject_sums():
    subject = np.repeat(np.arange(4), 100)
    subject_sums = np.array([130.0, -40, 220, 10])
    actual = summarise_difference(subject_sums[subject] / 100, subject)
    expected = stats.ttest_1samp(4 * subject_sums, 0).confidence_interval()
    assert actual["dse"] == pytest.approx(stats.sem(4 * subject_sums))
    assert (actual["diff_lower"], actual["diff_upper"]) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("subject_count", [1, 2, 3, 4, 12])
def test_interval_has_nominal_false_alarm_rate(subject_count):
    rng = np.random.default_rng(subject_count)
    subject = np.repeat(np.arange(subject_count), 50)
    subject_sd = 3.0 if subject_count > 1 else 0.0
    replicate_count = 2000
    false_alarm_count = 0
    for _ in range(replicate_count):
        differences = rng.normal(rng.normal(0, subject_sd, subject_count)[subject])
        summary = summarise_difference(differences, subject)
        false_alarm_count += not summary["diff_lower"] < 0 < summary["diff_upper"]
    # Three binomial SEs above 5%. The trial-level lower bound makes 2 subjects conservative.
    assert 0.01 < false_alarm_count / replicate_count < 0.065


def test_interval_includes_likelihood_error():
    summary = summarise_difference(np.ones(10), np.arange(10) % 2, likelihood_error=3.0)
    assert summary["dse"] == pytest.approx(3)
    assert summary["diff_upper"] == pytest.approx(10 + 1.96 * 3, abs=0.001)


@pytest.mark.slow
def test_compare_ranks_true_model_first(prw_fit, reduced_prw_fit):
    ranking = brt.compare({"reduced": reduced_prw_fit, "true": prw_fit})
    assert list(ranking.index) == ["true", "reduced"]
    reduced = ranking.loc["reduced"]
    assert reduced["elpd_diff"] < -2 * reduced["dse"] < 0
    assert reduced["diff_lower"] < reduced["elpd_diff"] < reduced["diff_upper"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Not converged")
def test_compare_aligns_trials_in_different_row_order(prw_fit, two_choice_trials):
    model = build_prw_model(two_choice_trials[::-1])
    reversed_fit = model.fit(seed=1, draws=100, max_draws=100, tune=50, progress=False)
    assert brt.compare({"a": prw_fit, "b": reversed_fit})["dse"].max() < 2


def test_compare_raises_if_one_rt_differs(two_choice_trials):
    changed_trials = two_choice_trials.copy()
    changed_trials.loc[5, "rt"] = 0.777
    fits = {
        "a": build_prior_fit(build_prw_model(two_choice_trials)),
        "b": build_prior_fit(build_prw_model(changed_trials)),
    }
    with pytest.raises(brt.InputError, match="different trials"):
        brt.compare(fits)


@pytest.mark.slow
def test_differences_sum_to_total_elpd_difference(prw_fit, reduced_prw_fit):
    fits = {"true": prw_fit, "reduced": reduced_prw_fit}
    total = brt.compare(fits)["elpd_diff"]["reduced"]
    for by in ("subject", ["level", "stimulus"]):
        table = brt.differences(fits, by)
        assert table["model"].tolist() == ["reduced"] * 4
        assert table["elpd_diff"].sum() == pytest.approx(total)
    pointwise_differences = np.asarray(reduced_prw_fit.loo().elpd_i - prw_fit.loo().elpd_i)
    first_subject_total = pointwise_differences[prw_fit.posterior.trials.subject == 0].sum()
    assert brt.differences(fits)["elpd_diff"][0] == pytest.approx(first_subject_total)
    with pytest.raises(brt.InputError, match="Did you mean 'level'"):
        brt.differences(fits, "levle")
