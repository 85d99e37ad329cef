"""The commands that read, simulate, fit and compare.

A command's docstring is its `--help` text. Commands import the numerical modules when they run,
so that `bayes-rt --help` starts quickly.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, cast

import typer

from bayes_rt.cli import output_names
from bayes_rt.cli.options import (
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
    from bayes_rt.api.fit import Fit, LooScore, LooUnit
    from bayes_rt.api.joint_fit import JointFit
    from bayes_rt.api.joint_model import JointModel
    from bayes_rt.api.model import Model, PointMethod, SamplingMethod
    from bayes_rt.cli.output_directory import OutputDirectory

_MIN_REPORT_DRAWS = 30  # PSIS cannot fit a Pareto tail to fewer.

Data = Annotated[list[str], typer.Argument(help="Data files with one row per trial, or globs.")]


def _build_model(
    model_file: str, data: Sequence[str], columns: Mapping[str, Any]
) -> Model | JointModel:
    """Build a model and print its description."""
    from bayes_rt.api.model import Model

    model = Model.from_file(model_file, data, **columns)
    print(model, flush=True)
    return model


def _exit_with_report(report_path: Path, fits: Iterable[Fit | JointFit]) -> NoReturn:
    print(f"\nReport: {report_path}")
    raise typer.Exit(0 if all(fit.converged for fit in fits) else EXIT_NOT_CONVERGED)


def run_check(
    data: Data,
    model: Annotated[str, typer.Option(help=MODEL_HELP)],
    subject: Column = None,
    rt: Column = None,
    response: Column = None,
    stimulus: Column = None,
) -> None:
    """Read the data and describe the model, without sampling."""
    columns = drop_unset(subject=subject, rt=rt, response=response, stimulus=stimulus)
    _build_model(model, data, columns)


def _validate_fit_settings(seed: int | None, settings: Mapping[str, Any]) -> None:
    from bayes_rt.execution.settings import Settings

    validated = Settings.from_arguments(seed, settings)
    if (draw_count := validated.chains * validated.max_draws) < _MIN_REPORT_DRAWS:
        raise InputError(
            f"--chains times --max-draws is {draw_count}, but the report's LOO needs at least "
            f"{_MIN_REPORT_DRAWS} draws. Raise either."
        )


def _write_point_estimates(
    output: OutputDirectory, model: Model, method: PointMethod, settings: Mapping[str, Any]
) -> None:
    """Fit by a point estimation method, and write and print the result."""
    from bayes_rt.cli.results import write_point_fit

    output.validate_names(output_names.POINT_FIT_NAMES)
    point_fit = model.fit(method, **settings)
    write_point_fit(output, point_fit)
    output.mark_complete()
    print(f"\n{point_fit}\n\nTables: {output.path}")


def _sample_models(
    models: Mapping[str, Model | JointModel],
    method: SamplingMethod | None,
    settings: Mapping[str, Any],
) -> Mapping[str, Fit | JointFit]:
    from bayes_rt.api.comparison import validate_comparable_models
    from bayes_rt.api.model import Model
    from bayes_rt.studies.batch import fit_all

    if len(models) == 1:
        ((name, model),) = models.items()
        # A joint model raises for any method but "nuts".
        return {name: model.fit(method, **settings)}  # type: ignore[arg-type]
    single_task_models = {name: model for name, model in models.items() if isinstance(model, Model)}
    if len(single_task_models) < len(models):
        raise InputError("Fit each joint model separately, and then use `bayes-rt compare`.")
    validate_comparable_models(single_task_models)
    return fit_all(single_task_models, method, **settings)


def _write_posteriors(
    output: OutputDirectory,
    models: Mapping[str, Model | JointModel],
    method: SamplingMethod | None,
    settings: Mapping[str, Any],
    overwrite: bool,
) -> tuple[Path, Mapping[str, Fit | JointFit]]:
    """Sample the models with a checkpoint, and return the written report's path and the fits."""
    from bayes_rt.api.joint_model import JointModel
    from bayes_rt.cli.results import write_fits
    from bayes_rt.execution.checkpoint import delete_checkpoint

    def sample_and_write() -> tuple[Path, Mapping[str, Fit | JointFit]]:
        fits = _sample_models(models, method, {**settings, "checkpoint": output.checkpoint})
        return write_fits(output, fits), fits

    first_model = next(iter(models.values()))
    task_count = len(first_model.tasks) if isinstance(first_model, JointModel) else 1
    output.validate_names(output_names.list_fit_names(len(models), task_count))
    report_path, fits = run_resumable(output.checkpoint, overwrite, sample_and_write)
    output.mark_complete()
    delete_checkpoint(output.checkpoint)
    return report_path, fits


def run_fit(
    data: Data,
    model: Annotated[list[str], typer.Option(help=f"{MODEL_HELP} Repeat it to compare several.")],
    out: Annotated[
        Path, typer.Option(help="The directory for fit.nc, tables, figures and report.html.")
    ],
    subject: Column = None,
    rt: Column = None,
    response: Column = None,
    stimulus: Column = None,
    method: Annotated[
        str | None,
        typer.Option(help="nuts, smc, abc, ml, qmle or chi2. The default depends on the model."),
    ] = None,
    seed: Seed = None,
    chains: Annotated[int | None, typer.Option(min=1, help="The number of chains.")] = None,
    draws: Draws = None,
    tune: Tune = None,
    max_draws: Annotated[
        int | None,
        typer.Option(min=1, help="The number of draws per chain at which an unconverged run ends."),
    ] = None,
    simulations: Simulations = None,
    cores: Cores = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a model and write its results. If it is interrupted, the same command resumes it."""
    from bayes_rt.api.model import Model
    from bayes_rt.cli.output_directory import open_output_directory
    from bayes_rt.execution.parallel import use_cores
    from bayes_rt.inference.backends import POINT_BACKENDS

    model_files = dict(zip(derive_short_names(model), model, strict=True))
    is_point_fit = method in POINT_BACKENDS and len(model_files) == 1
    columns = drop_unset(subject=subject, rt=rt, response=response, stimulus=stimulus)
    settings = drop_unset(
        chains=chains,
        draws=draws,
        tune=tune,
        max_draws=max_draws,
        simulations=simulations,
        cores=cores,
    )
    _validate_fit_settings(seed, settings)  # Before any file is read.
    inputs = [*data, *model]
    with (
        open_output_directory(out, "fit", overwrite, inputs, can_resume=not is_point_fit) as output,
        connect_scheduler(scheduler) as executor,
        use_cores(cores),
    ):
        models = {name: _build_model(file, data, columns) for name, file in model_files.items()}
        settings |= drop_unset(seed=seed, executor=executor)
        first_model = next(iter(models.values()))
        if is_point_fit and isinstance(first_model, Model):
            _write_point_estimates(output, first_model, cast("PointMethod", method), settings)
            return
        sampling_method = cast("SamplingMethod | None", method)  # `fit` validates it.
        report_path, fits = _write_posteriors(output, models, sampling_method, settings, overwrite)
    for name, fit in fits.items():
        print(f"\n{name}: {fit}" if len(fits) > 1 else f"\n{fit}")
    _exit_with_report(report_path, fits.values())


def run_simulate(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    subjects: Annotated[int | None, typer.Option(min=1, help="The number of subjects.")] = None,
    trials: Annotated[
        int | None, typer.Option(min=1, help="The number of trials per subject and cell.")
    ] = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate trials from a model file's parameter values."""
    from bayes_rt.specification.simulation import simulate
    from bayes_rt.utils import files

    if out.suffix.lower() not in (".csv", ".txt", ""):
        raise InputError(f"simulate writes CSV, so name the file {out.with_suffix('.csv')}.")
    if out.is_dir():
        raise InputError(
            f"--out {out} is a directory. Name a CSV file, such as {out / 'trials.csv'}."
        )
    if out.exists() and Path(model).is_file() and out.samefile(model):
        raise InputError(f"{out} is an input of this command. Choose another --out.")
    files.validate_new_path(out, overwrite)
    files.validate_writable_directory(out.parent)
    table = simulate(model, subjects=subjects, trials=trials, seed=seed)
    files.write_csv(table, out, overwrite)
    print(f"Wrote {len(table):,} simulated trials to {out}")


def _repair_loo(fits: Iterable[Fit], by: LooUnit, executor: Executor | None) -> list[str]:
    """Repair each fit's LOO in place, and return the warnings about unconverged refits."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", ".*refits did not converge")
        for fit in fits:
            fit.repair_loo(by, executor=executor)
    return [str(warning.message) for warning in caught if "refits" in str(warning.message)]


def run_compare(
    fits: Annotated[
        list[Path], typer.Argument(help="Output directories of `fit`, or saved fit files.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The directory for the tables and a report.")
    ] = None,
    by: Annotated[str, typer.Option(help="The unit to leave out: trial or subject.")] = "trial",
    score: Annotated[
        str, typer.Option(help="joint scores responses and RTs, and response ignores RTs.")
    ] = "joint",
    repair: Annotated[
        bool, typer.Option("--repair", help="Refit without each unit that has a high Pareto k.")
    ] = False,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Rank fits of the same trials by LOO cross-validation."""
    from bayes_rt.api.comparison import compare
    from bayes_rt.api.fit import Fit
    from bayes_rt.api.loading import load
    from bayes_rt.cli.output_directory import open_output_directory
    from bayes_rt.cli.results import write_comparison

    unit = cast("LooUnit", by)  # `repair_loo` and `compare` validate both.
    loo_score = cast("LooScore", score)
    with ExitStack() as stack:
        if out:
            output = stack.enter_context(open_output_directory(out, "compare", overwrite, fits))
            output.validate_names(output_names.COMPARISON_NAMES)
        fit_by_name = dict(zip(derive_short_names(fits), map(load, fits), strict=True))
        single_task_fits = [fit for fit in fit_by_name.values() if isinstance(fit, Fit)]
        if repair and (score != "joint" or len(single_task_fits) < len(fit_by_name)):
            raise InputError("--repair requires --score joint, and fits of a single task.")
        with connect_scheduler(scheduler) as executor:
            refit_warnings = _repair_loo(single_task_fits, unit, executor) if repair else []
        ranking = compare(fit_by_name, unit, loo_score)
        print(ranking.round(2).to_string())
        if out:
            report_path = write_comparison(output, fit_by_name, ranking, loo_score)
            output.mark_complete()
            print(f"\nReport: {report_path}")
    if refit_warnings:
        print(*refit_warnings, sep="\n")
        raise typer.Exit(EXIT_NOT_CONVERGED)


def run_demo(
    out: Annotated[
        Path | None,
        typer.Option(help="The output directory. Defaults to a new one named bayes-rt-demo."),
    ] = None,
    seed: Seed = 1,
    overwrite: Overwrite = False,
) -> None:
    """Fit and compare two models of a small simulated study."""
    from bayes_rt.cli import demo

    report_path, fits = demo.fit_demo_models(out, seed, overwrite)
    _exit_with_report(report_path, fits)
