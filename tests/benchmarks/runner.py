"""Measure the fit of a named workload in a fresh process, by this checkout or by another."""

import json
import pickle
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks import worker
from tests.benchmarks.timing import SHORT_RUN, run_process

CHECKOUT = Path(__file__).resolve().parents[2]
TIMING_NOTE = (
    "Each bayes-rt fit runs in a fresh process, after a short fit in another process has filled\n"
    "the disk caches of Numba and PyTensor. `fit` is `Model.fit` and the convergence verdict. It\n"
    "includes warm-up, deferred imports, loading cached kernels, and whatever is still compiled.\n"
    "CPU time is user plus system time, of all threads and child processes."
)

_record_tables = cache(worker.record_tables)


class FitCosts(NamedTuple):
    fit_cpu_seconds: float
    fit_wall_seconds: float
    process_cpu_seconds: float
    """From the interpreter's start to the end of the fit."""
    compile_seconds: float
    """The wall time within the fit that Numba spent on functions that were not in its cache."""
    peak_gigabytes: float
    """The peak RSS of the main process, up to the end of the fit."""
    is_converged: bool
    loo_cpu_seconds: float | None = None
    report_cpu_seconds: float | None = None


def _run_worker(checkout, workload, settings, fit_path, has_report):
    with tempfile.TemporaryDirectory() as directory:
        request = {
            "checkout": checkout,
            "workload": workload,
            "tables": _record_tables(workload),
            "settings": settings,
            "fit_path": fit_path,
            "report_path": Path(directory, "report.html") if has_report else None,
        }
        request_path = Path(directory, "request.pickle")
        request_path.write_bytes(pickle.dumps(request))
        # -P keeps the script's directory off sys.path.
        command = (sys.executable, "-P", worker.__file__, request_path)
        result = run_process(*command, core_count=settings["cores"], python_path=checkout)
    return FitCosts(**json.loads(result.stdout.splitlines()[-1]))


@cache
def _fill_caches(checkout, workload, has_report, **settings):
    """Run a short fit with the measured fit's `settings`, which may select other kernels."""
    _run_worker(checkout, workload, SHORT_RUN | settings, None, has_report)


def measure_fit(workload, options, fit_path=None, checkout=CHECKOUT, has_report=False, **settings):
    """Fit `workload` with warm caches, and return its `FitCosts`.

    Parameters
    ----------
    workload : str
        A key of `WORKLOADS`. Its trials always come from this checkout.
    options : argparse.Namespace
        The command line's `seed` and `short`.
    fit_path : Path, optional
        Where to save the fit.
    checkout : Path
        The resolved directory that contains the `bayes_rt` to measure.
    has_report : bool
        Whether to time LOO and the report, after the fit.
    **settings
        For `Model.fit`. The process is restricted to `cores` CPUs, by default one.
    """
    settings = {"seed": options.seed, "cores": 1} | settings
    _fill_caches(checkout, workload, has_report, **settings)
    if options.short:
        settings = SHORT_RUN | settings
    return _run_worker(checkout, workload, settings, fit_path, has_report)
