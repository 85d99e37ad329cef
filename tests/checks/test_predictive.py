import pytest

import bayes_rt as brt
from bayes_rt.checks import cell_statistics

pytestmark = pytest.mark.slow


def test_vincentised_quantiles_are_mostly_inside_intervals(prw_fit, two_choice_trials, monkeypatch):
    # With the default number, the Monte Carlo error of the interval limits decides the coverage.
    monkeypatch.setattr(cell_statistics, "_MAX_REPLICATIONS", 4000)
    table = brt.Fit(prw_fit.specification, prw_fit.posterior).predictive_quantiles()
    correct_trials = two_choice_trials.query("response == stimulus and level == 'hard'")
    expected = correct_trials.groupby("subject")["rt"].quantile(0.9).mean()
    row = table.query("level == 'hard' and outcome == 'correct' and quantile == 0.9")
    assert row["observed"].item() == pytest.approx(expected)
    assert table.dropna().eval("lower <= observed <= upper").mean() > 0.8


def test_predictive_chi_square_rejects_model_without_true_effect(prw_fit, two_choice_trials):
    assert prw_fit.predictive_chi_square()["chi2_p"].min() > 0.02
    model_without_effect = brt.Model(
        brt.PRW(),
        two_choice_trials,
        stimulus="stimulus",
        conditions="level",
        parameters={"rate": [45, 30], "threshold": 4, "start": None},
    )
    fit = model_without_effect.fit("qmle", seed=1, restarts=1)
    assert fit.predictive_chi_square()["g2_p"].max() < 0.02
