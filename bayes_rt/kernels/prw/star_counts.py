"""The counts at which the many-choice series has a term, and the interpolation of p_n to them.

A walk that ends on an arm of length k after t inward steps has k + 2 t counts. The terms are smooth
in t, so a rule from `pair_nodes` replaces their sum. Its nodes are not integers. But log p_n is
smoother still: it is computed at a few *samples* of t in each octave, and interpolated.

A threshold is rounded down or up, so each node is a pair of terms. Their *parity* is 0 for the
floor of the threshold, and 1 for the next integer.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayes_rt.kernels.prw.pair_nodes import DEFAULT_NODES, NodeSettings, build_nodes
from bayes_rt.kernels.prw.path_tables import MAX_THRESHOLD
from bayes_rt.kernels.simd.elementary import LOG_ZERO
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.utils.typing import Array

_MAX_STEPS = 3000  # Bounds the time and the memory of a propagation. Later counts are omitted.
# The mode's variance can be 2/3 of the two-choice walk's, so the spacing is smaller. The first 8
# nodes are integers, because log p_n is not smooth there.
_NODES = DEFAULT_NODES._replace(extra_integer_count=16, spacing=0.9)
# A step time narrows the mode of the terms, so every count has a term.
_STEP_TIME_NODES = _NODES._replace(extra_integer_count=2 * _MAX_STEPS, shape_limits=(math.inf,))

_STENCIL_SIZE = 8  # The samples from which one node is interpolated.
_LATER_SAMPLE_COUNT = 3  # Those after the node. More would lengthen the propagation.


class CountTable(NamedTuple):
    """The nodes of the series. A `vector` axis has one entry for every `WIDTH` nodes."""

    sample_steps: Array
    """[sample]: ascending integers from 0, whose gaps are ascending powers of 2."""
    shape_limits: Array
    """[rule]: see `pair_nodes.NodeSettings`."""
    steps: Array
    """[rule, node]: the values of t."""
    log_weights: Array
    """[rule, floor of the threshold, node]: log(weight / Gamma(count)), for the parity 0."""
    stencils: Array
    """[rule, vector, 2]: the start and stop of the samples that a vector is interpolated from."""
    coefficients: Array
    """[rule, vector, sample - start, lane]: the weights of those samples."""


def _build_sample_steps(samples_per_octave: int) -> Array:
    steps = [0]
    while len(steps) < _STENCIL_SIZE or steps[-_LATER_SAMPLE_COUNT] <= _MAX_STEPS:
        stride = 2 ** max((steps[-1] // samples_per_octave).bit_length() - 1, 0)
        steps.append(steps[-1] + stride)
    return np.array(steps)


def _build_interpolation_matrix(sample_steps: Array, nodes: Array) -> Array:
    """Return the weights [node, sample] of local Lagrange interpolation."""
    stops = np.searchsorted(sample_steps, nodes, "right") + _LATER_SAMPLE_COUNT
    samples = stops.clip(_STENCIL_SIZE)[:, None] + np.arange(-_STENCIL_SIZE, 0)
    steps = sample_steps[samples]
    is_diagonal = np.eye(_STENCIL_SIZE, dtype=bool)
    numerators = np.where(is_diagonal, 1, (nodes[:, None] - steps)[:, None])
    denominators = np.where(is_diagonal, 1, steps[:, :, None] - steps[:, None])
    matrix = np.zeros((len(nodes), len(sample_steps)))
    np.put_along_axis(matrix, samples, (numerators / denominators).prod(axis=2), axis=1)
    return matrix


def _build_rules(settings: NodeSettings) -> tuple[Array, Array]:
    """Return nodes and log weights [rule, node]. Shorter rules are padded with a weight of 0."""
    rules = [build_nodes(0, limit, settings) for limit in settings.shape_limits]
    node_counts = [np.searchsorted(nodes, _MAX_STEPS) for nodes, _ in rules]
    shape = (len(rules), math.ceil(max(node_counts) / WIDTH) * WIDTH)
    padded_nodes = np.full(shape, float(_MAX_STEPS))
    log_weights = np.full(shape, LOG_ZERO)
    for rule, ((nodes, weights), node_count) in enumerate(zip(rules, node_counts, strict=True)):
        padded_nodes[rule, :node_count] = nodes[:node_count]
        log_weights[rule, :node_count] = np.log(weights[:node_count])
    return padded_nodes, log_weights


@cache
def build_count_table(has_step_time: bool, samples_per_octave: int) -> CountTable:
    """Build the table. The error of interpolation falls as the 8th power of the samples' gaps."""
    settings = _STEP_TIME_NODES if has_step_time else _NODES
    sample_steps = _build_sample_steps(samples_per_octave)
    nodes, log_weights = _build_rules(settings)
    counts = 2 * nodes[:, None] + np.arange(MAX_THRESHOLD + 1).clip(1)[:, None]

    matrix = _build_interpolation_matrix(sample_steps, nodes.ravel())
    blocks = matrix.reshape(len(nodes), -1, WIDTH, len(sample_steps)).swapaxes(2, 3)
    is_used = blocks.any(axis=3)  # [rule, vector, sample]
    starts = is_used.argmax(axis=2)
    stops = len(sample_steps) - is_used[..., ::-1].argmax(axis=2)
    samples = (starts[..., None] + np.arange((stops - starts).max())).clip(max=stops.max() - 1)
    return CountTable(
        sample_steps=sample_steps,
        shape_limits=np.array(settings.shape_limits),
        steps=nodes,
        log_weights=log_weights[:, None] - gammaln(counts),
        stencils=np.stack([starts, stops], axis=2),
        coefficients=np.ascontiguousarray(np.take_along_axis(blocks, samples[..., None], axis=2)),
    )
