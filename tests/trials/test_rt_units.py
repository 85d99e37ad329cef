import numpy as np
import pandas as pd
import pytest

from bayes_rt import InputError
from tests.trials.support import SMALL_TABLE, read_small_table, read_table


def test_milliseconds_and_seconds_give_identical_floats():
    trials = read_small_table(SMALL_TABLE.assign(rt=(SMALL_TABLE["rt"] * 1000).round()))
    assert trials.rt.tolist() == read_small_table(SMALL_TABLE).rt.tolist()
    assert trials.to_table()["rt"][0] == pytest.approx(512)


def test_ambiguous_unit_raises():
    with pytest.raises(InputError, match="seconds or milliseconds"):
        read_small_table(SMALL_TABLE.assign(rt=SMALL_TABLE["rt"] * 70))


def test_implausible_unit_raises():
    with pytest.raises(InputError, match="not a plausible response time"):
        read_small_table(SMALL_TABLE, rt_unit="ms")


@pytest.mark.parametrize(
    "selection", [{"rt_limits": (0, 3000)}, {"rt_limits": (150, 3000)}, {"deadline": 2000}]
)
def test_limit_in_milliseconds_raises(table, selection):
    with pytest.raises(InputError, match="in seconds"):
        read_table(table, **selection)


def test_subjects_in_different_units_raise():
    table = pd.concat([SMALL_TABLE] * 3)
    scale = np.where(table["subject"] == 1, 1000, 1)
    with pytest.raises(InputError, match="one unit"):
        read_small_table(table.assign(rt=table["rt"] * scale))


@pytest.mark.parametrize("period", [2, 3, 20])
def test_interleaved_units_raise(table, period):
    is_selected = table.index % period == 0
    for mask in (is_selected, ~is_selected):
        with pytest.raises(InputError, match="milliseconds"):
            read_table(table.assign(rt=table["rt"].mask(mask, table["rt"] * 1000)))
