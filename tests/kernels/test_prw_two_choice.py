"""The two-choice walk's kernel, on both sides of each point at which it changes its method."""

import math
from itertools import product

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.kernels.prw import path_tables, two_choice
from bayes_rt.kernels.prw.pair_nodes import DEFAULT_NODES
from bayes_rt.kernels.simd.lanes import WIDTH
from tests.families import prw_oracle

PRW = brt.PRW()
TOLERANCE = 2e-7  # In the log density.


def evaluate_groups(rows, groups, with_gradient=True, gap=0):
    """Return [1 + derivative, trial] for (cell, response, times) groups, `gap` elements apart."""
    sizes = np.array([len(times) for _, _, times in groups])
    starts = (sizes + gap).cumsum() - sizes
    indices = np.concatenate(list(map(np.arange, starts, starts + sizes, strict=True)))
    padded_times = np.full(indices[-1] + 1 + WIDTH, np.nan)
    padded_times[indices] = np.concatenate([times for _, _, times in groups])
    group_table = np.column_stack([[group[:2] for group in groups], starts, starts + sizes])
    has_step_time = bool(rows[:, two_choice.STEP_TIME].any())
    tables = tuple(path_tables.get_path_tables(path_tables.MAX_THRESHOLD, has_step_time))
    out = np.full((two_choice.TIME + 2, len(padded_times)), np.nan)
    two_choice.log_density(rows, group_table, padded_times, tables, out[0], out[1:], with_gradient)
    return out[:, indices]


def draw_log_uniform(rng, lower_bound, upper_bound, size=None):
    return np.exp(rng.uniform(np.log(lower_bound), np.log(upper_bound), size))


def draw_values(rng, max_threshold=20):
    """Draw values with any start model, whose decision times are of the order of a second."""
    threshold = draw_log_uniform(rng, 1, max_threshold)
    rate = threshold**2 * rng.lognormal(0.5, 0.7) * rng.lognormal(0, 1.5 / threshold, 2)
    values = {"rate": rate, "threshold": [threshold, threshold]}
    if rng.random() < 0.5:
        values["threshold"][1] = draw_log_uniform(rng, 1, max_threshold)
    if rng.random() < 0.85:
        values["rate_scale"] = rate.mean() / draw_log_uniform(rng, 0.2, 2000)
    start_model = rng.integers(3)
    if start_model == 1:
        values["start"] = draw_log_uniform(rng, 0.05, 300, 2)
    if start_model == 2:
        values["start_range"] = rng.uniform(0, 3 * threshold)
    timing_model = rng.integers(5)
    if timing_model < 2:
        values["encoding_rate"] = draw_log_uniform(rng, 3, 100)
    if timing_model == 2:
        values["step_time"] = draw_log_uniform(rng, 0.02, 1) / rate.sum()
    return values


def assert_matches_oracle(values, times):
    """Evaluate `times` in one group, and each in a group of its own, which sums fewer terms."""
    rows = PRW.pack(values)[0]
    for response, with_gradient in enumerate((False, True)):
        expected = prw_oracle.compute_log_density(times, response, **values)
        groups = [(0, response, times), *[(0, response, [time]) for time in times]]
        actual = evaluate_groups(rows, groups, with_gradient)[0]
        actual[actual < -1e200] = -np.inf
        np.testing.assert_allclose(actual, np.tile(expected, 2), atol=TOLERANCE, rtol=1e-10)


@pytest.mark.parametrize("width", [2, 3, 4, 7, 8, 9, 12, 23, 80])
def test_path_counts_match_integer_recursion(width):
    pair_count = 408  # Past the switch from images to eigenmodes at every width.
    blocks = path_tables._build_blocks(width, np.arange(pair_count * 1.0), np.ones(pair_count))
    table = np.hstack(blocks)
    for deficit in range(min(path_tables.ROUNDING_COUNT, width - 1)):
        paths = np.zeros(width - deficit + 1, object)
        paths[1] = 1
        for count in range(1, 2 * pair_count + 1):
            pair, is_even = divmod(count - 1, 2)
            log_scale = table[path_tables.LOG_SCALE, pair] + math.lgamma(count)
            expected = [
                math.exp(math.log(path_count) - log_scale) if path_count else 0.0
                for path_count in paths[1 + is_even : -1 : 2]
            ]
            first_row = path_tables.get_first_path_row(width, deficit, is_even)
            actual = table[first_row : first_row + len(expected), pair]
            assert (abs(actual - expected) <= 1e-9 * np.array(expected) + 1e-100).all()
            paths[1:-1] = paths[:-2] + paths[2:]


@pytest.mark.parametrize("seed", range(40))
def test_log_density_matches_oracle(seed):
    rng = np.random.default_rng(seed)
    assert_matches_oracle(draw_values(rng), np.sort(draw_log_uniform(rng, 0.003, 4, 13)))


@pytest.mark.parametrize(
    ("shape_limit", "factor"), list(product(DEFAULT_NODES.shape_limits[:-1], [1 - 1e-9, 1 + 1e-9]))
)
@pytest.mark.parametrize("threshold", [2.5, 11])
def test_log_density_matches_oracle_at_each_shape_limit(shape_limit, factor, threshold):
    values = {"rate": [230, 170], "threshold": threshold, "start": [0.7, 1.5]}
    values["rate_scale"] = 200 / (shape_limit * factor)
    assert_matches_oracle(values, np.geomspace(0.01, 4, 14))


@pytest.mark.parametrize(
    "values",
    [
        {"rate": [900, 800], "threshold": 40, "start": [0.1, 0.1]},
        {"rate": [2000, 20], "threshold": [25.5, 1.2], "rate_scale": 3},
        {"rate": [600, 600], "threshold": [1.5, 2.5], "rate_scale": 0.1},
        {"rate": [700, 500], "threshold": 17.4, "rate_scale": 12, "start_range": 40},
    ],
)
def test_log_density_matches_oracle_as_leading_terms_are_omitted(values):
    assert_matches_oracle(values, np.geomspace(0.01, 1, 60))


@pytest.mark.parametrize("threshold", [1, 4, 4.5, 5])
def test_log_density_matches_oracle_when_one_group_spans_all_scales(threshold):
    # Without a start model, each width has terms of only one parity.
    values = {"rate": [50, 30], "threshold": threshold, "rate_scale": 2, "encoding_rate": 20}
    assert_matches_oracle(values, np.geomspace(1e-20, 10, 8))


@pytest.mark.parametrize(
    "values",
    [
        {"rate": [228, 0.9], "threshold": [1.8, 4.7], "start_range": 70, "step_time": 0.01},
        {"rate": [4, 980], "threshold": 4.5, "rate_scale": 4e-4, "step_time": 0.003},
        {"rate": [600, 2], "threshold": 1.5, "rate_scale": 38, "step_time": 0.006},
        {"rate": [6, 8], "threshold": 15.2, "rate_scale": 80, "step_time": 2e-4},
    ],
)
def test_log_density_with_step_time_matches_oracle_in_slow_tail(values):
    assert_matches_oracle(values, np.array([0.3, 1.1, 3.1, 4.9]))


@pytest.mark.parametrize("rate_scale", [1e4, 1e6, 1e8])
def test_log_density_matches_oracle_for_tiny_rate_shapes(rate_scale):
    # One term dominates, and many others are each just below the cutoff.
    values = {"rate": [1.4, 0.9], "threshold": 20.7, "rate_scale": rate_scale}
    assert_matches_oracle(values, np.array([1e-7, 0.04, 2.6]))


def test_results_are_finite_for_start_probabilities_near_underflow():
    values = {"rate": [134, 20], "threshold": 13, "encoding_rate": 15, "start": [1e27, 7e10]}
    rows = PRW.pack(values)[0]
    times = np.geomspace(1e-9, 1e3, 8)
    actual = evaluate_groups(rows, [(0, 1, times)])
    assert np.isfinite(actual).all()
    assert (np.diff(actual[0, :5]) > 0).all()


@pytest.mark.parametrize("trial_count", [2, 3, 4, 8, 9, 16, 17, 300])
def test_results_are_independent_of_group_size(trial_count):
    rng = np.random.default_rng(trial_count)
    for _ in range(5):
        rows = PRW.pack(draw_values(rng, 40))[0]
        times = np.sort(rng.lognormal(-0.5, 0.3, trial_count))
        actual = evaluate_groups(rows, [(0, 1, times)])
        expected = evaluate_groups(rows, [(0, 1, [time]) for time in times])
        np.testing.assert_allclose(actual[0], expected[0], atol=TOLERANCE)
        np.testing.assert_allclose(actual[1:], expected[1:], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("gap", [0, 3])
def test_results_are_independent_of_neighbouring_groups(gap):
    rng = np.random.default_rng(0)
    values = {"rate": [300, 200], "threshold": 9.4, "rate_scale": 2, "encoding_rate": 20}
    rows = [PRW.pack(values | {"start": [4, 6]})[0][0]]
    original = rows[0]
    for _ in range(150):  # Each cell differs from its predecessor in at most one respect.
        row = rows[-1].copy()
        column = rng.integers(two_choice.START_RANGE + 2)
        if column < two_choice.START_RANGE:
            row[column] = original[column] * rng.lognormal(0, 0.3)
        if column == two_choice.START_RANGE:
            row[:2] = row[1::-1]
        rows.append(row)
    rows = np.array(rows)
    rows[70, two_choice.THRESHOLD] = 41  # An unsupported cell must not disturb the others.
    groups = [
        (cell, response, rng.lognormal(-0.5, 0.8, rng.integers(1, 11)))
        for cell, response in product(range(len(rows)), range(2))
        if rng.random() < 0.8
    ]
    expected = np.hstack([evaluate_groups(rows, [group]) for group in groups])
    np.testing.assert_array_equal(evaluate_groups(rows, groups, gap=gap), expected)


@pytest.mark.parametrize("seed", range(40))
def test_each_derivative_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    rows = PRW.pack(draw_values(rng, 39))[0]
    rows[0, two_choice.THRESHOLD] += 0.13  # The density has a kink at equal fractional parts.
    times = np.sort(draw_log_uniform(rng, 0.1, 3, 10))
    groups = [(0, 0, times), (0, 1, times[:2]), (0, 1, times[-1:])]
    log_density, *derivatives = evaluate_groups(rows, groups)
    is_possible = log_density > -1e200
    for column in [*np.flatnonzero(rows[0, : two_choice.TIME]), two_choice.TIME]:
        is_time = column == two_choice.TIME
        ends = []
        for factor in np.exp([-1e-6, 1e-6]):
            scaled_rows = np.where(np.arange(rows.shape[1]) == column, factor, 1) * rows
            scaled_groups = [(*group[:2], group[2] * factor**is_time) for group in groups]
            ends.append(evaluate_groups(scaled_rows, scaled_groups, with_gradient=False)[0])
        point = np.concatenate([group[2] for group in groups]) if is_time else rows[0, column]
        actual = (derivatives[column] * point)[is_possible]
        expected = (ends[1] - ends[0])[is_possible] / 2e-6
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, err_msg=f"{column=}")
