"""The cost of default fits by workload, core count and subject count, and of their reports."""

import os

import numpy as np

import bayes_rt as brt
from tests.benchmarks.draws import compute_diagnostics, print_agreement, stack_sampled_draws
from tests.benchmarks.runner import CHECKOUT, TIMING_NOTE, measure_fit
from tests.benchmarks.timing import print_header, print_row

DEFAULT_WORKLOADS = (
    "forstmann_prw",
    "speed_acc",
    "ld5",
    "slow_task",
    "forstmann_full_ddm",
    "continuous_predictor",
    "items",
    "stroop",
    "yeon",
    "morey",
)
SMALL_WORKLOADS = ("forstmann_ddm", "forstmann_prw")
_COST_COLUMNS = (
    "`fit`, CPU s",
    "Compilation in `fit`, s",
    "Peak GB",
    "Draws a chain",
    "Minimum bulk ESS",
    "Converged",
)


def _get_checkouts(options):
    return {"current": CHECKOUT} | ({"baseline": options.baseline} if options.baseline else {})


def _get_fit_path(options, workload, label):
    return options.out / f"{workload}_{label}.nc"


def _load_draws(fit_path):
    return stack_sampled_draws(brt.load(fit_path))


def _measure_workloads(workloads, options):
    """Print each fit's costs and its agreement with the baseline. Return this checkout's costs."""
    print_header("Workload", "Checkout", *_COST_COLUMNS, "CPU time over current")
    current_costs = {}
    for workload in workloads:
        for label, checkout in _get_checkouts(options).items():
            fit_path = _get_fit_path(options, workload, label)
            costs = measure_fit(workload, options, fit_path, checkout)
            current = current_costs.setdefault(workload, costs)
            diagnostics = compute_diagnostics(_load_draws(fit_path))
            print_row(
                f"`{workload}`",
                label,
                costs.fit_cpu_seconds,
                costs.compile_seconds,
                f"{costs.peak_gigabytes:.2f}",
                diagnostics.draw_count,
                diagnostics.min_ess,
                "yes" if costs.is_converged else "**no**",
                None if costs is current else costs.fit_cpu_seconds / current.fit_cpu_seconds,
            )
    print(f"\n{TIMING_NOTE} Each fit has one core.")
    if options.baseline:
        path_pairs = {
            f"`{name}`": [_get_fit_path(options, name, label) for label in _get_checkouts(options)]
            for name in workloads
        }
        print_agreement(path_pairs)
    return current_costs


def time_workloads(options):
    _measure_workloads(options.workloads or DEFAULT_WORKLOADS, options)


def time_subject_scaling(options):
    small, large = _measure_workloads(("subjects_100", "subjects_1000"), options).values()
    time_ratio = large.fit_cpu_seconds / small.fit_cpu_seconds
    memory_ratio = large.peak_gigabytes / small.peak_gigabytes
    print(
        f"\nTen times the subjects take {time_ratio:.1f} times the CPU time (target: at most 12) "
        f"and {memory_ratio:.1f} times the memory."
    )


def time_core_scaling(options):
    if (core_count := len(os.sched_getaffinity(0))) < 2:
        print(f"Skipped `cores`: it needs 2 CPUs, and this process may use {core_count}.")
        return
    columns = ("One core, wall s", "Two cores, wall s", "Speed-up", "Two cores, CPU s")
    print_header("One chain of", *columns, "Identical draws")
    for workload in options.workloads or SMALL_WORKLOADS:
        serial_path = _get_fit_path(options, workload, "one_core")
        parallel_path = _get_fit_path(options, workload, "two_cores")
        serial = measure_fit(workload, options, serial_path, chains=1, cores=1)
        parallel = measure_fit(workload, options, parallel_path, chains=1, cores=2)
        is_identical = np.array_equal(_load_draws(serial_path), _load_draws(parallel_path))
        print_row(
            f"`{workload}`",
            serial.fit_wall_seconds,
            parallel.fit_wall_seconds,
            f"{serial.fit_wall_seconds / parallel.fit_wall_seconds:.2f}",
            parallel.fit_cpu_seconds,
            "yes" if is_identical else "**no**",
        )
    print(f"\n{TIMING_NOTE}\nThe target is a speed-up of 1.7. Wall times need an idle machine.")


def time_reports(options):
    print_header("Workload", "Checkout", "`fit`, CPU s", "LOO, CPU s", "Report, CPU s", "Both")
    for workload in options.workloads or SMALL_WORKLOADS:
        for label, checkout in _get_checkouts(options).items():
            costs = measure_fit(workload, options, checkout=checkout, has_report=True)
            seconds = (costs.loo_cpu_seconds, costs.report_cpu_seconds)
            print_row(f"`{workload}`", label, costs.fit_cpu_seconds, *seconds, sum(seconds))
    print(f"\n{TIMING_NOTE}\nLOO and then the report follow in the same process, on one core.")
