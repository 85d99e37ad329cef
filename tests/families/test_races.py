import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayes_rt as brt
from bayes_rt.execution.parallel import use_cores
from bayes_rt.families.coupling import build_coupling_matrix
from bayes_rt.families.race_base import STEP_SECONDS
from tests.support import compute_central_differences

REFERENCE_CASES = json.loads(Path(__file__).with_name("races_reference.json").read_text())
REFERENCE_FAMILIES = [
    brt.RTCON2(),
    brt.RTCON2("drift"),
    brt.IndependentRace(),
    brt.RTCON(),
    brt.LCA(),
    brt.MaxVsNext(),
]
REFERENCE_QUANTILE_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
# These races end in few steps, which keeps the tests fast.
SHORT_RACE_VALUES = {
    "drift": [0.4, 0.3, 0.2, 0.1],
    "drift_scale": 0.2,
    "noise": 0.2,
    "threshold": [1.5, 1.2, 1.4, 1.0],
}


def compute_two_sample_tolerance(proportions, sample_size):
    """Return four standard errors of the difference between two samples' proportions."""
    return 4 * np.sqrt(2 * proportions * (1 - proportions) / sample_size)


def simulate_reference_race(values, coupling, is_synchronous, has_floor, trial_count):
    """Return step counts and responses from the paper's equations, in plain NumPy."""
    rng = np.random.default_rng(0)
    response_count = len(coupling)
    evidence = np.zeros((trial_count, response_count))
    step_count = np.zeros(trial_count)
    response = np.full(trial_count, -1)
    while (is_running := response < 0).any():
        other_evidence = evidence.sum(axis=1, keepdims=True) - evidence
        decay = values.get("leak", 0) * evidence + values.get("inhibition", 0) * other_evidence
        noise = values["noise"] * rng.standard_normal(evidence.shape)
        step = values["drift_scale"] * (values["drift"] - decay) + noise
        if not is_synchronous:
            step *= np.eye(response_count)[rng.integers(response_count, size=trial_count)]
        evidence = evidence + step @ coupling
        if has_floor:
            evidence = np.maximum(evidence, 0)
        excess = evidence - values["threshold"]
        has_ended = is_running & (excess.max(axis=1) >= 0)
        step_count += is_running
        response = np.where(has_ended, excess.argmax(axis=1), response)
    return step_count, response


@pytest.mark.parametrize(
    ("family", "case"),
    list(zip(REFERENCE_FAMILIES, REFERENCE_CASES, strict=True)),
    ids=[case["name"] for case in REFERENCE_CASES],
)
def test_simulate_matches_reference_proportions_and_quantiles(family, case):
    trial_count = case["trials"]
    data = family.simulate(trial_count, seed=3, **case["values"])
    expected = np.array(case["proportion"])
    actual = np.bincount(data["response"]) / trial_count
    assert (np.abs(actual - expected) < compute_two_sample_tolerance(expected, trial_count)).all()

    levels = REFERENCE_QUANTILE_LEVELS
    for response, quantiles in enumerate(case["quantiles"]):
        rt = data["rt"][data["response"] == response].to_numpy()
        # The reference quantiles are rounded to milliseconds.
        lower_cdf = (rt[:, None] < np.array(quantiles) - 5e-4).mean(axis=0)
        upper_cdf = (rt[:, None] < np.array(quantiles) + 5e-4).mean(axis=0)
        tolerance = compute_two_sample_tolerance(levels, len(rt))
        assert (lower_cdf - tolerance < levels).all()
        assert (levels < upper_cdf + tolerance).all()


@pytest.mark.parametrize("is_synchronous", [False, True])
@pytest.mark.parametrize("coupling", ["all", "opposite", "friends", "none"])
def test_simulate_matches_numpy_implementation(coupling, is_synchronous):
    is_lca = coupling == "none"
    if is_lca:
        family = brt.LCA("drift", is_synchronous)
        values = SHORT_RACE_VALUES | {"leak": 0.2, "inhibition": 0.1}
    else:
        family = brt.RTCON2("drift", is_synchronous, coupling=coupling)
        values = SHORT_RACE_VALUES
    data = family.simulate(40_000, seed=1, **values)
    expected_steps, expected_response = simulate_reference_race(
        values,
        build_coupling_matrix(coupling, 4),
        is_synchronous,
        has_floor=is_lca,
        trial_count=8000,
    )
    assert stats.ks_2samp(np.rint(data["rt"] * 1000), expected_steps).pvalue > 1e-3
    response_counts = [np.bincount(data["response"]), np.bincount(expected_response)]
    assert stats.chi2_contingency(response_counts).pvalue > 1e-3


def test_simulate_depends_on_seed_but_not_on_thread_count():
    family = brt.RTCON2("drift")
    results = []
    for core_count in (1, 3):
        with use_cores(core_count):
            results.append(family.simulate(50_000, seed=4, **SHORT_RACE_VALUES))
    assert results[0].equals(results[1])
    assert not results[0].equals(family.simulate(50_000, seed=5, **SHORT_RACE_VALUES))


def test_simulate_returns_unfinished_trials():
    values = SHORT_RACE_VALUES | {"leak": 1.0, "threshold": 9.0}
    data = brt.RTCON("drift").simulate(50, seed=1, **values)
    assert len(data) == 50
    assert (data["response"] == -1).all()
    assert np.isinf(data["rt"]).all()


def test_simulate_uses_fixed_default_for_omitted_value():
    values = {"drift": [0.7, 0.3], "drift_scale": 0.04, "threshold": 1.5}
    family = brt.RTCON2("drift")
    expected = family.simulate(9, seed=1, noise=0.1, **values)
    assert family.simulate(9, seed=1, **values).equals(expected)


@pytest.mark.parametrize(("threshold_range", "min_threshold"), [(0.4, 0.3), (50.0, 0.0)])
def test_thresholds_are_uniform_and_above_start(threshold_range, min_threshold):
    # Without noise and at one unit of evidence per second, the RT equals the trial's threshold.
    values = {"drift": [1, 0], "drift_scale": 0.001, "noise": 1e-9, "threshold": [0.5, 2.0]}
    family = brt.IndependentRace("drift", synchronous=True)
    rt = family.simulate(4000, seed=1, threshold_range=threshold_range, **values)["rt"]
    expected = [min_threshold, min_threshold / 2 + 0.25, 1 - min_threshold]
    assert np.quantile(rt, [0, 0.25, 1]) == pytest.approx(expected, abs=0.02)


def test_zero_threshold_gives_finite_rts():
    values = {"drift": [0.5, 0.5], "drift_scale": 0.05, "noise": 0.1, "threshold": [0, 1]}
    assert np.isfinite(brt.IndependentRace("drift").simulate(20, seed=1, **values)["rt"]).all()


def test_canonical_vjp_matches_finite_differences_with_drift_front_end():
    family = brt.RTCON2("drift")
    packed, response_count = family.pack(SHORT_RACE_VALUES | {"threshold_range": 2.5})
    weights = np.random.default_rng(0).standard_normal(packed.shape)
    expected = compute_central_differences(
        lambda point: (family.canonical(point, response_count)[0] * weights).sum(), packed
    )
    _, compute_vjp = family.canonical(packed, response_count)
    np.testing.assert_allclose(compute_vjp(weights), expected, rtol=1e-4, atol=1e-6)


def test_plot_paths_shows_noiseless_paths_at_their_evidence():
    slopes = np.array([0.75, 0.25])  # Evidence per second.
    family = brt.IndependentRace("drift", synchronous=True)
    figure = family.plot_paths(10, drift=slopes, drift_scale=0.001, noise=1e-9, threshold=[0.3, 1])
    assert len(figure.axes) == 2

    for panel, slope, threshold in zip(figure.axes, slopes, [0.3, 1], strict=True):
        assert panel.lines[0].get_ydata()[0] == threshold
        mesh = panel.collections[0]
        corners = np.asarray(mesh.get_coordinates())
        times = (corners[0, 1:, 0] + corners[0, :-1, 0]) / 2
        evidence_edges = corners[:, 0, 1]
        counts = np.rint(np.expm1(np.asarray(mesh.get_array())))
        expected_evidence = slope * times
        margin = 2 * STEP_SECONDS
        is_visible = (expected_evidence > evidence_edges[0] + margin) & (times < 0.4 - margin)
        assert is_visible.any() == (slope == 0.75)  # The slower path stays below the axis.
        assert (counts.sum(axis=0)[is_visible] == 10).all()
        bin_indices = counts.argmax(axis=0)[is_visible]
        assert (evidence_edges[bin_indices] - margin < expected_evidence[is_visible]).all()
        assert (expected_evidence[is_visible] < evidence_edges[bin_indices + 1] + margin).all()


def test_plot_paths_draws_no_threshold_for_relative_stopping_rule():
    figure = brt.MaxVsNext("drift").plot_paths(200, **SHORT_RACE_VALUES | {"threshold": 1.0})
    assert [len(panel.lines) for panel in figure.axes] == [0, 0, 0, 0]
