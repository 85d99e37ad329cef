"""Kernels of the Poisson random walk (Blurton, Kyllingsbæk, Nielsen & Bundesen, 2020).

Each response emits a Poisson stream of *counts*. The walk lives on a star graph with one *arm* per
response: a count steps outward on the arm of its response, and inward on any other arm. The
*target* is the response whose density is evaluated, and every other response is a *rival*.

The density is a power series in a function of time, whose coefficient c_n covers the paths that
end on the n-th count.

- `count_series` defines the series, and sums it when there is a step time. `series_sums` is the
  layout of the sums, `panels` interpolates them, and `clock` and `encoding` are functions of time.
- `two_choice` is the density for two responses. `two_choice_series` computes its c_n, from
  `path_tables`, `pair_nodes`, `start_mixture`, `start_distribution` and `paired_moments`, and
  `paired_sums` sums them two at a time, at the `clock_readings` of the trials.
- `many_choice` computes c_n for any number of responses. `star_groups` sets up its integrals over
  the rates from `star_arms` and `star_rounding`. `star_integration` sums `star_propagation` over
  the points of `star_quadrature` (with `beta_rule`) or `star_sobol`. `star_series` turns the result
  into a series on the nodes of `star_counts`.
- `simulate` draws from the model.

An array axis named `lane` has length `WIDTH` and holds one SIMD vector.
"""
