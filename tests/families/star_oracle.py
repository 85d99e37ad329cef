"""An independent many-choice density, from the Markov chain at quasi-random rate proportions."""

import numpy as np
from scipy import special, stats


def compute_density(times, response, rate, threshold, rate_scale, point_count=2**14, max_count=260):
    """Return the density at decision `times`, for one integer threshold common to all arms.

    The Sobol points are importance-sampled from the Dirichlet distribution tilted by the
    proportion of `response` to the power `threshold`.
    """
    shapes = np.array(rate) / rate_scale
    tilted_shapes = shapes + threshold * (np.arange(len(shapes)) == response)
    uniforms = stats.qmc.Sobol(len(shapes), rng=1).random(point_count)
    gammas = special.gammaincinv(tilted_shapes, uniforms)
    proportions = gammas / gammas.sum(axis=1, keepdims=True)  # [point, arm]
    moment = special.poch(shapes[response], threshold) / special.poch(shapes.sum(), threshold)

    centre_mass = moment / proportions[:, response] ** threshold / point_count
    arm_mass = np.zeros((threshold - 1, *proportions.shape))  # [depth - 1, point, arm]
    end_probabilities = []
    for _ in range(max_count):
        centre_by_arm = np.broadcast_to(centre_mass[:, None], (1, *proportions.shape))
        mass = np.concatenate([centre_by_arm, arm_mass])  # [depth, point, arm]
        end_probabilities.append(mass[-1, :, response] @ proportions[:, response])
        centre_mass = (arm_mass[0] * (1 - proportions)).sum(axis=1)
        arm_mass = mass[:-1] * proportions
        arm_mass[:-1] += mass[2:] * (1 - proportions)

    # With a gamma-distributed total rate, the time of the n-th count is beta prime.
    count_time = stats.betaprime(np.arange(1, max_count + 1), shapes.sum(), scale=1 / rate_scale)
    return count_time.pdf(np.array(times)[:, None]) @ end_probabilities
