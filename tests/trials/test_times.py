import numpy as np
import pytest

from bayes_rt import InputError
from tests.trials.support import SMALL_CSV, read_small_table, read_table, write_content


def negate_rts(table, is_negative):
    return table.assign(rt=table["rt"].mask(is_negative, -table["rt"]))


def test_unreadable_rt_raises_with_its_location(tmp_path):
    path = write_content(tmp_path, SMALL_CSV.replace("1.25", "1.2s"))
    with pytest.raises(InputError, match=r"trials.csv, row 4, column 'rt': '1.2s' is not a number"):
        read_small_table(path)


@pytest.mark.parametrize(
    ("sentinel", "scale"), [(999, 1), (-1, 1), (-999, 1), (0, 1), (9999, 1000), (2000, 1000)]
)
def test_sentinel_raises_unless_censored_or_dropped(table, sentinel, scale):
    is_withheld = table["response"] == "left"
    table["rt"] = (table["rt"] * scale).mask(is_withheld, sentinel)
    with pytest.raises(InputError, match=f"{sentinel}.*deadline"):
        read_table(table, stimulus="stimulus")
    trials = read_table(table, stimulus="stimulus", deadline=2)
    np.testing.assert_array_equal(trials.response < 0, is_withheld)
    assert len(read_table(table, stimulus="stimulus", drop={"rt": sentinel})) == sum(~is_withheld)


@pytest.mark.parametrize("deadline", [None, 5])
def test_sign_that_repeats_response_or_accuracy_is_removed(table, deadline):
    for is_negative in (table["response"] == "left", table["response"] != table["stimulus"]):
        trials = read_table(negate_rts(table, is_negative), stimulus="stimulus", deadline=deadline)
        np.testing.assert_array_equal(trials.rt, table["rt"])


@pytest.mark.parametrize("deadline", [None, 5])
def test_unexplained_negative_rts_raise_if_frequent_and_warn_if_rare(table, deadline):
    with pytest.raises(InputError, match="negative"):
        read_table(negate_rts(table, table["response"] != table["stimulus"]), deadline=deadline)
    trials = read_table(negate_rts(table, table.index < 5), deadline=deadline)
    assert "5 negative RTs" in trials.warnings[0]
