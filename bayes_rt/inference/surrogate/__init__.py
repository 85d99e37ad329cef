"""A neural surrogate likelihood, trained on simulations."""
