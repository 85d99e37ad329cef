"""Run many whole fits, one on each core or on the user's executor."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_rt.execution.executors import open_executor
from bayes_rt.execution.parallel import iterate_completed, use_cores
from bayes_rt.execution.progress import open_progress_bar
from bayes_rt.execution.settings import Settings


def iterate_fits[Job, Result](
    run_fit: Callable[[Settings, Job], Result],
    jobs: Sequence[Job],
    settings: Settings,
    title: str,
    completed_count: int = 0,
) -> Generator[tuple[int, Result]]:
    """Yield each job's index and result as it completes. Close the iterator to stop the workers.

    `run_fit` gets `settings` without a progress bar, an executor or a checkpoint.
    `completed_count` is the number of jobs that an earlier run finished.
    """
    with (
        open_executor(settings.executor, min(settings.cores, len(jobs))) as executor,
        open_progress_bar(settings.progress) as progress,
    ):
        progress.start_stage(title, completed_count + len(jobs), completed_count)
        cores = 1 if executor else settings.cores
        fit_settings = replace(
            settings, cores=cores, progress=False, executor=None, checkpoint=None
        )
        function = partial(run_fit, fit_settings)
        results: Iterator[tuple[int, Result]]
        if executor:
            results = iterate_completed(function, jobs, executor)
        else:
            results = enumerate(map(partial(_run_on_cores, function, cores), jobs))
        for index, result in results:
            progress.advance()
            yield index, result


def _run_on_cores[Job, Result](function: Callable[[Job], Result], cores: int, job: Job) -> Result:
    with use_cores(cores), np.errstate(all="ignore"):
        return function(job)
