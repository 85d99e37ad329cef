"""What a backend gets besides its problem: settings, randomness, threads and checkpoints."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from bayes_rt.execution.checkpoint import CheckpointStore
from bayes_rt.execution.parallel import parallel_map, use_cores
from bayes_rt.execution.progress import ProgressBar, open_progress_bar
from bayes_rt.execution.settings import Settings
from bayes_rt.hierarchy.draws import Draws


@dataclass(frozen=True)
class RunContext:
    """The resources of one run. Everything parallel within it obeys `settings.cores`."""

    settings: Settings
    rng: np.random.Generator
    progress: ProgressBar
    checkpoint: CheckpointStore
    is_converged: Callable[[Draws], bool]
    """The convergence check, which a backend calls to decide whether to extend the run."""

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        *,
        stage_title: str | None = None,
        use_executor: bool = False,
    ) -> list[Result]:
        """Apply `function` in parallel, on threads or, if allowed, on the user's executor.

        With a `stage_title`, each item is one step of a new stage of the progress bar.
        """
        items = list(items)
        executor = self.settings.executor if use_executor else None
        if stage_title is None:
            return parallel_map(function, items, executor)
        self.progress.start_stage(stage_title, len(items))
        return parallel_map(function, items, executor, self.progress.advance)


@contextmanager
def open_run_context(
    settings: Settings,
    is_converged: Callable[[Draws], bool],
    checkpoint: CheckpointStore | None = None,
) -> Iterator[RunContext]:
    """Start a run's threads and progress bar, and stop them on exit."""
    with (
        use_cores(settings.cores),
        open_progress_bar(settings.progress) as progress,
        np.errstate(all="ignore"),  # Extreme proposals overflow, and are then rejected.
    ):
        yield RunContext(
            settings=settings,
            rng=np.random.default_rng(settings.seed),
            progress=progress,
            checkpoint=checkpoint or CheckpointStore(None, {}),
            is_converged=is_converged,
        )
