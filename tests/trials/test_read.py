import pytest

from bayes_rt import InputError, datasets
from tests.support import get_shared_path
from tests.trials.support import (
    SMALL_CSV,
    assert_equals_small_table,
    read_small_table,
    read_table,
    write_content,
)


def test_every_excluded_row_is_counted(tmp_path):
    invalid_rows = [
        "1,café,left,,0.5",
        "1,café,left,None,",
        "1,café,left,left,NA",
        "1,café,left,left,-0.1",
        "1,#N/A,left,left,0.5",
        "3,café,left,left,0.5",
        "1,café,left,x,0.5",
        "1,café,left,l,9",
    ]
    trials = read_small_table(
        write_content(tmp_path, SMALL_CSV + "\n".join(invalid_rows)),
        keep={"subject": [1, 2]},
        drop={"response": "x"},
        labels={"response": {"l": "left"}},
        rt_limits=(0.1, 3),
    )
    assert_equals_small_table(trials)
    assert trials.excluded == {
        "where subject is not '1', '2'": 1,
        "where response is 'x'": 1,
        "without a response": 2,
        "without a value for größe": 1,
        "without an RT": 1,
        "with an RT of zero or less": 1,
        "slower than the limit of 3 s": 1,
    }


def test_table_without_rows_raises(tmp_path):
    with pytest.raises(InputError, match="No trials are left"):
        read_small_table(write_content(tmp_path, SMALL_CSV.splitlines()[0]))


@pytest.mark.parametrize("name", ["ld5", "speed_acc", "stroop_simon", "adler_2018"])
def test_public_data_cause_no_warning(monkeypatch, name):
    monkeypatch.setenv("BAYES_RT_DATA", str(get_shared_path("data")))
    trials = read_table(datasets.load(name), subject="id" if name == "speed_acc" else None)
    assert trials.warnings == []
