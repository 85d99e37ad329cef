"""Invalid settings raise before any work, and valid ones are what runs."""

import threading

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.execution import parallel
from bayes_rt.execution.settings import Settings
from bayes_rt.inference.mcmc.ensemble import Ensemble
from bayes_rt.inference.point import backend as point_backend
from tests.support import build_small_ddm_model, simulate_two_choice_trials

pytestmark = pytest.mark.filterwarnings("ignore:Not converged")


@pytest.fixture(scope="module")
def model():
    return build_small_ddm_model(simulate_two_choice_trials(2, 15))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_draws", None),
        ("simulations", -5),
        ("draws", 0),
        ("draws", "500"),
        ("chains", True),
        ("tune", 50.5),
        ("cores", 0),
        ("seed", -1),
        ("progress", "sometimes"),
        ("checkpoint", 3),
        ("executor", "local"),
    ],
)
def test_invalid_setting_raises_before_any_work(model, tmp_path, name, value):
    settings = {"checkpoint": tmp_path / "checkpoint", name: value}
    for call in (
        lambda: model.fit(**settings),
        lambda: model.fit("ml", **{name: value}),
        lambda: brt.fit_all({"a": model}, **settings),
        lambda: brt.recover(model, **settings),
        lambda: brt.calibrate(model, **settings),
        lambda: brt.recover_models({"a": model, "b": model}, **settings),
    ):
        with pytest.raises(brt.InputError, match=name):
            call()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("restarts", [None, 0, 1.5])
def test_invalid_restarts_raises(model, restarts):
    with pytest.raises(brt.InputError, match="restarts"):
        model.fit("ml", restarts=restarts)


@pytest.mark.parametrize("data", [None, 3])
def test_invalid_data_raises(data):
    with pytest.raises(brt.InputError, match="`data` must be"):
        brt.Model(brt.DDM(), data)


def test_relative_checkpoint_is_resolved_in_the_calling_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Settings.from_arguments(1, {"checkpoint": "steps"}).checkpoint == tmp_path / "steps"


def test_max_draws_bounds_draws():
    assert Settings.from_arguments(np.int64(1), {"max_draws": np.int32(100)}).draws == 100
    with pytest.raises(brt.InputError, match="max_draws=100 is less than draws=200"):
        Settings.from_arguments(1, {"draws": 200, "max_draws": 100})


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "expected"), [({"tune": 31}, 31), ({}, 200)])
def test_reported_tune_is_what_ran(model, monkeypatch, settings, expected):
    tuning_counts = []
    advance = Ensemble.advance

    def record_sweeps(ensemble, sweep_count, *, is_tuning):
        tuning_counts.append(sweep_count * is_tuning)
        advance(ensemble, sweep_count, is_tuning=is_tuning)

    monkeypatch.setattr(Ensemble, "advance", record_sweeps)
    fit = model.fit(seed=1, chains=1, max_draws=10, progress=False, **settings)
    assert sum(tuning_counts) == fit.facts["tune"] == expected


@pytest.mark.slow
@pytest.mark.parametrize("progress", [True, False])
def test_point_fit_obeys_cores_and_progress(model, monkeypatch, capsys, progress):
    thread_ids = set()
    fit_observer = point_backend.fit_observer

    def record_thread(*arguments):
        thread_ids.add(threading.get_ident())
        return fit_observer(*arguments)

    monkeypatch.setattr(point_backend, "fit_observer", record_thread)
    monkeypatch.setattr(parallel, "count_available_cores", lambda: 4)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    model.fit("ml", seed=1, restarts=1, cores=1, progress=progress)
    assert len(thread_ids) == 1
    assert ("Fitting subjects" in capsys.readouterr().err) == progress
