"""Run a backend and check its convergence."""
