"""The array layout of a power series with positive coefficients, and of its sums.

For a series with the counts n and the coefficients c_n, the sums are

    log(sum of c_n y^n) - cumulative_hazard,

and the means of n and of the derivatives of log c_n under weights proportional to c_n y^n. Those
means are the derivatives of the log sum with respect to log y and to the walk's parameters.

A series is [row, term], and its sums are [row, lane] with the same rows.
"""

# Rows of a series, and of its sums.
COUNT = 0
LOG_COEFFICIENT = 1
DERIVATIVES = 2  # The first of six derivatives of log c_n, whose meaning the caller defines.
ROW_COUNT = DERIVATIVES + 6

TRUNCATION_NATS = 20.0
"""Terms this many nats below the largest are omitted, for a relative error near 1e-8."""
