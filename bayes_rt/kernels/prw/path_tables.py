"""Parameter-free tables for the two-choice walk: the number of paths that end on the n-th count.

A path from distance d has the parity of d. So at the node v of `pair_nodes`, the odd distances
have n = 2 v + 1 and the even distances have n = 2 v + 2. Both formulas for the number of paths are
those of the gambler's ruin problem (Feller, 1968, An Introduction to Probability Theory, vol. 1,
chapter XIV).
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from scipy.special import gammaln

from bayes_rt.kernels.prw.pair_nodes import DEFAULT_NODES, STEP_TIME_NODES, build_nodes
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.utils.typing import Array

MAX_THRESHOLD = 40
"""The largest supported threshold. The size of the tables grows with its square."""
ROUNDING_COUNT = 3
"""Rounding each of two thresholds down or up subtracts 0, 1 or 2 from the walk's maximum width."""

# Rows of a block [row, lane], which holds one node per lane.
PAIR_INDEX = 0
LOG_SCALE = 1  # A factor common to the node's paths, which includes the node's weight.
_PATHS = 2  # Paths / Gamma(n) / scale, in the rows that `get_first_path_row` gives.

_SMALL_TABLE_THRESHOLD = 16  # Typical thresholds use smaller tables, which are faster to build.
# Each formula cancels where the other converges quickly. Below this multiple of width^2, all but
# three images are negligible. Above it, the eigenmodes after `_MAX_EIGENMODE` are.
_IMAGE_COUNT_LIMIT = 1 / 8
_MAX_EIGENMODE = 8
_MIN_PATHS = 1e-100  # Smaller entries become 0, because subnormal products are slow.
_VECTOR_BYTES = 8 * WIDTH


class PathTables(NamedTuple):
    """The blocks of nodes for every maximum width, which is the sum of the thresholds' ceilings."""

    rows: Array
    """[row, lane]: all blocks, concatenated."""
    first_rows: Array
    """[rule, maximum width]: the index in `rows` of the first block."""
    block_counts: Array
    """[rule, maximum width]."""
    shape_limits: Array
    """[rule]: the largest mean shape of the rates for which the nodes are dense enough."""


@register_jitable
def get_first_path_row(max_width: int, deficit: int, is_even: int) -> int:
    """Return a block's row for distance 1 + `is_even` in a walk of width `max_width - deficit`.

    The other distances of that parity follow it.
    """
    return _PATHS + deficit * (max_width - 1) + is_even * (max_width // 2)


@register_jitable
def count_block_rows(max_width: int) -> int:
    """Return the number of rows in each block of a table."""
    return get_first_path_row(max_width, ROUNDING_COUNT, 0)


def _count_paths_by_images(counts: Array, distances: Array, width: int) -> Array:
    """Count paths as the sum of x / n * C(n, (n - |x|) / 2) over x = d and x = d +- 2 width.

    Takes n as `counts` [node] and d as `distances` [distance], which are all the interior ones of
    one parity. Returns paths / 2^n [distance, node].
    """
    nearest = distances[0]
    x = np.arange(nearest, 3 * width, 2)[:, None]
    factors = np.maximum(counts - x + 2, 0) / (counts + x)  # Between consecutive binomials.
    log_binomial = gammaln(counts + 1) - gammaln((counts + nearest) / 2 + 1)
    factors[0] = np.exp(log_binomial - gammaln((counts - nearest) / 2 + 1) - counts * np.log(2))
    images = x / counts * factors.cumprod(axis=0)
    steps = (distances - nearest) // 2
    return images[steps] - images[width - nearest - steps] + images[width + steps]


def _count_paths_by_eigenmodes(counts: Array, distances: Array, width: int, base: float) -> Array:
    """Count paths as 4 / width times the sum of (2 cos a)^(n - 1) sin(a) sin(a d).

    The angles a are the multiples of pi / width below pi / 2. The arguments are those of
    `_count_paths_by_images`. Returns paths / `base`^n [distance, node].
    """
    angles = np.pi / width * np.arange(1, min((width + 1) // 2, _MAX_EIGENMODE + 1))
    decay = (2 * np.cos(angles[:, None]) / base) ** counts
    return 2 / width * np.tan(angles) * np.sin(distances[:, None] * angles) @ decay


def _count_paths(counts: Array, distances: Array, width: int, base: float) -> Array:
    """Return paths / `base`^n [distance, node] for ascending `counts`, by the better formula."""
    early_counts = counts[counts <= max(width, _IMAGE_COUNT_LIMIT * width**2)]
    early = _count_paths_by_images(early_counts, distances, width) * (2 / base) ** early_counts
    late = _count_paths_by_eigenmodes(counts[len(early_counts) :], distances, width, base)
    return np.hstack([early, late])


def _build_blocks(max_width: int, nodes: Array, weights: Array) -> Array:
    """Return the table [block, row, lane] for one maximum width."""
    table = np.zeros((count_block_rows(max_width), len(nodes)))
    odd_counts = 2 * nodes + 1
    base = 2 * np.cos(np.pi / max(max_width, 3))  # The widest walk's paths grow as base^n.
    table[PAIR_INDEX] = nodes
    table[LOG_SCALE] = odd_counts * np.log(base) + np.log(weights) - gammaln(odd_counts)
    for deficit in range(ROUNDING_COUNT):
        width = max_width - deficit
        for is_even in range(min(2, width - 1)):
            distances = np.arange(1 + is_even, width, 2)
            paths = _count_paths(odd_counts + is_even, distances, width, base)
            paths *= (base / odd_counts) ** is_even
            rows = get_first_path_row(max_width, deficit, is_even) + np.arange(len(distances))
            table[rows] = np.where(paths > _MIN_PATHS, paths, 0.0)
    return table.reshape(len(table), -1, WIDTH).transpose(1, 0, 2)


def _allocate_aligned_rows(row_count: int) -> Array:
    """Allocate [row, lane] so that no row straddles two cache lines."""
    buffer = np.empty((row_count + 1) * WIDTH)
    offset = -buffer.ctypes.data % _VECTOR_BYTES // buffer.itemsize
    return buffer[offset : offset + row_count * WIDTH].reshape(row_count, WIDTH)


@cache
def _build_path_tables(width_limit: int, has_step_time: bool) -> PathTables:
    settings = STEP_TIME_NODES if has_step_time else DEFAULT_NODES
    # Widths 0 and 1 are placeholders, so that the width is the index.
    widths = np.arange(width_limit + 1).clip(min=2)
    limits = settings.shape_limits
    rules = [[build_nodes(width, limit, settings) for width in widths] for limit in limits]
    block_counts = np.array([[len(nodes) // WIDTH for nodes, _ in row] for row in rules])
    row_counts = block_counts * [count_block_rows(width) for width in widths]
    first_rows = row_counts.cumsum().reshape(row_counts.shape) - row_counts
    rows = _allocate_aligned_rows(row_counts.sum())
    for (rule, index), first_row in np.ndenumerate(first_rows):
        blocks = _build_blocks(widths[index], *rules[rule][index])
        rows[first_row : first_row + row_counts[rule, index]].reshape(blocks.shape)[:] = blocks
    return PathTables(rows, first_rows, block_counts, np.array(limits))


def get_path_tables(max_threshold: float, has_step_time: bool) -> PathTables:
    """Return cached tables for thresholds up to `max_threshold`, or `MAX_THRESHOLD` if lower."""
    is_small = max_threshold <= _SMALL_TABLE_THRESHOLD
    table_threshold = _SMALL_TABLE_THRESHOLD if is_small else MAX_THRESHOLD
    return _build_path_tables(2 * table_threshold, has_step_time)
