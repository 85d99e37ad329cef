"""The moments of the two-choice walk's two rates at the nodes of its tables, with a cache.

They are equal for both responses of a cell, and for a cell in which the rates are exchanged. The
cache is [row, pair], and lasts for one call of the density.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.prw.rising_factorial import (
    RisingOrigin,
    compute_log_rising,
    compute_rising_origin,
)
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, load, store
from bayes_rt.utils.typing import Array

# Rows of the cache.
_GRAD_LOG_LOW = 0
_GRAD_LOG_HIGH = 1
_LOG_PRODUCT = 2
_VERSION = 3  # One element per block: the version of the key that filled it, or 0.


class Rates(NamedTuple):
    """The means of the two gamma-distributed rates, and their common scale."""

    target: float
    rival: float
    scale: float


class MomentKey(NamedTuple):
    """What the moments and their nodes depend on, and the expansions that all nodes share."""

    version: int
    low_rate: float
    high_rate: float
    scale: float
    max_width: int
    low_origin: RisingOrigin
    high_origin: RisingOrigin


@kernel
def allocate_cache(pair_capacity: int) -> Array:
    """Allocate an empty cache."""
    cache = np.empty((_VERSION + 1, pair_capacity))
    for block_index in range(pair_capacity // WIDTH):
        cache[_VERSION, block_index] = 0
    return cache


@inline
def build_empty_key() -> MomentKey:
    """Return a key that matches no rates."""
    origin = compute_rising_origin(1.0, 0.0)
    return MomentKey(0, 0.0, 0.0, 0.0, 0, origin, origin)


@inline
def update_key(key: MomentKey, rates: Rates, max_width: int) -> MomentKey:
    """Return `key` if it matches the other arguments, and otherwise its next version."""
    low_rate = min(rates.target, rates.rival)
    high_rate = max(rates.target, rates.rival)
    fields = (low_rate, high_rate, rates.scale, max_width)
    if fields == (key.low_rate, key.high_rate, key.scale, key.max_width):
        return key
    low_origin = compute_rising_origin(low_rate, rates.scale)
    high_origin = compute_rising_origin(high_rate, rates.scale)
    return MomentKey(
        key.version + 1, low_rate, high_rate, rates.scale, max_width, low_origin, high_origin
    )


@inline
def get_moments(
    key: MomentKey, rates: Rates, block_index: int, order: Lanes, cache: Array
) -> tuple[Lanes, Lanes, Lanes]:
    """Return log(M_target(`order`) M_rival(`order`)) and its derivatives, the target's first."""
    offset = block_index * WIDTH
    if cache[_VERSION, block_index] != key.version:
        cache[_VERSION, block_index] = key.version
        log_low, grad_log_low = compute_log_rising(key.low_rate, key.scale, key.low_origin, order)
        store(cache, (_GRAD_LOG_LOW, offset), grad_log_low)
        log_high, grad_log_high = compute_log_rising(
            key.high_rate, key.scale, key.high_origin, order
        )
        store(cache, (_GRAD_LOG_HIGH, offset), grad_log_high)
        store(cache, (_LOG_PRODUCT, offset), log_low + log_high)
    is_target_high = rates.target > rates.rival
    return (
        load(cache, (_LOG_PRODUCT, offset)),
        load(cache, (_GRAD_LOG_HIGH if is_target_high else _GRAD_LOG_LOW, offset)),
        load(cache, (_GRAD_LOG_LOW if is_target_high else _GRAD_LOG_HIGH, offset)),
    )
