"""Batches of fits: of several models, or of simulated replicates of one design."""
