"""Helpers that the tests of the Markov chains share."""

import numpy as np
from arviz_stats.base import array_stats

from bayes_rt.inference.mcmc.chain import LevelSampler
from bayes_rt.inference.mcmc.ensemble import Ensemble
from bayes_rt.inference.mcmc.level import LevelValues
from bayes_rt.inference.targets.trial import TrialTarget


def assert_mean(draws, expected):
    """Assert that the mean of [chain, draw, ...] is `expected`, within Monte Carlo error."""
    standard_error = array_stats.mcse(draws, chain_axis=0, draw_axis=1)
    assert (np.abs(draws.mean(axis=(0, 1)) - expected) < 4.5 * standard_error).all()


def build_trial_target(model):
    return TrialTarget(model.problem, model.problem.exact_density)


def build_constant_ensemble(target, coefficients, groups, draw_count=10):
    """Return chains whose draws all equal `coefficients` [chain, ...] and `groups` [chain, ...]."""
    state = LevelValues(coefficients.copy(), groups)
    ensemble = Ensemble([LevelSampler(target, None, [])], [state], context=None)
    trace = LevelValues(*(field[:, None].repeat(draw_count, axis=1) for field in state))
    ensemble.get_trace = lambda level_index=0: trace
    return ensemble
