"""The diagnostics table and the verdict, on independent draws."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats

from bayes_rt.checks import convergence
from tests.support import build_prior_fit, build_small_ddm_model


@pytest.fixture
def posterior(two_choice_trials):
    return build_prior_fit(build_small_ddm_model(two_choice_trials), 2000).posterior


def test_batches_do_not_change_the_table(posterior, monkeypatch):
    expected = convergence.build_diagnostics_table(posterior)
    monkeypatch.setattr(convergence, "_BATCH_ELEMENT_COUNT", 1500)  # Some batches are empty.
    pd.testing.assert_frame_equal(convergence.build_diagnostics_table(posterior), expected)


def test_a_subjects_row_has_its_ess(posterior):
    table = convergence.build_diagnostics_table(posterior)
    name = posterior.hierarchy.coefficients[1].label
    expected = array_stats.ess(posterior.draws.coefficients[:, :, 2, 1])
    assert table.loc[f"{name}[subject=s2]", "ess_bulk"] == pytest.approx(expected)


@pytest.mark.parametrize("is_stuck", [True, False])
def test_one_subjects_coefficient_fails_the_check(posterior, is_stuck):
    assert convergence.is_converged(posterior)
    draws = posterior.draws.coefficients[:, :, 3, 0]
    draws[:] = 1.0 if is_stuck else np.sort(draws)
    table = convergence.build_diagnostics_table(posterior)
    assert not convergence.is_converged(posterior)
    assert "subject=s3" in convergence.assess_convergence(posterior, table).text
