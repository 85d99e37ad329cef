"""The diffusion model's log density by brute force: many terms, and dense graded quadrature."""

import numpy as np
from scipy.special import logsumexp, roots_legendre

_NODES, _WEIGHTS = roots_legendre(12)
# Panels on [0, 1] that narrow geometrically toward 0, where an integrand can be steep.
_EDGES = np.concatenate([[0], np.geomspace(1e-9, 1 / 12, 20), np.linspace(2 / 12, 1, 11)])


def integrate_log(compute_log_integrand, lower, upper):
    """Return the log of an integral. The integrand's last axis is that of the nodes."""
    half_widths = np.diff(_EDGES)[:, None] / 2
    nodes = (_EDGES[:-1, None] + half_widths * (_NODES + 1)).ravel()
    log_weights = np.log((half_widths * _WEIGHTS).ravel() * (upper - lower))
    return logsumexp(compute_log_integrand(lower + (upper - lower) * nodes) + log_weights, axis=-1)


def compute_fixed_start_log_density(time, drift, drift_sd, threshold, start):
    """Return the log density at the lower boundary. `time` and `start` broadcast."""
    u = time / threshold**2
    images = sum(
        (start + 2 * k) * np.exp(-2 * k * (k + start) / np.minimum(u, 1)) for k in range(-5, 6)
    )
    modes = sum(
        k * np.sin(k * np.pi * start) * np.exp((1 - k**2) * np.pi**2 * np.maximum(u, 1) / 2)
        for k in range(1, 5)
    )
    log_unit_density = np.where(
        u < 1,
        np.log(images / np.sqrt(2 * np.pi * u**3)) - start**2 / (2 * u),
        np.log(np.pi * modes) - np.pi**2 * u / 2,
    )
    distance = threshold * start
    inflation = 1 + drift_sd**2 * time
    exponent = (drift_sd * distance) ** 2 - 2 * drift * distance - drift**2 * time
    return log_unit_density + exponent / (2 * inflation) - np.log(threshold**2 * inflation**0.5)


def compute_log_density(time, drift, drift_sd, threshold, start, start_range):
    """Return the log density [time] at the lower boundary, with a uniform start."""
    if start_range == 0:
        return compute_fixed_start_log_density(time, drift, drift_sd, threshold, start)
    half_range = min(start_range / (2 * threshold), 0.98 * min(start, 1 - start))

    def compute_log_integrand(position):
        starts = start + half_range * position
        return compute_fixed_start_log_density(time[:, None], drift, drift_sd, threshold, starts)

    return integrate_log(compute_log_integrand, -1, 1) - np.log(2)
