"""Samplers and point fits. Each takes a `Problem` and gives `Draws`."""
