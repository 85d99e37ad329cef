"""The `smc` backend: tempered particles, and then MCMC, on a surrogate likelihood."""
