"""Gaussian approximations of the posterior, which guide the transitions."""
