import numpy as np
import pytest
from scipy.optimize import least_squares, minimize

import bayes_rt as brt
from bayes_rt.inference.point import optimise
from tests.support import SIMPLE_PRW_PARAMETERS, build_prw_model, simulate_two_choice_trials


@pytest.fixture(scope="module")
def many_trials():
    return simulate_two_choice_trials(2, 1500)


@pytest.mark.parametrize(
    ("method", "observer"),
    [("ml", "each"), ("qmle", "each"), ("chi2", "each"), ("qmle", "average")],
)
def test_fit_recovers_true_rate_ratio(many_trials, method, observer):
    fit = build_prw_model(many_trials).fit(method, seed=1, observer=observer)
    easy_rates = fit.parameters().query("parameter == 'rate' and level == 'easy'")
    rate_by_match = easy_rates.groupby("match")["estimate"].mean()
    assert rate_by_match[True] / rate_by_match[False] == pytest.approx(60 / 25, rel=0.08)
    assert (fit.statistics["restarts_agreeing"] >= 2).all()
    assert (fit.statistics["chi2"] < 2.5 * fit.statistics["df"]).all()


@pytest.mark.slow
def test_likelihood_ratio_detects_true_effect(many_trials):
    full = build_prw_model(many_trials).fit("ml", seed=1)
    restricted = build_prw_model(many_trials, parameters={"rate": "match"}).fit("ml", seed=1)
    result = full.likelihood_ratio(restricted)
    assert result["df"].tolist() == [2, 2]
    assert (result["p"] < 1e-6).all()


RTCON2_ESTIMANDS = [0.5, 0.3, 0.2, 1.5, 0.35]
"""The three drifts, the threshold and `t0`."""


@pytest.fixture(scope="module")
def rtcon2_model():
    family = brt.RTCON2("drift")
    *drift, threshold, t0 = RTCON2_ESTIMANDS
    fixed = {"drift_scale": 0.1, "t0_range": 0.1, "threshold_range": 0.5}
    data = family.simulate(
        5000, seed=1, drift=drift, threshold=threshold, noise=0.1, t0=t0, **fixed
    )
    parameters = fixed | {"threshold": "1", "drift_sd": None, "lapse": None}
    return brt.Model(family, data, parameters=parameters)


@pytest.mark.slow
def test_chi2_recovers_values_of_family_without_density(rtcon2_model):
    fit = rtcon2_model.fit("chi2", seed=1, restarts=1)
    np.testing.assert_allclose(fit.parameters()["estimate"], RTCON2_ESTIMANDS, rtol=0.06)
    assert (fit.statistics["chi2"] < 2.5 * fit.statistics["df"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("diff_step", [None, 0.01, 0.1])
def test_scipy_least_squares_fails_for_family_without_density(rtcon2_model, diff_step, monkeypatch):
    """The reason for `minimise_noisy_least_squares`, with which the previous test succeeds."""

    def minimise_with_scipy(compute_residuals, _cheap, _noise_norm, initial, scale, bounds):
        result = least_squares(
            compute_residuals,
            initial,
            bounds=bounds,
            x_scale=scale,
            diff_step=diff_step,
            ftol=1e-3,
            max_nfev=60,
        )
        return 2 * result.cost, result.x

    monkeypatch.setattr(optimise, "minimise_noisy_least_squares", minimise_with_scipy)
    fit = rtcon2_model.fit("chi2", seed=1, restarts=1)
    assert (fit.statistics["chi2"] > 50 * fit.statistics["df"]).all()


@pytest.mark.slow
def test_binned_fits_with_same_conditions_are_nested(many_trials):
    def fit_rate(formula):
        model = build_prw_model(many_trials, parameters={"rate": formula}, conditions="level")
        return model.fit("qmle", seed=1)

    full = fit_rate("match * level")
    restricted = fit_rate("match")
    assert (full.likelihood_ratio(restricted)["p"] < 1e-6).all()
    assert (full.statistics["pseudo_r2"] > restricted.statistics["pseudo_r2"]).all()
    assert len(restricted.plot_quantiles(kind="condition").axes) == 2


@pytest.fixture(scope="module")
def quantile_table(many_trials):
    """The trials as a paper would publish them, with quantiles in milliseconds."""
    rt = many_trials.groupby(["subject", "level", "stimulus", "response"])["rt"]
    quantiles = 1000 * rt.quantile([0.1, 0.3, 0.5, 0.7, 0.9]).unstack()
    quantiles = quantiles.rename(columns=lambda probability: f"q{100 * probability:.0f}")
    return quantiles.assign(count=rt.size()).reset_index()


def fit_quantile_table(table, **settings):
    parameters = {"rate": "match * level", **SIMPLE_PRW_PARAMETERS}
    return brt.fit_quantiles(
        brt.PRW(), table, stimulus="stimulus", parameters=parameters, **settings
    )


def test_quantile_table_gives_same_fit_as_trials(many_trials, quantile_table):
    actual = fit_quantile_table(quantile_table, seed=1)
    expected = build_prw_model(many_trials).fit("qmle", seed=1)
    np.testing.assert_allclose(actual.statistics["g2"], expected.statistics["g2"], atol=0.1)


def test_unordered_quantiles_raise_with_row_number(quantile_table):
    table = quantile_table.copy()
    table.loc[2, "q50"] = 1
    with pytest.raises(brt.InputError, match="Row 3"):
        fit_quantile_table(table)


def test_quantile_table_with_unused_condition_raises(quantile_table):
    with pytest.raises(brt.InputError, match="`conditions`"):
        brt.fit_quantiles(brt.PRW(), quantile_table, stimulus="stimulus")


def test_ml_without_lapses_finds_optimum_below_fastest_rt():
    trials = brt.DDM().simulate(500, seed=1, drift=2, threshold=1.2, t0=0.3)
    trials.loc[0, "rt"] = 0.25
    fit = brt.Model(brt.DDM(), trials, parameters={"lapse": None}).fit("ml", seed=1)
    estimate = fit.parameters().set_index("parameter")["estimate"]

    def compute_negative_log_likelihood(position):
        values = dict(zip(estimate.index, position, strict=True))
        return -brt.DDM().logpdf(trials["rt"], trials["response"], **values).sum()

    assert 0.2 < estimate["t0"] < 0.25
    expected = -minimize(compute_negative_log_likelihood, estimate, method="Nelder-Mead").fun
    assert fit.statistics["log_likelihood"].item() == pytest.approx(expected, abs=0.01)


def test_parameter_count_excludes_conditions_that_subject_lacks(two_choice_trials):
    data = two_choice_trials.query("subject == 's0' or (subject == 's1' and level == 'easy')")
    data = data.assign(half=np.resize(["odd", "even"], len(data)))

    def fit_ddm(**arguments):
        model = brt.Model(brt.DDM(), data, stimulus="stimulus", **arguments)
        return model.fit("qmle", seed=1, restarts=1)

    full = fit_ddm(parameters={"drift": "level"})
    assert full.statistics["parameters"].tolist() == [6, 5]
    assert full.likelihood_ratio(fit_ddm(conditions="level"))["df"].tolist() == [1, 0]
    with pytest.raises(brt.InputError, match="same cells"):
        full.likelihood_ratio(fit_ddm(conditions="half"))
