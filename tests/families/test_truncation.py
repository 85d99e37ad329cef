import numpy as np
import pytest
from scipy.stats import kstest

import bayes_rt as brt
from bayes_rt.likelihood.censoring import ObservationWindow
from bayes_rt.likelihood.lapses import compute_lapse_mass


class LognormalRace(brt.Family):
    """A family without a density."""

    parameters = (
        brt.Parameter(
            "speed", brt.IDENTITY, brt.Prior(1, 0.5), per_response=True, default="accumulator"
        ),
    )

    def decide(self, values, rng):
        times = rng.lognormal(-values["speed"], 0.3)
        return times.min(axis=1), times.argmin(axis=1)


def simulate_observed_trials(family, values, window, trial_count=2000):
    packed_row, response_count = family.pack(values)
    packed = packed_row.repeat(trial_count, axis=0)
    return family.simulate_observed_rows(packed, response_count, window, np.random.default_rng(0))


def test_prior_predictive_respects_rt_limits():
    data = LognormalRace().simulate(200, seed=1, speed=[1.2, 0.6], t0=0.25)
    model = brt.Model(LognormalRace(), data, rt_limits=(0.3, 0.8))
    assert model.prior_predictive(100, seed=1)["rt"].between(0.3, 0.8).all()


def test_improbable_window_follows_truncated_density():
    family = brt.DDM()
    values = {"drift": 0.5, "threshold": 4.0, "t0": 0.3}
    window_mass = family.cdf(0.5, [0, 1], **values)
    assert window_mass.sum() < 1e-4

    def compute_truncated_cdf(time):
        return family.cdf(time, 1, **values) / window_mass[1]

    rt, response = simulate_observed_trials(family, values, ObservationWindow(0.2, 0.5))
    assert rt.max() <= 0.5
    assert response.mean() == pytest.approx(window_mass[1] / window_mass.sum(), abs=0.03)
    assert kstest(rt[response == 1], compute_truncated_cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("family", "decision_values"),
    [(brt.DDM(), {"drift": 1, "threshold": 1}), (LognormalRace(), {"speed": [1, 1]})],
    ids=["density", "simulator"],
)
def test_window_before_t0_follows_lapse_distribution(family, decision_values):
    @np.vectorize
    def compute_truncated_cdf(time):
        return compute_lapse_mass(0.3, time) / compute_lapse_mass(0.3, 0.8)

    values = decision_values | {"t0": 1.0, "lapse": 1e-6}
    rt, _ = simulate_observed_trials(family, values, ObservationWindow(0.3, 0.8))
    assert kstest(rt, compute_truncated_cdf).pvalue > 0.01


def test_simulator_fills_improbable_window_without_lapses():
    values = {"speed": [0, 0], "t0": 0.0}
    rt, _ = simulate_observed_trials(LognormalRace(), values, ObservationWindow(0.1, 0.42))
    assert ((rt >= 0.1) & (rt <= 0.42)).all()


def test_impossible_window_warns_and_returns_missing_trials():
    values = {"speed": [1, 1], "t0": 1.0}
    window = ObservationWindow(0.3, 0.8)
    with pytest.warns(UserWarning, match="no measurable probability within rt_limits"):
        rt, response = simulate_observed_trials(LognormalRace(), values, window)
    assert np.isnan(rt).all()
    assert (response == -1).all()
