"""The arms of a star, grouped into *classes* of exchangeable arms.

Arms with the same rate and threshold have the same density, so a target's density is computed as
the mean over its class. The integrand is then symmetric in those arms, which saves nodes.

One quadrature serves all targets of a cell, except those that are *remote*. Every path to the end
of an arm contains its proportion p at least k times, where k is the floor of its threshold. If p^k
varies too much, the target gets a separate quadrature, for the *tilted* distribution whose density
is proportional to p^k times the Dirichlet density:

    E[f] = E[p^k] * E_tilted[f / p^k].
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline, kernel
from bayes_rt.utils.typing import Array

MIN_INVERSE_CONCENTRATION = 1e-12
"""If `rate_scale` is a smaller fraction of the total rate, the proportions count as fixed."""

# The limit on E[p^2k] / E[p^k]^2, per arm of the target's class. A higher limit shares more work,
# and needs more nodes for the same accuracy.
_MAX_MOMENT_RATIO = 5.0


class Star(NamedTuple):
    """The arms of positive rate, in descending order of rate."""

    responses: Array
    """[arm]."""
    rates: Array
    """[arm]: the rates of the tilted distribution."""
    class_starts: Array
    """[class + 1]: the first arm of each class, and then the number of arms."""
    thresholds: Array
    """[class]."""
    response_classes: Array
    """[response]: the class of each response that has an arm."""
    rate_scale: float
    is_variable: bool
    """Whether the proportions vary over trials. If not, each arm is a class."""
    tilt: int
    """The exponent k of the only target, or 0 without a tilt."""
    moment: float
    """E[p^k]."""
    grad_log_numerator: float
    """The derivative of the log of that moment's numerator with respect to the target's rate."""
    grad_log_denominator: float
    """The derivative of the log of its denominator with respect to any rate."""


@inline
def is_remote(rates: Array, thresholds: Array, rate_scale: float, response: int) -> bool:
    """Return whether `response` needs a tilt. `rates` and `thresholds` are [response]."""
    rate = rates[response]
    total_rate = 0.0
    class_size = 0
    for other in range(len(rates)):
        total_rate += rates[other]
        class_size += rates[other] == rate and thresholds[other] == thresholds[response]
    length = int(thresholds[response])
    moment_ratio = 1.0
    for power in range(length):
        low_shift = power * rate_scale
        high_shift = (power + length) * rate_scale
        numerator = (rate + high_shift) * (total_rate + low_shift)
        moment_ratio *= numerator / ((rate + low_shift) * (total_rate + high_shift))
    return moment_ratio > _MAX_MOMENT_RATIO * class_size


@kernel
def build_star(rates: Array, thresholds: Array, rate_scale: float, remote_response: int) -> Star:
    """Sort and classify the arms, tilted toward `remote_response` unless that is -1.

    `rates` and `thresholds` are [response].
    """
    response_count = len(rates)
    total_rate = rates.sum()
    tilt = int(thresholds[remote_response]) if remote_response >= 0 else 0
    moment = 1.0
    grad_log_numerator = 0.0
    grad_log_denominator = 0.0
    for power in range(tilt):
        numerator = rates[remote_response] + power * rate_scale
        denominator = total_rate + power * rate_scale
        moment *= numerator / denominator
        grad_log_numerator += 1 / numerator
        grad_log_denominator += 1 / denominator

    responses = np.empty(response_count, np.int64)
    arm_rates = np.empty(response_count)
    arm_count = 0
    for response in range(response_count):  # An insertion sort by rate, and then by threshold.
        if not rates[response] > 0:
            continue
        rate = rates[response] + (tilt * rate_scale if response == remote_response else 0.0)
        arm = arm_count
        key = (rate, thresholds[response])
        while arm and (arm_rates[arm - 1], thresholds[responses[arm - 1]]) < key:
            responses[arm] = responses[arm - 1]
            arm_rates[arm] = arm_rates[arm - 1]
            arm -= 1
        responses[arm] = response
        arm_rates[arm] = rate
        arm_count += 1

    is_variable = rate_scale > MIN_INVERSE_CONCENTRATION * total_rate
    class_starts = np.empty(arm_count + 1, np.int64)
    class_thresholds = np.empty(arm_count)
    response_classes = np.empty(response_count, np.int64)
    class_count = 0
    for arm in range(arm_count):
        response = responses[arm]
        previous = responses[max(arm - 1, 0)]
        is_tied = (
            rates[response] == rates[previous] and thresholds[response] == thresholds[previous]
        )
        is_tilted = response == remote_response or previous == remote_response
        if arm == 0 or is_tilted or not (is_tied and is_variable):
            class_starts[class_count] = arm
            class_thresholds[class_count] = thresholds[response]
            class_count += 1
        response_classes[response] = class_count - 1
    class_starts[class_count] = arm_count
    return Star(
        responses=responses[:arm_count],
        rates=arm_rates[:arm_count],
        class_starts=class_starts[: class_count + 1],
        thresholds=class_thresholds[:class_count],
        response_classes=response_classes,
        rate_scale=rate_scale,
        is_variable=is_variable,
        tilt=tilt,
        moment=moment,
        grad_log_numerator=grad_log_numerator,
        grad_log_denominator=grad_log_denominator,
    )
