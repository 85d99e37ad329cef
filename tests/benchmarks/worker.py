"""Fit one workload in this process and print its costs as JSON: worker.py REQUEST_FILE

`runner.py` starts this script with the checkout to measure on PYTHONPATH. That may be an older
release, so the script uses only the public interface, and imports nothing from `tests`.
"""

import json
import pickle
import re
import runpy
import sys
import time
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import psutil
from numba.core.event import install_timer

import bayes_rt as brt

WORKLOADS_PATH = Path(__file__).parents[1] / "validation" / "workloads.py"
DATA_SOURCES = ((brt.datasets, "load"), (brt.Family, "simulate"))
"""The functions from which the workloads get their trials, as owner and attribute name."""


def build_workload(name):
    return runpy.run_path(str(WORKLOADS_PATH))["WORKLOADS"][name]()


def record_tables(workload):
    """Return the tables that the workload loads or simulates, in order."""
    tables = []

    def wrap_source(function):
        def call_and_record(*arguments, **keywords):
            tables.append(function(*arguments, **keywords))
            return tables[-1].copy()

        return call_and_record

    with _patch_data_sources(wrap_source):
        build_workload(workload)
    return tables


def build_from_tables(workload, tables):
    """Build the model on recorded tables, since a checkout's data sets or simulators may differ."""
    remaining_tables = iter(tables)

    def get_next_table(*_arguments, **_keywords):
        return next(remaining_tables)

    with _patch_data_sources(lambda _function: get_next_table):
        return build_workload(workload)


@contextmanager
def _patch_data_sources(wrap_source):
    with ExitStack() as stack:
        for owner, name in DATA_SOURCES:
            stack.enter_context(mock.patch.object(owner, name, wrap_source(getattr(owner, name))))
        yield


def get_cpu_seconds():
    """Return the user and system time of this process and its descendants, running or not."""
    process = psutil.Process()
    times = [member.cpu_times() for member in (process, *process.children(recursive=True))]
    return sum(t.user + t.system + t.children_user + t.children_system for t in times)


def get_peak_gigabytes():
    """Return this process's peak RSS. `ru_maxrss` would include the parent's, from before exec."""
    kibibytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kibibytes) * 1024 / 1e9


def measure_cpu_seconds(function, *arguments):
    start_seconds = get_cpu_seconds()
    function(*arguments)
    return get_cpu_seconds() - start_seconds


def measure_fit(workload, tables, settings, fit_path, report_path):
    """Return the fields of `runner.FitCosts`."""
    model = build_from_tables(workload, tables)
    compile_durations = []
    cpu_start = get_cpu_seconds()
    wall_start = time.perf_counter()
    with install_timer("numba:compile", compile_durations.append):
        fit = model.fit(progress=False, **settings)
        is_converged = bool(fit.converged)
    cpu_end = get_cpu_seconds()
    costs = {
        "fit_cpu_seconds": cpu_end - cpu_start,
        "fit_wall_seconds": time.perf_counter() - wall_start,
        "process_cpu_seconds": cpu_end,
        "compile_seconds": float(sum(compile_durations)),
        "peak_gigabytes": get_peak_gigabytes(),
        "is_converged": is_converged,
    }
    if report_path:
        costs["loo_cpu_seconds"] = measure_cpu_seconds(fit.loo)
        costs["report_cpu_seconds"] = measure_cpu_seconds(fit.report, report_path)
    if fit_path:
        fit.save(fit_path, overwrite=True)
    return costs


def main():
    request = pickle.loads(Path(sys.argv[1]).read_bytes())
    checkout = request.pop("checkout")
    if Path(brt.__file__).resolve().parents[1] != checkout:
        raise RuntimeError(f"bayes_rt was imported from {brt.__file__}, not from {checkout}.")
    warnings.filterwarnings("ignore", "Not converged")  # The result has `is_converged`.
    print(json.dumps(measure_fit(**request)))


if __name__ == "__main__":
    main()
