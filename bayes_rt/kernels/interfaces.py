"""The compiled likelihood's two interfaces, each for one *unit*: a subject, or an item.

Given the other factor's coefficients, units are independent, and so threads evaluate them at once.
"""

from numba import types

from bayes_rt.kernels.closures import Interface

VECTOR = types.float64[::1]
MATRIX = types.float64[:, ::1]

CELL_LIKELIHOOD = Interface(types.float64(types.int64, MATRIX, MATRIX, types.boolean))
"""`(unit, values, gradient, with_gradient) -> log likelihood`, summed over the unit's trials.

`values` is [cell of the unit, column], in natural units. If `with_gradient`, `gradient` of the same
shape is overwritten. Otherwise its contents are undefined afterwards.
"""
evaluate_unit_cells = CELL_LIKELIHOOD.call

UNIT_LIKELIHOOD = Interface(types.float64(types.int64, VECTOR, MATRIX, VECTOR, types.boolean))
"""`(unit, coefficients, crossed, gradient, with_gradient) -> log likelihood`.

`coefficients` and `gradient` are [coefficient]. `crossed` holds all coefficients of the other
factor: [item, coefficient] for a subject, and [subject, coefficient] for an item. It is ignored
by a model without items. If `with_gradient`, `gradient` is overwritten, and otherwise it is not
touched. A result or gradient that is not finite is returned as -inf, with a gradient of zero.
"""
evaluate_unit = UNIT_LIKELIHOOD.call
