"""All chains of a run: their states, their shared transitions, and their draws."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.approximation.build import Approximation
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.criteria import DATA_LOG_LIKELIHOOD
from bayes_rt.inference.mcmc.chain import Chain, LevelBatch, LevelSampler
from bayes_rt.inference.mcmc.level import LevelValues, Window
from bayes_rt.inference.mcmc.threads import run_chains
from bayes_rt.inference.targets.base import WARMUP_TOLERANCE_FACTOR, CrossedTarget, Target
from bayes_rt.kernels.mcmc import sweep
from bayes_rt.kernels.mcmc.team import TEAM_FIELD_COUNT
from bayes_rt.utils.typing import Array

# With fewer units for each of a chain's threads, they would mostly wait for each other.
_MIN_UNITS_PER_THREAD = 2


class Ensemble:
    """Chains on the subjects (level 0), and on any items (level 1).

    Attributes
    ----------
    samplers : list of LevelSampler
    states : list of LevelValues
        Each level's current values in all chains.
    resets : list of dict
        A record for each subject that warm-up reset to another chain's draws.
    evaluation_count : int
        The evaluations of one unit's likelihood in all sweeps so far.
    """

    def __init__(
        self, samplers: list[LevelSampler], states: list[LevelValues], context: RunContext
    ) -> None:
        self.samplers = samplers
        self.states = states
        self.context = context
        self.resets: list[dict[str, int]] = []
        self.evaluation_count = 0
        self.chain_count = len(states[0].group)
        self._teams = np.zeros((self.chain_count, TEAM_FIELD_COUNT), np.int64)
        self._chains: list[Chain] = []
        self.clear_traces()

    @property
    def target(self) -> Target:
        """The subjects' likelihood, not conditioned on any items."""
        return self.samplers[0].target

    def set_target(self, target: Target) -> None:
        """Replace the likelihood of all levels."""
        self.samplers[0] = self.samplers[0]._replace(target=target)
        if len(self.samplers) > 1:
            assert isinstance(target, CrossedTarget)
            item_target = target.for_items(self.states[0].coefficients[0])
            self.samplers[1] = self.samplers[1]._replace(target=item_target)
        self._chains = []

    def set_approximation(self, level_index: int, approximation: Approximation) -> None:
        """Replace a level's approximation. Its transitions are then bound again."""
        self.samplers[level_index] = self.samplers[level_index]._replace(
            approximation=approximation
        )
        self._chains = []

    def refine_target(self, tolerance_factor: float = WARMUP_TOLERANCE_FACTOR) -> bool:
        """Switch to a more accurate target if the draws need it, and return whether they did."""
        refined_target = self.target.refine(self.collect_draws(), tolerance_factor)
        is_refined = refined_target is not self.target
        if is_refined:
            self.set_target(refined_target)
        return is_refined

    def clear_traces(self) -> None:
        """Discard all draws."""
        self.draw_count = 0
        # For each level, the coefficients, group and statistics as lists of [chain, draw, ...].
        self._traces: list[list[list[Array]]] = [[[], [], []] for _ in self.samplers]

    def _get_trace_fields(self, level_index: int) -> list[Array]:
        """Concatenate a level's batches, and keep only the result."""
        for batches in self._traces[level_index]:
            if len(batches) > 1:
                batches[:] = [np.concatenate(batches, axis=1)]
        return [batches[0] for batches in self._traces[level_index]]

    def get_trace(self, level_index: int = 0) -> LevelValues:
        """Return a level's draws. Changes of the arrays change the ensemble's."""
        coefficients, group, _ = self._get_trace_fields(level_index)
        return LevelValues(coefficients, group)

    def condition_target(self, level_index: int, crossed_coefficients: Array) -> Target:
        """Return a level's likelihood given coefficients of the other, if there is one."""
        target = self.samplers[level_index].target
        if len(self.samplers) == 1:
            return target
        assert isinstance(target, CrossedTarget)
        return target.condition_on_items(crossed_coefficients)

    def build_window(self, level_index: int) -> Window:
        """Return a level's draws, with its likelihood given the median of the other level."""
        window = Window(self.samplers[level_index].target, self.get_trace(level_index))
        if len(self.samplers) == 1:
            return window
        crossed_window = Window(self.target, self.get_trace(1 - level_index))
        target = self.condition_target(level_index, crossed_window.median.coefficients)
        return replace(window, target=target)

    def _run_batch(
        self, rngs: list[np.random.Generator], sweep_count: int
    ) -> list[list[LevelBatch]]:
        if not self._chains:
            self._chains = [Chain(self.samplers, team) for team in self._teams]
        jobs = []
        for index, chain in enumerate(self._chains):
            states = [
                LevelValues(state.coefficients[index], state.group[index]) for state in self.states
            ]
            jobs.append(partial(chain.run_batch, states, rngs[index], sweep_count))
        unit_count = max(sampler.target.pooling.subject_count for sampler in self.samplers)
        max_thread_count = self.chain_count * max(unit_count // _MIN_UNITS_PER_THREAD, 1)
        thread_count = min(self.context.settings.cores, max_thread_count)
        return run_chains(jobs, self._teams, thread_count, self.context.progress)

    def advance(self, sweep_count: int, *, is_tuning: bool) -> None:
        """Append up to `MAX_BATCH_SIZE` draws to every chain, as one checkpointed step.

        Step sizes adapt afterwards if `is_tuning`, and shrink wherever a unit diverged.
        """
        rngs = self.context.rng.spawn(self.chain_count)
        results = self.context.checkpoint.run_step(partial(self._run_batch, rngs, sweep_count))
        self.draw_count += sweep_count
        for level_index, batches in enumerate(zip(*results, strict=True)):
            coefficients = np.array([batch.coefficients for batch in batches])
            group = np.array([batch.group for batch in batches])
            draw_statistics = np.array([batch.draw_statistics for batch in batches])
            fields = (coefficients, group, draw_statistics)
            for trace, field in zip(self._traces[level_index], fields, strict=True):
                trace.append(field)
            self.states[level_index] = LevelValues(coefficients[:, -1].copy(), group[:, -1].copy())
            self.evaluation_count += sum(batch.evaluation_count for batch in batches)

            divergence_counts = np.sum([batch.divergence_counts for batch in batches], axis=0)
            for index, transition in enumerate(self.samplers[level_index].transitions):
                transition.adapt_to_divergences(divergence_counts)
                if is_tuning:
                    statistics = [batch.transition_statistics[index] for batch in batches]
                    transition.adapt_step_sizes(np.sum(statistics, axis=0))

    def collect_draws(self) -> Draws:
        """Convert the traces to `Draws`."""
        fields = [self._get_trace_fields(index) for index in range(len(self.samplers))]
        statistics = np.array([level_statistics for _, _, level_statistics in fields])
        stats = {
            "diverging": statistics[..., sweep.HAS_DIVERGED].any(axis=0),
            "n_steps": statistics[0, ..., sweep.MEAN_LEAPFROG_COUNT].copy(),
            # The level that moved last has the current sum, which is over the same trials.
            DATA_LOG_LIKELIHOOD: statistics[-1, ..., sweep.LOG_LIKELIHOOD].copy(),
        }
        draws = self.target.hyperparameters.build_draws(*self.get_trace(), stats)
        if len(self.samplers) == 1:
            return draws
        item_effects, item_group = self.get_trace(1)
        _, item_sd, _ = self.samplers[1].target.hyperparameters.unpack(item_group)
        return replace(draws, item_effects=item_effects, item_sd=item_sd)
