"""A Dask executor gives the same results as a local run, also after a kill or an interrupt."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import psutil
import pytest

import bayes_rt as brt
from bayes_rt.cli import results
from bayes_rt.cli.options import EXIT_INTERRUPTED, EXIT_NOT_CONVERGED
from tests.cli.support import disable_figures, run_command, write_input_files
from tests.execution.support import (
    SMC_SETTINGS,
    STUDY_SETTINGS,
    assert_equal_draws,
    build_small_model,
    interrupt_after,
    list_steps,
    wait_until,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Not converged")]

# Generous, since a new process may first have to compile the kernels.
TIMEOUT_SECONDS = 900
SMC_SCRIPT = """
import sys
from tests.execution.support import SMC_SETTINGS, build_small_model

build_small_model(lapse="1").fit(checkpoint=sys.argv[1], **SMC_SETTINGS)
"""


@pytest.fixture(scope="module")
def dask_client():
    """One cluster serves all tests, so that its worker imports the package only once."""
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **settings) as cluster, Client(cluster) as client:
        yield client


def test_killed_fit_resumes_to_the_draws_of_an_uninterrupted_dask_fit(tmp_path, dask_client):
    arguments = [sys.executable, "-c", SMC_SCRIPT, tmp_path]
    with subprocess.Popen(arguments, cwd=Path(__file__).parents[2]) as child:
        try:
            wait_until(
                lambda: child.poll() is not None or len(list_steps(tmp_path)) >= 12, TIMEOUT_SECONDS
            )
            assert child.poll() is None
        finally:
            child.kill()
    modification_times = {path: path.stat().st_mtime_ns for path in list_steps(tmp_path)}
    resumed = build_small_model(lapse="1").fit(checkpoint=tmp_path, **SMC_SETTINGS)
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    assert len(list_steps(tmp_path)) > len(modification_times)
    expected = build_small_model(lapse="1").fit(executor=dask_client.get_executor(), **SMC_SETTINGS)
    assert_equal_draws(resumed, expected)


def test_dask_study_equals_local_study_after_its_worker_is_killed(dask_client, tmp_path):
    (worker_pid,) = dask_client.run(os.getpid).values()

    def kill_worker_after_first_replicate():
        wait_until(lambda: list_steps(tmp_path), TIMEOUT_SECONDS)
        psutil.Process(worker_pid).kill()

    threading.Thread(target=kill_worker_after_first_replicate, daemon=True).start()
    executor = dask_client.get_executor()
    actual = brt.recover(
        build_small_model(), 4, executor=executor, checkpoint=tmp_path, **STUDY_SETTINGS
    )
    assert worker_pid not in dask_client.run(os.getpid).values()
    expected = brt.recover(build_small_model(), 4, **STUDY_SETTINGS)
    pd.testing.assert_frame_equal(actual.table, expected.table)


def test_dask_point_fit_equals_local_point_fit(dask_client):
    expected = build_small_model().fit("ml", seed=1, restarts=1)
    actual = build_small_model().fit("ml", seed=1, restarts=1, executor=dask_client.get_executor())
    pd.testing.assert_frame_equal(actual.parameters(), expected.parameters())


def test_fit_command_resumes_on_dask_after_interrupt_while_writing(
    monkeypatch, tmp_path, dask_client
):
    monkeypatch.chdir(tmp_path)
    write_input_files()
    disable_figures(monkeypatch)
    arguments = (
        "fit trials.csv --model model.toml --model level.toml --out out --cores 1 --chains 2 "
        "--tune 20 --draws 30 --max-draws 30"
    )
    with monkeypatch.context() as patch:
        interrupt_after(patch, results, "write_csv", 2)
        assert run_command(arguments) == EXIT_INTERRUPTED
    expected = brt.load("out/model_1")
    with pytest.raises(brt.InputError, match="differs in seed"):
        run_command(f"{arguments} --seed 0")
    exit_code = run_command(f"{arguments} --scheduler {dask_client.scheduler.address}")
    assert exit_code == EXIT_NOT_CONVERGED
    assert_equal_draws(brt.load("out/model_1"), expected)
    assert set(pd.read_csv("out/comparison.csv")["model"]) == {"model", "level"}
    assert not Path("out/checkpoint").exists()
