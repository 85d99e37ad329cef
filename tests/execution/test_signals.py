"""Real signals, sent only to subprocesses that these tests start."""

import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import bayes_rt as brt
from bayes_rt.execution.checkpoint import open_checkpoint
from tests.execution.support import list_steps, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="POSIX only")]

BUSY_WORKER_SCRIPT = """
import os, sys, time
from pathlib import Path
from bayes_rt.execution.executors import create_process_pool
from bayes_rt.execution.checkpoint import open_checkpoint

def run_forever():
    print(os.getpid(), flush=True)
    while True:
        time.sleep(0.01)

with open_checkpoint(Path(sys.argv[1]), {}):
    pool = create_process_pool(1)
    pool.submit(run_forever).result()
"""
# Its first batch would run for hours, and it asks for the signal once a sweep has finished.
INTERRUPT_SCRIPT = """
import signal, sys
from bayes_rt.execution.progress import ProgressBar
from bayes_rt.inference.mcmc import chain, warmup
from tests.execution.support import build_small_model

signal.signal(signal.SIGINT, signal.default_int_handler)

def request_signal(progress_bar, step_count):
    if step_count:
        print("sampling", flush=True)

ProgressBar.advance = request_signal
chain.MAX_BATCH_SIZE = warmup._TUNING_BATCH_SIZE = 100_000
chain.Transition.initial_repeat_count = 1000.0
build_small_model().fit(
    seed=1, chains=2, cores=3, tune=500_000, progress=False, checkpoint=sys.argv[1]
)
"""


@contextmanager
def start_script(script, argument):
    arguments = [sys.executable, "-c", script, argument]
    checkout = Path(__file__).parents[2]
    with subprocess.Popen(arguments, cwd=checkout, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_killed_run_leaves_no_worker_and_no_lock(tmp_path, signal_name):
    with start_script(BUSY_WORKER_SCRIPT, tmp_path) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        try:
            with pytest.raises(brt.InputError, match="in use"), open_checkpoint(tmp_path, {}):
                pass
            parent.send_signal(getattr(signal, signal_name))
            wait_until(lambda: not is_alive(worker), timeout_seconds=10)
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
    with open_checkpoint(tmp_path, {}):
        pass


def test_sigint_stops_compiled_sweeps_and_stores_no_partial_step(tmp_path):
    with start_script(INTERRUPT_SCRIPT, tmp_path) as process:
        assert process.stdout.readline() == "sampling\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    assert not list_steps(tmp_path)
