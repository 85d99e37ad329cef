"""The examples in the manual and in the docstrings run."""

import doctest
import importlib
import re
import tomllib
from pathlib import Path

import pytest

import bayes_rt as brt
from bayes_rt.specification.model_file import JointFile, ModelFile
from tests.support import assert_family_gradient

REPOSITORY = Path(__file__).parents[2]
DOCS_DIRECTORY = REPOSITORY / "docs"
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((REPOSITORY / "bayes_rt").rglob("*.py"))
    if ">>> " in path.read_text()
]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS_DIRECTORY / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for page in ("index.md", "cookbook.md"):
        for code in read_code_blocks(page, "python"):
            exec(code, namespace)
    assert namespace["fit"].converged
    assert isinstance(namespace["again"], brt.Fit)
    assert {"quantiles.png", "report.html"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.slow
def test_architecture_example_has_correct_derivatives():
    namespace = {}
    (code,) = read_code_blocks("architecture.md", "python")
    exec(code, namespace)
    assert_family_gradient(namespace["ExponentialRace"](), namespace["values"] | {"lapse": 0.02})


def test_architecture_names_existing_modules():
    paths = re.findall(r"`([a-z_/]+/\w+\.py)`", (DOCS_DIRECTORY / "architecture.md").read_text())
    assert len(paths) > 10
    paths = [path if path.startswith("tests/") else f"bayes_rt/{path}" for path in paths]
    assert [path for path in paths if not (REPOSITORY / path).exists()] == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Not converged")
@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_print_what_they_show(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(module_name)
    result = doctest.testmod(module, optionflags=doctest.NORMALIZE_WHITESPACE, verbose=False)
    assert result.attempted > 0
    assert result.failed == 0


def test_toml_examples_are_valid():
    pages = DOCS_DIRECTORY.rglob("*.md")
    examples = [code for page in pages for code in read_code_blocks(page, "toml")]
    assert len(examples) >= 4
    for code in examples:
        content = tomllib.loads(code)
        if "tasks" in content:
            JointFile.model_validate(content)
        else:
            ModelFile.model_validate({"family": "prw"} | content)
