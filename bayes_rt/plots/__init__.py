"""Plots of tables and arrays. Each `plot_` function returns a new figure."""
