"""Options, exit codes and helpers that several commands share."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_rt.utils.errors import InputError

EXIT_BAD_INPUT = 2
EXIT_NOT_CONVERGED = 3
EXIT_INTERRUPTED = 130  # The shell's convention: 128 + SIGINT.

_SCHEDULER_TIMEOUT_SECONDS = 10  # Trades tolerance of a slow network against a prompt error.

MODEL_HELP = "A TOML model file, the name of a shipped model, or a family such as prw."
Column = Annotated[str | None, typer.Option(help="The name of this column in the data.")]
Seed = Annotated[int | None, typer.Option(min=0, help="The random seed.")]
Draws = Annotated[int | None, typer.Option(min=1, help="The initial number of draws per chain.")]
Tune = Annotated[int | None, typer.Option(min=1, help="The number of warm-up iterations.")]
Simulations = Annotated[
    int | None, typer.Option(min=1, help="The simulation budget of a simulation-based method.")
]
Cores = Annotated[
    int | None, typer.Option(min=1, help="The number of CPU cores. Defaults to all available.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace results that bayes-rt wrote earlier.")
]
Scheduler = Annotated[
    str | None, typer.Option(help="The address of a Dask scheduler, as in tcp://host:8786.")
]


def drop_unset(**options: Any) -> dict[str, Any]:
    """Return the options that are not None, so that the others keep the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def derive_short_names(paths: Sequence[str | Path]) -> list[str]:
    """Return each model's file name without ".toml", or the full paths if those names clash."""
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"The model {repeated[0]} is named twice. Name each once.")
    names = [Path(path).name.removesuffix(".toml") for path in paths]
    return names if len(set(names)) == len(names) else list(map(str, paths))


@contextmanager
def connect_scheduler(address: str | None) -> Iterator[Executor | None]:
    """Yield an executor for the Dask scheduler at `address`, or None without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(address, timeout=_SCHEDULER_TIMEOUT_SECONDS)
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install bayes-rt[dask].") from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not connect to a Dask scheduler at {address} ({error}). Check the address, "
            "or omit --scheduler."
        ) from error
    with client:
        yield client.get_executor(pure=False)


def run_resumable[Result](
    checkpoint_directory: Path, overwrite: bool, compute: Callable[[], Result]
) -> Result:
    """Call `compute`, and on Ctrl-C exit with instructions to resume.

    With `overwrite`, a checkpoint of another run is deleted and `compute` is called again.
    """
    from bayes_rt.execution.checkpoint import CheckpointMismatchError, delete_checkpoint

    try:
        try:
            return compute()
        except CheckpointMismatchError as error:
            if not overwrite:
                raise InputError(f"{error} To discard it, add --overwrite.") from error
            delete_checkpoint(checkpoint_directory)
            return compute()
    except KeyboardInterrupt:
        typer.echo(
            f"Interrupted. The finished steps are saved in {checkpoint_directory}. Repeat the "
            "command to resume.",
            err=True,
        )
        raise typer.Exit(EXIT_INTERRUPTED) from None
