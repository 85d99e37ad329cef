"""The counters' win probabilities as a `VECTOR_FUNCTION`, for use in a traced function."""

import numpy as np

from bayes_rt.kernels import kernel
from bayes_rt.kernels.closures import Reference, dereference
from bayes_rt.kernels.counter import compute_win_probabilities
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.utils.typing import Array


@kernel
def evaluate_win_probabilities(
    reference: Reference[tuple[Array, Array]],
    inputs: Array,
    results: Array,
    jacobian: Array,
    with_jacobian: bool,
) -> None:
    """Evaluate `compute_win_probabilities` for one cell, given its `nodes` and `weights`."""
    nodes, weights = dereference(reference)
    input_count = len(inputs)
    for start in range(0, input_count if with_jacobian else 1, WIDTH):
        lane_count = min(WIDTH, input_count - start)
        directions = np.zeros((1, input_count, WIDTH))
        for lane in range(lane_count):
            directions[0, start + lane, lane] = 1.0
        probabilities, tangents = compute_win_probabilities(
            inputs.reshape(1, input_count), directions, nodes, weights
        )
        for result in range(len(results)):
            results[result] = probabilities[0, result]
            for lane in range(lane_count):
                jacobian[start + lane, result] = tangents[0, result, lane]
