"""An exact simulator of the diffusion model, without time discretisation.

The process repeatedly exits the widest interval that is centred on its position and lies between
the boundaries. For a symmetric interval, the exit time and the exit side are independent. The
time is drawn by Devroye's alternating series method, as in Polson, Scott and Windle (2013).
"""

import math

import numpy as np

from bayes_rt.kernels import kernel
from bayes_rt.utils.typing import Array

_TRUNCATION_POINT = 0.64  # Where the proposal's two parts meet; the value of Polson et al. (2013).
_BOUNDARY_TOLERANCE = 1e-12  # A smaller distance to a boundary is rounding error.
_MAX_EXPONENT = 600  # Prevents overflow in a product whose other factor has underflowed to zero.


@kernel
def _draw_truncated_inverse_gaussian(drift: float, rng: np.random.Generator) -> float:
    """Draw an inverse Gaussian of mean 1 / `drift` and shape 1, below `_TRUNCATION_POINT`."""
    while True:
        if drift * _TRUNCATION_POINT > 1:
            # The mean is below the truncation point, so reject from the untruncated distribution
            # (Michael, Schucany & Haas, 1976).
            scaled_square = rng.standard_normal() ** 2 / (2 * drift)
            ratio = 1 + scaled_square + math.sqrt(scaled_square * (scaled_square + 2))
            is_larger_root = rng.random() * (1 + ratio) < 1
            time = (ratio if is_larger_root else 1 / ratio) / drift
            if time < _TRUNCATION_POINT:
                return time
        else:
            # Propose from the truncated distribution for zero drift, and reject by the drift term.
            first = rng.standard_exponential()
            second = rng.standard_exponential()
            time = _TRUNCATION_POINT / (1 + _TRUNCATION_POINT * first) ** 2
            is_valid_proposal = first**2 <= 2 * second / _TRUNCATION_POINT
            if is_valid_proposal and rng.random() < math.exp(-drift * drift * time / 2):
                return time


@kernel
def _is_below_series(uniform: float, decay: float) -> bool:
    """Return whether `uniform` <= the sum over n >= 0 of (-1)^n (2n + 1) exp(-n (n + 1) decay).

    The partial sums are alternately lower and upper bounds, so a few terms decide this exactly.
    """
    partial_sum = 1.0
    n = 0
    while True:
        n += 1
        sign = 1 - 2 * (n % 2)
        partial_sum += sign * (2 * n + 1) * math.exp(-n * (n + 1) * decay)
        if sign < 0 and uniform <= partial_sum:
            return True
        if sign > 0 and uniform > partial_sum:
            return False


@kernel
def _draw_exit_time(drift: float, rng: np.random.Generator) -> float:
    """Draw the time at which a process that starts at 0, with `drift` >= 0, exits (-1, 1).

    The proposal is an inverse Gaussian below `_TRUNCATION_POINT`, and an exponential above it.
    """
    tail_rate = math.pi**2 / 8 + drift * drift / 2
    tail_mass = math.pi / (2 * tail_rate) * math.exp(drift - tail_rate * _TRUNCATION_POINT)
    scale = math.sqrt(2 * _TRUNCATION_POINT)
    direct_term = math.erfc((1 - _TRUNCATION_POINT * drift) / scale)
    reflected_term = math.erfc((1 + _TRUNCATION_POINT * drift) / scale)
    head_mass = direct_term + math.exp(min(2 * drift, _MAX_EXPONENT)) * reflected_term
    while True:
        if rng.random() * (tail_mass + head_mass) < tail_mass:
            time = _TRUNCATION_POINT + rng.standard_exponential() / tail_rate
            decay = math.pi**2 * time / 2
        else:
            time = _draw_truncated_inverse_gaussian(drift, rng)
            decay = 2 / time
        if _is_below_series(rng.random(), decay):
            return time


@kernel
def simulate_first_passage(
    drift: Array, threshold: Array, start: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Simulate a Wiener process with a noise SD of 1 between boundaries at 0 and `threshold`.

    Parameters
    ----------
    drift, threshold : [trial]
    start : [trial]
        The starting point, as a fraction of `threshold`.
    rng : numpy.random.Generator

    Returns
    -------
    time : [trial]
    response : [trial]
        0 for the lower boundary, and 1 for the upper boundary.
    """
    time = np.zeros(len(drift))
    response = np.empty(len(drift), np.int64)
    for trial in range(len(drift)):
        lower_distance = start[trial] * threshold[trial]
        upper_distance = (1 - start[trial]) * threshold[trial]
        while min(lower_distance, upper_distance) > _BOUNDARY_TOLERANCE:
            radius = min(lower_distance, upper_distance)
            time[trial] += radius**2 * _draw_exit_time(abs(drift[trial]) * radius, rng)
            is_upward = rng.random() * (1 + math.exp(-2 * drift[trial] * radius)) < 1
            displacement = radius if is_upward else -radius
            lower_distance += displacement
            upper_distance -= displacement
        response[trial] = upper_distance < lower_distance
    return time, response
