"""Multimodal pooled coefficients: the search for optima, whole fits, and the warm-up reset."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.families.parameter import TermPrior
from bayes_rt.hierarchy.pooling import Coefficient, GroupCoefficient, Pooling
from bayes_rt.inference.approximation import laplace
from bayes_rt.inference.approximation.axes import ProfileAxis
from bayes_rt.inference.approximation.pooled_optima import find_pooled_optima
from bayes_rt.inference.mcmc.resets import reset_outlier_chains
from tests.inference.mcmc.support import build_constant_ensemble
from tests.inference.numpy_target import NumpyTarget

SUBJECT_COUNT = 3
GROUP_SD = np.array([0.5])
NOISE_SD = 0.3


class BimodalTarget(NumpyTarget):
    """Coefficient 0 is pooled, with modes of unequal width. Coefficient 1 is normal around it."""

    def __init__(self):
        coefficients = [
            Coefficient("a", frozenset(), "a", -1),
            Coefficient("b", frozenset(), "b", 0),
        ]
        group = [
            GroupCoefficient(name, index, TermPrior(0.2, 1.0, 1.0), name, is_effect=False)
            for index, name in enumerate("ab")
        ]
        super().__init__(Pooling(coefficients, group, {"b": 1.0}, np.ones((SUBJECT_COUNT, 2))))

    @staticmethod
    def compute_pooled_term(value):
        """Return the log likelihood over all subjects, its gradient, and the local precision."""
        sd = np.array([0.15, 0.05])
        z = (value[:, None] - [-1, 1]) / sd
        log_terms = np.log([0.7, 0.3] / sd) - z**2 / 2
        total = np.logaddexp.reduce(log_terms, axis=1)
        weights = np.exp(log_terms - total[:, None])
        return total, -(weights * z / sd).sum(axis=1), weights @ sd**-2

    def value_and_gradient(self, coefficients, active=None):
        total, gradient, _ = self.compute_pooled_term(coefficients[:, 0])
        z = (coefficients[:, 1] - coefficients[:, 0]) / NOISE_SD
        gradients = np.column_stack([gradient / SUBJECT_COUNT + z / NOISE_SD, -z / NOISE_SD])
        return total / SUBJECT_COUNT - z**2 / 2, gradients

    def fisher_information(self, coefficients):
        precision = np.tile(np.array([[1, -1], [-1, 1]]) / NOISE_SD**2, (SUBJECT_COUNT, 1, 1))
        precision[:, 0, 0] += self.compute_pooled_term(coefficients[:, 0])[2] / SUBJECT_COUNT
        return precision


@pytest.fixture(scope="module")
def bimodal():
    target = BimodalTarget()
    edges = np.tile(np.linspace(-2, 2, 9), (SUBJECT_COUNT, 1))
    estimate = laplace.estimate_em(target, np.ones((SUBJECT_COUNT, 2)))
    axis = ProfileAxis(0, edges, True, False, np.ones(8, bool))
    estimate = replace(estimate, group_sd=GROUP_SD)
    return target, find_pooled_optima(target, [axis], estimate, np.random.default_rng(0))


def test_search_finds_both_optima(bimodal):
    _, modes = bimodal
    positions = sorted(optimum.estimate.group_mean[0] for optimum in modes.optima)
    assert positions == pytest.approx([-1, 1], abs=0.1)


def test_reset_does_not_overwrite_a_chain_in_another_mode(bimodal):
    target, modes = bimodal
    means = np.array([modes.optima[index].estimate.group_mean for index in (0, 1, 1, 1)])
    groups = target.hyperparameters.pack(means, np.full((4, 1), 0.05))
    coefficients = target.pooling.compute_means(means)
    ensemble = build_constant_ensemble(target, coefficients, groups)
    reset_outlier_chains(ensemble)
    np.testing.assert_array_equal(ensemble.states[0].coefficients, coefficients)
    assert not ensemble.resets


def simulate_walks(thresholds, seed=0, trial_count=500):
    """Simulate four subjects, with one condition for each of `thresholds`."""
    rng = np.random.default_rng(seed)
    parts = []
    for subject in range(4):
        rate = 6 * rng.lognormal(0, 0.15) * np.array([1.6, 1])
        fixed = {"rate": rate, "t0": rng.uniform(0.2, 0.3), "lapse": 0.01, "encoding_rate": 40}
        for condition, threshold in zip("ab", thresholds, strict=False):
            for labels in (["l", "r"], ["r", "l"]):
                part = brt.PRW().simulate(
                    trial_count, rng.integers(2**31), threshold=threshold, **fixed
                )
                part["response"] = np.array(labels)[part.response]
                parts.append(part.assign(subject=subject, stimulus=labels[0], condition=condition))
    return pd.concat(parts, ignore_index=True).round({"rt": 3})


def build_walk_model(data, **parameters):
    parameters |= {"rate_scale": None, "start": None, "encoding_rate": 40}
    return brt.Model(
        brt.PRW(), data, stimulus="stimulus", parameters=parameters, pooled=["threshold"]
    )


@pytest.mark.slow
def test_pooled_threshold_finds_the_main_mode():
    """The EM optimum is near 4, and the mode at 2 is 7.8 nats higher."""
    fit = build_walk_model(simulate_walks([2]), threshold="1").fit(seed=1, progress=False)
    threshold = fit.summary().query("parameter == 'threshold'").iloc[0]
    assert fit.converged, fit.verdict
    assert threshold.lower < 2.1
    assert threshold.upper > 1.9
    assert json.loads(json.dumps(fit.facts["warmup_resets"])) == fit.facts["warmup_resets"]


@pytest.mark.slow
def test_pooled_threshold_with_an_effect_visits_several_modes():
    """The main mode is near (3, 4.5), with minor ones near (2, 3) and (4, 6)."""
    data = simulate_walks([2, 3], seed=1, trial_count=300)
    fit = build_walk_model(data, threshold="condition").fit(seed=2, progress=False)
    thresholds = fit.summary().query("parameter == 'threshold'")
    assert fit.converged, fit.verdict
    assert (thresholds["lower"] < [2.2, 3.2]).all()
    assert (thresholds["upper"] > [3.8, 5.5]).all()


@pytest.mark.slow
def test_pooled_sharp_t0_converges_near_the_true_value():
    """A few fast trials are either lapses or evidence of an earlier `t0`."""
    fixed = {"threshold": 0.8, "start": 0.5, "lapse": 0.02}
    parts = [
        brt.DDM().simulate(150, seed=subject, drift=2, t0=0.3, **fixed).assign(subject=subject)
        for subject in range(3)
    ]
    data = pd.concat(parts, ignore_index=True)
    data.loc[:2, "rt"] = [0.29, 0.292, 0.294]
    model = brt.Model(brt.DDM(), data, parameters=fixed | {"drift": "1"}, pooled=["t0"])
    fit = model.fit(seed=1, progress=False)
    assert fit.converged, fit.verdict
    assert fit.summary().query("parameter == 't0'")["mean"].item() == pytest.approx(0.3, abs=0.02)
