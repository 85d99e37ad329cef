import pandas as pd
import pytest

from bayes_rt import InputError
from tests.support import build_prw_model
from tests.trials.support import read_table


@pytest.mark.parametrize("name", ["SubjectID", "Participant Nr.", "sub", "workerId", "ID"])
def test_subject_header_is_detected(table, name):
    assert len(read_table(table.rename(columns={"subject": name})).subjects) == 3


@pytest.mark.parametrize(("name", "codes"), [("subj_idx", [0.0, 1.0]), ("participant_id", [-1, 1])])
def test_hddm_and_hssm_tables_need_no_arguments(name, codes):
    table = pd.DataFrame({name: [0, 0, 1], "rt": [0.5, 0.6, 0.7], "response": [codes[1], *codes]})
    trials = read_table(table)
    assert trials.subjects == [0, 1]
    assert trials.responses == codes
    assert trials.response.tolist() == [1, 0, 1]


def test_inconclusive_subject_header_warns(two_choice_trials):
    with pytest.warns(UserWarning, match="If 'id' identifies subjects"):
        build_prw_model(two_choice_trials.rename(columns={"subject": "id"}))


def test_conflicting_subject_columns_raise(table):
    with pytest.raises(InputError, match="could be the subject"):
        read_table(table.assign(participant=table["level"]))


def test_interleaved_ids_raise_unless_they_are_a_predictor(table):
    table = table.drop(columns="subject").assign(id=[1, 2, 3] * 48)
    with pytest.raises(InputError, match="subject='id'"):
        read_table(table)
    assert len(read_table(table, "id").subjects) == 1
