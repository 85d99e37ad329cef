"""Summaries of simulated ratings, and the designs of Ratcliff and Starns's simulations."""

import numpy as np
from scipy.special import ndtri

import bayes_rt as brt
from case_studies.observers import PROBABILITIES

RATING_COUNT = 6
# The caption of Figure 2. The paper draws its thresholds but gives no numbers, so those are ours.
TYPICAL_VALUES = {
    "t0": 0.323,
    "t0_range": 0.108,
    "drift_scale": 0.035,
    "noise": 0.09,
    "threshold_range": 1.13,
    "strength_sd": 0.05,
}
THRESHOLDS = {
    "flat": [2.0] * 6,
    "inverted U": [1.5, 2.1, 2.5, 2.5, 2.1, 1.5],
    "U": [2.6, 2.0, 1.6, 1.6, 2.0, 2.6],
}
_MIN_TRIAL_COUNT = 24  # The outer quantiles of a rarer rating are mostly noise.


def simulate_ratings(shape, criteria, strengths, trial_count):
    """Return the finished trials for each named strength."""
    values = TYPICAL_VALUES | {"threshold": THRESHOLDS[shape], "criteria": criteria}
    tables = {}
    for seed, (name, strength) in enumerate(strengths.items()):
        trials = brt.RTCON2().simulate(trial_count, seed, strength=strength, **values)
        tables[name] = trials.query("response >= 0")
    return tables


def compute_proportions(trials):
    """Return each rating's proportion."""
    return np.bincount(trials["response"], minlength=RATING_COUNT) / len(trials)


def compute_quantiles(trials):
    """Return the RT quantiles [rating, probability], which are NaN for a rare rating."""
    rts = trials.groupby("response")["rt"]
    quantiles = rts.quantile(PROBABILITIES).unstack()[rts.size() >= _MIN_TRIAL_COUNT]
    return quantiles.reindex(range(RATING_COUNT)).to_numpy()


def compute_z_scores(trials):
    """Return the normal score of the proportion above each criterion."""
    upper_tail = 1 - compute_proportions(trials).cumsum()[:-1]
    return ndtri(np.where((upper_tail > 1e-9) & (upper_tail < 1 - 1e-9), upper_tail, np.nan))


def fit_leading_coefficient(lure_z, target_z, degree):
    """Return a z-ROC's slope for a `degree` of 1, and its curvature for 2."""
    is_finite = np.isfinite(lure_z + target_z)
    if len(np.unique(lure_z[is_finite])) <= degree:
        return np.nan
    return np.polyfit(lure_z[is_finite], target_z[is_finite], degree)[0]


def compute_bow(by_rating):
    """Return how far the middle two ratings lie above the outer two."""
    return (by_rating[2] + by_rating[3] - by_rating[0] - by_rating[5]) / 2


def draw_quantiles(panel, trials, **style):
    """Draw each RT quantile against the rating."""
    style = {"color": "#0072B2", "marker": ".", "linewidth": 0.9} | style
    panel.plot(range(1, RATING_COUNT + 1), compute_quantiles(trials), **style)
