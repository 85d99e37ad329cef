import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_rt import InputError
from tests.trials.support import (
    SMALL_CSV,
    SMALL_TABLE,
    assert_equals_small_table,
    read_small_table,
    read_table,
    write_content,
    write_table,
)

HEADER_LINE = SMALL_CSV.splitlines()[0]
CSV_VARIANTS = {
    "tabs": SMALL_CSV.replace(",", "\t"),
    "spaces": SMALL_CSV.replace(",", "   "),
    "bars": SMALL_CSV.replace(",", "|"),
    "decimal commas": SMALL_CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": SMALL_TABLE.to_csv(index=False, decimal=","),
    "byte-order mark": SMALL_CSV.encode("utf-8-sig"),
    "utf-16": SMALL_CSV.encode("utf-16"),
    "windows": SMALL_CSV.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": SMALL_CSV.replace("\n", "\r"),
    "decomposed accents": SMALL_CSV.replace("é", "e\u0301").replace("ö", "o\u0308"),
    "title rows": "Study of rt and response\nsaved today, by the lab\n\n" + SMALL_CSV,
    "separator hint": "sep=,\n" + SMALL_CSV,
    "empty rows": SMALL_CSV.replace("\n2", "\n\n,,,,\n2"),
    "trailing separators": SMALL_CSV.replace("\n", ",\n"),
    "header case and spaces": SMALL_CSV.replace("rt", " RT ").replace("subject", "Subject"),
    "label case and spaces": SMALL_CSV.replace("right,right", " RIGHT ,Right ", 1),
    "integers as floats": SMALL_CSV.replace("\n2,", "\n2.0,", 1),
    "repeated header": SMALL_CSV.replace("\n2,", f"\n{HEADER_LINE}\n2,", 1),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_gives_the_same_trials(tmp_path, variant):
    path = write_content(tmp_path, CSV_VARIANTS[variant])
    assert_equals_small_table(read_small_table(path, subject="subject"))


@pytest.mark.parametrize(
    ("content", "message"),
    [(SMALL_CSV.replace(".", ","), "row 2, has more fields"), ("", "is empty")],
)
def test_malformed_csv_raises(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_small_table(write_content(tmp_path, content))


def test_quoted_field_that_spans_rows_raises(table, tmp_path):
    table["note"] = pd.Series({3: '"well', 9: 'then"'})
    path = write_table(table, tmp_path / "trials.tsv", sep="\t", quoting=csv.QUOTE_NONE)
    with pytest.raises(InputError, match="row 5, opens a quotation mark"):
        read_table(path)


def test_r_row_names_are_skipped(table, tmp_path):
    path = tmp_path / "trials.txt"
    table.to_csv(path, sep=" ", index_label=False)
    np.testing.assert_allclose(read_table(path).rt, table["rt"])


@given(
    offset=st.integers(0, len(SMALL_CSV)),
    deleted_count=st.integers(0, 8),
    inserted=st.sampled_from(["", ",", '"', "\n", ";", "\0", "é", "-", " ", "1e+999"]),
)
def test_damaged_csv_raises_or_accounts_for_its_rows(
    tmp_path_factory, offset, deleted_count, inserted
):
    content = SMALL_CSV[:offset] + inserted + SMALL_CSV[offset + deleted_count :]
    path = write_content(tmp_path_factory.mktemp("damaged"), content)
    try:
        trials = read_small_table(path)
    except InputError:
        return
    assert np.isin(SMALL_TABLE["rt"], trials.rt).sum() >= len(SMALL_TABLE) - 2
    assert len(trials) + sum(trials.excluded.values()) >= len(SMALL_TABLE) - 1
    assert (trials.rt > 0).all()
