"""Saving and loading a fit, and the errors of both."""

import os
import subprocess
import sys

import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt.storage import schema
from tests.support import build_prior_fit, build_prw_model


@pytest.fixture(scope="module")
def fit(two_choice_trials):
    return build_prior_fit(build_prw_model(two_choice_trials), draws=1000)


@pytest.mark.slow
def test_loaded_fit_gives_same_results_in_new_process(prw_fit, reduced_prw_fit, tmp_path):
    prw_fit.save(tmp_path / "a.nc")
    reduced_prw_fit.save(tmp_path / "b.nc")
    script = (
        "import bayes_rt as brt; a, b = brt.load('a.nc'), brt.load('b.nc'); "
        "a.plot_quantiles().savefig('q.png');"
        "print(a, a.predict(draws=2).to_csv(), brt.compare({'a': a, 'b': b}).round(6))"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    ranking = brt.compare({"a": prw_fit, "b": reduced_prw_fit}).round(6)
    assert process.stdout == f"{prw_fit} {prw_fit.predict(draws=2).to_csv()} {ranking}\n"
    pd.testing.assert_frame_equal(brt.load(tmp_path / "a.nc").parameters(), prw_fit.parameters())


def test_load_restores_priors_long_ids_and_added_groups(two_choice_trials, tmp_path):
    long_ids = "2024010112000000000" + two_choice_trials["subject"].str[1]
    model = build_prw_model(two_choice_trials.assign(subject=long_ids), priors={"t0": [0.1, 0.4]})
    fit = build_prior_fit(model)
    fit.add_log_likelihood()
    loaded = brt.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.specification.priors == {"t0": [0.1, 0.4]}
    assert set(loaded.parameters()["subject"]) == set(long_ids)
    assert loaded.idata["log_likelihood"].equals(fit.idata["log_likelihood"])


def test_existing_file_survives_missing_overwrite_and_full_disk(fit, tmp_path, monkeypatch):
    path = tmp_path / "fit.nc"
    path.write_text("earlier")
    with pytest.raises(brt.InputError, match="already exists"):
        fit.save(path)

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(brt.InputError, match="No space"):
        fit.save(path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def truncate(content):
    return content[: len(content) // 2]


def replace_with_text(_):
    return b"text"


def zero_middle_bytes(content):
    middle = len(content) // 2
    return content[:middle] + bytes(64) + content[middle + 64 :]


@pytest.mark.parametrize("corrupt", [truncate, replace_with_text, zero_middle_bytes])
def test_corrupt_file_raises(fit, tmp_path, corrupt):
    path = fit.save(tmp_path / "fit.nc")
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(brt.InputError, match="damaged"):
        brt.load(path)


def test_newer_format_raises(fit, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "FORMAT_VERSION", schema.FORMAT_VERSION + 1)
        fit.save(tmp_path / "fit.nc")
    with pytest.raises(brt.InputError, match="newer bayes-rt"):
        brt.load(tmp_path / "fit.nc")
