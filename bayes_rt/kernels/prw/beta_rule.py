"""Gauss-Jacobi quadrature for a beta distribution, with derivatives of its nodes and weights.

The nodes are the eigenvalues of the Jacobi matrix (Golub & Welsch, 1969), which are the roots of
the orthonormal polynomial p_n. The weight at node z is 1 / (p_0(z)^2 + ... + p_{n-1}(z)^2).

Beta(a, b) is parametrised by its mean and its inverse concentration 1 / (a + b). The nodes are
computed as deviations from the mean, so they stay accurate as the variance tends to zero. SciPy's
rule cannot be called from a kernel, and has no derivatives.
"""

from typing import NamedTuple

from bayes_rt.kernels import inline
from bayes_rt.kernels.simd.elementary import get_lane_indices, zeros
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    any_set,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where,
)
from bayes_rt.utils.typing import Array

# Rows of a rule [row, node]. Each derivative has two rows: of the node, then of the log weight.
NODE = 0
WEIGHT = 1
GRAD_MEAN = 2
GRAD_LOG_INVERSE_CONCENTRATION = 4
SCORE = 6  # Two rows: the derivatives of the log density with respect to a and to b.
# Scratch rows, with one column for each degree or node.
_DIAGONAL = 8
_OFF_DIAGONAL = 9
_INVERSE_OFF_DIAGONAL = 10
_DEVIATION = 11
ROW_COUNT = 12

# The roots are at least about 1 / n^2 of their range apart. Bisection continues to this fraction of
# that distance, or Newton's method could converge to a neighbouring root.
_BRACKET_FRACTION = 0.25
_FIRST_PROBE = 0.5 + 1e-9  # Avoids the centre, where symmetry makes every odd p_j zero.
_NEWTON_TOLERANCE = 1e-9  # Relative to the roots' range. The error after such a step is its square.
_MAX_NEWTON_STEPS = 10  # Ends the iteration for parameters that are not finite.
_WARM_NEWTON_STEPS = 2  # One step is inaccurate where nodes cluster, as for a shape below 1.
_FINITE_DIFFERENCE_STEP = 1e-6  # Relative. Trades truncation error against rounding error.
_NODE_MARGIN = 1e-12  # Keeps nodes inside (0, 1), because callers divide by them.
# Past these limits the Jacobi matrix cancels to NaN. At them, the distribution is already close
# to its limit: a point mass, or a Bernoulli distribution.
_MEAN_MARGIN = 1e-15
_MIN_INVERSE_CONCENTRATION = 1e-12
_MAX_INVERSE_CONCENTRATION = 1e10


class _PolynomialValues(NamedTuple):
    """Functions of the orthonormal polynomials p_0, ..., p_n at a deviation z."""

    newton_step: Lanes
    """p_n(z) / p_n'(z)."""
    roots_above: Lanes
    """The number of roots of p_n above z, from the sign changes of the Sturm sequence."""
    inverse_weight: Lanes
    """p_0(z)^2 + ... + p_{n-1}(z)^2."""


@inline
def _compute_odd_coefficient(mean: float, inverse_concentration: float, degree: Lanes) -> Lanes:
    """Return k_{2j+1} for j = `degree`. See `_fill_jacobi_matrix`."""
    shift = degree * inverse_concentration
    factor = 1.0 + (shift - inverse_concentration)
    ratio = where(degree > 0.0, factor / (factor + shift), 1.0)
    return (shift + mean) * ratio / (1.0 + 2.0 * shift)


@inline
def _fill_jacobi_matrix(
    mean: float, inverse_concentration: float, node_count: int, rule: Array
) -> None:
    """Fill the Jacobi matrix of the deviations. Column j has the off-diagonal of j and j + 1.

    With k_j the coefficients of the distribution's Stieltjes continued fraction, the diagonal
    is k_{2j} + k_{2j+1} - mean, and the squared off-diagonal is k_{2j+1} k_{2j+2}.
    """
    rule[_DIAGONAL, 0] = 0.0
    for offset in range(0, node_count, WIDTH):
        degree = get_lane_indices() + offset
        shift = degree * inverse_concentration
        denominator = (1.0 + 2.0 * shift) * (1.0 + 2.0 * shift + inverse_concentration)
        even_coefficient = (shift + inverse_concentration) * (shift + (1 - mean)) / denominator
        odd_coefficient = _compute_odd_coefficient(mean, inverse_concentration, degree)
        off_diagonal = sqrt(odd_coefficient * even_coefficient)
        store(rule, (_OFF_DIAGONAL, offset), off_diagonal)
        store(rule, (_INVERSE_OFF_DIAGONAL, offset), 1.0 / off_diagonal)
        next_odd_coefficient = _compute_odd_coefficient(mean, inverse_concentration, degree + 1.0)
        store(rule, (_DIAGONAL, offset + 1), even_coefficient + next_odd_coefficient - mean)


@inline
def _evaluate_polynomials(rule: Array, node_count: int, z: Lanes) -> _PolynomialValues:
    """Run the recurrence b_j p_{j+1} = (z - a_j) p_j - b_{j-1} p_{j-1}, and its derivative.

    a is the diagonal of the Jacobi matrix, and b is its off-diagonal.
    """
    value = splat(1.0)
    previous_value = zeros()
    derivative = zeros()
    previous_derivative = zeros()
    roots_above = zeros()
    sum_of_squares = zeros()
    off_diagonal = 0.0
    for degree in range(node_count):
        sum_of_squares += value * value
        normaliser = rule[_INVERSE_OFF_DIAGONAL, degree]
        factor = (z - rule[_DIAGONAL, degree]) * normaliser
        previous_factor = -off_diagonal * normaliser
        next_derivative = value * normaliser + previous_derivative * previous_factor
        previous_derivative = derivative
        derivative = factor * derivative + next_derivative
        next_value = previous_value * previous_factor
        previous_value = value
        value = factor * value + next_value
        roots_above += value * previous_value < 0.0
        off_diagonal = rule[_OFF_DIAGONAL, degree]
    return _PolynomialValues(value / derivative, roots_above, sum_of_squares)


@inline
def _find_roots(mean: float, node_count: int, rule: Array) -> None:
    """Fill the row `_DEVIATION` with the roots in descending order."""
    lower_bound = 0.0  # By Gershgorin's circle theorem.
    upper_bound = 0.0
    radius = 0.0
    for degree in range(node_count):
        off_diagonal = rule[_OFF_DIAGONAL, degree]
        lower_bound = min(lower_bound, rule[_DIAGONAL, degree] - radius - off_diagonal)
        upper_bound = max(upper_bound, rule[_DIAGONAL, degree] + radius + off_diagonal)
        radius = off_diagonal
    lower_bound = max(lower_bound, -mean)
    root_range = min(upper_bound, 1 - mean) - lower_bound
    for offset in range(0, node_count, WIDTH):
        rank = minimum(get_lane_indices() + offset, node_count - 1)
        z = splat(lower_bound + root_range * _FIRST_PROBE)
        step = 0.5
        while step * node_count**2 > _BRACKET_FRACTION:
            step /= 2
            is_below = _evaluate_polynomials(rule, node_count, z).roots_above > rank
            z += where(is_below, step * root_range, -step * root_range)
        for _ in range(_MAX_NEWTON_STEPS):
            change = _evaluate_polynomials(rule, node_count, z).newton_step
            z -= change
            if not any_set(maximum(change, 0.0 - change) > _NEWTON_TOLERANCE * root_range):
                break
        store(rule, (_DEVIATION, offset), z)


@inline
def _fill_differences(
    mean: float, inverse_concentration: float, node_count: int, rule: Array, row: int,
    mean_step: float, step: float,
) -> None:  # fmt: skip
    """Fill two rows from `row` with forward differences, given the perturbed parameters.

    Newton's method starts at the unperturbed roots. `step` is the size of the perturbation,
    and `mean_step` is its effect on the mean.
    """
    _fill_jacobi_matrix(mean, inverse_concentration, node_count, rule)
    for offset in range(0, node_count, WIDTH):
        z = load(rule, (_DEVIATION, offset))
        change = zeros()
        for _ in range(_WARM_NEWTON_STEPS):
            change += _evaluate_polynomials(rule, node_count, z - change).newton_step
        inverse_weight = _evaluate_polynomials(rule, node_count, z - change).inverse_weight
        relative_change = 1.0 - inverse_weight * load(rule, (WEIGHT, offset))
        store(rule, (row + NODE, offset), (mean_step - change) * (1 / step))
        store(rule, (row + WEIGHT, offset), relative_change * (1 / step))


@inline
def _fill_scores(mean: float, inverse_concentration: float, node_count: int, rule: Array) -> None:
    """Fill the rows from `SCORE` with log x and log(1 - x), projected onto p_1, ..., p_{n-1}.

    The projection removes their means and their singularities. By Rodrigues' formula, the monic
    polynomial of degree j has the coefficient -(-1)^j (a + b + j)_j / (j (a)_j) in log x.
    """
    for offset in range(0, node_count, WIDTH):
        z = load(rule, (_DEVIATION, offset))
        value = splat(1.0)
        previous_value = zeros()
        first_score = zeros()
        second_score = zeros()
        first_factor = -1.0
        second_factor = -1.0
        off_diagonal = 0.0
        for degree in range(node_count - 1):
            next_value = (z - rule[_DIAGONAL, degree]) * value - previous_value * off_diagonal
            previous_value = value
            value = next_value * rule[_INVERSE_OFF_DIAGONAL, degree]
            off_diagonal = rule[_OFF_DIAGONAL, degree]
            shift = degree * inverse_concentration
            growth = (1 + 2 * shift + inverse_concentration) * (1 + 2 * shift) / (1 + shift)
            growth *= off_diagonal
            first_factor *= -growth / (mean + shift)
            second_factor *= growth / (1 - mean + shift)
            first_score += value * (first_factor / (degree + 1))
            second_score += value * (second_factor / (degree + 1))
        store(rule, (SCORE, offset), first_score)
        store(rule, (SCORE + 1, offset), second_score)


@inline
def fill_rule(
    mean: float, inverse_concentration: float, node_count: int, with_gradient: bool, rule: Array
) -> None:
    """Fill the first `node_count` columns of `rule` [row, node], with nodes in descending order.

    `rule` needs `node_count + WIDTH` columns. Its rows after `WEIGHT` are filled only if
    `with_gradient`.
    """
    mean = min(max(mean, _MEAN_MARGIN), 1 - _MEAN_MARGIN)
    inverse_concentration = max(inverse_concentration, _MIN_INVERSE_CONCENTRATION)
    inverse_concentration = min(inverse_concentration, _MAX_INVERSE_CONCENTRATION)
    _fill_jacobi_matrix(mean, inverse_concentration, node_count, rule)
    _find_roots(mean, node_count, rule)
    for offset in range(0, node_count, WIDTH):
        z = load(rule, (_DEVIATION, offset))
        store(rule, (NODE, offset), minimum(maximum(z + mean, _NODE_MARGIN), 1 - _NODE_MARGIN))
        inverse_weight = _evaluate_polynomials(rule, node_count, z).inverse_weight
        store(rule, (WEIGHT, offset), 1.0 / inverse_weight)
    if not with_gradient:
        return
    _fill_scores(mean, inverse_concentration, node_count, rule)
    for row in (GRAD_MEAN, GRAD_LOG_INVERSE_CONCENTRATION):
        is_mean = row == GRAD_MEAN
        step = _FINITE_DIFFERENCE_STEP * (min(mean, 1 - mean) if is_mean else 1.0)
        mean_step = step if is_mean else 0.0
        perturbed = inverse_concentration * (1.0 if is_mean else 1 + step)
        _fill_differences(mean + mean_step, perturbed, node_count, rule, row, mean_step, step)
