"""Warm-up in stages. After each stage, the transitions adapt to all chains' draws."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_rt.inference.approximation.build import build_approximation, correct_approximation
from bayes_rt.inference.mcmc.ensemble import Ensemble
from bayes_rt.inference.mcmc.level import LevelValues
from bayes_rt.inference.mcmc.resets import reset_outlier_chains

# Sweeps between updates of the step sizes. With fewer, each update is noisier.
_TUNING_BATCH_SIZE = 8
# The draws at which an approximation is corrected. Each costs one gradient of every unit.
_MAX_CORRECTION_DRAW_COUNT = 200


@dataclass(frozen=True)
class Adaptation:
    """What adapts to the draws so far. The transitions' proposals always do."""

    rebuilds_approximation: bool = False
    corrects_approximation: bool = False
    adapts_repeat_counts: bool = False


# Each stage's fraction of `settings.tune`, and the adaptation that follows it. The last stage keeps
# the approximation, so that the final step sizes suit it.
_STAGES = (
    (0.2, Adaptation(rebuilds_approximation=True)),
    (0.25, Adaptation(corrects_approximation=True)),
    (0.3, Adaptation(corrects_approximation=True)),
    (0.25, Adaptation(adapts_repeat_counts=True)),
)
LATE_STAGE_INDEX = 2
"""The `first_stage` for chains that have already found the posterior."""


def adapt_transitions(ensemble: Ensemble, adaptation: Adaptation, first_new_draw: int = 0) -> None:
    """Adapt each level's approximation and transitions to the ensemble's draws.

    The repeat counts adapt only to the draws from `first_new_draw` on, which they produced.
    """
    for level_index, (_, approximation, transitions) in enumerate(ensemble.samplers):
        window = ensemble.build_window(level_index)
        new_trace = LevelValues(*(field[:, first_new_draw:] for field in window.trace))
        new_window = replace(window, trace=new_trace)
        target = window.target
        if adaptation.rebuilds_approximation:
            mean_variance, _, _ = target.hyperparameters.unpack(np.diag(window.group_covariance))
            axes = [profile.axis for profile in approximation.profiles]
            approximation = build_approximation(target, axes, *window.median, mean_variance)
        if adaptation.corrects_approximation:
            draws = window.thin_coefficients(_MAX_CORRECTION_DRAW_COUNT)
            approximation = correct_approximation(approximation, target, draws, window.population)
        for transition in transitions:
            transition.restart_adaptation()
            transition.adapt_proposal(window, approximation)
            if adaptation.adapts_repeat_counts:
                transition.adapt_repeat_counts(new_window)
            transition.limit_repeat_counts()
        ensemble.set_approximation(level_index, approximation)


def run_tuning_sweeps(ensemble: Ensemble, sweep_count: int) -> None:
    """Advance the chains while their step sizes adapt, and then check the target's accuracy."""
    for start in range(0, sweep_count, _TUNING_BATCH_SIZE):
        ensemble.advance(min(_TUNING_BATCH_SIZE, sweep_count - start), is_tuning=True)
    ensemble.refine_target()


def warm_up(ensemble: Ensemble, first_stage: int = 0) -> None:
    """Tune the chains, from the stage with index `first_stage`, and discard those draws."""
    context = ensemble.context
    fractions = [fraction for fraction, _ in _STAGES]
    # Rounding the ends of the stages preserves the total.
    stage_ends = np.round(np.cumsum([0, *fractions]) * context.settings.tune).astype(int)
    sweep_counts = np.diff(stage_ends)[first_stage:].tolist()
    context.progress.start_stage("Warming up", sum(sweep_counts) * ensemble.chain_count)
    for sweep_count, (_, adaptation) in zip(sweep_counts, _STAGES[first_stage:], strict=True):
        run_tuning_sweeps(ensemble, sweep_count)
        # The search for modes comes first, so that jumps can return to an abandoned one.
        adapt_transitions(ensemble, adaptation)
        reset_outlier_chains(ensemble)
        ensemble.clear_traces()
