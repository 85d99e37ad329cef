"""Quadrature levels are checked at the posterior, for sampling and for LOO."""

from dataclasses import replace

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.families import prw
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.targets import accuracy
from bayes_rt.kernels.prw.star_groups import Accuracy
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.censoring import ObservationWindow
from tests.support import assert_gradient

pytestmark = pytest.mark.filterwarnings("ignore:Not converged")

DDM = brt.DDM()
PRW = brt.PRW()
SHORT_RUN = {"seed": 1, "chains": 2, "tune": 60, "draws": 100, "max_draws": 100, "progress": False}


def test_shift_is_covariance_with_error():
    """Each of 40 subjects' means moves by 0.05 SD, although the total error's SD is 0.32."""
    coefficients = np.random.default_rng(0).standard_normal((4, 1000, 40, 3))
    empty = coefficients[..., 0, :0]
    draws = Draws(coefficients, group_mean=empty, group_sd=empty)
    indices = accuracy.select_draws(draws, 64)
    errors = 7 + 0.05 * draws.select(indices).coefficients[..., 0]
    assert accuracy.estimate_shift(draws, indices, errors) == pytest.approx(0.05, abs=0.015)


def test_metadata_holds_latest_results_of_each_problem():
    first_problem = object()
    second_problem = object()

    def sample():
        accuracy.record_check(first_problem, quadrature_shift=0.5, tail_level=0)
        accuracy.record_check(second_problem, dense_trials_shift=0.02)
        accuracy.record_check(first_problem, quadrature_shift=0.01)
        return Draws(np.zeros((1, 1, 1, 1)), np.zeros((1, 1, 1)), np.zeros((1, 1, 1)))

    accuracy.record_check(second_problem, quadrature_shift=0.9)  # Ignored: no sampler is running.
    metadata = accuracy.sample_with_checks(sample).metadata
    assert metadata.numerical_accuracy == [
        {"quadrature_shift": 0.01, "tail_level": 0},
        {"dense_trials_shift": 0.02},
    ]
    assert not metadata.errors


@pytest.mark.parametrize("limits", [(0.2, 0.45), (5.0, np.inf)])
def test_default_truncation_is_exact_below_one_percent(limits):
    values = {"drift": 1.5, "threshold": 3.0, "t0": 0.3}
    rt = min(limits[1], limits[0] + 0.3) - 0.01
    observed = Observations(np.zeros(1, int), np.ones(1, int), np.array([rt]), 2)
    likelihood = ObservationWindow(*limits).apply(
        DDM.get_likelihood_factory(2, set(values)), observed
    )
    probability = np.diff(DDM.cdf(np.array(limits)[:, None], [0, 1], **values).sum(axis=1))
    assert probability < 0.01
    row = DDM.pack(values)[0]
    expected = DDM.logpdf(rt, 1, **values) - np.log(probability)
    np.testing.assert_allclose(likelihood.evaluate_trials(row), expected, atol=1e-4)
    assert_gradient(likelihood, row)


def build_truncated_model(values, limits, trial_count=1000):
    rows = DDM.pack(values)[0].repeat(trial_count, axis=0)
    rt, response = DDM.simulate_observed_rows(
        rows, 2, ObservationWindow(*limits), np.random.default_rng(0)
    )
    fixed = {name: value for name, value in values.items() if name != "drift"}
    parameters = fixed | {"start": 0.5, "lapse": None}
    data = {"rt": rt, "response": response}
    return brt.Model(DDM, data, rt_limits=limits, parameters=parameters), data


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "limits"),
    [
        ({"drift": 0.5, "threshold": 3.0, "t0": 0.3}, (0.2, 0.55)),
        ({"drift": 1.0, "threshold": 0.3, "t0": 0.5, "t0_range": 0.6}, (0.3, 0.9)),
    ],
    ids=["under 1% within the limits", "density with steep edges"],
)
def test_fit_refines_tail_quadrature(values, limits):
    model, data = build_truncated_model(values, limits, 400)
    fit = model.fit(**SHORT_RUN)
    (check,) = fit.facts["numerical_accuracy"]
    assert check["quadrature_shift"] <= 0.1
    assert fit.posterior.likelihood_factory.tail_level > 0
    drift = fit.idata.posterior["drift"].values
    assert abs(drift.mean() - values["drift"]) < 3 * drift.std()
    draw = values | {"drift": drift[0, 0].item()}
    probability = np.diff(DDM.cdf(np.array(limits)[:, None], [0, 1], **draw).sum(axis=1))
    expected = (DDM.logpdf(data["rt"], data["response"], **draw) - np.log(probability)).sum()
    actual = fit.add_log_likelihood().log_likelihood["trials"].values[0, 0].sum()
    assert actual == pytest.approx(expected, abs=0.5)


@pytest.fixture
def coarse_initial_rule(monkeypatch):
    """Make the first two levels too coarse, since the real ones suffice for `many_choice_model`."""
    fine_rule = prw._INITIAL_RULE
    coarse_rule = prw._INITIAL_RULE._replace(accuracy=Accuracy(0.3, 1e-3, np.inf, 0.3))
    monkeypatch.setattr(prw, "_INITIAL_RULE", coarse_rule)
    monkeypatch.setattr(prw, "_REFINED_RULES", (coarse_rule, fine_rule, *prw._REFINED_RULES[:2]))


@pytest.fixture(scope="module")
def many_choice_model():
    values = {"rate": [30, *[10] * 5], "threshold": 3, "rate_scale": 5, "t0": 0.2}
    data = PRW.simulate(1500, seed=1, **values)
    data["stimulus"] = np.arange(len(data)) % 6
    data["response"] = (data["response"] + data["stimulus"]) % 6
    fixed = {"threshold": 3, "t0": 0.2, "encoding_rate": None, "lapse": None}
    return brt.Model(PRW, data[data["rt"] < 9], stimulus="stimulus", parameters=fixed)


@pytest.mark.slow
@pytest.mark.usefixtures("coarse_initial_rule")
def test_many_choice_fit_refines_density_and_scores_accurately(many_choice_model, tmp_path):
    fit = many_choice_model.fit(**SHORT_RUN)
    (check,) = fit.facts["numerical_accuracy"]
    assert check["density_level"] > 0
    assert check["quadrature_shift"] <= 0.1
    assert "quadrature" not in fit.verdict.text
    # The levels for LOO must not depend on metadata, which an older saved fit lacks.
    loaded = brt.load(fit.save(tmp_path / "fit.nc")).posterior
    loaded = replace(loaded, draws=replace(loaded.draws, metadata=FitMetadata()))
    assert loaded.likelihood_factory.density_level >= 2
    assert loaded.likelihood_error == pytest.approx(fit.posterior.likelihood_error)
    assert loaded.likelihood_error > 0


@pytest.mark.slow
@pytest.mark.usefixtures("coarse_initial_rule")
def test_shift_at_finest_level_fails_convergence(many_choice_model, monkeypatch):
    monkeypatch.setattr(prw, "_REFINED_RULES", prw._REFINED_RULES[1:2])
    fit = many_choice_model.fit(**SHORT_RUN)
    assert not fit.converged
    assert "quadrature still shifts a posterior mean" in fit.verdict.text


@pytest.mark.slow
def test_joint_fit_records_check_of_each_task():
    model, _ = build_truncated_model({"drift": 1.0, "threshold": 1.5, "t0": 0.3}, (0.2, 2.0), 200)
    other, _ = build_truncated_model({"drift": 1.0, "threshold": 1.2, "t0": 0.3}, (0.2, 2.0), 200)
    fit = brt.JointModel({"first": model, "second": other}, shared=["drift"]).fit(**SHORT_RUN)
    checks = fit["first"].facts["numerical_accuracy"]
    assert [check["tail_level"] for check in checks] == [0, 0]
