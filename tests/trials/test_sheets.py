import pandas as pd
import pytest

from bayes_rt import InputError
from tests.trials.support import read_table


@pytest.fixture
def sheets(table):
    return dict(list(table.groupby("subject")))


def write_workbook(directory, sheets):
    path = directory / "a.xlsx"
    with pd.ExcelWriter(path) as writer:
        for name, rows in sheets.items():
            rows.to_excel(writer, sheet_name=name, index=False)
    return path


def test_trial_sheets_are_concatenated_and_notes_are_skipped(sheets, tmp_path):
    path = write_workbook(tmp_path, sheets | {"notes": pd.DataFrame({"note": ["x"]})})
    assert read_table(path).source_rows.iloc[49].tolist() == [1, "a.xlsx [s2]"]


def test_trial_sheet_without_a_column_raises_unless_excluded(sheets, tmp_path):
    sheets["s2"] = sheets["s2"].rename(columns={"rt": "RT (s)"})
    path = write_workbook(tmp_path, sheets)
    with pytest.raises(InputError, match=r"'s2'.*no column 'rt'"):
        read_table(path)
    assert len(read_table(path, keep={"sheet": ["s1", "s3"]})) == 96


def test_sheets_are_subjects_only_on_request(sheets, tmp_path):
    sheets = {name: rows.drop(columns="subject") for name, rows in sheets.items()}
    path = write_workbook(tmp_path, sheets)
    with pytest.raises(InputError, match="subject='sheet'"):
        read_table(path)
    assert read_table(path, subject="sheet").subjects == list(sheets)
