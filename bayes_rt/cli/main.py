"""The entry point of the `bayes-rt` command."""

import atexit
import gc
import io
import sys
import warnings

import typer

from bayes_rt.cli import fitting
from bayes_rt.cli.options import EXIT_BAD_INPUT, EXIT_NOT_CONVERGED
from bayes_rt.cli.studies import build_study_command
from bayes_rt.utils.errors import InputError

_GC_THRESHOLD = 50_000
"""Allocations between collections. At Python's default, these take a tenth of the import time."""
_STUDY_HELP = {
    "recover": "Test parameter recovery on simulated replicates.",
    "calibrate": "Run simulation-based calibration of the posterior.",
    "recover_models": "Estimate how often LOO selects the generating model.",
}

app = typer.Typer(
    help="Hierarchical Bayesian models of choice, confidence and response time. Exit status: 0 "
    f"for success, {EXIT_BAD_INPUT} for invalid input, {EXIT_NOT_CONVERGED} if results were "
    "written but did not converge or are not calibrated.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(fitting.run_demo)
app.command("check")(fitting.run_check)
app.command("fit")(fitting.run_fit)
app.command("simulate")(fitting.run_simulate)
app.command("compare")(fitting.run_compare)
for study_name, help_text in _STUDY_HELP.items():
    app.command(study_name.replace("_", "-"), help=help_text)(build_study_command(study_name))


def main() -> None:
    """Run the command in `sys.argv`, reporting input and file errors without a traceback."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # The final garbage collection would take a second.
    # The command prints these itself, in the model's description and the convergence verdict.
    warnings.filterwarnings("ignore", category=UserWarning)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a label's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
