"""Log densities of a problem, as plain functions for the samplers."""
