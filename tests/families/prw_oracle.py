"""An independent two-choice density, from a recursion over every count in log space."""

from itertools import pairwise

import numpy as np
from scipy import integrate, special, stats


def compute_start_log_probabilities(thresholds, response, start, start_range):
    """Return the log probability of each distance from the boundary of `response`."""
    width = thresholds.sum()
    distances = np.arange(1, width)
    if start is not None:
        return stats.betabinom.logpmf(
            width - 1 - distances, width - 2, start[response], start[1 - response]
        )
    if not start_range:
        return np.where(distances == thresholds[response], 0.0, -np.inf)
    edges = np.concatenate([[-np.inf], distances[:-1] + 0.5, [np.inf]])
    cdf = stats.uniform.cdf(edges, thresholds[response] - start_range / 2, start_range)
    with np.errstate(divide="ignore"):
        return np.log(np.diff(cdf))


def _compute_log_coefficients(max_count, target_rate, rival_rate, rate_scale, log_start):
    """Return log c_n for n from 1 to `max_count`, given the log probabilities of the distances."""
    distances = np.arange(1, len(log_start) + 1)
    increments = rate_scale * np.arange(max_count + len(distances))
    log_target_moments = np.append(0, np.cumsum(np.log(target_rate + increments)))
    log_rival_moments = np.append(0, np.cumsum(np.log(rival_rate + increments)))

    # By symmetry, the paths from each distance to the boundary are those from the boundary back.
    log_paths = np.full((max_count, len(distances) + 2), -np.inf)
    log_paths[0, 1] = 0.0
    for previous, current in pairwise(log_paths):
        current[1:-1] = np.logaddexp(previous[:-2], previous[2:])
    counts = np.arange(1, max_count + 1)[:, None]
    target_counts = (counts + distances) // 2
    rival_counts = np.maximum(counts - distances, 0) // 2
    log_moments = log_target_moments[target_counts] + log_rival_moments[rival_counts]
    log_terms = log_start + log_paths[:, 1:-1] + log_moments - special.gammaln(counts)
    return np.logaddexp.reduce(log_terms, axis=1)


def _compute_integer_threshold_log_density(clock, response, rate, rate_scale, log_start, step_time):
    width = len(log_start) + 1
    total_rate = sum(rate)
    # Variable rates give the number of counts a long tail, which only absorption limits.
    tail_count = 8 * width**2 if rate_scale > 0 else 0
    max_count = int(1.3 * total_rate * clock.max() + 60 * width + 300 + tail_count)
    log_coefficients = _compute_log_coefficients(
        max_count, rate[response], rate[1 - response], rate_scale, log_start
    )
    counts = np.arange(1, max_count + 1)
    clock = clock[..., None] - counts * step_time
    is_possible = clock > 0
    clock = np.where(is_possible, clock, 1.0)
    exposure = np.log1p(rate_scale * clock) / rate_scale if rate_scale else clock
    log_y = np.log(clock / (1 + rate_scale * clock))
    log_terms = log_coefficients + counts * log_y - np.log(clock) - total_rate * exposure
    return special.logsumexp(np.where(is_possible, log_terms, -np.inf), axis=-1)


def compute_log_density(
    time, response, rate, threshold, rate_scale=0.0, start=None, start_range=0.0,
    encoding_rate=None, step_time=0.0,
):  # fmt: skip
    """Return the log density at decision times. `encoding_rate` excludes `step_time`."""
    clock = np.asarray(time, float)
    log_gain = 0.0
    if encoding_rate:
        assert not step_time

        def integrate_gain(stop):
            return integrate.quad(
                lambda time: special.gammainc(5, encoding_rate * time),
                0, stop, epsabs=0, epsrel=1e-11, limit=200,
            )[0]  # fmt: skip

        log_gain = stats.gamma.logcdf(time, 5, scale=1 / encoding_rate)
        clock = np.vectorize(integrate_gain)(time)
    # One uniform draw rounds up the thresholds whose fractional part exceeds it.
    floors, fractions = np.divmod(np.broadcast_to(threshold, 2), 1)
    log_components = []
    for lower_bound, upper_bound in pairwise(np.unique([0, *fractions, 1])):
        thresholds = floors.astype(int) + (fractions > lower_bound)
        log_start = compute_start_log_probabilities(thresholds, response, start, start_range)
        log_density = _compute_integer_threshold_log_density(
            clock, response, rate, rate_scale, log_start, step_time
        )
        log_components.append(np.log(upper_bound - lower_bound) + log_density)
    return special.logsumexp(log_components, axis=0) + log_gain
