import numpy as np
import polars as pl
import pytest

from bayes_rt import InputError
from bayes_rt.utils import validation
from tests.trials.support import (
    SMALL_CSV,
    SMALL_TABLE,
    assert_equals_small_table,
    read_small_table,
    read_table,
    write_content,
    write_table,
)


def test_frame_types_give_the_same_trials():
    for frame in (
        SMALL_TABLE,
        pl.from_pandas(SMALL_TABLE),
        SMALL_TABLE.astype({"größe": "category"}),
        SMALL_TABLE.set_index("subject"),
    ):
        assert_equals_small_table(read_small_table(frame))


@pytest.mark.parametrize("data", [None, 3, {"rt": 1}, [1], np.zeros((2, 2))])
def test_invalid_data_type_raises(data):
    with pytest.raises(InputError, match="`data`"):
        read_table(data)


def test_file_names_identify_subjects(tmp_path):
    for subject, rows in SMALL_TABLE.groupby("subject"):
        write_table(rows.drop(columns="subject"), tmp_path / f"{subject}.csv")
    assert_equals_small_table(read_small_table(str(tmp_path / "*.csv")))
    assert_equals_small_table(read_small_table(sorted(tmp_path.iterdir())))


def test_subject_column_in_only_some_files_raises(table, tmp_path):
    write_table(table[:48].drop(columns="subject"), tmp_path / "a.csv")
    write_table(table[48:], tmp_path / "b.csv")
    with pytest.raises(InputError, match=r"a.csv has no column 'subject'"):
        read_table(tmp_path / "*.csv")


def test_missing_column_raises_with_suggestion(tmp_path):
    with pytest.raises(InputError, match=r"no column 'rts' in .*trials.csv. Did you mean 'rt'"):
        read_table(write_content(tmp_path, SMALL_CSV), rt="rts")


def test_duplicate_column_raises(tmp_path):
    with pytest.raises(InputError, match="2 columns named 'rt'"):
        read_table(write_content(tmp_path, SMALL_CSV.replace("größe", "rt")))


def test_too_many_rows_raise(monkeypatch):
    monkeypatch.setattr(validation, "MAX_TRIALS", 5)
    with pytest.raises(InputError, match="limit is 5"):
        read_small_table(SMALL_TABLE)


def test_emc2_column_names_are_detected():
    names = {"subject": "subjects", "stimulus": "S", "response": "R"}
    trials = read_table(SMALL_TABLE.rename(columns=names))
    assert trials.subjects == [1, 2]
    assert trials.correct.tolist() == [0, 1, 0, 1, 0, 1]


def test_source_rows_preserve_the_frame_index(table):
    trials = read_table(table[48:], drop={"level": "high"})
    assert trials.source_rows.iloc[0].to_dict() == {"row": 1, "index": 49}
