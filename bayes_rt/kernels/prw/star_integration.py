"""The probability p_n that the walk ends on a target arm at count n, and its gradient.

    p_n = sum over roundings r and quadrature points q of P(r) * weight(q) * absorbed_n(r, q).

The roundings come from `star_rounding`, and the absorbed mass from `star_propagation`. The points
come from `star_quadrature`, or from `star_sobol` if that product rule is too large. Their weights
are normalised, so that each rule gives a proper distribution of counts and responses.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.prw import beta_rule, star_propagation, star_quadrature, star_sobol
from bayes_rt.kernels.prw.star_arms import Star
from bayes_rt.kernels.prw.star_propagation import EXIT, FACTOR_SIZE, HISTORY_LENGTH, RETURN, Chain
from bayes_rt.kernels.prw.star_quadrature import GRAD_LOG_PROPORTION, PROPORTION, SHAPE_SCORE, Tree
from bayes_rt.kernels.prw.star_rounding import Roundings, build_roundings_vjp
from bayes_rt.kernels.simd.elementary import zeros
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, load, reduce_sum, store
from bayes_rt.utils.typing import Array

# A vector of points with little weight may be extrapolated earlier, up to this relative error.
_MAX_TOLERANCE = 0.05


class Integral(NamedTuple):
    """A star, its targets and its quadrature."""

    star: Star
    roundings: Roundings
    tree: Tree
    variates: Array
    """From `star_sobol.build_variates`. If they are empty, the product rule of `tree` is used."""
    sample_steps: Array
    """[sample]: the numbers of inward steps at which p_n is required."""
    tolerance: float
    """The relative error allowed in the extrapolation over steps."""


class Workspace(NamedTuple):
    """Buffers that all integrals of a call reuse. A `row` is one of `Roundings.target_rows`."""

    probabilities: Array
    """[row, sample]: the result p_n, or else the derivatives that the reverse pass starts from."""
    grad_rates: Array
    """[branch]: at a fixed `rate_scale`. Only the sum over each class's arms is meaningful."""
    grad_thresholds: Array
    """[class]: for each arm of the class."""
    contrasts: Array
    """[class]: how far the derivative for the target's shape exceeds the mean of its class."""
    absorbed: Array
    """[row, sample * WIDTH]."""
    rules: Array
    grad_rules: Array
    points: Array
    sobol_derivatives: Array
    grad_roundings: Array
    factors: Array
    grad_factors: Array
    tape: Array
    grad_states: Array
    history: Array


@kernel
def allocate_workspace(
    arm_count: int, state_count: int, sample_steps: Array, with_gradient: bool
) -> Workspace:
    """Allocate for stars of up to `arm_count` arms, whose lengths sum to `state_count` at most."""
    tape_row_count = sample_steps[-1] + 2 if with_gradient else 1
    return Workspace(
        probabilities=np.empty((2 * arm_count, len(sample_steps))),
        grad_rates=np.empty(2 * arm_count),
        grad_thresholds=np.empty(arm_count),
        contrasts=np.empty(arm_count),
        absorbed=np.empty((2 * arm_count, len(sample_steps) * WIDTH)),
        rules=np.empty((arm_count, beta_rule.ROW_COUNT, star_quadrature.MAX_NODE_COUNT + WIDTH)),
        grad_rules=np.empty((arm_count, 2, WIDTH)),
        points=np.empty((star_quadrature.POINT_ROW_COUNT, 2 * arm_count, WIDTH)),
        sobol_derivatives=np.empty((arm_count, 2, WIDTH)),
        grad_roundings=np.empty(arm_count + 1),
        factors=np.empty(arm_count * FACTOR_SIZE),
        grad_factors=np.empty(arm_count * FACTOR_SIZE),
        tape=np.empty(tape_row_count * state_count * WIDTH),
        grad_states=np.empty(state_count * WIDTH),
        history=np.empty(arm_count * HISTORY_LENGTH * WIDTH),
    )


@inline
def _fill_factors(star: Star, chain: Chain, points: Array, weight: Lanes) -> None:
    """Fill `chain.factors`. Each target class averages the mass that its arms absorb."""
    for arm_class in range(len(chain.lengths)):
        start = star.class_starts[arm_class]
        stop = star.class_starts[arm_class + 1]
        is_target = chain.target_rows[arm_class] >= 0
        class_weight = weight * (is_target / (stop - start))
        for arm in range(start, stop):
            power = load(points, (PROPORTION, arm, 0))
            store(chain.factors, arm * FACTOR_SIZE + RETURN, power * (1.0 - power))
            factor = class_weight
            exponent = chain.lengths[arm_class] - star.tilt if is_target else 0
            while exponent:
                if exponent & 1:
                    factor *= power
                power *= power
                exponent >>= 1
            store(chain.factors, arm * FACTOR_SIZE + EXIT, factor)


@inline
def _fill_factors_vjp(
    star: Star, chain: Chain, grad_factors: Array, points: Array, contrasts: Array
) -> Lanes:
    """Add to the row `GRAD_LOG_PROPORTION` of `points`, and return the derivative for log weight.

    A class's mean density is symmetric in its rates, unlike the density of the target's arm. The
    score function gives the difference, which is added to `contrasts` [class].
    """
    grad_log_weight = zeros()
    for arm_class in range(len(chain.lengths)):
        start = star.class_starts[arm_class]
        stop = star.class_starts[arm_class + 1]
        class_total = zeros()
        score_total = zeros()
        contrast = zeros()
        for arm in range(start, stop):
            index = arm * FACTOR_SIZE
            proportion = load(points, (PROPORTION, arm, 0))
            grad_log_exit = load(grad_factors, index + EXIT) * load(chain.factors, index + EXIT)
            gradient = load(points, (GRAD_LOG_PROPORTION, arm, 0))
            gradient += grad_log_exit * (chain.lengths[arm_class] - star.tilt)
            gradient += load(grad_factors, index + RETURN) * proportion * (1.0 - 2.0 * proportion)
            store(points, (GRAD_LOG_PROPORTION, arm, 0), gradient)
            score = load(points, (SHAPE_SCORE, arm, 0)) - load(points, (SHAPE_SCORE, start, 0))
            class_total += grad_log_exit
            score_total += score
            contrast += grad_log_exit * score
        if stop - start > 1:
            contrast -= class_total * score_total * (1 / (stop - start))
            contrasts[arm_class] += reduce_sum(contrast)
        grad_log_weight += class_total
    return grad_log_weight


@inline
def _sum_roundings(
    integral: Integral, workspace: Workspace, weight: Lanes, tolerance: float, is_reverse: bool
) -> Lanes:
    """Propagate one vector of points. In a reverse pass, return the derivative for log `weight`."""
    star = integral.star
    roundings = integral.roundings
    grad_log_weight = zeros()
    for rounding in range(len(roundings.bounds) - 1):
        chain = Chain(
            class_starts=star.class_starts,
            lengths=roundings.lengths[rounding],
            target_rows=roundings.target_rows[rounding],
            factors=workspace.factors,
            sample_steps=integral.sample_steps,
            tape=workspace.tape,
            row_size=roundings.state_count * WIDTH if is_reverse else 0,
            history=workspace.history,
        )
        probability = roundings.bounds[rounding + 1] - roundings.bounds[rounding]
        _fill_factors(star, chain, workspace.points, weight * probability)
        last_sample = star_propagation.propagate(chain, tolerance, workspace.absorbed)
        if not is_reverse:
            star_propagation.extrapolate(chain, last_sample, workspace.absorbed)
            continue
        grad_factors = workspace.grad_factors
        star_propagation.propagate_vjp(
            chain, last_sample, workspace.probabilities, workspace.grad_states, grad_factors
        )
        gradient = _fill_factors_vjp(
            star, chain, grad_factors, workspace.points, workspace.contrasts
        )
        workspace.grad_roundings[rounding] += reduce_sum(gradient)
        grad_log_weight += gradient
    return grad_log_weight


@inline
def _sum_points(integral: Integral, workspace: Workspace, is_reverse: bool, total: float) -> float:
    """Accumulate the forward or the reverse pass over all points, and return their total weight."""
    star = integral.star
    tree = integral.tree
    points = workspace.points
    derivatives = workspace.sobol_derivatives[: len(star.rates)]
    is_product = len(integral.variates) == 0
    vector_count = int(tree.vector_count) if is_product else len(integral.variates)
    if is_product:
        star_quadrature.fill_rules(tree, star.rate_scale, is_reverse, workspace.rules)
    total_weight = 0.0
    for vector in range(vector_count):
        if is_product:
            star_quadrature.advance_indices(tree)
            weight = star_quadrature.fill_points(tree, workspace.rules, is_reverse, points)
        else:
            weight = star_sobol.fill_points(star, integral.variates, vector, points, derivatives)
        for arm in range(len(star.rates) if is_reverse else 0):
            store(points, (GRAD_LOG_PROPORTION, arm, 0), 0.0)
        vector_weight = reduce_sum(weight)
        total_weight += vector_weight
        relative_weight = min(vector_weight * vector_count, 1.0)
        tolerance = min(integral.tolerance / math.sqrt(relative_weight), _MAX_TOLERANCE)
        grad_log_weight = _sum_roundings(integral, workspace, weight, tolerance, is_reverse)
        if not is_reverse:
            continue
        grad_log_weight -= weight * total  # Through the normalisation of the weights.
        if is_product:
            star_quadrature.fill_points_vjp(
                tree, workspace.rules, points, grad_log_weight, workspace.grad_rules
            )
        else:
            star_sobol.fill_points_vjp(points, derivatives, grad_log_weight, workspace.grad_rates)
    return total_weight


@inline
def _integrate(integral: Integral, workspace: Workspace, is_reverse: bool, total: float) -> None:
    """Do the work of `integrate`, without counting references to the arrays."""
    star = integral.star
    sample_count = len(integral.sample_steps)
    target_rows = integral.roundings.target_rows
    if is_reverse:
        workspace.grad_rates[:] = 0.0
        workspace.grad_thresholds[:] = 0.0
        workspace.contrasts[:] = 0.0
        workspace.grad_rules[:] = 0.0
        workspace.grad_roundings[:] = 0.0
    for row in range(0 if is_reverse else 2 * len(star.thresholds)):
        if target_rows[0, row // 2] >= 0:
            workspace.absorbed[row, : sample_count * WIDTH] = 0.0

    normaliser = 1 / _sum_points(integral, workspace, is_reverse, total)

    for row in range(0 if is_reverse else 2 * len(star.thresholds)):
        for sample in range(sample_count if target_rows[0, row // 2] >= 0 else 0):
            mass = reduce_sum(load(workspace.absorbed, (row, sample * WIDTH)))
            workspace.probabilities[row, sample] = mass * normaliser
    if is_reverse:
        star_quadrature.fill_rules_vjp(integral.tree, workspace.grad_rules, workspace.grad_rates)
        bounds = integral.roundings.bounds
        build_roundings_vjp(star, bounds, workspace.grad_roundings, workspace.grad_thresholds)
        for index in range(len(star.rates)):
            workspace.grad_rates[index] *= normaliser
            workspace.grad_thresholds[index] *= normaliser
            workspace.contrasts[index] *= normaliser


@kernel
def integrate(
    integral: Integral, workspace: Workspace, is_reverse: bool | np.bool_, total: float
) -> None:
    """Fill `workspace.probabilities` for the targets, without the tilt's moment.

    If `is_reverse`, that array instead holds the coefficients of a sum of those probabilities,
    whose value is `total`. Its derivatives fill `grad_rates`, `grad_thresholds` and `contrasts`.
    """
    _integrate(integral, workspace, is_reverse, total)
