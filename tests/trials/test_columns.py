import numpy as np
import pytest

from bayes_rt import InputError
from bayes_rt.trials.columns import Selection
from tests.support import build_prw_model


@pytest.mark.parametrize(
    ("name", "value", "requirement"),
    [
        ("rt_limits", (0.2, None), "0 or inf"),
        ("rt_limits", (2, 1), "0 or inf"),
        ("rt_limits", ("0", "1"), "0 or inf"),
        ("rt_limits", [[1], 2], "0 or inf"),
        ("rt_limits", {0.2, 3}, "0 or inf"),
        ("deadline", "1.5", "one number"),
        ("subject", ["subject", "group"], "one column"),
        ("keep", "level == 'easy'", "values by column"),
        ("labels", {"response": ["a", "b"]}, "old and new"),
        ("rt_unit", ["s"], "'s' or 'ms'"),
    ],
)
def test_invalid_type_raises_with_argument_and_value(name, value, requirement):
    with pytest.raises(InputError, match=f"`{name}` must be .*{requirement}") as caught:
        Selection(**{name: value})
    assert repr(value) in str(caught.value)


def test_model_reports_invalid_selection(two_choice_trials):
    with pytest.raises(InputError, match="`keep` must be"):
        build_prw_model(two_choice_trials, keep="level == 'easy'")


def test_values_are_stored_unconverted():
    arguments = {
        "subject": np.str_("id"),
        "rt_limits": (np.float32(0.2), 3),
        "deadline": np.int64(2),
        "labels": {"key": {1: "left"}},
        "drop": {"block": range(2)},
    }
    selection = Selection(**arguments)
    assert all(getattr(selection, name) is value for name, value in arguments.items())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"accuracy": "correct"}, "together with `stimulus`"),
        ({"deadline": 0}, "above zero"),
        ({"deadline": 0.1, "rt_limits": (0.2, 3)}, "any lower RT limit"),
        ({"deadline": 3, "rt_limits": (0, 2)}, r"\(2\) is below the deadline \(3\)"),
    ],
)
def test_inconsistent_arguments_raise(arguments, message):
    with pytest.raises(InputError, match=message):
        Selection(**arguments)
