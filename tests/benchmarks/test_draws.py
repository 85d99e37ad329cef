from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import bayes_rt as brt
from tests.benchmarks.draws import compare_means, compute_agreement, compute_diagnostics

QUANTITY_COUNT = 200
SAVED_FITS = Path(__file__).parents[1] / "storage" / "format_1"


def draw_quantities(seed, autocorrelation=0.0, draw_count=500):
    """Return four stationary AR(1) chains for each of some standard normal quantities."""
    noise = np.random.default_rng(seed).standard_normal((QUANTITY_COUNT, 4, draw_count))
    noise[..., 1:] *= np.sqrt(1 - autocorrelation**2)
    chains = lfilter([1], [1, -autocorrelation], noise)
    return {f"x[{index}]": draws for index, draws in enumerate(chains)}


def test_compare_means_of_one_posterior_has_unit_rms_despite_autocorrelation():
    agreement = compare_means(draw_quantities(0, 0.7, draw_count=1000), draw_quantities(1))
    assert agreement.quantity_count == QUANTITY_COUNT
    assert agreement.rms_z == pytest.approx(1, abs=0.2)  # Four standard errors.


def test_compare_means_matches_by_name_and_names_a_shifted_quantity():
    quantities = draw_quantities(0)
    reference = dict(reversed(quantities.items()))
    quantities["x[7]"] = quantities["x[7]"] + 0.5
    agreement = compare_means(quantities, reference)
    assert agreement.max_z_name == "x[7]"
    assert agreement.max_z == pytest.approx(0.5 / np.sqrt(2 / 2000), rel=0.2)
    assert agreement.rms_z == pytest.approx(agreement.max_z / np.sqrt(QUANTITY_COUNT))


def test_compare_means_rejects_different_quantities():
    quantities = draw_quantities(0)
    with pytest.raises(ValueError, match="Only one of the two fits has y"):
        compare_means(quantities, quantities | {"y": quantities["x[0]"]})


@pytest.mark.slow
def test_agreement_of_saved_fits_requires_the_same_trials():
    fit = brt.load(SAVED_FITS / "ddm_items_correlations.nc")
    assert [agreement.max_z for agreement in compute_agreement(fit, fit).values()] == [0, 0]
    with pytest.raises(ValueError, match="different trials"):
        compute_agreement(fit, brt.load(SAVED_FITS / "ddm_deadline_slopes.nc"))


def test_diagnostics_report_the_worst_quantity():
    draws = np.random.default_rng(0).standard_normal((4, 500, 2))
    assert compute_diagnostics(draws).max_r_hat < 1.01
    draws[0, :, 1] += 2
    diagnostics = compute_diagnostics(draws)
    assert diagnostics.max_r_hat > 1.2
    assert diagnostics.min_ess < 50
