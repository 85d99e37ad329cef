"""The likelihood of RTs with a uniform non-decision time, for every family.

An RT's density is the mean of the decision time's density f over a window of length `t0_range`.
The windows of one cell and response overlap, so f is evaluated once for all of them:

- `table` interpolates log(t f(t)) in x = log t by polynomials, on a few panels.
- `windows` integrates the exponential of those polynomials over each trial's window.
- `trials` mixes the result with lapses, and flags the panels whose error matters to a trial.
- `refinement` calls the density's kernel, and splits or extends the flagged panels.

The logarithm of a density is nearly a polynomial in x, both at its onset and in its tail. A few
nodes therefore give a small relative error, however small the density is.
"""
