"""Commands replace or delete only the unmodified files that their manifest lists."""

import json
from pathlib import Path

import pytest

import bayes_rt as brt
from bayes_rt.cli.options import EXIT_NOT_CONVERGED
from bayes_rt.cli.output_directory import BACKUP_NAME, MANIFEST_NAME, open_output_directory
from bayes_rt.execution.checkpoint import CheckpointStore
from bayes_rt.utils.files import lock_directory
from tests.cli.support import disable_figures, run_command, write_input_files

SHORT_RUN = "--seed 1 --chains 1 --draws 40 --tune 20 --max-draws 40 --cores 1"


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input_files()


def read_files(directory="."):
    paths = [path for path in Path(directory).rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def write_outputs(names, command="fit", overwrite=True, inputs=(), is_complete=True):
    with open_output_directory(Path("out"), command, overwrite, inputs, can_resume=True) as output:
        output.validate_names(names)
        for name in names:
            output.write(name, lambda path: path.write_text("result"))
        if is_complete:
            output.mark_complete()


@pytest.mark.slow
def test_overwrite_deletes_only_files_that_the_command_wrote(monkeypatch):
    disable_figures(monkeypatch)
    Path("trials.csv").rename("comparison.csv")
    Path("statistics.csv").write_text("not written by the command")
    expected = read_files()
    arguments = f"fit comparison.csv --model model.toml --out . --overwrite {SHORT_RUN}"
    assert run_command(arguments) == EXIT_NOT_CONVERGED
    actual = read_files()
    assert expected.items() <= actual.items()
    listed_names = json.loads(actual[MANIFEST_NAME])["files"].keys()
    assert listed_names == actual.keys() - expected.keys() - {MANIFEST_NAME}


WRITING_COMMANDS = [
    ("fit trials.csv --model model.toml", "summary.csv"),
    ("fit trials.csv --model model.toml --method ml", "statistics.csv"),
    ("fit trials.csv --model model.toml --model ddm --stimulus stimulus", "comparison.csv"),
    ("compare a b", "differences.csv"),
    ("demo", "simulated_trials.csv"),
    ("recover trials.csv --model model.toml", "replicates.csv"),
    ("calibrate trials.csv --model model.toml", "ranks.csv"),
    ("recover-models trials.csv --model model.toml --model ddm", "model_recovery.png"),
]


@pytest.mark.parametrize(("arguments", "name"), WRITING_COMMANDS)
def test_clash_with_unlisted_file_raises_before_any_work(arguments, name):
    Path(name).write_text("the user's")
    expected = read_files()
    with pytest.raises(brt.InputError, match=f"{name} is not in the manifest"):
        run_command(f"{arguments} --out . --overwrite")
    assert read_files() == expected


@pytest.mark.slow  # Each waits for the lock's timeout.
@pytest.mark.parametrize("arguments", [arguments for arguments, _ in WRITING_COMMANDS])
def test_locked_output_directory_raises(arguments):
    with lock_directory(Path("out")), pytest.raises(brt.InputError, match="in use"):
        run_command(f"{arguments} --out out --overwrite")


def test_input_is_never_overwritten():
    Path("trials.csv").rename("summary.csv")
    with pytest.raises(brt.InputError, match="is an input"):
        run_command("fit summ*.csv --model model.toml --out . --overwrite")
    Path("model.toml").rename("model.txt")
    with pytest.raises(brt.InputError, match="is an input"):
        run_command("simulate model.txt --out model.txt --overwrite")


def test_stale_outputs_are_deleted_unless_modified_or_input_or_of_another_command():
    write_outputs(["model_1/stale.csv", "edited.csv", "input.csv"])
    write_outputs(["replicates.csv"], "study")
    Path("out/edited.csv").write_text("edited")
    with pytest.raises(brt.InputError, match="has been modified"):
        write_outputs(["edited.csv"])
    write_outputs(["new.csv"], inputs=["out/input.csv"])
    expected = {MANIFEST_NAME, "edited.csv", "input.csv", "replicates.csv", "new.csv"}
    assert {path.name for path in Path("out").iterdir()} == expected


def test_paths_outside_the_directory_are_not_touched():
    write_outputs(["linked.csv", "other.csv"])
    Path("out/linked.csv").rename("moved.csv")
    Path("out/linked.csv").symlink_to("../moved.csv")
    with pytest.raises(brt.InputError, match="symbolic link"):
        write_outputs(["linked.csv"])
    manifest = Path("out", MANIFEST_NAME)
    manifest.write_text(manifest.read_text().replace("other.csv", "../moved.csv"))
    write_outputs(["new.csv"])
    assert Path("out/linked.csv").read_text() == "result"


def test_resuming_without_overwrite_replaces_only_unfinished_results():
    CheckpointStore(Path("out/checkpoint"), {}).save_step(1, [1])
    Path("out/statistics.csv").write_text("the user's")
    write_outputs(["summary.csv"], overwrite=False, is_complete=False)
    write_outputs(["summary.csv"], overwrite=False)
    assert Path("out/statistics.csv").read_text() == "the user's"
    with pytest.raises(brt.InputError, match="--overwrite"):
        write_outputs(["summary.csv"], overwrite=False)


def test_overwrite_backs_up_the_results_of_a_release_without_manifest():
    legacy_files = {"report.html": b"<title>bayes-rt report", "fit.nc": b"1", "zroc.png": b"2"}
    Path("out").mkdir()
    for name, content in (legacy_files | {"statistics.csv": b"the user's"}).items():
        Path("out", name).write_bytes(content)
    write_outputs(["fit.nc", "report.html"])
    assert read_files(Path("out", BACKUP_NAME)) == legacy_files
    assert Path("out/statistics.csv").read_text() == "the user's"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("fit --method ml", "statistics.csv"),
        ("recover --replicates 1 --draws 40 --tune 20", "replicates.csv"),
    ],
)
def test_tables_without_manifest_are_recognised(arguments, name):
    assert run_command(f"{arguments} trials.csv --model model.toml --out out --seed 1") == 0
    Path("out", MANIFEST_NAME).unlink()
    expected = Path("out", name).read_bytes()
    write_outputs([name])
    assert Path("out", BACKUP_NAME, name).read_bytes() == expected


def test_too_few_draws_for_the_report_raises_before_any_work():
    with pytest.raises(brt.InputError, match="--max-draws is 20"):
        run_command("fit trials.csv --model model.toml --out out --chains 1 --max-draws 20")
    assert not Path("out").exists()
