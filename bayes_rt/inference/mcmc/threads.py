"""Run chains on threads. Cores beyond the number of chains help them with their units."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait

from bayes_rt.execution.progress import ProgressBar
from bayes_rt.kernels.mcmc.team import IS_CANCELLED, SWEEP_COUNT, help_teams
from bayes_rt.utils.typing import Array

# Between updates of the progress bar.
_POLL_SECONDS = 0.1


def _help_chains(teams: Array, helper_index: int, is_finished: threading.Event) -> None:
    while not is_finished.is_set():
        help_teams(teams, helper_index % len(teams))
        time.sleep(0)  # Yields the core, in case the machine has more threads than cores.


def _raise_first_cause(futures: Sequence[Future]) -> None:
    for future in futures:
        if future.done() and (error := future.exception()):
            raise error


def run_chains[Result](
    jobs: Sequence[Callable[[], Result]], teams: Array, thread_count: int, progress: ProgressBar
) -> list[Result]:
    """Run one job for each of `teams` [chain, field], and count their sweeps in `progress`.

    On an error or Ctrl-C, every chain stops within its current sweep.
    """
    teams[:] = 0
    is_finished = threading.Event()
    shown_count = 0
    # Helpers queue behind the jobs. They busy-wait, so there are none if the jobs divide evenly.
    helper_count = thread_count - 1 if len(jobs) % thread_count else 0
    with ThreadPoolExecutor(thread_count, "bayes-rt-chain") as pool:
        try:
            futures = [pool.submit(job) for job in jobs]
            helpers = [
                pool.submit(_help_chains, teams, index, is_finished)
                for index in range(helper_count)
            ]
            pending = set(futures)
            while pending:
                _, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                _raise_first_cause([*helpers, *futures])
                sweep_count = int(teams[:, SWEEP_COUNT].sum())
                progress.advance(sweep_count - shown_count)
                shown_count = sweep_count
        finally:
            teams[:, IS_CANCELLED] = 1
            is_finished.set()
    return [future.result() for future in futures]
