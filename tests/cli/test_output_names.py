"""Every name that a command writes is declared, so that conflicts are found before any work."""

from pathlib import Path

import pytest

import bayes_rt as brt
from bayes_rt.cli.output_directory import MANIFEST_NAME
from bayes_rt.cli.output_names import list_fit_names, list_study_names
from bayes_rt.report.figures import plan_figures
from tests.cli.support import run_command, write_input_files
from tests.support import build_ddm_model, build_prior_fit


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Not converged")
def test_planned_figures_equal_the_declared_ones(two_choice_trials):
    planned = set()
    for name in ("blurton_2020_identification", "ratcliff_starns_2013_confidence"):
        model = brt.Model.from_file(name, brt.simulate(name, subjects=2, trials=5, seed=0))
        planned |= {f"{figure}.png" for figure in plan_figures(build_prior_fit(model))}
    # Labels of digits alone would be read as numbers, and binned as a continuous predictor.
    words = two_choice_trials.assign(word="w" + two_choice_trials.index.astype(str))
    model = build_ddm_model(words, "level", conditions=["word"])
    planned |= {f"{figure}.png" for figure in plan_figures(build_prior_fit(model))}
    assert planned == {name for name in list_fit_names() if name.endswith(".png")}


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["recover", "calibrate", "recover-models --model level.toml"])
def test_study_writes_exactly_the_declared_names(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input_files()
    settings = "--replicates 1 --draws 40 --tune 20 --cores 1 --seed 1"
    run_command(f"{arguments} trials.csv --model model.toml --out out {settings}")
    names = {path.name for path in Path("out").iterdir()} - {MANIFEST_NAME, "checkpoint"}
    assert names == set(list_study_names(arguments.split()[0].replace("-", "_")))
