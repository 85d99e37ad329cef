from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.execution.settings import Settings
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.context import open_run_context
from bayes_rt.inference.surrogate.model import Surrogate
from bayes_rt.inference.surrogate.sequential_training import SurrogateTrainer
from bayes_rt.inference.surrogate.simulation import simulate_trials
from bayes_rt.inference.surrogate.training import initialise_surrogate
from bayes_rt.inference.surrogate.validation import SurrogateValidation, estimate_divergences
from tests.inference.agreement import compute_discrepancy
from tests.support import (
    assert_gradient,
    build_prw_model,
    build_small_ddm_model,
    simulate_two_choice_trials,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def smc_fit(two_choice_trials):
    model = build_prw_model(two_choice_trials)
    return model.fit("smc", seed=1, simulations=15_000_000, progress=False)


def compute_first_draw_values(posterior):
    coefficients = posterior.draws.coefficients[0, 0]
    return compute_cell_values(posterior.hierarchy, posterior.problem.matrices, coefficients)


def test_posterior_and_loo_agree_with_nuts(smc_fit, prw_fit, two_choice_trials):
    discrepancy = compute_discrepancy(smc_fit, prw_fit)
    assert smc_fit.converged, smc_fit.verdict
    assert discrepancy.rms_bias < 0.25
    assert 0.8 < discrepancy.sd_ratio < 1.25
    ranking = brt.compare({"surrogate": smc_fit, "exact": prw_fit})
    assert abs(ranking["elpd_diff"].sum()) < 0.002 * len(two_choice_trials)
    assert ranking["dse"].max() >= smc_fit.facts["likelihood_error"] > 0


def test_loaded_surrogate_has_same_likelihood_and_correct_gradient(smc_fit, tmp_path):
    posterior = brt.load(smc_fit.save(tmp_path / "fit.nc")).posterior
    values = compute_first_draw_values(posterior)
    loaded = posterior.likelihood_factory(posterior.problem.observed)
    original = smc_fit.posterior.likelihood_factory(posterior.problem.observed)
    np.testing.assert_array_equal(loaded.evaluate_trials(values), original.evaluate_trials(values))
    assert_gradient(loaded, values)


def test_validation_separates_trained_from_untrained_surrogate(smc_fit):
    posterior = smc_fit.posterior
    problem = posterior.problem
    trained = Surrogate.from_arrays(problem, posterior.draws.surrogate_arrays)
    points = compute_first_draw_values(posterior)[np.unique(problem.deduplicated.cell)]
    with open_run_context(Settings(seed=0, progress=False), bool) as context:
        dataset = simulate_trials(problem, points, 20_000, 0, context)
        untrained = initialise_surrogate(problem, dataset, context.rng)
    assert estimate_divergences(trained, dataset).mean() < 1e-3
    validation = SurrogateValidation(
        divergence=estimate_divergences(untrained, dataset),
        trial_counts=np.full(len(points), 120),
        coefficient_count=6,
        standard_error=0,
    )
    assert validation.build_metadata(1, is_used_for_sampling=True).errors


@pytest.mark.filterwarnings("ignore:Not converged")
def test_out_of_distribution_draws_trigger_exploration_round(monkeypatch):
    draw_count = 10
    events = []
    original_validate = SurrogateTrainer.validate
    original_train_round = SurrogateTrainer.train_round

    def fail_first_final_validation(trainer, draws):
        divergence = np.zeros(2)
        if draws.coefficients.shape[1] == draw_count:  # Pilot runs have another length.
            if "sampled" not in events:
                divergence[0] = 0.5
            events.append("sampled")
        return replace(original_validate(trainer, draws), divergence=divergence, standard_error=0.0)

    def record_round(trainer, draws, is_fine, last_validation=None):
        is_exploration = last_validation and last_validation.is_out_of_distribution
        events.append("explored" if is_exploration else "trained")
        original_train_round(trainer, draws, is_fine, last_validation)

    monkeypatch.setattr(SurrogateTrainer, "validate", fail_first_final_validation)
    monkeypatch.setattr(SurrogateTrainer, "train_round", record_round)
    fit = build_small_ddm_model(simulate_two_choice_trials(2, 15)).fit(
        "smc",
        seed=1,
        simulations=5_000_000,
        chains=2,
        tune=20,
        draws=draw_count,
        max_draws=draw_count,
        cores=1,
        progress=False,
    )
    assert events[-4:] == ["trained", "sampled", "explored", "sampled"]
    assert fit.facts["likelihood_error"] == 0


class LognormalRace(brt.Family):
    parameters = (
        brt.Parameter(
            "speed", brt.IDENTITY, brt.Prior(1.0, 0.5), per_response=True, default="match"
        ),
    )

    def decide(self, values, rng):
        times = rng.lognormal(-values["speed"], 0.5)
        return times.min(axis=1), times.argmin(axis=1)


def test_simulator_only_family_supports_fit_plot_save_and_loo(tmp_path):
    true_speed = [1.2, 0.6]
    data = pd.concat(
        LognormalRace().simulate(300, seed, speed=true_speed, t0=0.25).assign(subject=seed)
        for seed in range(3)
    )
    model = brt.Model(LognormalRace(), data.assign(stimulus=0), stimulus="stimulus")
    fit = model.fit(seed=1, simulations=8_000_000, progress=False)
    speed = fit.summary().query("parameter == 'speed'")
    assert (np.abs(speed["mean"] - true_speed) < 3 * speed["sd"]).all()
    assert fit.plot_quantiles().axes
    path = fit.save(tmp_path / "custom.nc")
    with pytest.raises(brt.InputError, match="your own family"):
        brt.load(path)
    assert brt.load(path, family=LognormalRace()).loo().elpd == pytest.approx(fit.loo().elpd)
