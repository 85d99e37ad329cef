import pytest

from bayes_rt import InputError
from tests.trials.support import read_table, write_table


@pytest.mark.parametrize(("row_count", "rt"), [(48, "rt"), (20, "rt"), (48, None)])
def test_copied_file_raises(table, tmp_path, row_count, rt):
    write_table(table[:48], tmp_path / "s1.csv")
    write_table(table[:row_count], tmp_path / "s1 (1).csv", sep=";")
    with pytest.raises(InputError, match=r"s1 \(1\).csv.*count twice"):
        read_table(tmp_path / "*.csv", rt=rt)
