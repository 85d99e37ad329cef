"""Measure the surrogate's error against simulations that it was not trained on."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.inference.surrogate.model import Surrogate
from bayes_rt.inference.surrogate.simulation import SimulatedTrials
from bayes_rt.utils.typing import Array

_EDGE_PROBABILITIES = np.array([0.005, 0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.98, 0.995])
"""Bins lie between these quantiles of the surrogate, and are narrowest in the tails."""
_LOG_TIME_GRID = np.linspace(-9, 7, 400)
"""Candidate bin edges, from 0.1 ms to 18 minutes."""
_PSEUDOCOUNT = 3.0
"""Added to each denominator of chi-square, so that nearly empty bins do not dominate."""

_TARGET_BIAS = 0.25
"""In posterior SDs. Training continues while the root mean square bias is larger."""
_TARGET_DIVERGENCE_PER_TRIAL = 1.5e-4
"""In nats. Training continues while the divergence is larger, unless its total is negligible."""
_NEGLIGIBLE_TOTAL_DIVERGENCE = 3.0
"""In nats, for all trials. Differences in elpd under 4 are immaterial."""
_MAX_BIAS = 0.75
"""In posterior SDs. With a larger root mean square bias, the fit is not converged."""
_OUT_OF_DISTRIBUTION_DIVERGENCE = 1e-2
"""In nats per trial. A subject above it has left the region where the surrogate was trained."""


def _compute_excess_chi_square(mixture: Array, log_time: Array, trial_count: int) -> float:
    """Return one response's chi-square, less the expected contribution of sampling noise.

    `log_time` holds the sorted trials with this response, out of `trial_count` with any.
    """
    log_weight, mean, log_sd = np.split(mixture, 3)
    cdf = ndtr((_LOG_TIME_GRID[:, None] - mean) / np.exp(log_sd)) @ np.exp(log_weight)
    edge_indices = np.searchsorted(cdf, _EDGE_PROBABILITIES * cdf[-1])
    probabilities = np.diff(cdf[edge_indices], prepend=0, append=np.exp(log_weight).sum())
    expected = trial_count * probabilities
    cumulative_counts = np.searchsorted(log_time, _LOG_TIME_GRID[edge_indices])
    counts = np.diff(cumulative_counts, prepend=0, append=len(log_time))
    sampling_variance = counts * (1 - counts / trial_count)
    excess = (counts - expected) ** 2 - sampling_variance
    return (excess / ((counts + expected) / 2 + _PSEUDOCOUNT)).sum()


def estimate_divergences(surrogate: Surrogate, dataset: SimulatedTrials) -> Array:
    """Return each point's Kullback-Leibler divergence over bins of response and time.

    The estimate, in nats per trial, is the excess chi-square divided by twice the trial count.
    Sampling noise can make it negative.
    """
    divergences = []
    for mixtures, bounds in zip(
        surrogate.predict_mixtures(dataset.values), dataset.bounds, strict=True
    ):
        trial_count = bounds[-1] - bounds[0]
        chi_square = 0.0
        for mixture, start, stop in zip(mixtures, bounds[:-1], bounds[1:], strict=True):
            log_time = dataset.log_time[start:stop]
            chi_square += _compute_excess_chi_square(mixture, log_time, trial_count)
        divergences.append(chi_square / (2 * trial_count))
    # A point that cannot be scored counts as out of distribution.
    return np.nan_to_num(divergences, nan=1.0, posinf=1.0)


@dataclass(frozen=True)
class SurrogateValidation:
    """A surrogate's error at posterior draws."""

    divergence: Array
    """[subject], in nats per trial."""
    trial_counts: Array
    """[subject]: the observed trials."""
    coefficient_count: int
    """Per subject."""
    standard_error: float
    """Of the mean divergence. It is a lower bound on the error that is reported."""

    @property
    def total_divergence(self) -> float:
        """The divergence summed over the observed trials, in nats."""
        lower_bound = self.standard_error * self.trial_counts.sum()
        return float(max(self.divergence @ self.trial_counts, lower_bound))

    @property
    def divergence_per_trial(self) -> float:
        """The mean divergence over the observed trials, in nats."""
        return self.total_divergence / self.trial_counts.sum()

    @property
    def rms_bias(self) -> float:
        """The root mean square bias in posterior SDs, if all of the divergence were bias.

        Shifting one coefficient by b posterior SDs gives a total divergence of b ** 2 / 2.
        """
        total_coefficient_count = len(self.trial_counts) * self.coefficient_count
        return float(np.sqrt(2 * self.total_divergence / total_coefficient_count))

    @property
    def is_out_of_distribution(self) -> bool:
        """Whether some subject has left the region where the surrogate was trained."""
        return bool(self.divergence.max() > _OUT_OF_DISTRIBUTION_DIVERGENCE)

    @property
    def meets_tolerance(self) -> bool:
        """Whether the surrogate is accurate enough for both the estimates and LOO."""
        is_accurate_for_loo = (
            self.divergence_per_trial <= _TARGET_DIVERGENCE_PER_TRIAL
            or self.total_divergence <= _NEGLIGIBLE_TOTAL_DIVERGENCE
        )
        return self.rms_bias <= _TARGET_BIAS and is_accurate_for_loo

    def build_metadata(self, simulated_trial_count: int, is_used_for_sampling: bool) -> FitMetadata:
        """Report the error. A surrogate that is used only for LOO cannot bias the estimates."""
        # The mean of the summed log likelihood ratio, plus one SD of it.
        elpd_error = self.total_divergence + np.sqrt(2 * self.total_divergence)
        note = (
            f"The surrogate likelihood, from {simulated_trial_count / 1e6:.0f} million "
            f"simulated trials, differs from new simulations by {self.divergence_per_trial:.1e} "
            f"nats per trial: about {elpd_error:.1f} in elpd"
        )
        errors = []
        if is_used_for_sampling:
            note += (
                f", and up to {self.rms_bias:.2f} posterior SD in the estimates, as a root mean "
                "square over all coefficients. A single estimate can be biased by more"
            )
            if self.rms_bias > _MAX_BIAS:
                errors.append(
                    f"The surrogate likelihood may bias the estimates by {self.rms_bias:.2f} "
                    f"posterior SD, above {_MAX_BIAS}. Increase the budget "
                    f"(simulations={3 * simulated_trial_count})."
                )
        return FitMetadata(
            likelihood_error=float(elpd_error),
            likelihood_error_per_trial=self.divergence_per_trial,
            simulated_trials=simulated_trial_count,
            notes=(f"{note}.",),
            errors=tuple(errors),
        )
