"""Test whether one transition leaves a small model's posterior invariant.

The posterior is represented without MCMC, by importance sampling from the prior with the real
likelihood. Each weighted draw is moved by the transition alone. If the posterior is invariant, the
weighted mean change of any function of the draw is zero.

A transition must be exact whatever its approximations, so those are distorted at random. That
makes its Jacobians and proposal ratios far from 1, and so makes their omission visible.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

import bayes_rt as brt
from bayes_rt.inference.approximation import laplace
from bayes_rt.inference.approximation.axes import find_profile_axes
from bayes_rt.inference.approximation.build import build_approximation
from bayes_rt.inference.approximation.modes import Modes
from bayes_rt.inference.approximation.pooled_optima import Optimum, PooledOptima
from bayes_rt.inference.approximation.whitening import Gaussian
from bayes_rt.inference.mcmc.chain import Chain, LevelSampler
from bayes_rt.inference.mcmc.level import LevelValues, Window
from bayes_rt.inference.mcmc.transitions.selection import select_transitions
from bayes_rt.kernels import kernel
from bayes_rt.kernels.interfaces import evaluate_unit
from bayes_rt.kernels.mcmc.team import TEAM_FIELD_COUNT
from tests.inference.mcmc.support import build_trial_target

SUBJECT_COUNT = 3
GROUP_DRAW_COUNT = 20_000
CANDIDATE_COUNT = 12  # For each subject and draw of the group.
MOVED_DRAW_COUNT = 3000
REPEAT_COUNT = 6
MAX_Z = 4.5  # A few dozen statistics then give a false alarm in about one seed of 3,000.


def build_trials(rts):
    rng = np.random.default_rng(0)
    tables = [
        pd.DataFrame({"rt": np.array(rts) * factor, "subject": subject, "age": 20.5 + subject**2})
        for subject, factor in enumerate([0.9, 1.0, 1.3])
    ]
    table = pd.concat(tables, ignore_index=True)
    return table.assign(
        response=rng.permutation(np.arange(len(table)) % 2),
        level=np.resize(list("abc"), len(table)),
    )


def build_walk():
    """A multimodal profile, a between-subject effect and a pooled coefficient."""
    parameters = {"rate": "1", "threshold": "age", "rate_scale": None, "start": None}
    parameters |= {"encoding_rate": 40, "lapse": 0.02}
    return brt.Model(brt.PRW(), build_trials([0.5, 0.7]), parameters=parameters, pooled=["t0"])


def build_diffusion():
    """Correlations, a term with two coefficients, and the profile of a sharp `t0`."""
    parameters = {"drift": "level", "start": 0.5, "lapse": 0.05}
    correlated = ["drift:1", "threshold", "t0"]
    trials = build_trials([0.45, 0.6, 0.9])
    return brt.Model(brt.DDM(), trials, parameters=parameters, correlated=correlated)


def build_items():
    parameters = {"drift": "1 + (1 | level)", "start": 0.5, "t0": 0.2, "lapse": 0.05}
    return brt.Model(brt.DDM(), build_trials([0.45, 0.6, 0.9]), parameters=parameters)


MODELS = {"walk": build_walk, "diffusion": build_diffusion, "items": build_items}

CASES = {
    "Nuts": ["walk", "diffusion", "items"],
    "ModeJump": ["walk", "diffusion"],
    "ProfileJump": ["walk", "diffusion"],
    "ProfileWalk": ["walk"],
    "Gibbs": ["walk", "diffusion", "items"],
    "CollapsedStep": ["walk", "diffusion", "items"],
    "CollapsedStep(pooled)": ["walk"],
    "ProfileShift(population)": ["walk"],
    "ProfileShift(posterior)": ["walk"],
    "PooledJump": ["walk"],
    "ItemShift": ["items"],
}
"""The models that exercise each transition."""


@kernel
def evaluate_draws(likelihood, coefficients, crossed):
    result = np.empty(coefficients.shape[:2])
    unused = np.empty(coefficients.shape[2])
    for draw, unit in np.ndindex(result.shape):
        point = coefficients[draw, unit]
        result[draw, unit] = evaluate_unit(likelihood, unit, point, crossed[draw], unused, False)
    return result


@dataclass(frozen=True)
class WeightedPosterior:
    targets: list
    levels: list[LevelValues]
    weights: np.ndarray

    def compute_log_likelihood(self, coefficients, levels):
        crossed = levels[1].coefficients if len(levels) > 1 else np.zeros((len(coefficients), 0, 0))
        handle = self.targets[0].closure.handle
        return evaluate_draws(handle, np.ascontiguousarray(coefficients), crossed)

    def compute_statistics(self, levels):
        """Return functions [draw, statistic] of the draws: each coordinate, and joint ones."""
        log_likelihood = self.compute_log_likelihood(levels[0].coefficients, levels)
        columns = [log_likelihood.sum(axis=1)]
        for target, (coefficients, group) in zip(self.targets, levels, strict=True):
            pooling = target.pooling
            mean, sd, _ = target.hyperparameters.unpack(group)
            deviations = (coefficients - pooling.compute_means(mean))[..., pooling.is_varying]
            z = deviations / pooling.compute_sds(sd)[:, None, pooling.is_varying]
            coordinates = np.column_stack([group, coefficients.mean(axis=1)])
            columns += [coordinates, coordinates**2, np.log(sd), (z**2).sum(axis=1)]
            columns.append(z.sum(axis=1) ** 2)
        return np.column_stack(columns)


@cache
def sample_posterior(model_name):
    """Weight each prior draw of the group by its subjects' mean likelihood over candidates."""
    rng = np.random.default_rng(1)
    target = build_trial_target(MODELS[model_name]())
    pooling = target.pooling
    prior = pooling.draw_prior(GROUP_DRAW_COUNT, rng).map(lambda array: array[0])
    group = target.hyperparameters.pack(prior.group_mean, prior.group_sd, prior.partial_correlation)
    targets = [target]
    levels = [LevelValues(prior.coefficients, group)]
    if pooling.items:
        targets.append(target.for_items(prior.coefficients[0]))
        levels.append(LevelValues(prior.item_effects, prior.item_sd))
    posterior = WeightedPosterior(targets, levels, np.ones(GROUP_DRAW_COUNT))

    candidates = np.array([pooling.draw_subjects(prior, rng) for _ in range(CANDIDATE_COUNT)])
    log_likelihood = np.array([posterior.compute_log_likelihood(row, levels) for row in candidates])
    selected = np.argmax(log_likelihood + rng.gumbel(size=log_likelihood.shape), axis=0)
    levels[0] = LevelValues(np.take_along_axis(candidates, selected[None, ..., None], 0)[0], group)
    weights = np.exp(logsumexp(log_likelihood, axis=0).sum(axis=1))

    # Rejection control (Liu, Chen and Wong 1998) drops most draws of small weight without bias.
    weights *= MOVED_DRAW_COUNT / weights.sum()
    is_retained = rng.random(GROUP_DRAW_COUNT) < weights
    levels = [LevelValues(*(field[is_retained] for field in level)) for level in levels]
    return WeightedPosterior(targets, levels, np.maximum(weights[is_retained], 1))


def distort_approximation(approximation, precision_factor, rng):
    gaussian = approximation.gaussian
    factors = rng.uniform(1, 3, len(gaussian.shift))
    gaussian = Gaussian(
        gaussian.precision * factors[:, None, None], gaussian.shift * factors[:, None]
    )
    profiles = []
    for profile in approximation.profiles:
        expansion = profile.expansion
        # The precision rises steeply near the population's mean, so that bins differ in volume.
        column = profile.axis.coefficient_index
        population = profile.population
        z = (profile.axis.centres - population.mean[:, [column]]) / population.sd[column]
        added_precision = precision_factor * expit(2 * z)[..., None, None] * population.precision
        added_precision *= np.outer(profile.free_mask, profile.free_mask)
        expansion = expansion._replace(
            value=expansion.value + rng.normal(0, 0.5, expansion.value.shape),
            precision=expansion.precision + added_precision,
        )
        profiles.append(replace(profile, expansion=expansion))
    return replace(approximation, gaussian=gaussian, profiles=profiles)


def invent_modes(coefficients, is_varying):
    """Return three overlapping modes of unequal width and weight for every unit."""
    sd = np.where(is_varying, coefficients.std(axis=0), 1)
    location = coefficients.mean(axis=0) + np.reshape([-0.3, 0.1, 0.3], (3, 1, 1)) * sd * is_varying
    scales = np.where(is_varying, np.reshape([0.7, 1.0, 1.3], (3, 1, 1)) * sd, 1)
    log_weight = np.broadcast_to([[2.0], [0.0], [-2.0]], location.shape[:2])
    return Modes(location, np.eye(len(is_varying)) / scales[..., None], log_weight)


def invent_optima(target, approximation, groups):
    """Return three overlapping optima of unequal width and weight."""
    means, _, _ = target.hyperparameters.unpack(groups)
    optima = []
    for offset, scale, log_mass in [(-0.4, 0.7, 4.0), (0.1, 1.0, 0.0), (0.4, 1.3, -4.0)]:
        gaussian = Gaussian(*(field * scale**2 for field in approximation.gaussian))
        estimate = laplace.EmEstimate(
            None, means.mean(axis=0) + offset * means.std(axis=0), None, gaussian
        )
        optima.append(Optimum(estimate, np.cov(means.T) * scale**2, log_mass))
    entries = target.hyperparameters.find_mean_entries(~target.pooling.is_varying)
    return PooledOptima(optima, entries)


def build_sampler(posterior, level_index, transition_name):
    """Return one level's sampler, with only the named transition."""
    rng = np.random.default_rng(2)
    target = posterior.targets[level_index]
    values = posterior.levels[level_index]
    if len(posterior.levels) > 1:
        target = target.condition_on_items(
            posterior.levels[1 - level_index].coefficients.mean(axis=0)
        )
    window = Window(target, LevelValues(*(field[None] for field in values)))
    axes = find_profile_axes(target.problem) if level_index == 0 else []
    # A step of all units at once would rarely be accepted under the stronger distortion.
    precision_factor = 20 if transition_name in ("ProfileJump", "ProfileWalk") else 2
    approximation = build_approximation(target, axes, *window.median)
    approximation = distort_approximation(approximation, precision_factor, rng)
    optima = None
    if not target.pooling.is_varying.all():
        optima = invent_optima(target, approximation, values.group)
    transitions = select_transitions(target, approximation, window.median.group, optima)
    transitions = [transition for transition in transitions if transition.name == transition_name]
    for transition in transitions:
        if transition_name == "ModeJump":
            transition.modes = invent_modes(values.coefficients, target.pooling.is_varying)
        else:
            transition.adapt_proposal(window, approximation)
        if transition_name == "Nuts":  # Most steps are then subdivided.
            transition.step_sizes[:] = transition.max_step_size
            transition.max_step_energy_error = 0.3
        is_mode_jump = transition_name in ("ModeJump", "PooledJump")  # Most are rejected.
        transition.repeat_counts[:] = REPEAT_COUNT * (5 if is_mode_jump else 1)
    return LevelSampler(target, approximation, transitions)


@np.errstate(all="ignore")
def measure_invariance(transition_name, model_name):
    """Return the largest z score of a statistic's mean change, and the fraction of moved draws."""
    posterior = sample_posterior(model_name)
    samplers = [
        build_sampler(posterior, index, transition_name) for index in range(len(posterior.levels))
    ]
    chain = Chain(samplers, np.zeros(TEAM_FIELD_COUNT, np.int64))
    rng = np.random.default_rng(3)
    moved = [LevelValues(*map(np.copy, level)) for level in posterior.levels]
    for draw in range(len(posterior.weights)):
        states = [LevelValues(level.coefficients[draw], level.group[draw]) for level in moved]
        for state, batch in zip(states, chain.run_batch(states, rng, 1), strict=True):
            state.coefficients[:] = batch.coefficients[0]
            state.group[:] = batch.group[0]
    changes = posterior.compute_statistics(moved) - posterior.compute_statistics(posterior.levels)
    is_changed = np.abs(changes) > 1e-9
    terms = (changes * posterior.weights[:, None])[:, is_changed.any(axis=0)]
    z = terms.sum(axis=0) / np.sqrt((terms**2).sum(axis=0))
    return np.abs(z).max(), is_changed.any(axis=1).mean()
