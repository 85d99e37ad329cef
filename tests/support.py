"""Simulated studies and assertions that several test files share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.inference.criteria import DATA_LOG_LIKELIHOOD
from bayes_rt.inference.posterior import Posterior
from bayes_rt.likelihood.base import Observations

SHARED = Path(__file__).parents[2] / "shared"
FULL_PRW_VALUES = {
    "rate": [52.9, 25.4],
    "threshold": 4.09,
    "t0": 0.239,
    "rate_scale": 3.51,
    "start": [1.2, 1.5],
    "encoding_rate": 51.9,
}
COUNTER_VALUES = {
    "rate": [60, 12, 20],
    "rate_scale": 7.0,
    "encoding_rate": 300,
    "transient": 0.004,
    "transient_rate": 400,
    "guess": [0.1, 0.2, 0.3],
    "min_count": 1.6,
    "exposure": 0.05,
}
SIMPLE_PRW_PARAMETERS = {"threshold": 4, "rate_scale": None, "start": None, "encoding_rate": 40}


def get_shared_path(*parts):
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"the public file {'/'.join(parts)} is not beside this checkout")
    return path


def simulate_two_choice_trials(subjects=4, trials=60, seed=0):
    """Simulate easy and hard trials at threshold 4, with a subject-level `group` and `age`."""
    rng = np.random.default_rng(seed)
    parts = []
    for subject in range(subjects):
        speed = rng.lognormal(0, 0.15)
        t0 = rng.uniform(0.2, 0.3)
        for level, rates in {"easy": [60, 25], "hard": [48, 32]}.items():
            for stimulus, other in (("left", "right"), ("right", "left")):
                part = brt.PRW().simulate(
                    trials,
                    rng.integers(2**31),
                    rate=speed * np.array(rates),
                    threshold=4,
                    t0=t0,
                    encoding_rate=40,
                    lapse=0.01,
                )
                parts.append(
                    part.assign(
                        response=np.array([stimulus, other])[part["response"]],
                        subject=f"s{subject}",
                        level=level,
                        stimulus=stimulus,
                        group=["young", "old"][subject % 2],
                        age=20 + 7 * subject,
                    )
                )
    return pd.concat(parts, ignore_index=True).round({"rt": 3})


def simulate_rating_trials():
    """Simulate six-point ratings, with a subject-level `group`."""
    trials = brt.simulate("rtcon2", subjects=4, trials=10, seed=1)
    return trials.assign(group=np.where(trials["subject"] > 2, "old", "young"))


def build_choice_trials():
    """Return 144 two-choice trials: 3 subjects, 2 conditions and 2 stimuli."""
    rng = np.random.default_rng(1)
    levels = {
        "subject": ["s1", "s2", "s3"],
        "condition": ["easy", "hard"],
        "stimulus": ["left", "right"],
        "repeat": range(12),
    }
    table = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    other_response = np.where(table["stimulus"] == "left", "right", "left")
    table["response"] = np.where(rng.random(len(table)) < 0.8, table["stimulus"], other_response)
    table["rt"] = (0.3 + rng.gamma(3, 0.1, len(table))).round(3)
    return table.drop(columns="repeat")


def build_ddm_model(data, drift="condition", **arguments):
    return brt.Model(brt.DDM(), data, stimulus="stimulus", parameters={"drift": drift}, **arguments)


def build_prw_model(data, **arguments):
    parameters = {
        "rate": "match * level",
        **SIMPLE_PRW_PARAMETERS,
        **arguments.pop("parameters", {}),
    }
    return brt.Model(brt.PRW(), data, stimulus="stimulus", parameters=parameters, **arguments)


def build_rating_model(data, family=None, **arguments):
    return brt.Model(family or brt.SDT(), data, response="rating", **arguments)


def build_prior_fit(model, draws=20):
    """Return a `Fit` whose draws come from the prior, which needs no sampler."""
    prior = model.problem.hierarchy.draw_prior(draws, np.random.default_rng(0))
    stats = {"diverging": np.zeros((1, draws), bool), DATA_LOG_LIKELIHOOD: np.zeros((1, draws))}
    posterior = Posterior(model.trials, model.problem, replace(prior, stats=stats))
    return brt.Fit(model.specification, posterior)


def compute_central_differences(function, x, step=1e-5):
    """Return the gradient of a scalar `function`, with a `step` relative to each entry of `x`."""
    x = np.asarray(x, float)
    gradient = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        offset = np.zeros(x.shape)
        offset[index] = step * (abs(x[index]) or 1)
        gradient[index] = (function(x + offset) - function(x - offset)) / (2 * offset[index])
    return gradient


def assert_gradient(likelihood, values, rtol=2e-4, only=True, reference=None):
    """Compare with finite differences, on a log scale, for the nonzero values in mask `only`.

    The differences are those of the likelihood `reference`, by default `likelihood` itself.
    """
    reference = likelihood if reference is None else reference
    is_tested = (values != 0) & only

    def compute_total(tested_values):
        perturbed = values.copy()
        perturbed[is_tested] = tested_values
        return reference.evaluate_trials(perturbed).sum()

    point = values[is_tested]
    expected = compute_central_differences(compute_total, point, 1e-4) * point
    cell_totals, gradient = likelihood.evaluate_cells(values)
    assert cell_totals.sum() == pytest.approx(compute_total(point), abs=1e-3)
    actual = gradient[is_tested] * point
    atol = rtol * (1 + np.abs(expected).max())
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def assert_family_gradient(family, values, trial_count=200):
    """Apply `assert_gradient` to trials that `family` simulates at `values`, a dict by name."""
    values = {"t0": 0.25} | values  # Only a nonzero `t0` tests the derivative for the time.
    trials = family.simulate(trial_count, seed=1, **values)
    packed, response_count = family.pack(values)
    cell = np.zeros(trial_count, int)
    observed = Observations(cell, trials["response"].values, trials["rt"].values, response_count)
    assert_gradient(family.get_likelihood_factory(response_count, set(values))(observed), packed)


def assert_simulator_matches_cdf(family, values, trials=200_000):
    """Require each response's empirical CDF within 4.5 binomial SEs of `family.cdf`."""
    simulated = family.simulate(trials, seed=5, **values)
    times = simulated["rt"].quantile([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]).to_numpy()
    for response, rows in simulated.groupby("response"):
        expected = family.cdf(times, response, **values)
        actual = (rows["rt"].to_numpy() <= times[:, None]).sum(axis=1) / trials
        standard_error = np.sqrt(expected * (1 - expected) / trials)
        assert (np.abs(actual - expected) < 4.5 * standard_error + 2e-5).all()


def build_small_ddm_model(data, **parameters):
    """Return a diffusion model with two free parameters, which is fitted in about a second."""
    fixed = {"start": 0.5, "t0": 0.1, "lapse": None}
    return brt.Model(brt.DDM(), data, stimulus="stimulus", parameters=fixed | parameters)
