"""The `abc` backend: approximate Bayesian computation on summary statistics."""
