"""Classical goodness-of-fit statistics."""

import numpy as np
from scipy.special import xlogy

from bayes_rt.utils.typing import Array


def compute_pearson_residuals(observed: Array, expected: Array) -> Array:
    """Compute (O - E) / sqrt(E) for each count. The squares sum to Pearson's chi-square."""
    return (observed - expected) / np.sqrt(expected)


def compute_deviance_residuals(observed: Array, expected: Array) -> Array:
    """Compute sign(O - E) sqrt(2 (O log(O / E) - O + E)) for each count.

    The squares sum to G-squared if the observed and the expected counts have the same total.
    """
    deviances = 2 * (xlogy(observed, observed / expected) - observed + expected)
    return np.sign(observed - expected) * np.sqrt(deviances.clip(0))


def compute_information_criteria(
    log_likelihood: float, parameter_count: int, trial_count: int
) -> dict[str, float]:
    """Compute "aic" (Akaike, 1974) and "bic" (Schwarz, 1978) from a maximised log-likelihood."""
    deviance = -2 * log_likelihood
    return {
        "aic": deviance + 2 * parameter_count,
        "bic": deviance + parameter_count * np.log(trial_count),
    }


def compute_nagelkerke_r2(
    restricted_log_likelihood: Array | float,
    full_log_likelihood: Array | float,
    trial_count: Array | float,
) -> Array:
    """Compute the pseudo R-squared of Nagelkerke (1991) for two nested models.

    For likelihoods L0 (restricted) and L1 (full) of n trials, it is
    (1 - (L0 / L1)^(2 / n)) / (1 - L0^(2 / n)).
    """
    log_ratio = restricted_log_likelihood - full_log_likelihood
    return np.expm1(2 * log_ratio / trial_count) / np.expm1(
        2 * restricted_log_likelihood / trial_count
    )
