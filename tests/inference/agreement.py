"""Compare an approximate backend's posterior with that of NUTS."""

from typing import NamedTuple

import numpy as np


class Discrepancy(NamedTuple):
    rms_bias: float
    """Of the posterior means, in the reference's posterior SDs."""
    sd_ratio: float
    """The geometric mean ratio of the posterior SDs to the reference's."""


def compute_discrepancy(fit, reference_fit):
    actual = fit.parameters()
    expected = reference_fit.parameters()
    z = (actual["mean"] - expected["mean"]) / expected["sd"]
    log_sd_ratio = np.log(actual["sd"] / expected["sd"])
    return Discrepancy(np.sqrt((z**2).mean()), np.exp(log_sd_ratio.mean()))
