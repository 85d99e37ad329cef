import pytest

from bayes_rt import InputError
from tests.support import build_prw_model
from tests.trials.support import read_table


def test_entries_ignore_case_and_boolean_spelling_and_are_counted(table):
    table["practice"] = (table.index % 6 == 0).astype(int)
    labels = {"Response": {"left": "L", "right": "R"}}
    trials = read_table(table, drop={"practice": True, "level": "warm-up"}, labels=labels)
    assert len(trials) == 120
    assert trials.responses == ["L", "R"]
    assert [count.row_count for count in trials.selection_counts[2:]] == [24, 0]
    assert "never occurs" in trials.warnings[0]


def test_drop_accepts_an_array(two_choice_trials):
    dropped = two_choice_trials["subject"].unique()[:2]
    model = build_prw_model(two_choice_trials, drop={"subject": dropped})
    assert model.trials.subjects == ["s2", "s3"]


def test_misspelt_drop_value_warns(two_choice_trials):
    with pytest.warns(UserWarning, match="Did you mean 'hard'"):
        build_prw_model(two_choice_trials, drop={"level": "hrad"})


def test_misspelt_keep_value_raises(table):
    with pytest.raises(InputError, match="Did you mean 'left'"):
        read_table(table, keep={"stimulus": "lefft"})


def test_text_to_drop_from_numeric_column_raises(table):
    with pytest.raises(InputError, match="cannot match"):
        read_table(table.assign(practice=table.index % 2), drop={"practice": "yes"})


def test_conflicting_new_labels_raise(table):
    with pytest.raises(InputError, match="one label"):
        read_table(table, labels={"level": {"low": 1, "LOW": 2}})
