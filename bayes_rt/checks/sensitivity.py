"""Posterior contraction, power-scaling sensitivity and posterior correlations.

Power scaling follows Kallioinen, Paananen, Bürkner and Vehtari (2024).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import ndtri

from bayes_rt.checks.parameter_draws import LabelledDraws
from bayes_rt.hierarchy.draws import flatten_chains
from bayes_rt.inference.criteria import DATA_LOG_LIKELIHOOD
from bayes_rt.inference.posterior import Posterior
from bayes_rt.utils.typing import Array

_PRIOR_DRAW_COUNT = 2000
"""Trades the resolution of the prior's empirical CDF against the time of a summary."""
_MIN_DRAWS = 100
"""With fewer, the importance weights of power scaling are too noisy to report."""
_POWERS = (0.99, 1.01)
"""The exponents of the finite difference. Near 1, the importance weights stay stable."""
_MIN_CONTRACTION = 0.5
"""Below this, the prior contributes more of the posterior precision than the data."""
_MAX_PRIOR_SENSITIVITY = 0.05
"""The threshold that Kallioinen et al. recommend."""


def _compute_contraction(posterior_draws: Array, prior_draws: Array) -> float:
    """Return 1 - posterior variance, on the scale where the prior is standard normal.

    On that scale the result does not depend on the link function or the unit.
    """
    ranks = np.searchsorted(np.sort(prior_draws), posterior_draws)
    return 1 - ndtri((ranks + 0.5) / (len(prior_draws) + 1)).var()


def _compute_power_weights(log_density: Array, power: float) -> Array:
    """Return unnormalised importance weights [chain, draw] for raising a density to `power`."""
    log_weights = array_stats.power_scale_lw(log_density, power, axis=(0, 1), prob=0.05)[0]
    return np.exp(log_weights - log_weights.max())


def _compute_power_sensitivity(draws: Array, log_density: Array) -> Array:
    """Return the sensitivity of `draws` [chain, draw, quantity] to `log_density` [chain, draw]."""
    if log_density.size < _MIN_DRAWS or not np.ptp(log_density) > 0:
        return np.full(draws.shape[-1], np.nan)
    lower_weights, upper_weights = (_compute_power_weights(log_density, power) for power in _POWERS)
    return np.array(
        [
            array_stats.power_scale_sense(quantity_draws, lower_weights, upper_weights, *_POWERS)
            for quantity_draws in np.moveaxis(draws, 2, 0)
        ]
    )


@np.errstate(all="ignore")
def build_sensitivity_table(
    posterior: Posterior, compute_quantities: Callable[[Posterior], LabelledDraws]
) -> pd.DataFrame:
    """Tabulate contraction, sensitivities and a flag for each group-level quantity.

    `compute_quantities` is applied to the posterior and to draws of the prior. A constant quantity
    has missing values and an empty flag.
    """
    hierarchy = posterior.hierarchy
    quantities = compute_quantities(posterior)
    prior = hierarchy.draw_prior(_PRIOR_DRAW_COUNT, np.random.default_rng(0))
    prior_draws = flatten_chains(compute_quantities(replace(posterior, draws=prior)).draws)
    posterior_draws = flatten_chains(quantities.draws)
    varying_indices = np.flatnonzero(quantities.is_varying)
    contraction = np.array(
        [
            _compute_contraction(posterior_draws[:, index], prior_draws[:, index])
            for index in varying_indices
        ]
    )
    varying_draws = quantities.draws[..., varying_indices]
    log_prior = hierarchy.compute_log_prior(posterior.draws)
    log_likelihood = posterior.draws.stats[DATA_LOG_LIKELIHOOD]
    prior_sensitivity = _compute_power_sensitivity(varying_draws, log_prior)
    flag_masks = [contraction < _MIN_CONTRACTION, prior_sensitivity > _MAX_PRIOR_SENSITIVITY]
    columns = {
        "contraction": contraction,
        "prior_sensitivity": prior_sensitivity,
        "likelihood_sensitivity": _compute_power_sensitivity(varying_draws, log_likelihood),
        "flag": np.select(flag_masks, ["prior decides", "prior matters"], ""),
    }
    table = pd.DataFrame(columns, index=varying_indices)
    return table.reindex(range(len(quantities.labels))).fillna({"flag": ""})


def compute_posterior_correlations(posterior: Posterior) -> pd.DataFrame:
    """Return the posterior correlations of a subject's coefficients, averaged over subjects."""
    coefficients = posterior.hierarchy.coefficients
    names = [coefficient.label for coefficient in coefficients if not coefficient.is_auxiliary]
    draws = flatten_chains(posterior.draws.coefficients[..., : len(names)])
    by_subject = draws.transpose(1, 2, 0)  # [subject, coefficient, draw]
    with np.errstate(invalid="ignore"):
        matrices = [np.atleast_2d(np.corrcoef(subject_draws)) for subject_draws in by_subject]
        return pd.DataFrame(np.mean(matrices, axis=0), names, names)


def build_tradeoffs_table(correlations: pd.DataFrame) -> pd.DataFrame:
    """List the pairs of a correlation matrix in descending order of absolute correlation."""
    first, second = np.triu_indices(len(correlations), 1)
    table = pd.DataFrame(
        {
            "first": correlations.index[first],
            "second": correlations.index[second],
            "correlation": correlations.to_numpy()[first, second],
        }
    )
    return table.sort_values("correlation", key=abs, ascending=False, ignore_index=True)
