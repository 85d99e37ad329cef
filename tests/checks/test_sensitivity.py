import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.stats import halfnorm, norm

import bayes_rt as brt
from tests.support import build_prior_fit, build_prw_model


@pytest.mark.slow
def test_summary_flags_parameter_with_narrow_prior(two_choice_trials):
    model = brt.Model(
        brt.DDM(),
        two_choice_trials.query("subject == 's0'"),
        stimulus="stimulus",
        parameters={"start": 0.5, "t0": 0.1, "lapse": None},
        priors={"threshold": {"mean": 0.3, "sd": 0.01}},
    )
    flags = model.fit(seed=1, progress=False).summary().set_index("parameter")["flag"]
    assert flags.to_dict() == {"drift": "", "threshold": "prior decides"}


@pytest.mark.slow
def test_power_scaling_matches_arviz(detection_fit):
    hierarchy = detection_fit.posterior.hierarchy
    idata = detection_fit.add_log_likelihood().copy()
    mean = idata.posterior["group_mean"]
    sd = idata.posterior["group_sd"]
    mean_log_prior = norm.logpdf(mean, hierarchy.prior_mean, hierarchy.prior_sd)
    sd_log_prior = halfnorm.logpdf(sd, 0, hierarchy.sd_prior_scale)
    idata["log_prior"] = xr.Dataset(
        {"group_mean": mean.copy(data=mean_log_prior), "group_sd": sd.copy(data=sd_log_prior)}
    )
    expected = az.psense_summary(idata, var_names=["group_mean", "group_sd"], round_to=6)
    actual = detection_fit.sensitivity().query("scale == 'link'")
    for component in ("prior", "likelihood"):
        sensitivity = actual[f"{component}_sensitivity"]
        np.testing.assert_allclose(sensitivity, expected[component], rtol=0.02, atol=1e-3)


def test_tradeoffs_start_with_strongest_mean_correlation(two_choice_trials):
    fit = build_prior_fit(build_prw_model(two_choice_trials))
    tradeoffs = fit.tradeoffs()
    first_name, second_name, correlation = tradeoffs.iloc[0]
    draws = fit.idata.posterior["subject_coefficient"]
    first = draws.sel(coefficient=first_name, drop=True)
    second = draws.sel(coefficient=second_name, drop=True)
    assert correlation == pytest.approx(xr.corr(first, second, ["chain", "draw"]).mean().item())
    assert abs(correlation) == tradeoffs["correlation"].abs().max()
