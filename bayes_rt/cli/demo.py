"""The demonstration: a small study simulated from Experiment 1 of Blurton et al. (2020)."""

from itertools import count
from pathlib import Path

from bayes_rt.api.comparison import compare
from bayes_rt.api.fit import Fit
from bayes_rt.api.joint_fit import JointFit
from bayes_rt.api.model import Model
from bayes_rt.cli import output_names
from bayes_rt.cli.output_directory import OutputDirectory, open_output_directory
from bayes_rt.cli.results import write_comparison, write_table
from bayes_rt.specification.simulation import simulate

_DEFAULT_DIRECTORY = "bayes-rt-demo"
_MODEL_FILES = {"full": "blurton_2020_exp1", "reduced": "blurton_2020_exp1_reduced"}
_SUBJECT_COUNT = 4  # Enough for a hierarchical model. The run time grows with it.
_TRIALS_PER_CELL = 300  # With fewer trials the threshold is weakly identified, and mixes slowly.


def _find_default_directory(overwrite: bool) -> Path:
    """Return the default directory, with a numeric suffix if it exists and must be preserved."""
    suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
    paths = (Path(f"{_DEFAULT_DIRECTORY}{suffix}") for suffix in suffixes)
    return next(path for path in paths if overwrite or not path.exists())


def _fit_and_write(output: OutputDirectory, seed: int | None) -> tuple[Path, list[Fit | JointFit]]:
    data = simulate(
        _MODEL_FILES["full"], subjects=_SUBJECT_COUNT, trials=_TRIALS_PER_CELL, seed=seed
    )
    write_table(output, output_names.SIMULATED_TRIALS, data)
    print(
        f"Simulated {len(data):,} trials from {_SUBJECT_COUNT} subjects. The first run also "
        "compiles the kernels."
    )
    fits = {}
    for name, model_file in _MODEL_FILES.items():
        fits[name] = Model.from_file(model_file, data).fit(seed=seed)
        output.write(f"{name}/{output_names.FIT}", fits[name].save)
        print(f"The {name} Poisson random walk: {fits[name].verdict}", flush=True)
    ranking = compare(fits)
    print(f"\n{ranking.round(2).to_string()}")
    return write_comparison(output, fits, ranking), list(fits.values())


def fit_demo_models(
    directory: Path | None, seed: int | None, overwrite: bool
) -> tuple[Path, list[Fit | JointFit]]:
    """Simulate trials, fit and compare two models, and return the report's path and the fits."""
    directory = directory or _find_default_directory(overwrite)
    with open_output_directory(directory, "demo", overwrite) as output:
        output.validate_names(output_names.DEMO_NAMES)
        report_path, fits = _fit_and_write(output, seed)
        output.mark_complete()
    return report_path, fits
