"""The commands that fit simulated replicates of a design."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bayes_rt
from bayes_rt.cli import output_names
from bayes_rt.cli.options import (
    EXIT_INTERRUPTED,
    EXIT_NOT_CONVERGED,
    MODEL_HELP,
    Column,
    Cores,
    Draws,
    Overwrite,
    Scheduler,
    Seed,
    Simulations,
    Tune,
    connect_scheduler,
    derive_short_names,
    drop_unset,
    run_resumable,
)
from bayes_rt.utils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from bayes_rt.api.fit import Fit
    from bayes_rt.api.joint_fit import JointFit
    from bayes_rt.api.joint_model import JointModel
    from bayes_rt.api.model import Model
    from bayes_rt.cli.output_directory import OutputDirectory

_MODEL_RECOVERY = "recover_models"

Models = Annotated[
    list[str],
    typer.Option(help=f"{MODEL_HELP} Or a saved fit, whose posterior supplies the true values."),
]
DesignFiles = Annotated[
    list[str] | None,
    typer.Argument(help="Data files that define the design. Defaults to the model's simulation."),
]
Truth = Annotated[str | None, typer.Option(help="Another model to simulate from.")]
Replicates = Annotated[int | None, typer.Option(min=1, help="The number of simulated data sets.")]
Subjects = Annotated[int | None, typer.Option(min=1, help="Resize to this number of subjects.")]
Trials = Annotated[
    int | None, typer.Option(min=1, help="Resize to this total number of trials per subject.")
]


def _is_saved_fit(argument: str) -> bool:
    return (Path(argument) / output_names.FIT).is_file() or argument.endswith(".nc")


def _load_source(
    argument: str, data: Sequence[str] | pd.DataFrame | None, columns: Mapping[str, Any]
) -> Model | JointModel | Fit | JointFit:
    """Load a saved fit, or else build a model of `data` and print its description."""
    if _is_saved_fit(argument):
        return bayes_rt.load(argument)
    if data is None:
        raise InputError(
            f"The model {argument} is combined with a saved fit, so it needs that fit's trials. "
            "Pass their file as an argument."
        )
    model = bayes_rt.Model.from_file(argument, data, **columns)
    print(model, end="\n\n", flush=True)
    return model


def _load_sources(
    models: Sequence[str],
    truth: str | None,
    data_files: Sequence[str] | None,
    columns: Mapping[str, Any],
) -> tuple[Any, Model | JointModel | Fit | JointFit | None]:
    """Return a study's first argument (one source, or several by name) and its `truth`."""
    from bayes_rt.specification.simulation import resolve_study_name

    data: Sequence[str] | pd.DataFrame | None = data_files or None
    if data is None and not any(map(_is_saved_fit, [*models, truth or ""])):
        models = [str(resolve_study_name(model)) for model in models]
        data = bayes_rt.simulate(models[0], seed=0)  # Only its design is used.
    sources = [_load_source(model, data, columns) for model in models]
    true_source = _load_source(truth, data, columns) if truth else None
    if len(sources) == 1:
        return sources[0], true_source
    return dict(zip(derive_short_names(models), sources, strict=True)), true_source


def _validate_model_count(study_name: str, model_count: int, truth: str | None) -> None:
    if study_name != _MODEL_RECOVERY and model_count > 1:
        raise InputError(f"{study_name} takes one --model, not {model_count}.")
    if study_name == _MODEL_RECOVERY and (model_count < 2 or truth):
        raise InputError("recover-models takes several --model options, and no --truth.")


def _run_study(
    run_study: Callable[..., Any], output: OutputDirectory, scheduler: str | None, overwrite: bool
) -> bool:
    """Run a study with a checkpoint, write its results, and return whether it passed."""
    from bayes_rt.cli.results import write_study
    from bayes_rt.studies.recovery import Calibration

    with connect_scheduler(scheduler) as executor:
        compute = partial(run_study, executor=executor, checkpoint=output.checkpoint)
        study = run_resumable(output.checkpoint, overwrite, compute)
    print(study)
    if study.was_interrupted:
        print(f"\nFinished replicates are saved in {output.path}. Repeat the command to resume.")
        raise typer.Exit(EXIT_INTERRUPTED)
    write_study(output, study)
    output.mark_complete()
    return study.passed if isinstance(study, Calibration) else True


def build_study_command(study_name: str) -> Callable[..., None]:
    """Build the command for the public function "recover", "calibrate" or "recover_models"."""

    def run_command(
        model: Models,
        out: Annotated[Path, typer.Option(help="The directory for the tables and figures.")],
        data: DesignFiles = None,
        truth: Truth = None,
        replicates: Replicates = None,
        subjects: Subjects = None,
        trials: Trials = None,
        subject: Column = None,
        rt: Column = None,
        response: Column = None,
        stimulus: Column = None,
        method: Annotated[str | None, typer.Option(help="nuts, smc or abc.")] = None,
        seed: Seed = None,
        draws: Draws = None,
        tune: Tune = None,
        simulations: Simulations = None,
        cores: Cores = None,
        scheduler: Scheduler = None,
        overwrite: Overwrite = False,
    ) -> None:
        from bayes_rt.cli.output_directory import open_output_directory
        from bayes_rt.execution.settings import Settings

        _validate_model_count(study_name, len(model), truth)
        settings = drop_unset(draws=draws, tune=tune, simulations=simulations, cores=cores)
        Settings.from_arguments(seed, settings)  # Validates them before any file is read.
        columns = drop_unset(subject=subject, rt=rt, response=response, stimulus=stimulus)
        sizes = drop_unset(replicates=replicates, subjects=subjects, trials=trials)
        inputs = [*model, truth, *(data or [])]
        with open_output_directory(out, "study", overwrite, inputs, can_resume=True) as output:
            output.validate_names(output_names.list_study_names(study_name))
            source, true_source = _load_sources(model, truth, data, columns)
            arguments = drop_unset(truth=true_source, method=method, seed=seed) | sizes | settings
            run_study = partial(getattr(bayes_rt, study_name), source, **arguments)
            has_passed = _run_study(run_study, output, scheduler, overwrite)
        print(f"\nTables and figures: {out}")
        raise typer.Exit(0 if has_passed else EXIT_NOT_CONVERGED)

    return run_command
