"""A product Gauss rule for the proportions of independent gamma rates.

The proportions are Dirichlet(rates / rate_scale). The arms are the leaves of a binary tree, in
which each *split* divides its proportion between two subtrees by an independent beta variable.
Each split has a Gauss rule. If its subtrees are exchangeable, half of its nodes suffice.

The nodes of the last split, the root, fill the lanes. A *branch* is an arm or a split: split i is
branch `arm_count + i`.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.prw import beta_rule
from bayes_rt.kernels.prw.beta_rule import (
    GRAD_LOG_INVERSE_CONCENTRATION,
    GRAD_MEAN,
    NODE,
    SCORE,
    WEIGHT,
)
from bayes_rt.kernels.prw.star_arms import Star
from bayes_rt.kernels.simd.lanes import WIDTH, Lanes, load, reduce_sum, splat, store
from bayes_rt.utils.typing import Array

# Rows of a vector of points [row, branch, lane].
PROPORTION = 0
GRAD_LOG_PROPORTION = 1
SHAPE_SCORE = 2  # The derivative of the log density for an arm's shape, up to a common term.
POINT_ROW_COUNT = 3

# Columns of the splits [split, column].
_FIRST = 0  # The branch that receives the beta variable.
_SECOND = 1  # The branch that receives its complement.
_NODE_COUNT = 2
_USED_COUNT = 3  # The nodes that remain after symmetry, or the root's vectors.
_INDEX = 4  # The current node, or the root's current vector.

MAX_NODE_COUNT = 64
"""The limit for each split."""

# The integrand varies with the (k - 1)-th power of a proportion, whose logarithm has a variance of
# about (k - 1)^2 / shape. At a resolution of 1, a split has _BASE_NODES + _NODES_PER_UNIT * d * f
# nodes, where d is the fourth root of that variance and f is the square root of the split's part of
# the total rate. That usually shifts no posterior mean by 0.1 SD, at hundreds of trials a subject.
_BASE_NODES = 1.2
_NODES_PER_UNIT = 4.7
_ROOT_FACTOR = 1.35  # The root divides the strongest arms from the others, and matters most.
_MAX_VARIANCE = 16.0  # Beyond this, targets are tilted, which is cheaper than adding nodes.


class Tree(NamedTuple):
    """The splits of a star, in an order in which children precede their parents."""

    splits: Array
    """[split, column]."""
    rates: Array
    """[branch]: the total rate of each branch's arms."""
    vector_count: float
    """The size of the product rule, in vectors. It can overflow an integer."""


@inline
def _join_branches(star: Star, splits: Array, stack: Array) -> None:
    """Fill the children of `splits`, and set `_USED_COUNT` to whether they are exchangeable.

    Exchangeable subtrees are joined first, and the others from the lowest rate up. `stack`
    [arm, 2] is scratch space for the subtrees: each one's branch, and its size if it may still be
    joined symmetrically, or else 0.
    """
    arm_count = len(star.rates)
    depth = 0
    arm = 0
    arm_class = 0
    for split in range(arm_count - 1):
        is_symmetric = False
        while True:
            is_symmetric = depth > 1 and stack[depth - 1, 1] == stack[depth - 2, 1] > 0
            if is_symmetric or arm == arm_count:
                break
            if arm == star.class_starts[arm_class + 1]:
                arm_class += 1
                stack[:depth, 1] = 0
            stack[depth, 0] = arm
            stack[depth, 1] = 1
            depth += 1
            arm += 1
        depth -= 1
        splits[split, _FIRST] = stack[depth, 0]
        splits[split, _SECOND] = stack[depth - 1, 0]
        splits[split, _USED_COUNT] = is_symmetric
        stack[depth - 1, 0] = arm_count + split
        stack[depth - 1, 1] *= 2 if is_symmetric else 0


@kernel
def build_tree(star: Star, resolution: float) -> Tree:
    """Join the arms, and give each split a number of nodes in proportion to `resolution`."""
    arm_count = len(star.rates)
    splits = np.zeros((arm_count - 1, _INDEX + 1), np.int64)
    _join_branches(star, splits, np.empty((arm_count, 2), np.int64))
    rates = np.empty(2 * arm_count - 1)
    total_rate = 0.0
    max_threshold = 2.0  # Any threshold above 1 is sometimes rounded up to 2.
    for arm in range(arm_count):
        rates[arm] = star.rates[arm]
        total_rate += star.rates[arm]
    for threshold in star.thresholds:
        max_threshold = max(max_threshold, threshold)
    variance = (max_threshold - 1) ** 2 * star.rate_scale * arm_count / total_rate
    difficulty = math.sqrt(math.sqrt(variance if variance < _MAX_VARIANCE else _MAX_VARIANCE))

    vector_count = 1.0
    for split in range(arm_count - 1):
        rate = rates[splits[split, _FIRST]] + rates[splits[split, _SECOND]]
        rates[arm_count + split] = rate
        fraction = (rate + star.rate_scale) / (total_rate + star.rate_scale)
        size = resolution * (_BASE_NODES + _NODES_PER_UNIT * difficulty * math.sqrt(fraction))
        size = size if star.is_variable else 1.0
        # Each used node stands for this many.
        multiple = 2 if splits[split, _USED_COUNT] else 1
        if split == arm_count - 2:
            multiple = WIDTH
            size *= _ROOT_FACTOR
        used_count = math.ceil((size if size < MAX_NODE_COUNT else MAX_NODE_COUNT) / multiple)
        splits[split, _NODE_COUNT] = used_count * multiple
        splits[split, _USED_COUNT] = used_count
        vector_count *= used_count
    return Tree(splits, rates, vector_count)


@inline
def fill_rules(tree: Tree, rate_scale: float, with_gradient: bool, rules: Array) -> None:
    """Fill `rules` [split, row, node] with the Gauss rules, in the rows of `beta_rule`."""
    splits = tree.splits
    for split in range(len(splits)):
        rate = tree.rates[len(splits) + 1 + split]
        mean = tree.rates[splits[split, _FIRST]] / rate
        node_count = splits[split, _NODE_COUNT]
        beta_rule.fill_rule(mean, rate_scale / rate, node_count, with_gradient, rules[split])


@inline
def _load_rule(tree: Tree, rules: Array, split: int, row: int) -> Lanes:
    """Return one row of a split's rule at the current vector of points."""
    index = tree.splits[split, _INDEX]
    if split == len(tree.splits) - 1:
        return load(rules, (split, row, index * WIDTH))
    return splat(rules[split, row, index])


@inline
def advance_indices(tree: Tree) -> None:
    """Move to the next vector of points. After the last one, return to the first."""
    splits = tree.splits
    for split in range(len(splits) - 1, -1, -1):
        splits[split, _INDEX] += 1
        if splits[split, _INDEX] < splits[split, _USED_COUNT]:
            return
        splits[split, _INDEX] = 0


@inline
def fill_points(tree: Tree, rules: Array, with_gradient: bool, points: Array) -> Lanes:
    """Fill `points` [row, branch, lane] at the current vector, and return its weights.

    The weights of all vectors sum to 1.
    """
    splits = tree.splits
    root = 2 * len(splits)
    store(points, (PROPORTION, root, 0), 1.0)
    store(points, (SHAPE_SCORE, root, 0), 0.0)
    weight = splat(1.0)
    for split in range(len(splits) - 1, -1, -1):
        branch = len(splits) + 1 + split
        proportion = load(points, (PROPORTION, branch, 0))
        node = _load_rule(tree, rules, split, NODE)
        store(points, (PROPORTION, splits[split, _FIRST], 0), proportion * node)
        store(points, (PROPORTION, splits[split, _SECOND], 0), proportion * (1.0 - node))
        weight *= _load_rule(tree, rules, split, WEIGHT)
        if splits[split, _NODE_COUNT] == 2 * splits[split, _USED_COUNT]:
            weight *= 2.0
        for side in range(2 if with_gradient else 0):
            score = _load_rule(tree, rules, split, SCORE + side)
            score += load(points, (SHAPE_SCORE, branch, 0))
            store(points, (SHAPE_SCORE, splits[split, side], 0), score)
    return weight


@inline
def fill_points_vjp(
    tree: Tree, rules: Array, points: Array, grad_log_weight: Lanes, grad_rules: Array
) -> None:
    """Backpropagate the arms' row `GRAD_LOG_PROPORTION` of `points`, and `grad_log_weight`.

    Adds to `grad_rules` [split, 2, lane]: the derivatives with respect to each rule's mean, and
    to the log of its inverse concentration.
    """
    splits = tree.splits
    for split in range(len(splits)):
        grad_first = load(points, (GRAD_LOG_PROPORTION, splits[split, _FIRST], 0))
        grad_second = load(points, (GRAD_LOG_PROPORTION, splits[split, _SECOND], 0))
        store(points, (GRAD_LOG_PROPORTION, len(splits) + 1 + split, 0), grad_first + grad_second)
        node = _load_rule(tree, rules, split, NODE)
        grad_node = (grad_first * (1.0 - node) - grad_second * node) / (node * (1.0 - node))
        for column, row in enumerate((GRAD_MEAN, GRAD_LOG_INVERSE_CONCENTRATION)):
            gradient = load(grad_rules, (split, column, 0))
            gradient += grad_node * _load_rule(tree, rules, split, row + NODE)
            gradient += grad_log_weight * _load_rule(tree, rules, split, row + WEIGHT)
            store(grad_rules, (split, column, 0), gradient)


@inline
def fill_rules_vjp(tree: Tree, grad_rules: Array, grad_rates: Array) -> None:
    """Convert `grad_rules` from `fill_points_vjp`, adding to `grad_rates` [branch].

    Afterwards, the arms' entries are the derivatives with respect to their rates.
    """
    splits = tree.splits
    for split in range(len(splits) - 1, -1, -1):
        branch = len(splits) + 1 + split
        first = splits[split, _FIRST]
        second = splits[split, _SECOND]
        rate = tree.rates[branch]
        grad_mean = reduce_sum(load(grad_rules, (split, 0, 0))) / rate
        grad_rate = grad_rates[branch] - reduce_sum(load(grad_rules, (split, 1, 0))) / rate
        grad_rates[first] += grad_rate + grad_mean * tree.rates[second] / rate
        grad_rates[second] += grad_rate - grad_mean * tree.rates[first] / rate
