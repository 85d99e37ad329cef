"""Trace NumPy code into scalar programs, which compiled code can evaluate and differentiate.

A `TracedArray` records each operation on it in a `Graph`. `build_program` then extracts the
instructions that each unit needs, for `kernels.interpreter`.
"""
