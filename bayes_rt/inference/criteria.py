"""What converged means, for every backend. The limits are those of Vehtari et al. (2021)."""

MAX_R_HAT = 1.01
MIN_ESS = 400
"""For both bulk and tail: 100 for each of four chains."""
MAX_DIVERGENT_FRACTION = 0.001
"""Tolerates one divergence in a default run of 2,000 draws."""

DATA_LOG_LIKELIHOOD = "data_log_likelihood"
"""The name of the sampler statistic that holds each draw's log likelihood of all trials."""
