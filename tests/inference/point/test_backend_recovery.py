"""Point fits recover the known values of each model extension from many simulated trials."""

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from case_studies.observers import simulate_observer

pytestmark = pytest.mark.slow

DISABLED_PARAMETERS = dict.fromkeys(["rate_scale", "start", "encoding_rate", "lapse"])


def assert_recovered(family, trials, parameters, expected, rtol=0.1):
    """Compare each parameter's largest ML estimate over the conditions with `expected`."""
    fit = brt.Model(family, trials, parameters=parameters).fit("ml", seed=1, restarts=2)
    estimates = fit.parameters().groupby("parameter")["estimate"].max()
    np.testing.assert_allclose(estimates[list(expected)], list(expected.values()), rtol=rtol)


@pytest.mark.parametrize(
    ("name", "value"), [("t0_range", 0.12), ("start_range", 3.4), ("step_time", 0.008)]
)
def test_ml_recovers_optional_prw_parameter(name, value):
    expected = {name: value, "t0": 0.25}
    trials = brt.PRW().simulate(12_000, seed=1, rate=[40, 22], threshold=4, **expected)
    parameters = DISABLED_PARAMETERS | {"threshold": 4, name: "1"}
    if name == "step_time":
        parameters["rate"] = [40, 22]
    assert_recovered(brt.PRW(), trials, parameters, expected)


def test_ml_recovers_tva_parameters():
    trials = simulate_observer("blurton_2020_distractors", 1500).query("caution == 'high'")
    parameters = DISABLED_PARAMETERS | {
        "rate": brt.tva("distractors"),
        "evidence": "accumulator * difficulty",
        "threshold": 4,
    }
    expected = {"distractor_weight": 0.2, "evidence": 60, "t0": 0.25}
    assert_recovered(brt.PRW(), trials, parameters, expected)


def test_ml_recovers_exemplar_parameters():
    exemplar_sizes = np.array([1, 2, 4, 5])
    tables = []
    for size in exemplar_sizes:
        similarities = np.exp(-0.4 * np.abs(size - exemplar_sizes))
        rate = 20 * similarities.reshape(2, 2).sum(axis=1)
        trials = brt.PRW().simulate(1500, seed=size, rate=rate, threshold=3, t0=0.3)
        tables.append(trials.assign(size=size))
    rate_model = brt.ebrw({"size": exemplar_sizes.tolist()}, [0, 0, 1, 1])
    parameters = DISABLED_PARAMETERS | {"rate": rate_model, "threshold": 3}
    expected = {"retrieval_rate": 20, "sensitivity_size": 0.4}
    assert_recovered(brt.PRW(), pd.concat(tables), parameters, expected)


def test_ml_recovers_fixed_capacity_parameters():
    trials = simulate_observer("blurton_2020_capacity", 3000).query("instruction == 'accuracy'")
    parameters = DISABLED_PARAMETERS | {
        "threshold": 6.5,
        "start_range": 1.72,
        "rate_scale": "1",
        "rate": brt.fixed_capacity(),
        "share": "accumulator * difficulty",
    }
    expected = {"capacity": 76.31, "share": 0.699, "t0": 0.292}
    assert_recovered(brt.PRW(), trials, parameters, expected)


def test_qmle_recovers_rates_of_four_responses_with_one_silent():
    model_name = "blurton_2020_exp2"
    trials = simulate_observer(model_name, 4000).query("angle == '33 deg'")
    trials["response"] = np.array(["up", "right", "down", "left"])[trials["response"]]
    parameters = {"rate": "C(turn) + accumulator", "threshold": 3.4}
    model = brt.Model.from_file(model_name, trials.assign(subject=1), parameters=parameters)
    rates = model.fit("qmle", seed=1, restarts=1).parameters().query("parameter == 'rate'")
    mean_rates = rates.groupby("turn")["estimate"].mean()
    np.testing.assert_allclose(mean_rates[[-1, 0, 1]], [17.3, 68.9, 21.1], rtol=0.1)
    turn_priors = [
        coefficient.prior
        for coefficient in model.problem.hierarchy.group_coefficients
        if "turn" in coefficient.label
    ]
    assert [prior.sd > 1 for prior in turn_priors] == [True, True]


def test_ml_recovers_full_diffusion_model():
    expected = {"drift": 2.0, "drift_sd": 1.4, "threshold": 1.3, "start_range": 0.7, "t0": 0.3}
    trials = brt.DDM().simulate(30_000, seed=1, **expected)
    parameters = dict.fromkeys(expected, "1") | {"lapse": None}
    assert_recovered(brt.DDM(), trials, parameters, expected, rtol=0.15)
