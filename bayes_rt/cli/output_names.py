"""The names of the files that each command may write, relative to its `--out` directory.

A command checks all its names for conflicts before it starts any computation.
"""

from pathlib import Path
from typing import Literal

from bayes_rt.cli.fit_tables import FIT_TABLES

type Command = Literal["fit", "compare", "study", "demo"]

CHECKPOINT = "checkpoint"
FIT = "fit.nc"
REPORT = "report.html"
POINT_ESTIMATES = "parameters.csv"
POINT_STATISTICS = "statistics.csv"
COMPARISON = "comparison.csv"
DIFFERENCES = "differences.csv"
REPLICATES = "replicates.csv"
SIMULATED_TRIALS = "simulated_trials.csv"

POINT_FIT_NAMES = (POINT_ESTIMATES, POINT_STATISTICS)
COMPARISON_NAMES = (COMPARISON, DIFFERENCES, REPORT)
DEMO_NAMES = (SIMULATED_TRIALS, f"full/{FIT}", f"reduced/{FIT}", *COMPARISON_NAMES)

# The figures that `report.figures` may render, which depend on the fitted model.
_FIGURES = (
    "quantiles", "quantiles_by_condition", "quantiles_by_subject", "densities", "proportions",
    "agreement", "confusion", "zroc", "thresholds", "subjects", "tradeoffs",
)  # fmt: skip
# The keys of the `views` of each study's result.
_STUDY_VIEWS = {
    "recover": ("recovery_coefficient", "recovery_group", "recovery_subject"),
    "calibrate": ("ranks",),
    "recover_models": ("model_recovery",),
}
_SIGNATURE_BYTES = 20_000  # Covers a CSV header, or a report's head and style sheet.


def list_prefixes(kind: Literal["model", "task"], count: int) -> list[str]:
    """List the subdirectory of each model or task, or only "" if there is just one.

    They are numbered, since the user's name for one may not be a valid file name.
    """
    return [f"{kind}_{number}/" for number in range(1, count + 1)] if count > 1 else [""]


def list_fit_names(model_count: int = 1, task_count: int = 1) -> list[str]:
    """List the names that `fit` may write for several models, or for one with several tasks."""
    if model_count > 1:
        prefixes = list_prefixes("model", model_count)
        names = [prefix + name for prefix in prefixes for name in list_fit_names()]
        return [*names, *COMPARISON_NAMES]
    task_names = [*FIT_TABLES, *(f"{name}.png" for name in _FIGURES)]
    prefixes = list_prefixes("task", task_count)
    return [FIT, REPORT, *(prefix + name for prefix in prefixes for name in task_names)]


def list_study_names(study_name: str) -> list[str]:
    """List the names that the study "recover", "calibrate" or "recover_models" writes."""
    views = _STUDY_VIEWS[study_name]
    return [REPLICATES, *(f"{view}.{suffix}" for view in views for suffix in ("csv", "png"))]


def _read_signature(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_SIGNATURE_BYTES)


def find_legacy_outputs(directory: Path) -> dict[str, Command]:
    """Recognise the results of version 0.1.0, which wrote no manifest, by a file's content."""
    commands: dict[str, Command] = {}
    if b"bayes-rt" in _read_signature(directory / REPORT):
        model_count = len(list(directory.glob(f"model_[0-9]*/{FIT}")))
        task_count = len(list(directory.glob("task_[0-9]*/summary.csv")))
        if model_count > 1 or (directory / FIT).is_file():
            commands |= dict.fromkeys(list_fit_names(model_count, task_count), "fit")
        elif all((directory / name).is_file() for name in DEMO_NAMES):
            commands |= dict.fromkeys(DEMO_NAMES, "demo")
        else:
            commands |= dict.fromkeys(COMPARISON_NAMES, "compare")
    statistics = _read_signature(directory / POINT_STATISTICS)
    if statistics.startswith(b"subject,trials,parameters,df,chi2,"):
        commands |= dict.fromkeys(POINT_FIT_NAMES, "fit")
    header = _read_signature(directory / REPLICATES).partition(b"\n")[0]
    if header.startswith(b"replicate,") and b",r_hat" in header:
        for study_name in _STUDY_VIEWS:
            commands |= dict.fromkeys(list_study_names(study_name), "study")
    return {name: command for name, command in commands.items() if (directory / name).is_file()}
