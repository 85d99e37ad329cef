from dataclasses import replace

import arviz as az
import arviz_stats
import numpy as np
import pytest
import xarray as xr
from scipy.special import ndtr
from scipy.stats import halfnorm, norm

import bayes_rt as brt
from bayes_rt.checks import trial_likelihood
from bayes_rt.checks.loo import build_loo_result, compute_log_likelihood
from bayes_rt.checks.parameter_draws import compute_subject_values
from bayes_rt.checks.psis import compute_pointwise_loo
from bayes_rt.hierarchy.values import compute_cell_values
from tests.support import SIMPLE_PRW_PARAMETERS, build_ddm_model, build_prior_fit


def compute_exact_subject_elpd(trials, hierarchy):
    """Integrate over the group mean, the group SD and the subject's strength on a grid."""
    strength_grid, step = np.linspace(-7, 7, 701, retstep=True)
    mean, sd, strength = np.ix_(np.linspace(-3, 4, 141), np.linspace(0.02, 3, 100), strength_grid)
    weights = norm.pdf(strength, mean, sd) * step
    counts = trials.groupby("subject")["response"].agg(["sum", "size"]).to_numpy()
    marginals = np.array(
        [
            weights @ (ndtr(strength_grid) ** hits * ndtr(-strength_grid) ** (total - hits))
            for hits, total in counts
        ]
    )
    mean_prior = norm.pdf(mean, hierarchy.prior_mean, hierarchy.prior_sd)
    sd_prior = halfnorm.pdf(sd, 0, hierarchy.sd_prior_scale)
    prior = (mean_prior * sd_prior)[..., 0]
    elpd = []
    for subject, marginal in enumerate(marginals):
        posterior = prior * np.delete(marginals, subject, axis=0).prod(axis=0)
        elpd.append(np.log(np.average(marginal, weights=posterior)))
    return np.array(elpd)


def build_narrow_fit(model, draw_count=64):
    """Return a fit whose draws are near the sampler's initial point, like a posterior's."""
    fit = build_prior_fit(model, draw_count)
    coefficients = fit.posterior.draws.coefficients
    coefficients[:] = model.problem.compute_initial_coefficients() + 0.03 * coefficients
    return fit


@pytest.mark.parametrize("drift", ["level", "level + (1 | word)"])
@pytest.mark.parametrize("window", [{}, {"deadline": 0.7, "rt_limits": (0.25, 5)}])
def test_chunks_and_interpolation_match_direct_evaluation(
    two_choice_trials, monkeypatch, drift, window
):
    data = two_choice_trials.assign(word=np.arange(len(two_choice_trials)) % 5).sample(
        frac=1, random_state=0
    )
    fit = build_narrow_fit(build_ddm_model(data, drift, **window))
    posterior = fit.posterior
    problem = posterior.problem
    draws = posterior.draws.select(np.arange(posterior.draw_count))
    likelihood = problem.window.apply(posterior.likelihood_factory, problem.observed)
    cell_values = compute_cell_values(
        problem.hierarchy, problem.matrices, draws.coefficients, draws.item_effects
    )
    expected = np.array([likelihood.evaluate_trials(values) for values in cell_values])
    monkeypatch.setattr(trial_likelihood, "_CHUNK_ELEMENT_COUNT", 20_000)
    monkeypatch.setattr(trial_likelihood, "_BATCH_TRIAL_COUNT", 2500)
    np.testing.assert_allclose(compute_log_likelihood(posterior)[0], expected, atol=1e-6)
    expected_elpd, expected_k, _ = compute_pointwise_loo(expected.T)
    np.testing.assert_allclose(fit.loo().elpd_i, expected_elpd, atol=2e-4)
    np.testing.assert_allclose(fit.loo().pareto_k, expected_k, atol=0.02)


def test_loo_standard_error_matches_arviz():
    rng = np.random.default_rng(0)
    mean = rng.normal(0, 0.3, (4, 250))
    log_likelihood = norm.logpdf(rng.normal(size=6), mean[..., None])
    idata = xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset({"mean": (("chain", "draw"), mean)}),
            "log_likelihood": xr.Dataset({"y": (("chain", "draw", "trial"), log_likelihood)}),
        }
    )
    pointwise = compute_pointwise_loo(log_likelihood.reshape(1000, 6).T)
    actual = build_loo_result(pointwise, 1000, "trial", np.arange(6))
    assert actual.se == pytest.approx(arviz_stats.loo(idata, reff=1.0).se, rel=1e-3)


@pytest.mark.slow
def test_loo_matches_arviz_and_log_likelihood_matches_logpdf(prw_fit, two_choice_trials):
    idata = prw_fit.add_log_likelihood()
    expected = az.loo(idata, pointwise=True)
    assert prw_fit.loo().elpd == pytest.approx(expected.elpd, abs=0.3)
    assert prw_fit.loo().p == pytest.approx(expected.p, abs=0.3)

    subject_values = compute_subject_values(prw_fit.posterior)
    first_draw = subject_values.labels.assign(value=subject_values.draws[0, 0])
    first_cell = first_draw.query(
        "subject == 's0' and (parameter != 'rate' or (level == 'easy' and stimulus == 'left'))"
    )
    values = first_cell.sort_values("accumulator").groupby("parameter")["value"].agg(list)
    rt, response = two_choice_trials.loc[0, ["rt", "response"]]
    logpdf = brt.PRW().logpdf(rt, int(response == "right"), **SIMPLE_PRW_PARAMETERS, **values)
    assert idata["log_likelihood"]["trials"][0, 0, 0].item() == pytest.approx(logpdf, abs=1e-6)


@pytest.mark.slow
def test_log_likelihood_sums_to_sampler_statistic(detection_fit):
    total = compute_log_likelihood(detection_fit.posterior).sum(axis=-1)
    assert total == pytest.approx(detection_fit.posterior.draws.stats["data_log_likelihood"])


@pytest.mark.slow
def test_response_score_uses_weights_of_joint_density(prw_fit, two_choice_trials):
    trials = two_choice_trials.eval("is_correct = response == stimulus")
    accuracy = trials.groupby(["subject", "level"])["is_correct"].transform("mean")
    saturated_log_likelihood = np.log(np.where(trials["is_correct"], accuracy, 1 - accuracy)).sum()
    result = prw_fit.loo(score="response")
    assert saturated_log_likelihood - 25 < result.elpd < saturated_log_likelihood
    np.testing.assert_allclose(result.pareto_k.mean(), prw_fit.loo().pareto_k.mean(), atol=0.1)


@pytest.mark.slow
def test_subject_loo_matches_exact_elpd_and_refit_repairs_outlier(detection_trials, detection_fit):
    expected = compute_exact_subject_elpd(detection_trials, detection_fit.posterior.hierarchy)
    actual = detection_fit.loo("subject")
    np.testing.assert_allclose(actual.elpd_i[:-1], expected[:-1], atol=0.1)
    assert actual.pareto_k[-1] > actual.good_k
    repaired = detection_fit.repair_loo("subject", cores=1, progress=False)
    assert not repaired.warning
    assert detection_fit.loo("subject") is repaired
    assert repaired.elpd_i[-1] == pytest.approx(expected[-1], abs=1)
    np.testing.assert_array_equal(repaired.elpd_i[:-1], actual.elpd_i[:-1])


@pytest.mark.slow
def test_refit_reproduces_reliable_psis_terms(detection_fit):
    psis = detection_fit.loo()
    flagged_trials = [29, 299]
    pareto_k = psis.pareto_k.where(~psis.pareto_k["trial"].isin(flagged_trials), 1)
    loo_results = {("trial", "joint"): replace(psis, pareto_k=pareto_k)}
    fit = brt.Fit(detection_fit.specification, detection_fit.posterior, loo_results)
    repaired = fit.repair_loo(cores=1, progress=False)
    assert np.flatnonzero(repaired.elpd_i != psis.elpd_i).tolist() == flagged_trials
    np.testing.assert_allclose(repaired.elpd_i, psis.elpd_i, atol=0.06)
