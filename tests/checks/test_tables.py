"""Result tables keep the user's levels, their order and the link to the input rows."""

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from tests.support import build_choice_trials, build_ddm_model, build_prior_fit

LEVELS = ["low", "mid", "high"]


def build_factor_fit(levels):
    trials = build_choice_trials()
    trials["condition"] = pd.Categorical(np.tile(levels[::-1], 144 // len(levels)), levels)
    return build_prior_fit(build_ddm_model(trials), draws=40)


@pytest.mark.parametrize("levels", [LEVELS, [30, 10, 40, 20]])
@pytest.mark.parametrize("is_reloaded", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_declared_level_order_reaches_tables_and_plots(levels, is_reloaded, tmp_path):
    fit = build_factor_fit(levels)
    if is_reloaded:
        fit = brt.load(fit.save(tmp_path / "fit.nc"))
    assert fit.summary()["condition"].dropna().tolist() == levels
    for table in (
        fit.parameters(),
        fit.predictive_proportions(),
        brt.differences({"a": fit, "b": fit}, by="condition"),
    ):
        assert table["condition"].dropna().unique().tolist() == levels
    assert fit.predict(draws=1)["condition"].cat.categories.tolist() == levels
    tick_labels = fit.plot_proportions().axes[0].get_xticklabels()
    assert [label.get_text() for label in tick_labels] == list(map(str, levels))


@pytest.mark.filterwarnings("ignore:Not converged")
def test_contrasts_follow_declared_level_order():
    contrasts = build_factor_fit(LEVELS).contrast("drift", "condition")["contrast"]
    assert contrasts.tolist() == ["low - mid", "low - high", "mid - high"]


def test_predictor_named_flag_keeps_its_levels():
    trials = build_choice_trials().rename(columns={"condition": "flag"})
    summary = build_prior_fit(build_ddm_model(trials, "flag")).summary()
    assert summary["flag"].dropna().tolist() == ["easy", "hard"]
    assert "prior decides" in set(summary["prior_flag"])


@pytest.mark.parametrize("name", ["r_hat", "ess_bulk", "p_greater", "mean"])
def test_predictor_named_like_a_statistic_raises(name):
    with pytest.raises(brt.InputError, match=name):
        build_ddm_model(build_choice_trials().rename(columns={"condition": name}), name)


def test_predictor_named_correlation_is_plotted_and_never_overwritten():
    trials = build_choice_trials().rename(columns={"condition": "correlation"})
    model = build_ddm_model(trials, "correlation")
    legend = build_prior_fit(model).plot_quantiles().legends[0]
    assert legend.get_texts()[0].get_text() == "correlation = easy"
    with pytest.raises(brt.InputError, match="'correlation'"):
        model.bootstrap(replicates=2)


@pytest.mark.parametrize("is_reloaded", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_pointwise_loo_joins_to_input_rows(is_reloaded, tmp_path):
    trials = build_choice_trials()
    trials.index = [f"trial {number}" for number in range(len(trials))]
    trials.loc[["trial 3", "trial 50"], "rt"] = np.nan
    trials.loc["trial 120", "rt"] = 30.0
    fit = build_prior_fit(build_ddm_model(trials), draws=40)
    log_likelihood = fit.add_log_likelihood()["log_likelihood"]
    assert log_likelihood["index"].to_numpy().tolist() == trials.dropna().index.tolist()
    if is_reloaded:
        fit = brt.load(fit.save(tmp_path / "fit.nc"))
    pointwise = fit.loo().elpd_i.to_dataframe()
    assert pointwise["index"].tolist() == trials.dropna().index.tolist()
    assert trials["rt"].iloc[pointwise["row"]].tolist() == fit.posterior.trials.rt.tolist()
