"""`model.pymc` under PyMC's functions, and the detection of changes to it."""

import cloudpickle
import numpy as np
import pymc as pm
import pytest

import bayes_rt as brt
from bayes_rt.api.pymc_changes import validate_pymc_unchanged
from tests.support import build_prior_fit

pytestmark = pytest.mark.filterwarnings("ignore:.*object mode")

MODEL_ARGUMENTS = {
    "hierarchical": {},
    "one_observer": {"keep": {"subject": 0}},
    "correlations_items_pooled": {
        "correlated": ["drift", "threshold", "t0"],
        "parameters": {"drift": "1 + (1 | word)"},
        "pooled": ["lapse"],
    },
    "deadline": {"deadline": 0.9},
}


def build_model(**arguments):
    data = brt.DDM().simulate(120, seed=1, drift=1, threshold=1.5, t0=0.25)
    data = data.assign(subject=np.arange(120) % 3, word=np.arange(120) % 8)
    return brt.Model(brt.DDM(), data, **arguments)


def assert_predictions_follow_posterior(idata, model):
    """Shift `t0` far beyond its prior, which shows if PyMC resamples the coefficients."""
    posterior = idata["posterior"].to_dataset().copy(deep=True)
    is_t0 = posterior["coefficient"].str.startswith("t0")
    posterior["subject_coefficient"] = posterior["subject_coefficient"].where(~is_t0, np.log(50))
    shifted = idata.copy()
    shifted["posterior"] = posterior
    result = pm.sample_posterior_predictive(
        shifted, model=model.pymc, random_seed=1, progressbar=False
    )
    predicted = result["posterior_predictive"]["trials"]
    assert predicted.dims == ("chain", "draw", "trial", "outcome")
    rt = predicted.sel(outcome="rt").fillna(np.inf)  # A missed deadline is NaN.
    assert (rt > 50).mean() > 0.8


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*implicitly frozen")
@pytest.mark.parametrize("name", MODEL_ARGUMENTS)
def test_pymc_functions_accept_idata(name):
    model = build_model(**MODEL_ARGUMENTS[name])
    fit = build_prior_fit(model, 10)
    actual = pm.compute_log_likelihood(
        fit.idata, model=model.pymc, extend_inferencedata=False, progressbar=False
    )["trials"]
    expected = fit.add_log_likelihood()["log_likelihood"]["trials"]
    assert actual.dims == expected.dims
    # The two integrate a missed deadline's tail at different levels of quadrature.
    is_censored = model.trials.response < 0
    np.testing.assert_allclose(actual[..., ~is_censored], expected[..., ~is_censored], rtol=1e-6)
    np.testing.assert_allclose(actual[..., is_censored], expected[..., is_censored], atol=1e-4)
    assert_predictions_follow_posterior(fit.idata, model)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_pymc_functions_accept_result_of_pm_sample():
    model = build_model()
    idata = pm.sample(
        10, tune=20, chains=1, model=model.pymc, random_seed=1, progressbar=False,
        compute_convergence_checks=False, nuts_sampler="pymc",
        compile_kwargs={"mode": "FAST_COMPILE"},  # Native compilation takes a minute.
    )  # fmt: skip
    pm.compute_log_likelihood(idata, model=model.pymc, progressbar=False)
    assert np.isfinite(idata["log_likelihood"]["trials"]).all()
    assert_predictions_follow_posterior(idata, model)
    validate_pymc_unchanged(model)


@pytest.mark.parametrize(
    "add_variable",
    [
        lambda _: pm.Normal("extra"),
        lambda mean: pm.Normal("extra", mean[0], observed=[1.0]),
        lambda mean: pm.Potential("extra", -mean.sum()),
        lambda mean: pm.Deterministic("extra", mean.sum()),
    ],
)
def test_fit_raises_for_added_variable(add_variable):
    model = build_model()
    other = build_model()
    joint = brt.JointModel({"first": other, "second": model}, ["drift"])
    with model.pymc:
        add_variable(model.pymc["group_mean"])
    for call in (
        model.fit,
        lambda: model.fit("ml"),
        joint.fit,
        lambda: brt.fit_all({"first": other, "second": model}),
        lambda: brt.recover(model),
    ):
        with pytest.raises(brt.InputError, match=r"added 'extra'.*pm\.sample"):
            call()


def test_validation_detects_replacement_and_accepts_pickled_copy():
    model = build_model()
    validate_pymc_unchanged(model)
    assert "pymc" not in vars(model)
    original = model.pymc
    validate_pymc_unchanged(cloudpickle.loads(cloudpickle.dumps(model)))
    model.pymc = pm.do(original, {"group_sd": np.ones(len(original.coords["term"]))})
    with pytest.raises(brt.InputError, match="replaced"):
        validate_pymc_unchanged(model)
    del model.pymc
    validate_pymc_unchanged(model)
