"""Timers, subprocesses and rows of Markdown results."""

import json
import os
import subprocess
import sys
import time
import timeit
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SHORT_RUN = {"chains": 2, "tune": 20, "draws": 20, "max_draws": 20, "simulations": 500_000}
"""Settings for a fit that runs every stage, but is far too short to converge."""


class ProcessResult(NamedTuple):
    seconds: float
    peak_gigabytes: float
    stdout: bytes


def measure_min_seconds(function, repeat=8):
    return min(timeit.repeat(function, number=1, repeat=repeat))


@contextmanager
def _restrict_cpus(core_count):
    """Restrict this thread, and so the processes that it starts, to `core_count` CPUs."""
    allowed_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed_cpus)[:core_count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed_cpus)


def run_process(*command, cache_directory=None, exit_codes=(0,), core_count=None, python_path=None):
    """Time a new process, on `core_count` CPUs or on all.

    With an empty `cache_directory`, it compiles everything.
    """
    environment = dict(os.environ)
    if python_path:
        environment["PYTHONPATH"] = str(python_path)
    if cache_directory:
        environment["NUMBA_CACHE_DIR"] = f"{cache_directory}/numba"
        environment["PYTENSOR_FLAGS"] = f"base_compiledir={cache_directory}"
    arguments = list(map(str, command))
    start_time = time.perf_counter()
    with _restrict_cpus(core_count):
        child = subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment)
    with child:
        stdout = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start_time
    if (exit_code := os.waitstatus_to_exitcode(status)) not in exit_codes:
        raise RuntimeError(f"{arguments} exited with status {exit_code}.")
    return ProcessResult(seconds, usage.ru_maxrss / 1e6, stdout)


def time_command(*arguments, **keywords):
    """Return the seconds that `bayes-rt` takes with these arguments."""
    return run_process(sys.executable, "-m", "bayes_rt", *arguments, **keywords).seconds


@dataclass(frozen=True)
class PeerEnvironment:
    python: str | None

    def run(self, task, *arguments, cache_directory=None):
        """Return what `peers.py` measured, with the whole process's seconds under "process"."""
        if self.python is None:
            return {}
        script = Path(__file__).with_name("peers.py")
        result = run_process(self.python, script, task, *arguments, cache_directory=cache_directory)
        return json.loads(result.stdout.splitlines()[-1]) | {"process": result.seconds}


def format_cell(cell):
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    decimals = 2 if cell < 1 else 1 if cell < 100 else 0
    return f"{cell:,.{decimals}f}"


def print_row(*cells):
    print("|", " | ".join(map(format_cell, cells)), "|", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_comparison(label, value, peer_value=None, target=None):
    """Print a row of the label, both costs, our advantage as a ratio, and the target."""
    if peer_value is None:
        print_row(label, float(value), None, None, target)
        return
    print_row(label, float(value), float(peer_value), float(peer_value / value), target)
