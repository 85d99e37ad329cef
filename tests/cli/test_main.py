import contextlib
import html
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_rt as brt
from bayes_rt.cli.main import main
from bayes_rt.cli.options import EXIT_BAD_INPUT, EXIT_NOT_CONVERGED
from bayes_rt.cli.output_directory import MANIFEST_NAME
from bayes_rt.cli.output_names import list_fit_names
from bayes_rt.specification.model_file import find_shipped_models, read_model_file

MARKUP_LABEL = r"<img src=x onerror=alert(1)> $\bad$"
FORMULA_LABEL = "=1+1"
MODEL = """family = "prw"
stimulus = "stimulus"
[parameters]
rate = "match * level"
threshold = 4
start = "off"
rate_scale = false
encoding_rate = 40
"""
SIMULATABLE_MODELS = [
    name for name in find_shipped_models() if getattr(read_model_file(name), "simulation", True)
]


def run_main(*arguments):
    """Return the exit code of the `bayes-rt` command."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as caught:
        patch.setattr(sys, "argv", ["bayes-rt", *map(str, arguments)])
        main()
    return caught.value.code


@pytest.fixture(scope="module")
def data_path(two_choice_trials, tmp_path_factory):
    """A CSV file whose labels need escaping in HTML and in a spreadsheet."""
    path = tmp_path_factory.mktemp("data") / "trials.csv"
    table = two_choice_trials.replace({"easy": MARKUP_LABEL, "hard": FORMULA_LABEL})
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.toml"
    path.write_text(MODEL)
    return path


@pytest.fixture(scope="module")
def fit_directory(data_path, model_path, tmp_path_factory):
    """The output directory of a converged `bayes-rt fit`."""
    directory = tmp_path_factory.mktemp("fit") / "converged"
    assert run_main("fit", data_path, "--model", model_path, "--out", directory, "--seed", 1) == 0
    return directory


def list_file_names(directory):
    return {path.name for path in directory.iterdir()}


@pytest.mark.slow
def test_fit_writes_only_declared_names(fit_directory):
    names = list_file_names(fit_directory) - {MANIFEST_NAME}
    assert {"fit.nc", "summary.csv", "quantiles.png", "report.html"} <= names
    assert names <= set(list_fit_names())


@pytest.mark.slow
def test_fit_escapes_spreadsheet_formulas(fit_directory):
    levels = pd.read_csv(fit_directory / "summary.csv")["level"].dropna()
    assert set(levels) == {MARKUP_LABEL, f"'{FORMULA_LABEL}"}


@pytest.mark.slow
def test_notebook_html_escapes_labels(fit_directory):
    markup = brt.load(fit_directory / "fit.nc")._repr_html_()
    assert "Converged" in markup
    assert html.escape(MARKUP_LABEL, quote=False) in markup


@pytest.mark.slow
def test_existing_results_require_overwrite(data_path, fit_directory, capsys):
    assert run_main("fit", data_path, "--model", "prw", "--out", fit_directory) == EXIT_BAD_INPUT
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.slow
def test_overwrite_deletes_old_results_and_preserves_other_files(
    data_path, model_path, fit_directory, tmp_path
):
    directory = shutil.copytree(fit_directory, tmp_path / "out")
    (directory / "notes.csv").touch()
    options = ["--model", model_path, "--method", "qmle", "--out", directory, "--overwrite"]
    assert run_main("fit", data_path, *options) == 0
    expected = {MANIFEST_NAME, "notes.csv", "parameters.csv", "statistics.csv"}
    assert list_file_names(directory) == expected


@pytest.mark.slow
def test_unconverged_fit_has_distinct_exit_code_and_can_be_compared(
    data_path, model_path, fit_directory, tmp_path, capsys
):
    directory = tmp_path / "unconverged"
    settings = ["--draws", 30, "--max-draws", 30, "--tune", 40, "--seed", 1]
    exit_code = run_main("fit", data_path, "--model", model_path, "--out", directory, *settings)
    assert exit_code == EXIT_NOT_CONVERGED
    capsys.readouterr()
    assert run_main("compare", fit_directory, directory) == 0
    assert "elpd_diff" in capsys.readouterr().out


def render_in_browser(browser, page_path, profile_directory):
    """Return the DOM of a local page, loaded without network access."""
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={profile_directory}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    arguments = [browser, *flags, "--dump-dom", page_path.as_uri()]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=True).stdout


@pytest.mark.slow
def test_report_is_self_contained_in_a_browser(fit_directory, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("no Chromium or Chrome is installed")
    # The report forbids scripts, so a second page inspects it through an iframe.
    probe_path = tmp_path / "probe.html"
    probe_path.write_text(
        f"""<iframe src="{(fit_directory / "report.html").as_uri()}" onload="
        const page = this.contentDocument;
        document.body.textContent = 'widths ' + [...page.images].map(i => i.naturalWidth).join(' ')
          + ' fetched ' + this.contentWindow.performance.getEntriesByType('resource').length
          + ' text ' + page.body.innerText"></iframe>"""
    )
    dom = render_in_browser(browser, probe_path, tmp_path / "profile")
    widths, request_count = re.search(r"widths ([\d ]+) fetched (\d+)", dom).groups()
    assert len(widths.split()) == len(list(fit_directory.glob("*.png"))) >= 5
    assert min(map(int, widths.split())) > 300
    assert request_count == "0"
    assert MARKUP_LABEL in html.unescape(dom)


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATABLE_MODELS)
def test_shipped_model_reads_its_simulated_trials(name, tmp_path, capsys):
    path = tmp_path / "trials.csv"
    settings = ["--subjects", 2, "--trials", 30, "--seed", 1]
    assert run_main("simulate", name, "--out", path, *settings) == 0
    assert run_main("check", path, "--model", name) == 0
    assert "trials from 2 subjects" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL.replace("stimulus =", "stimulis ="), "Did you mean 'stimulus'"),
        (MODEL.replace('"prw"', "prw"), "not valid TOML"),
        (MODEL.replace("prw", "pwr"), "no family 'pwr'"),
        (MODEL.replace("= 4\n", "= true\n"), "must be a formula, a number"),
        (MODEL.replace("= 4\n", '= { function = "os.system" }\n'), "no function 'os.system'"),
    ],
)
def test_invalid_model_file_exits_with_its_cause(data_path, tmp_path, capsys, text, message):
    path = tmp_path / "invalid.toml"
    path.write_text(text)
    assert run_main("check", data_path, "--model", path) == EXIT_BAD_INPUT
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("recover --model prw --model ddm", "takes one --model, not 2"),
        ("recover-models --model prw", "takes several --model"),
        ("recover-models --model prw --model ddm --truth prw", "no --truth"),
    ],
)
def test_study_with_wrong_model_count_exits(tmp_path, capsys, arguments, message):
    assert run_main(*arguments.split(), "--out", tmp_path) == EXIT_BAD_INPUT
    assert message in capsys.readouterr().err


TOML_KEYS = [
    "pooled", "responses", "rt_limits", "deadline", "options.x", "priors.t0", "priors.t0.sd",
    "parameters.t0", "keep.level", "labels.level", "relations.d", "silent.match",
]  # fmt: skip
TOML_VALUES = [
    "0", "-1", "nan", "inf", "true", '""', '"level"', "[]", "[0.1, 2]", '["left"]', "[[1], 2]",
    "{}", "{a = 1}", "1979-05-27",
]  # fmt: skip


@given(key=st.sampled_from(TOML_KEYS), value=st.sampled_from(TOML_VALUES))
def test_any_model_file_value_gives_a_model_or_an_input_error(
    two_choice_trials, tmp_path_factory, key, value
):
    path = tmp_path_factory.mktemp("model") / "model.toml"
    path.write_text(f'family = "prw"\nstimulus = "stimulus"\n{key} = {value}\n')
    with contextlib.suppress(brt.InputError):
        assert "PRW model" in str(brt.Model.from_file(path, two_choice_trials[::10]))


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [[], ["fit"], ["recover"]])
def test_help_imports_no_numerical_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bayes_rt", *arguments, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage:" in result.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pymc", "numba"}
