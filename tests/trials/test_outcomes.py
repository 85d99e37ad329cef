import numpy as np
import pytest

from tests.trials.support import (
    read_table,
    write_content,
)


@pytest.mark.parametrize("columns", [["rt", "response"], ["rt", "response", "level"]])
def test_omissions_are_censored_and_blank_lines_are_not(table, tmp_path, columns):
    table.loc[:9, ["rt", "response"]] = np.nan
    content = table[columns].to_csv(index=False).replace("\n", "\n\n", 3) + "\n"
    for data in (table[columns], write_content(tmp_path, content)):
        trials = read_table(data, deadline=2)
        assert trials.source_rows["row"].tolist() == list(range(144))
        assert (trials.response < 0).sum() == 10


def test_timeout_coded_as_error_or_as_label_is_an_omission(table):
    is_timeout = table["rt"] > 0.7
    table["rt"] = table["rt"].mask(is_timeout)
    table["correct"] = (table["response"] == table["stimulus"]) & ~is_timeout
    labelled = table.assign(response=table["response"].mask(is_timeout, "timeout"))
    for trials in (
        read_table(table, stimulus="stimulus", accuracy="correct", deadline=0.7),
        read_table(labelled, stimulus="stimulus", deadline=0.7),
    ):
        np.testing.assert_array_equal(trials.response < 0, is_timeout)
