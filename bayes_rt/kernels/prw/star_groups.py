"""The probabilities p_n of all groups of trials in a call, and their gradient.

The groups of one cell share an integral over the rates' proportions, except that each remote target
has a separate one (see `star_arms`). The first group of an integral is its *owner*.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.prw import star_integration
from bayes_rt.kernels.prw.star_arms import Star, build_star
from bayes_rt.kernels.prw.star_integration import Integral, Workspace
from bayes_rt.kernels.prw.star_quadrature import build_tree
from bayes_rt.kernels.prw.star_rounding import build_roundings
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.utils.typing import Array

_RESOLUTION_FACTOR = 0.92  # One step by which the resolution of a large product rule is lowered.


class Accuracy(NamedTuple):
    """The settings of the integrals."""

    resolution: float
    """See `star_quadrature.build_tree`."""
    tolerance: float
    """See `Integral`."""
    max_point_count: float
    """The size of a product rule above which its resolution is lowered."""
    min_resolution: float
    """A product rule that is still too large at this resolution is replaced by the Sobol rule."""


class Plan(NamedTuple):
    """The arguments of the integrals for each group."""

    values: Array
    """[cell, column]: a rate for each response, a threshold for each, and then `rate_scale`."""
    response_count: int
    groups: Array
    """[group, 4]: the cell and the response, and two columns that are not used here."""
    owners: Array
    """[group]: the index of the integral's owner, or -1 if the density is zero."""
    is_remote: Array
    """[group]."""
    sample_counts: Array
    """[group]: the length of the prefix of `sample_steps` that is required."""
    sample_steps: Array
    """[sample]."""
    accuracy: Accuracy
    variates: Array
    """From `star_sobol.build_variates`, or empty to use the product rule at any size."""


@inline
def _find_cell_stop(groups: Array, group: int) -> int:
    """Return the index after the consecutive groups that have the cell of `group`."""
    stop = group + 1
    while stop < len(groups) and groups[stop, 0] == groups[group, 0]:
        stop += 1
    return stop


@kernel
def _build_integral(plan: Plan, owner: int) -> Integral:
    row = plan.values[plan.groups[owner, 0]]
    response_count = plan.response_count
    thresholds = row[response_count : 2 * response_count]
    remote_response = plan.groups[owner, 1] if plan.is_remote[owner] else -1
    star = build_star(row[:response_count], thresholds, row[2 * response_count], remote_response)
    is_target = np.zeros(len(star.thresholds), np.bool_)
    sample_count = 0
    for group in range(owner, _find_cell_stop(plan.groups, owner)):
        if plan.owners[group] == owner:
            is_target[star.response_classes[plan.groups[group, 1]]] = True
            sample_count = max(sample_count, plan.sample_counts[group])
    accuracy = plan.accuracy
    resolution = accuracy.resolution
    tree = build_tree(star, resolution)
    is_product = len(plan.variates) == 0 or tree.vector_count * WIDTH <= accuracy.max_point_count
    while not is_product and resolution > accuracy.min_resolution:
        resolution = max(resolution * _RESOLUTION_FACTOR, accuracy.min_resolution)
        tree = build_tree(star, resolution)
        is_product = tree.vector_count * WIDTH <= accuracy.max_point_count
    return Integral(
        star=star,
        roundings=build_roundings(star, is_target),
        tree=tree,
        variates=plan.variates[:0] if is_product else plan.variates,
        sample_steps=plan.sample_steps[:sample_count],
        tolerance=accuracy.tolerance,
    )


@kernel
def allocate_workspace(plan: Plan, with_gradient: bool | np.bool_) -> Workspace:
    """Allocate for the largest of the planned integrals."""
    max_arm_count = 1
    max_state_count = 1
    sample_count = 1
    for group in range(len(plan.groups)):
        if plan.owners[group] < 0:
            continue
        row = plan.values[plan.groups[group, 0]]
        arm_count = 0
        state_count = 0
        for response in range(plan.response_count):
            if row[response] > 0:
                arm_count += 1
                state_count += int(row[plan.response_count + response]) + 1
        max_arm_count = max(max_arm_count, arm_count)
        max_state_count = max(max_state_count, state_count)
        sample_count = max(sample_count, plan.sample_counts[group])
    return star_integration.allocate_workspace(
        max_arm_count, max_state_count, plan.sample_steps[:sample_count], with_gradient
    )


@kernel
def integrate_groups(plan: Plan, workspace: Workspace) -> Array:
    """Return p_n [group, parity, sample], padded by `WIDTH` zeros. See `star_counts`."""
    is_reverse = np.False_  # A literal would compile another copy of `integrate`.
    out = np.zeros((len(plan.groups), 2, workspace.probabilities.shape[1] + WIDTH))
    for owner in range(len(plan.groups)):
        if plan.owners[owner] != owner:
            continue
        integral = _build_integral(plan, owner)
        star_integration.integrate(integral, workspace, is_reverse, 0.0)
        for group in range(owner, _find_cell_stop(plan.groups, owner)):
            if plan.owners[group] != owner:
                continue
            arm_class = integral.star.response_classes[plan.groups[group, 1]]
            for parity in range(2):
                for sample in range(plan.sample_counts[group]):
                    probability = workspace.probabilities[2 * arm_class + parity, sample]
                    out[group, parity, sample] = probability * integral.star.moment
    return out


@inline
def _add_gradient(
    star: Star, workspace: Workspace, targets: Array, total: float, row: Array, gradient: Array
) -> None:
    """Add the result of a reverse pass to `gradient` [column], for a cell with the values `row`.

    `targets` [class] is each class's target response or -1, and `total` is the differentiated sum.
    """
    response_count = len(star.response_classes)
    for arm_class in range(len(star.thresholds)):
        start = star.class_starts[arm_class]
        stop = star.class_starts[arm_class + 1]
        mean_gradient = workspace.grad_rates[start:stop].sum() / (stop - start)
        contrast = workspace.contrasts[arm_class] / star.rate_scale if stop - start > 1 else 0.0
        for response in star.responses[start:stop]:
            grad_rate = mean_gradient - total * star.grad_log_denominator
            if response == targets[arm_class]:
                grad_rate += contrast + total * star.grad_log_numerator
            elif targets[arm_class] >= 0:
                grad_rate -= contrast / (stop - start - 1)
            gradient[response] += grad_rate
            gradient[response_count + response] += workspace.grad_thresholds[arm_class]
            if star.is_variable:  # p_n is invariant to a common factor on rates and rate_scale.
                gradient[2 * response_count] -= grad_rate * row[response] / star.rate_scale


@kernel
def integrate_groups_vjp(
    plan: Plan,
    workspace: Workspace,
    probabilities: Array,
    grad_probabilities: Array,
    gradient: Array,
) -> None:
    """Backpropagate `grad_probabilities`, adding to `gradient` [cell, column].

    `probabilities` is the result of `integrate_groups`. One reverse pass serves one group of each
    class, since the derivatives for exchangeable arms depend on which of them is the target.
    """
    is_reverse = np.True_  # A literal would compile another copy of `integrate`.
    is_done = np.zeros(len(plan.groups), np.bool_)
    targets = np.empty(plan.response_count, np.int64)
    for first_group in range(len(plan.groups)):
        owner = plan.owners[first_group]
        if owner < 0 or is_done[first_group]:
            continue
        integral = _build_integral(plan, owner)
        star = integral.star
        targets[:] = -1
        workspace.probabilities[:] = 0.0
        total = 0.0
        for group in range(first_group, _find_cell_stop(plan.groups, owner)):
            if plan.owners[group] != owner or is_done[group]:
                continue
            arm_class = star.response_classes[plan.groups[group, 1]]
            if targets[arm_class] >= 0:
                continue
            is_done[group] = True
            targets[arm_class] = plan.groups[group, 1]
            for parity in range(2):
                for sample in range(plan.sample_counts[group]):
                    seed = grad_probabilities[group, parity, sample]
                    workspace.probabilities[2 * arm_class + parity, sample] = seed * star.moment
                    total += seed * probabilities[group, parity, sample]
        star_integration.integrate(integral, workspace, is_reverse, total)
        cell = plan.groups[owner, 0]
        _add_gradient(star, workspace, targets, total, plan.values[cell], gradient[cell])
