"""Write each command's results to its output directory."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from bayes_rt.api.comparison import compare, differences
from bayes_rt.api.fit import Fit, LooScore
from bayes_rt.api.joint_fit import JointFit
from bayes_rt.api.point_fit import PointFit
from bayes_rt.cli import output_names
from bayes_rt.cli.fit_tables import FIT_TABLES
from bayes_rt.cli.output_directory import OutputDirectory
from bayes_rt.plots.rendering import render_png
from bayes_rt.report.figures import render_figures
from bayes_rt.report.page import write_page
from bayes_rt.studies.model_recovery import ModelRecovery
from bayes_rt.studies.recovery import Calibration, Recovery
from bayes_rt.utils.files import write_atomically, write_csv


def write_table(output: OutputDirectory, name: str, table: pd.DataFrame) -> None:
    """Write `table` as CSV, without its index."""
    output.write(name, partial(write_csv, table, overwrite=True))


def _write_figure(output: OutputDirectory, name: str, png: bytes) -> None:
    output.write(name, partial(write_atomically, content=png, overwrite=True))


def _write_task_results(output: OutputDirectory, prefix: str, fit: Fit) -> None:
    for name, compute_table in FIT_TABLES.items():
        if (table := compute_table(fit)) is not None:
            write_table(output, prefix + name, table)
    for figure in render_figures(fit):
        if figure.png:
            _write_figure(output, f"{prefix}{figure.name}.png", figure.png)


def _write_fit(output: OutputDirectory, prefix: str, fit: Fit | JointFit) -> Path:
    """Write a fit with its tables, figures and report, and return the report's path."""
    # The fit is saved first, so that a later failure cannot lose the draws.
    output.write(prefix + output_names.FIT, fit.save)
    tasks = [fit] if isinstance(fit, Fit) else list(fit.values())
    task_prefixes = output_names.list_prefixes("task", len(tasks))
    for task_prefix, task in zip(task_prefixes, tasks, strict=True):
        _write_task_results(output, prefix + task_prefix, task)
    report_path = output.write(prefix + output_names.REPORT, fit.report)
    # It is saved again with the LOO result of the report, which `compare` then reuses.
    output.write(prefix + output_names.FIT, fit.save)
    return report_path


def write_point_fit(output: OutputDirectory, fit: PointFit) -> None:
    """Write the estimates and the goodness-of-fit statistics."""
    write_table(output, output_names.POINT_ESTIMATES, fit.parameters())
    write_table(output, output_names.POINT_STATISTICS, fit.statistics.reset_index())


def write_comparison(
    output: OutputDirectory,
    fits: Mapping[str, Fit | JointFit],
    ranking: pd.DataFrame,
    score: LooScore = "joint",
) -> Path:
    """Write the LOO ranking, the differences by subject and a report. Return the report's path."""
    task_fits: dict[str, Fit] = {}
    for name, fit in fits.items():
        if isinstance(fit, Fit):
            task_fits[name] = fit
        else:
            task_fits |= {f"{name}: {task_name}": fit[task_name] for task_name in fit}
    write_table(output, output_names.COMPARISON, ranking.reset_index())
    subject_differences = differences(fits, score=score)
    write_table(output, output_names.DIFFERENCES, subject_differences)
    return output.write(
        output_names.REPORT, lambda path: write_page(path, task_fits, ranking, subject_differences)
    )


def write_fits(output: OutputDirectory, fits: Mapping[str, Fit | JointFit]) -> Path:
    """Write each fit, and a comparison if there are several. Return the main report's path."""
    prefixes = output_names.list_prefixes("model", len(fits))
    report_paths = [
        _write_fit(output, prefix, fit) for prefix, fit in zip(prefixes, fits.values(), strict=True)
    ]
    return report_paths[0] if len(fits) == 1 else write_comparison(output, fits, compare(fits))


def write_study(output: OutputDirectory, study: Recovery | Calibration | ModelRecovery) -> None:
    """Write the table of replicates, and each summary table with its figure."""
    write_table(output, output_names.REPLICATES, study.table)
    for name, (table, figure) in study.build_outputs().items():
        write_table(output, f"{name}.csv", table.reset_index())
        _write_figure(output, f"{name}.png", render_png(figure))
