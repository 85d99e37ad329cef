"""Run a backend, with its checkpoint, convergence check and metadata."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from bayes_rt.checks.convergence import is_converged
from bayes_rt.execution.checkpoint import CheckpointStore, open_checkpoint
from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.execution.settings import Settings
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.backends import Backend
from bayes_rt.inference.context import RunContext, open_run_context
from bayes_rt.inference.posterior import Posterior
from bayes_rt.inference.targets.accuracy import sample_with_checks
from bayes_rt.specification.fingerprint import compute_fingerprint, get_versions
from bayes_rt.specification.problem import Problem
from bayes_rt.trials.table import Trials


def sample_draws(
    method: str,
    sample: Callable[[RunContext], Draws],
    problems: Sequence[Problem],
    split_draws: Callable[[Draws], list[Posterior]],
    settings: Settings,
    is_batch_member: bool = False,
) -> Draws:
    """Call `sample` for one task or several. `split_draws` gives each task's posterior.

    For a member of a batch of fits, the caller locks the checkpoint and handles Ctrl-C.
    """
    start_time = time.perf_counter()

    def compute_identity() -> dict[str, object]:
        fingerprint = compute_fingerprint(list(problems))
        return {"method": method, **settings.draw_determining_settings, **fingerprint}

    def are_all_converged(draws: Draws) -> bool:
        return all(map(is_converged, split_draws(draws)))

    # The fingerprint runs the simulator, which may have to compile, so it is computed on demand.
    identity = compute_identity() if settings.checkpoint else {}
    with ExitStack() as stack:
        if is_batch_member:
            checkpoint = CheckpointStore(settings.checkpoint, identity)
        else:
            checkpoint = stack.enter_context(open_checkpoint(settings.checkpoint, identity))
            stack.enter_context(checkpoint.save_on_interrupt(compute_identity))
        context = stack.enter_context(open_run_context(settings, are_all_converged, checkpoint))
        draws = sample_with_checks(sample, context)
    metadata = FitMetadata(
        method=method,
        seed=settings.seed,
        tune=settings.tune,
        seconds=time.perf_counter() - start_time,
        versions=get_versions(),
    )
    # The backend's values take precedence, since it knows what actually ran.
    return replace(draws, metadata=metadata.merge(draws.metadata))


def sample_posterior(
    trials: Trials,
    problem: Problem,
    backend: Backend,
    settings: Settings,
    is_batch_member: bool = False,
) -> Posterior:
    """Validate and fit a model of one task."""
    backend.validate(problem)
    draws = sample_draws(
        backend.method,
        partial(backend.sample, problem),
        [problem],
        lambda draws: [Posterior(trials, problem, draws)],
        settings,
        is_batch_member,
    )
    return Posterior(trials, problem, draws)
