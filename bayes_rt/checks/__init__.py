"""Summaries, diagnostics, predictive checks and LOO, computed as tables for any backend."""
