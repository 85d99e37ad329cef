"""Kernels of the diffusion model."""
