import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from bayes_rt import InputError
from tests.trials.support import (
    LEVELS,
    SMALL_CSV,
    SMALL_TABLE,
    assert_equals_small_table,
    read_small_table,
    read_table,
    write_content,
)


def test_accuracy_and_stimulus_determine_the_response():
    is_correct = SMALL_TABLE["response"] == SMALL_TABLE["stimulus"]
    table = SMALL_TABLE.assign(correct=is_correct).drop(columns="response")
    assert_equals_small_table(read_small_table(table, accuracy="correct"))


def test_choice_and_confidence_form_one_scale():
    table = SMALL_TABLE.assign(confidence=[2, 1, 1, 2, 2, 1])
    trials = read_small_table(table, confidence="confidence", is_rating=True)
    assert trials.responses == ["left (2)", "left (1)", "right (1)", "right (2)"]
    assert trials.response.tolist() == [0, 1, 2, 3, 0, 2]
    assert trials.to_table()["confidence"].tolist() == [2, 1, 1, 2, 2, 1]


def test_text_ratings_need_a_declared_order(table):
    options = {"response": "level", "is_rating": True}
    for unordered in (table, table.astype({"level": "category"})):
        with pytest.raises(InputError, match="order is unknown"):
            read_table(unordered, **options)
    table["level"] = pd.Categorical(table["level"], LEVELS)
    assert read_table(table, **options).responses == LEVELS


def test_unknown_response_raises_with_its_row_number(tmp_path):
    content = "Title\n" + SMALL_CSV.replace("left,right,", "left,rihgt,")
    with pytest.raises(InputError, match="row 5, column 'response': 'rihgt'"):
        read_small_table(write_content(tmp_path, content))


def test_too_many_responses_raise():
    with pytest.raises(InputError, match="limit is 32"):
        read_table(pd.DataFrame({"rt": 0.5, "response": range(100)}))


def test_only_catch_trials_need_no_stimulus():
    data = brt.simulate("blurton_2020_masked", subjects=1, trials=5, seed=1)
    for label in (None, "blank"):
        table = data.assign(stimulus=data["stimulus"].where(data["exposure"] > 0, label))
        trials = brt.Model.from_file("blurton_2020_masked", table, responses=None).trials
        np.testing.assert_array_equal(trials.correct < 0, data["exposure"] == 0)
    with pytest.raises(InputError, match="not one of the responses"):
        brt.Model.from_file("blurton_2020_masked", data.replace({"stimulus": {"left": "L"}}))
