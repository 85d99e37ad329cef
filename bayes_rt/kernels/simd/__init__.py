"""Explicit SIMD vectors for Numba, with elementary functions and random numbers."""
