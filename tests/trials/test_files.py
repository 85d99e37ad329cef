import json
from pathlib import Path

import numpy as np
import pyreadstat
import pytest
import rdata

from tests.support import get_shared_path
from tests.trials.support import (
    LEVELS,
    SMALL_TABLE,
    assert_equals_small_table,
    read_small_table,
    read_table,
    write_table,
)

FIXTURES = Path(__file__).with_name("fixtures")
R_TABLE = SMALL_TABLE.astype(dict.fromkeys(["größe", "stimulus", "response"], object))
WRITERS = {
    "a.xlsx": lambda path: SMALL_TABLE.to_excel(path, index=False, startrow=2),
    "a.parquet": SMALL_TABLE.to_parquet,
    "records.json": lambda path: SMALL_TABLE.to_json(path, orient="records"),
    "nested.json": lambda path: path.write_text(
        json.dumps({"trials": SMALL_TABLE.to_dict("records")})
    ),
    "a.jsonl": lambda path: SMALL_TABLE.to_json(path, orient="records", lines=True),
    "a.sav": lambda path: pyreadstat.write_sav(SMALL_TABLE, path),
    "a.RData": lambda path: rdata.write_rda(path, {"trials": R_TABLE}),
    "a.rds": lambda path: rdata.write_rds(path, R_TABLE),
}


@pytest.mark.parametrize("file_name", WRITERS)
def test_file_format_gives_the_same_trials(tmp_path, file_name):
    WRITERS[file_name](tmp_path / file_name)
    assert_equals_small_table(read_small_table(tmp_path / file_name))


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("5€", "utf-8"), ("−1", "utf-8"), ("Δt", "utf-8"), ("é", "cp1252"), ("5€", "cp1252")],
)
def test_text_encoding_is_detected(table, tmp_path, label, encoding):
    table.loc[0, "level"] = label
    path = write_table(table, tmp_path / "a.csv", encoding=encoding)
    assert read_table(path, "level").conditions["level"][0] == label


@pytest.mark.parametrize("file_name", ["columns.rds", "list.rds", "workspace.RData"])
def test_r_file_preserves_factors_and_missing_values(file_name):
    trials = read_table(FIXTURES / file_name, "level", "dose", "z")
    assert trials.level_order == {"level": LEVELS, "dose": [5, 20]}
    assert read_table(FIXTURES / file_name, "note").excluded == {"without a value for note": 8}


def test_psychopy_file_is_read():
    trials = read_table(
        get_shared_path("lab_files", "psychopy.csv"),
        rt="keyResp_test_run.rt",
        response="keyResp_test_run.keys",
        stimulus="corrAns",
    )
    assert len(trials) == 120
    assert len(trials.responses) == 3
    assert (trials.response == trials.correct).all()
    assert np.median(trials.rt) == pytest.approx(1.150, abs=1e-3)


def test_jspsych_file_is_read():
    trials = read_table(get_shared_path("lab_files", "jspsych.json"), stimulus="correct_response")
    assert len(trials) == 10
    assert trials.selection.rt_unit == "ms"


def test_eprime_file_is_read():
    path = get_shared_path("lab_files", "eprime.txt")
    trials = read_table(path, rt="Crave.RT", response="Crave.RESP")
    assert len(trials) == 6
    assert len(trials) + sum(trials.excluded.values()) == 72
