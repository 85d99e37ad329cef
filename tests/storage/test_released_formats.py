"""Fits saved by a release open with the estimates and elpd that the release reported."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt

SAVED_FITS = sorted(Path(__file__).parent.glob("format_*/*.nc"))
STATISTICS = ["mean", "sd", "lower", "upper"]

pytestmark = pytest.mark.parametrize("path", SAVED_FITS, ids=lambda p: f"{p.parent.name}/{p.stem}")


def read_expected(path):
    return json.loads(path.with_suffix(".json").read_text())


def index_by_labels(table, label_columns):
    """Return the statistics, indexed by a text key that ignores row order and dtypes."""

    def format_label(label):
        if pd.isna(label):
            return ""
        return f"{label:g}" if isinstance(label, float) else str(label)

    labels = table[label_columns].astype(object).map(format_label)
    return table[STATISTICS].set_index(labels.agg("|".join, axis=1)).sort_index()


def assert_estimates_match(fit, expected):
    for name in ("summary", "parameters"):
        expected_table = pd.DataFrame(expected[name]["data"], columns=expected[name]["columns"])
        label_columns = [column for column in expected_table if column not in STATISTICS]
        pd.testing.assert_frame_equal(
            index_by_labels(getattr(fit, name)(), label_columns),
            index_by_labels(expected_table, label_columns),
            rtol=1e-7,
            atol=1e-9,
        )


@pytest.mark.slow
def test_load_restores_estimates_and_elpd(path):
    fit = brt.load(path)
    expected = read_expected(path)
    assert_estimates_match(fit, expected)
    np.testing.assert_allclose(fit.loo().elpd_i, expected["pointwise_elpd"], atol=1e-4)
    assert fit.loo().elpd == pytest.approx(expected["elpd"], abs=1e-3)


def test_saving_again_preserves_estimates(path, tmp_path):
    resaved = brt.load(brt.load(path).save(tmp_path / "fit.nc"))
    assert_estimates_match(resaved, read_expected(path))
