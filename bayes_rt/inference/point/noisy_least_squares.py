"""Levenberg-Marquardt least squares for residuals that are estimated by simulation.

No single finite-difference step suits such residuals. Noise dominates a small step in a weakly
determined direction, and a large step is biased in a well determined one. So the Jacobian is
differenced along the right singular vectors of the previous Jacobian, with a step for each.
"""

from collections.abc import Callable

import numpy as np

from bayes_rt.utils.typing import Array

_INITIAL_STEP = 0.08
"""The finite-difference step before there is a Jacobian, in units of `scale`."""
_MAX_STEP = 0.5
"""In units of `scale`. It limits the bias in directions that barely change the residuals."""
_SIGNAL_TO_NOISE = 2.5
"""A step should change the residuals by this multiple of their noise."""
_MAX_ITERATIONS = 15
"""Each costs two noisy evaluations per coefficient, and one precise one per damping factor."""
_MIN_RELATIVE_IMPROVEMENT = 0.02
"""The search stops when an iteration lowers the sum of squares by a smaller fraction."""
_DAMPING_FACTORS = 4.0 ** np.arange(6)
"""Times the mean squared residual. They are tried in order, from the longest step."""


def minimise_noisy_least_squares(
    compute_residuals: Callable[[Array], Array],
    compute_cheap_residuals: Callable[[Array], Array],
    noise_norm: float,
    initial: Array,
    scale: Array,
    bounds: tuple[Array, Array],
) -> tuple[float, Array]:
    """Return the smallest sum of squared residuals found, and its position.

    Parameters
    ----------
    compute_residuals : callable
        Maps a position to its residuals. It decides whether a step is accepted.
    compute_cheap_residuals : callable
        A cheaper and noisier version, for the Jacobian.
    noise_norm : float
        The typical Euclidean norm of the error of `compute_cheap_residuals`.
    initial : array
        The starting position.
    scale : array
        Each coordinate's characteristic scale.
    bounds : tuple of arrays
        The lower and upper bounds of the position.
    """
    position = initial
    residuals = compute_residuals(position)
    cost = residuals @ residuals
    directions = np.eye(len(position))
    steps = np.full(len(position), _INITIAL_STEP)
    for iteration in range(_MAX_ITERATIONS):
        differences = [
            compute_cheap_residuals(position + offset) - compute_cheap_residuals(position - offset)
            for offset in steps[:, None] * directions * scale
        ]
        jacobian = (np.array(differences).T / (2 * steps)) @ directions
        left_vectors, singular_values, directions = np.linalg.svd(jacobian, full_matrices=False)
        # Far from the optimum, the steps grow with the residuals.
        target_change = _SIGNAL_TO_NOISE * max(noise_norm, np.linalg.norm(residuals) / 4)
        steps = 1 / np.hypot(singular_values / target_change, 1 / _MAX_STEP)

        previous_cost = cost
        gradient = singular_values * (residuals @ left_vectors)  # Of cost / 2, along `directions`.
        for damping in _DAMPING_FACTORS * previous_cost / len(residuals):
            update = gradient / (singular_values**2 + damping) @ directions
            candidate = (position - scale * update).clip(*bounds)
            candidate_residuals = compute_residuals(candidate)
            candidate_cost = candidate_residuals @ candidate_residuals
            if candidate_cost < cost:
                position = candidate
                residuals = candidate_residuals
                cost = candidate_cost
            elif cost < previous_cost:
                break
        # The first iteration's steps were not adapted, so its failure does not stop the search.
        if iteration > 0 and cost > (1 - _MIN_RELATIVE_IMPROVEMENT) * previous_cost:
            break
    return float(cost), position
