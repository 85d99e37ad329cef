"""Run the sampler: initialise, warm up, and extend the chains until they have converged."""

from collections.abc import Callable
from dataclasses import replace

from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.approximation.axes import ProfileAxis
from bayes_rt.inference.approximation.laplace import EmEstimate
from bayes_rt.inference.approximation.pooled_optima import PooledOptima
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.mcmc.chain import MAX_BATCH_SIZE
from bayes_rt.inference.mcmc.ensemble import Ensemble
from bayes_rt.inference.mcmc.initialisation import build_ensemble, draw_initial_states
from bayes_rt.inference.mcmc.warmup import Adaptation, adapt_transitions, warm_up
from bayes_rt.inference.targets.base import DISCARD_TOLERANCE_FACTOR, Target

SAMPLER_NAME = "NUTS within Gibbs, with collapsed steps of the group and jumps between modes"

# An extension adds the current length over this, which trades surplus draws against checks.
_EXTENSION_DIVISOR = 3


def sample_until_converged(
    ensemble: Ensemble, should_stop: Callable[[Draws], bool] = lambda _: False
) -> Draws:
    """Extend warmed-up chains until they converge, reach `max_draws`, or `should_stop` is true.

    The draws so far are discarded only if the target is too inaccurate at them.
    """
    context = ensemble.context
    settings = context.settings
    target_draw_count = settings.draws
    while True:
        first_new_draw = ensemble.draw_count
        context.progress.start_stage(
            f"Sampling to {target_draw_count:,} draws a chain",
            target_draw_count * ensemble.chain_count,
            ensemble.draw_count * ensemble.chain_count,
        )
        while (remaining_count := target_draw_count - ensemble.draw_count) > 0:
            ensemble.advance(min(MAX_BATCH_SIZE, remaining_count), is_tuning=False)
        if ensemble.refine_target(DISCARD_TOLERANCE_FACTOR):
            ensemble.clear_traces()
            continue
        draws = ensemble.collect_draws()
        is_at_limit = target_draw_count >= settings.max_draws
        if is_at_limit or context.is_converged(draws) or should_stop(draws):
            return draws
        extension = max(target_draw_count // _EXTENSION_DIVISOR, MAX_BATCH_SIZE)
        target_draw_count = min(target_draw_count + extension, settings.max_draws)
        adaptation = Adaptation(corrects_approximation=True, adapts_repeat_counts=True)
        adapt_transitions(ensemble, adaptation, first_new_draw)


def sample(
    target: Target,
    axes: list[ProfileAxis],
    estimate: EmEstimate,
    context: RunContext,
    pooled_optima: PooledOptima | None = None,
) -> Draws:
    """Sample from chains that start near `estimate`, with a profile along each of `axes`."""
    approximation, states = draw_initial_states(target, axes, estimate, context)
    ensemble = build_ensemble(target, approximation, states, pooled_optima, context)
    warm_up(ensemble)
    draws = sample_until_converged(ensemble)
    return replace(draws, metadata=FitMetadata(sampler=SAMPLER_NAME, warmup_resets=ensemble.resets))
