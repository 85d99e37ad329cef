import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import bayes_rt as brt
from bayes_rt import InputError
from bayes_rt.utils.files import write_csv
from tests.trials.support import LEVELS, SMALL_TABLE, read_small_table, read_table, write_table


def test_full_width_letters_are_normalised(table):
    table.loc[0, "response"] = "\uff4c\uff45\uff46\uff54"
    assert read_table(table).responses == ["left", "right"]


def test_text_in_numeric_predictor_raises_unless_factor_or_dropped(table):
    table["age"] = ["unknown", "20", "25", "30"] * 36
    with pytest.raises(InputError, match=r"unknown.*C\(age\)"):
        read_table(table, "age")
    assert len(read_table(table, "age", factor_columns=["age"])) == 144
    assert read_table(table, "age", drop={"age": "unknown"}).conditions["age"].dtype == int


def test_declared_level_order_survives_relabelling(table, tmp_path):
    spss_path = tmp_path / "a.sav"
    pyreadstat.write_sav(
        table.assign(level=[3, 2, 1] * 48),
        spss_path,
        variable_value_labels={"level": dict(enumerate(LEVELS, 1))},
    )
    for data in (
        table.assign(level=pd.Categorical(table["level"], [*LEVELS, "unused"])),
        pl.from_pandas(table).cast({"level": pl.Enum(LEVELS)}).lazy(),
        spss_path,
    ):
        trials = read_table(data, "level", labels={"level": {"mid": "medium"}})
        assert trials.level_order == {"level": ["low", "medium", "high"]}


def test_subject_ids_that_differ_only_in_zero_padding_raise(table):
    with pytest.raises(InputError, match="0101"):
        read_table(table.replace({"s1": "0101", "s2": "101"}))


def test_subject_ids_that_differ_only_in_trailing_zeros_raise(tmp_path):
    def write_subjects(*labels):
        return write_table(SMALL_TABLE.assign(subject=np.repeat(labels, 3)), tmp_path / "a.csv")

    with pytest.raises(InputError, match=r"row 5.*'1.10' is the same number as the subject '1.1'"):
        read_small_table(write_subjects("1.1", "1.10"))
    assert len(read_small_table(write_subjects("1.1", "1.20")).subjects) == 2


def test_punctuation_keys_and_a_level_named_none_are_not_missing(two_choice_trials, tmp_path):
    table = two_choice_trials.replace({"left": ".", "right": "+"})
    table["soa"] = np.resize(["none", "100", "200"], len(table))
    path = write_csv(table, tmp_path / "keys.csv", overwrite=False)
    trials = brt.Model(brt.PRW(), path, parameters={"t0": "C(soa)"}).trials
    assert trials.responses == ["+", "."]
    assert trials.excluded == {}
