"""The distribution and independence of the SIMD generator's normal variates."""

import numba
import numpy as np
import pytest
from scipy import stats

from bayes_rt.kernels.simd import generator
from bayes_rt.kernels.simd.lanes import WIDTH

pytestmark = pytest.mark.slow

LANE_COUNT = 2 * WIDTH


@numba.njit
def draw_normals(seeds, row_count):
    out = np.empty((row_count, LANE_COUNT), np.float32)
    generator.fill_normal(out, generator.load_state(seeds))
    return out


@pytest.fixture(scope="module")
def normals():
    shape = (generator.STATE_WORD_COUNT, LANE_COUNT)
    seeds = np.random.default_rng(0).integers(1, 2**32, shape, np.uint32)
    return draw_normals(seeds, 2_000_000)


def test_fill_normal_matches_normal_distribution_including_tails(normals):
    edges = np.array([-np.inf, *np.linspace(-4.6, 4.6, 47), np.inf])
    counts, _ = np.histogram(normals, edges)
    expected = np.diff(stats.norm.cdf(edges)) * normals.size
    assert stats.chisquare(counts, expected).pvalue > 1e-3


def test_fill_normal_is_uncorrelated_across_lanes_and_rows(normals):
    columns = np.column_stack([normals[1:, :4], normals[:-1, :4], normals[:-1, :2] ** 2])
    correlations = np.corrcoef(columns.T)
    assert np.abs(correlations - np.eye(10)).max() < 4.5 / np.sqrt(len(normals))


def test_box_muller_pairs_have_uncorrelated_squares(normals):
    correlation = np.corrcoef(normals[::2, 0] ** 2, normals[1::2, 0] ** 2)[0, 1]
    assert abs(correlation) < 4.5 / np.sqrt(len(normals) / 2)
