"""The kernels of the transitions. Each leaves the posterior invariant.

A transition's kernel takes the index of a unit, or 0 if it moves the whole level, and returns its
acceptance probability.
"""
