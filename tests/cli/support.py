"""Helpers that run commands on small input files in the working directory."""

from pathlib import Path

from typer.testing import CliRunner

from bayes_rt.cli.main import app
from tests.support import simulate_two_choice_trials

SMALL_MODEL = """family = "DDM"
stimulus = "stimulus"
[parameters]
start = 0.5
t0 = 0.1
"""


def write_input_files():
    """Write trials.csv, model.toml, and level.toml, in which the drift depends on `level`."""
    simulate_two_choice_trials(2, 15).to_csv("trials.csv", index=False)
    Path("model.toml").write_text(SMALL_MODEL)
    Path("level.toml").write_text(f'{SMALL_MODEL}drift = "level"\n')


def run_command(arguments):
    """Return the exit code. Unlike in `main`, an InputError propagates."""
    return CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code


def disable_figures(monkeypatch):
    """Skip the figures of a fit, which take most of a small fit's time."""
    monkeypatch.setattr("bayes_rt.report.figures.plan_figures", lambda _: {})
