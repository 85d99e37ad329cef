"""During warm-up, move a subject that is stuck in a negligible mode to another chain's draws."""

from collections.abc import Sequence

import numpy as np

from bayes_rt.inference.mcmc.ensemble import Ensemble
from bayes_rt.inference.targets.base import Target
from bayes_rt.utils.typing import Array

# Thins the draws at which chains are compared, since each costs one likelihood evaluation.
_DRAW_STRIDE = 5
# In nats. A subject this far below its best chain is in a region of negligible mass.
_MAX_LOG_DENSITY_DEFICIT = 20.0


def _compute_mean_log_density(target: Target, trace: Array, groups: Array) -> Array:
    """Return each subject's mean log density over the second half of a trace, given the group.

    `trace` is [draw, subject, coefficient], and `groups` is [draw, group entry].
    """
    log_densities = []
    for index in range(len(trace) - 1, len(trace) // 2 - 1, -_DRAW_STRIDE):
        population = target.hyperparameters.get_population(groups[index])
        coefficients = trace[index]
        log_likelihood = target.log_likelihood(coefficients)
        log_densities.append(log_likelihood + population.log_density(coefficients))
    return np.mean(log_densities, axis=0)


def reset_outlier_chains(ensemble: Ensemble, earlier_traces: Sequence[Array] = ()) -> None:
    """Give a subject that lies far below its best chain that chain's draws.

    Each chain is scored under its own group and items. A subject is reset only if that raises the
    receiving chain's posterior density too, so a chain in a better mode is never overwritten.

    `earlier_traces`, each [chain, draw, subject, coefficient] with as many draws as the chains
    have, are candidates as well. They are scored under the median group and items.
    """
    window = ensemble.build_window(0)
    chain_traces, groups = window.trace
    traces = np.concatenate([chain_traces, *earlier_traces])
    targets = [
        ensemble.condition_target(0, effects) for effects in ensemble.states[-1].coefficients
    ]
    median_groups = np.tile(window.median.group, (traces.shape[1], 1))
    log_densities = list(map(_compute_mean_log_density, targets, chain_traces, groups, strict=True))
    for trace in traces[len(targets) :]:
        log_densities.append(_compute_mean_log_density(window.target, trace, median_groups))
    subject_indices = np.arange(traces.shape[2])
    best_trace = traces[np.argmax(log_densities, axis=0), :, subject_indices].swapaxes(0, 1)
    min_log_density = np.max(log_densities, axis=0) - _MAX_LOG_DENSITY_DEFICIT

    for index, target in enumerate(targets):
        is_reset = log_densities[index] < min_log_density
        if not is_reset.any():
            continue
        # Pooled coefficients belong to the group, so they keep this chain's values.
        candidate = np.where(target.pooling.is_varying, best_trace, traces[index])
        is_reset &= (
            _compute_mean_log_density(target, candidate, groups[index]) > log_densities[index]
        )
        chain_traces[index][:, is_reset] = candidate[:, is_reset]
        ensemble.states[0].coefficients[index] = chain_traces[index, -1]
        ensemble.resets += [
            {"chain": index, "subject_index": subject_index}
            for subject_index in np.flatnonzero(is_reset).tolist()
        ]
