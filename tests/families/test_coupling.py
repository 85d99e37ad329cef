import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.families.coupling import build_coupling_matrix


@pytest.mark.parametrize(
    ("coupling", "row_index", "expected"),
    [
        ("opposite", 0, [1, 0, 0, -1 / 3, -1 / 3, -1 / 3]),
        ("friends", 5, [-2 / 3, -2 / 3, -2 / 3, 0.5, 0.5, 1]),
    ],
)
def test_two_sided_coupling_offsets_step_on_other_side(coupling, row_index, expected):
    assert build_coupling_matrix(coupling, 6)[row_index].tolist() == pytest.approx(expected)


def test_all_coupling_keeps_sum_constant():
    np.testing.assert_allclose(build_coupling_matrix("all", 5).sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("coupling", "message"),
    [
        ("opposite", "even number of responses"),
        ("oposite", "Did you mean 'opposite'"),
        ([[1, -1], [-1, 1]], "3 by 3 matrix"),
    ],
)
def test_invalid_coupling_raises_before_simulation(coupling, message):
    values = {"drift": [0.5, 0.3, 0.2], "drift_scale": 0.1, "threshold": 1}
    with pytest.raises(brt.InputError, match=message):
        brt.RTCON2("drift", coupling=coupling).pack(values)
