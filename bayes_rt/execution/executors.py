"""Local worker processes, which exit with their parent."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress

import psutil
from loky import ProcessPoolExecutor
from numba.core.registry import CPUDispatcher

_IDLE_TIMEOUT_SECONDS = 300  # Trades an idle worker's memory against the time to restart it.
_PARENT_POLL_SECONDS = 0.2  # The longest that an orphaned worker keeps running.


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the parent does, since after SIGTERM or SIGKILL it cannot shut its pool down."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def _initialise_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def create_process_pool(worker_count: int) -> ProcessPoolExecutor:
    """Create a loky pool, whose workers do not re-import the user's main script."""
    return ProcessPoolExecutor(
        worker_count,
        job_reducers={CPUDispatcher: lambda kernel: kernel.__name__},  # A copy would recompile.
        timeout=_IDLE_TIMEOUT_SECONDS,
        initializer=_initialise_worker,
        initargs=(os.getpid(),),
    )


@contextmanager
def open_executor(executor: Executor | None, core_count: int) -> Iterator[Executor | None]:
    """Yield `executor` if given, else a temporary process pool, or None for a single core."""
    if executor or core_count < 2:
        yield executor
        return
    pool = create_process_pool(core_count)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)
