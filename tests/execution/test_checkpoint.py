import os
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.execution.checkpoint import CheckpointStore, delete_checkpoint, open_checkpoint
from bayes_rt.execution.settings import Settings
from bayes_rt.fitting import reloo
from bayes_rt.studies import replicates
from tests.execution.support import (
    FIT_SETTINGS,
    STUDY_SETTINGS,
    assert_equal_draws,
    build_small_model,
    interrupt_after,
)

pytestmark = pytest.mark.filterwarnings("ignore:Not converged")


class CreatesDirectoryWhenUnpickled:
    def __reduce__(self):
        return os.mkdir, ("executed",)


def test_loading_a_step_executes_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = CheckpointStore(tmp_path, {})
    store._write_payload(1, pickle.dumps(CreatesDirectoryWhenUnpickled()))
    with pytest.raises(brt.InputError, match=r"is damaged.*mkdir.*Delete it"):
        store.load_step(1)
    assert not Path("executed").exists()


@pytest.mark.parametrize("end", [-1, 0])
def test_truncated_step_raises(tmp_path, end):
    CheckpointStore(tmp_path, {}).save_step(1, np.arange(3))
    (path,) = tmp_path.glob("*.step")
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(brt.InputError, match=r"is damaged.*Delete it"):
        CheckpointStore(tmp_path, {}).load_step(1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 99}', "newer bayes-rt"),
        ("{", "is damaged"),
        ('{"format": 1}', "not written by bayes-rt"),
    ],
)
def test_invalid_index_raises(tmp_path, content, message):
    (tmp_path / "checkpoint.json").write_text(content)
    with pytest.raises(brt.InputError, match=message):
        CheckpointStore(tmp_path, {})


def test_step_is_valid_only_for_its_run_and_number(tmp_path):
    store = CheckpointStore(tmp_path, {"seed": 1})
    other_store = CheckpointStore(tmp_path, {"seed": 2})
    store.save_step(1, [1.0])
    (tmp_path / "00002.step").write_bytes((tmp_path / "00001.step").read_bytes())
    with pytest.raises(brt.InputError, match="another run or step"):
        other_store.load_step(1)
    with pytest.raises(brt.InputError, match="another run or step"):
        store.load_step(2)


def test_checkpoint_of_older_format_raises(tmp_path):
    (tmp_path / "checkpoint.json").write_text('{"format": 2, "seed": 1, "max_draws": 60}')
    (tmp_path / "00001.step").touch()
    with pytest.raises(brt.InputError, match="has format 2"):
        build_small_model().fit(checkpoint=tmp_path)


@pytest.mark.slow
def test_checkpoint_in_use_raises(tmp_path):
    model = build_small_model()
    with open_checkpoint(tmp_path, {}):
        for call in (model.fit, partial(brt.fit_all, {"a": model}), partial(brt.recover, model)):
            with pytest.raises(brt.InputError, match="in use"):
                call(checkpoint=tmp_path)


def test_full_disk_preserves_the_finished_steps(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    store = CheckpointStore(tmp_path, {})
    store.save_step(1, [1.0])
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(brt.InputError, match="No space left"):
        store.save_step(1, [2.0])
    assert store.load_step(1) == [1.0]


def test_delete_checkpoint_preserves_other_files(tmp_path):
    expected = {"part.step": "a CAD model", ".notes.partial": "notes"}
    for name, text in expected.items():
        (tmp_path / name).write_text(text)
    CheckpointStore(tmp_path, {}).save_step(1, [1])
    delete_checkpoint(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == expected


@pytest.mark.slow
def test_interrupted_fit_without_checkpoint_resumes_from_temporary_directory(monkeypatch, tmp_path):
    model = build_small_model(t0="1", lapse="1")
    settings = FIT_SETTINGS | {"seed": None}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr("tempfile.tempdir", str(tmp_path))
        interrupt_after(patch, CheckpointStore, "run_step", 5)
        model.fit(**settings)
    (directory,) = tmp_path.glob("bayes-rt-*")
    assert repr(str(directory)) in caught.value.__notes__[0]
    resumed = model.fit(**settings, checkpoint=directory)
    assert_equal_draws(resumed, model.fit(**settings | {"seed": resumed.facts["seed"]}))
    with pytest.raises(brt.InputError, match="differs in model"):
        build_small_model(t0="1", lapse="1", start=0.4).fit(**settings, checkpoint=directory)


@pytest.mark.slow
def test_interrupted_study_resumes_after_its_finished_replicates(monkeypatch, tmp_path):
    run_study = partial(brt.recover, build_small_model(), 3, **STUDY_SETTINGS)
    with monkeypatch.context() as patch, pytest.warns(match="Interrupted"):
        interrupt_after(patch, replicates, "sample_posterior", 2)
        interrupted = run_study(checkpoint=tmp_path)
    assert interrupted.finished == 2
    assert interrupted.was_interrupted
    with monkeypatch.context() as patch:
        interrupt_after(patch, replicates, "sample_posterior", 1)
        resumed = run_study(checkpoint=tmp_path)
    pd.testing.assert_frame_equal(resumed.table, run_study().table)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*refits did not converge")
def test_repair_loo_validates_settings_and_reuses_stored_refits(tmp_path, monkeypatch):
    fit = build_small_model().fit(**FIT_SETTINGS)
    with pytest.raises(brt.InputError, match="max_draws"):
        fit.repair_loo(max_draws=None)
    settings = Settings.from_arguments(1, FIT_SETTINGS | {"checkpoint": tmp_path, "cores": 1})
    result = fit.loo()
    result.pareto_k.values[:] = 0
    result.pareto_k.values[0] = 2
    expected = reloo.repair_loo(fit.posterior, result, "trial", settings).elpd_i.values[0]
    assert expected != result.elpd_i.values[0]
    monkeypatch.setattr(CheckpointStore, "save_step", lambda *_: pytest.fail("refitted again"))
    assert reloo.repair_loo(fit.posterior, result, "trial", settings).elpd_i.values[0] == expected
