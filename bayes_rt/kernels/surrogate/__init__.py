"""Kernels of the surrogate likelihood."""
