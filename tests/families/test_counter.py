import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayes_rt as brt
from tests.support import COUNTER_VALUES, build_prior_fit

TRUE_VALUES = {"rate": [43.8, 12.2], "rate_scale": 7.4, "encoding_rate": 441, "guess": [0.16, 0.2]}


@pytest.fixture(scope="module")
def masked_trials():
    """Trials with exposures in milliseconds, on which the correct response is 0."""
    conditions = []
    for milliseconds in (0, 10, 20, 40, 80, 150):
        condition = brt.PoissonCounter().simulate(
            500, seed=milliseconds, exposure=milliseconds / 1000, **TRUE_VALUES
        )
        conditions.append(condition.assign(exposure=milliseconds))
    data = pd.concat(conditions)
    return data.assign(stimulus=0, response=data["response"].where(data["response"] >= 0))


def build_counter_model(data):
    return brt.Model(brt.PoissonCounter(), data, stimulus="stimulus", exposure="exposure")


def test_probabilities_match_enumeration_of_counts():
    values = COUNTER_VALUES
    exposure = values["exposure"]
    sustained_filter = stats.gamma(5, scale=1 / values["encoding_rate"])
    sustained, _ = integrate.quad(sustained_filter.cdf, 0, exposure)
    transient = values["transient"] * stats.gamma.cdf(exposure * values["transient_rate"], 5)
    success_probability = 1 / (1 + values["rate_scale"] * (sustained + transient))
    count_range = range(32)
    count_pmfs = [
        stats.nbinom.pmf(count_range, rate / values["rate_scale"], success_probability)
        for rate in values["rate"]
    ]
    # By the largest count. A min_count of 1.6 is 1 with probability 0.4, and otherwise 2.
    sufficiency_probabilities = [0, 0.4, 1]

    expected = np.zeros(3)
    for counts in itertools.product(count_range, repeat=3):
        probability = np.prod([pmf[count] for pmf, count in zip(count_pmfs, counts, strict=True)])
        is_leader = np.equal(counts, max(counts))
        sufficiency = sufficiency_probabilities[min(max(counts), 2)]
        expected += probability * sufficiency * is_leader / is_leader.sum()
        expected += probability * (1 - sufficiency) * np.array(values["guess"])
    np.testing.assert_allclose(brt.PoissonCounter().probabilities(**values), expected, rtol=1e-6)


def test_catch_trial_has_guessing_probabilities():
    actual = brt.PoissonCounter().probabilities(**COUNTER_VALUES | {"exposure": 0})
    np.testing.assert_allclose(actual, COUNTER_VALUES["guess"])


@pytest.mark.slow
def test_fit_recovers_rates_from_exposures_in_milliseconds(masked_trials):
    fit = build_counter_model(masked_trials).fit(seed=1, progress=False)
    rates = fit.summary().query("parameter == 'rate'")
    assert (np.abs(rates["mean"] - TRUE_VALUES["rate"]) < 3 * rates["sd"]).all()
    assert (rates["sd"] < 0.25 * rates["mean"]).all()


def test_plot_proportions_shows_observed_accuracy_by_exposure(masked_trials):
    figure = build_prior_fit(build_counter_model(masked_trials)).plot_proportions()
    is_correct = masked_trials["response"] == 0
    expected = is_correct.groupby(masked_trials["exposure"].to_numpy()).mean().drop(0)
    data_lines = [line for line in figure.axes[0].lines if line.get_marker() == "o"]
    actual = np.asarray(data_lines[0].get_ydata())[-len(expected) :]
    np.testing.assert_allclose(actual, expected)
