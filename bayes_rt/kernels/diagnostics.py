"""Rank-normalised split R-hat, and bulk and tail ESS (Vehtari et al., 2021).

The results equal ArviZ's. Each quantity is sorted once, and autocovariances are computed only for
the lags that Geyer's (1992) initial monotone sequence uses.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.simd.elementary import zeros
from bayes_rt.kernels.simd.lanes import WIDTH, load, reduce_sum
from bayes_rt.utils.typing import Array

_TAIL_PROBABILITIES = (0.05, 0.95)
"""The tail ESS is the smaller ESS of these two quantiles."""
_BLOM_OFFSET = 3 / 8
"""Of the ranks, in their transformation to normal scores (Blom, 1958)."""
_MIN_DRAW_COUNT = 4
"""Each half of a chain needs two draws for its variance."""
_BATCH_ELEMENT_COUNT = 2**17
"""The draws that are transposed and sorted at once: 1 MB, which stays in the processor's cache."""


class Diagnostics(NamedTuple):
    """Convergence diagnostics, each [quantity]."""

    r_hat: Array
    ess_bulk: Array
    ess_tail: Array


class _Workspace(NamedTuple):
    """The tables and buffers for one shape of draws. A *split chain* is half of a chain."""

    split_length: int
    normal_scores: Array
    """By the sum of the first and last zero-based rank of a run of tied values."""
    series_indices: Array
    """[chain * draw], into the flattened `series`. It is -1 for the middle of an odd length."""
    series: Array
    """[split chain, draw], followed by zeros in each row, so that vector loads need no masks."""
    chain_means: Array
    """[split chain], of `series`."""
    sorted_values: Array
    """[2, rank]: the draws, and their absolute deviations from the median."""
    sorted_indices: Array
    """[2, rank]: the `series_indices` of `sorted_values`."""


@inline
def _write_normal_scores(workspace: _Workspace, row: int, flat_series: Array) -> None:
    """Write the normal scores of `sorted_values[row]`. Tied values share their average rank."""
    values = workspace.sorted_values[row]
    indices = workspace.sorted_indices[row]
    first = 0
    for last in range(len(values)):
        if last + 1 == len(values) or values[last + 1] != values[last]:
            for rank in range(first, last + 1):
                flat_series[indices[rank]] = workspace.normal_scores[first + last]
            first = last + 1


@inline
def _sort_deviations(values: Array, indices: Array) -> None:
    """Fill row 1 with the absolute deviations from the median, by merging the halves of row 0."""
    count = values.shape[1]
    median = (values[0, count // 2 - 1] + values[0, count // 2]) / 2
    lower = 0
    upper = count - 1
    for rank in range(count - 1, -1, -1):
        is_lower = median - values[0, lower] > values[0, upper] - median
        source = lower if is_lower else upper
        values[1, rank] = abs(values[0, source] - median)
        indices[1, rank] = indices[0, source]
        lower += is_lower
        upper -= not is_lower


@inline
def _compute_autocovariance(series: Array, length: int, lag: int) -> float:
    """Return the mean over the centred split chains of their biased autocovariance at `lag`."""
    total = zeros()
    for chain in range(len(series)):
        for draw in range(0, length - lag, WIDTH):
            total += load(series, (chain, draw)) * load(series, (chain, draw + lag))
    return reduce_sum(total) / (len(series) * length)


@kernel
def _centre_series(series: Array, length: int, chain_means: Array) -> tuple[float, float]:
    """Centre each split chain. Return the within-chain variance and the pooled variance."""
    grand_mean = 0.0
    for chain in range(len(series)):
        total = zeros()
        for draw in range(0, length, WIDTH):
            total += load(series, (chain, draw))
        mean = reduce_sum(total) / length
        for draw in range(length):
            series[chain, draw] -= mean
        chain_means[chain] = mean
        grand_mean += mean / len(series)
    variance_of_means = 0.0
    for mean in chain_means:
        variance_of_means += (mean - grand_mean) * (mean - grand_mean) / (len(series) - 1)
    variance = _compute_autocovariance(series, length, 0)
    return variance * length / (length - 1), variance + variance_of_means


@kernel
def _compute_ess(series: Array, length: int, within: float, pooled: float) -> float:
    """Return the ESS of centred `series`, given the variances from `_centre_series`."""
    count = len(series) * length
    if pooled < 1e-30:  # A constant series, to rounding error.
        return count
    pair_total = 0.0
    smallest_pair = math.inf
    even = 1.0
    lag = 0
    while True:
        odd = 1 - (within - _compute_autocovariance(series, length, lag + 1)) / pooled
        if lag + 4 >= length or even + odd <= 0:
            break
        smallest_pair = min(smallest_pair, even + odd)
        pair_total += smallest_pair
        lag += 2
        even = 1 - (within - _compute_autocovariance(series, length, lag)) / pooled
    last_term = even if even > 0 or even + odd >= 0 else 0.0
    return count / max(2 * pair_total - 1 + last_term, 1 / math.log10(count))


@inline
def _compute_quantile(draws: Array, order: Array, probability: float) -> float:
    """Interpolate with the rounding of `numpy.quantile`, which decides on which side a draw is."""
    position = (len(draws) - 1) * probability
    rank = int(position)
    fraction = position - rank
    lower = draws[order[rank]]
    upper = draws[order[rank + 1]]
    if fraction < 0.5:
        return lower + (upper - lower) * fraction
    return upper - (upper - lower) * (1 - fraction)


@kernel
def _diagnose_quantities(
    draws: Array, orders: Array, workspace: _Workspace, flat_series: Array, results: Array
) -> None:
    """Fill `results` [quantity, 3] from `draws` [quantity, chain * draw] and their argsort."""
    series = workspace.series
    length = workspace.split_length
    for quantity in range(len(draws)):
        values = draws[quantity]
        order = orders[quantity]
        if math.isnan(values[order[-1]]):
            continue
        rank = 0
        for index in order:
            if workspace.series_indices[index] >= 0:
                workspace.sorted_values[0, rank] = values[index]
                workspace.sorted_indices[0, rank] = workspace.series_indices[index]
                rank += 1
        _sort_deviations(workspace.sorted_values, workspace.sorted_indices)
        for row in range(2):
            _write_normal_scores(workspace, row, flat_series)
            within, pooled = _centre_series(series, length, workspace.chain_means)
            r_hat = math.sqrt(pooled / within)
            if row == 0:
                results[quantity, 1] = _compute_ess(series, length, within, pooled)
            if row == 0 or r_hat > results[quantity, 0]:
                results[quantity, 0] = r_hat
        ess_tail = math.inf
        for probability in _TAIL_PROBABILITIES:
            quantile = _compute_quantile(values, order, probability)
            for index in range(len(values)):
                if workspace.series_indices[index] >= 0:
                    flat_series[workspace.series_indices[index]] = values[index] <= quantile
            within, pooled = _centre_series(series, length, workspace.chain_means)
            ess_tail = min(ess_tail, _compute_ess(series, length, within, pooled))
        results[quantity, 2] = ess_tail


def _build_workspace(chain_count: int, draw_count: int) -> _Workspace:
    length = draw_count // 2
    count = 2 * chain_count * length
    series = np.zeros((2 * chain_count, length + WIDTH))
    indices = np.arange(series.size).reshape(chain_count, 2, -1)[..., :length]
    middle = np.full((chain_count, draw_count % 2), -1)
    average_ranks = 1 + np.arange(2 * count - 1) / 2
    return _Workspace(
        split_length=length,
        normal_scores=ndtri((average_ranks - _BLOM_OFFSET) / (count - 2 * _BLOM_OFFSET + 1)),
        series_indices=np.hstack([indices[:, 0], middle, indices[:, 1]]).ravel(),
        series=series,
        chain_means=np.empty(len(series)),
        sorted_values=np.empty((2, count)),
        sorted_indices=np.empty((2, count), np.int64),
    )


def _diagnose_split_chains(draws: Array) -> Diagnostics:
    chain_count, draw_count, quantity_count = draws.shape
    results = np.full((quantity_count, 3), np.nan)
    if draw_count >= _MIN_DRAW_COUNT:
        workspace = _build_workspace(chain_count, draw_count)
        batch_size = max(_BATCH_ELEMENT_COUNT // (chain_count * draw_count), WIDTH)
        for start in range(0, quantity_count, batch_size):
            batch = slice(start, start + batch_size)
            # Two copies are faster than one transposition with a long stride.
            by_draw = np.array(draws[..., batch], float).reshape(chain_count * draw_count, -1)
            values = by_draw.T.copy()
            _diagnose_quantities(
                values, values.argsort(), workspace, workspace.series.ravel(), results[batch]
            )
    return Diagnostics(*results.T)


def compute_diagnostics(draws: Array) -> Diagnostics:
    """Compute R-hat and the bulk and tail ESS of each quantity, on one thread.

    Parameters
    ----------
    draws : ndarray
        [chain, draw, quantity], with any strides. For R-hat, a single chain is treated as two.

    Returns
    -------
    Diagnostics
        All are NaN for a quantity with a NaN draw, or with fewer than 4 draws a chain. The ESS of
        a constant is its number of draws, and its R-hat is not meaningful.
    """
    chain_count, draw_count, quantity_count = draws.shape
    diagnostics = _diagnose_split_chains(draws)
    if chain_count > 1:
        return diagnostics
    halves = draws[0, : draw_count // 2 * 2].reshape(2, draw_count // 2, quantity_count)
    return diagnostics._replace(r_hat=_diagnose_split_chains(halves).r_hat)
