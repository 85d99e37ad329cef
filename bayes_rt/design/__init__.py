"""Turn formulas and data into the sparse matrix from coefficients to linear predictors.

A *cell* is a set of one subject's trials with equal parameter values. A parameter has one *slot*
per cell, or one per accumulator, and a *row* is a pair of a cell and a slot.

`formula` parses terms, `contrasts` codes their variables, and `terms` and `effects` turn them into
coefficients. `design.Design` holds the result, and `matrices` encodes any cells with it.
"""
