import numpy as np
import pytest

from bayes_rt import InputError
from tests.trials.support import read_table, write_table


@pytest.mark.parametrize(
    ("spellings", "decimal", "expected"),
    [
        (["250", "500", "1,000"], ".", [250, 500, 1000]),
        (["250", "500", "1.000"], ",", [250, 500, 1000]),
        (["0,250", "0,500", "1,000"], ",", [0.25, 0.5, 1]),
        (["−1", "1 000", "1,000,000"], ".", [-1, 1000, 1e6]),
    ],
)
def test_predictor_number_format_is_inferred(table, tmp_path, spellings, decimal, expected):
    path = write_table(table.assign(soa=spellings * 48), tmp_path / "a.csv", decimal=decimal)
    assert read_table(path, "soa").conditions["soa"][:3].tolist() == expected


def test_ambiguous_separator_raises(table):
    with pytest.raises(InputError, match=r"'1,000'.*as 1000 or as 1,"):
        read_table(table.assign(soa=["1", "2", "1,000"] * 48), "soa")


@pytest.mark.parametrize("separator", [",", "."])
def test_rt_thousands_separator_is_removed(table, separator):
    text = table["rt"].map(lambda rt: f"{1000 * rt:,.0f}".replace(",", separator))
    assert text.str.contains(separator, regex=False).any()
    np.testing.assert_allclose(read_table(table.assign(rt=text)).rt, table["rt"])
