"""A joint shift of the items' effects and the subjects' coefficients in opposite directions.

The likelihood barely distinguishes the two, so updating each given the other would mix slowly.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.closures import Closure, Reference, dereference
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.level import Level, accept_level
from bayes_rt.kernels.mcmc.linalg import copy_array, factorise, solve_lower, solve_transposed
from bayes_rt.kernels.mcmc.population import compute_log_prior, fill_population
from bayes_rt.kernels.mcmc.streams import draw_normal
from bayes_rt.kernels.mcmc.team import run_loop
from bayes_rt.utils.typing import Array


class ItemShift(NamedTuple):
    """The data of `item_shift_step`."""

    level: Level  # The subjects', whose proposal has item effects of its own.
    transport: Closure  # Of `transport_task`, with no free coefficients.
    step_size: Array  # [1]: at most 1, which proposes independently of the current effects.
    item_directions: Array  # [direction, item, item coefficient]
    subject_directions: Array  # [direction, subject, coefficient]
    group_directions: Array  # [direction, entry]


@inline
def _compute_inner_product(first: Array, second: Array, precision: Array) -> float:
    """Return the product of two arrays [item, item coefficient] under the items' prior."""
    total = 0.0
    for item in range(len(first)):
        for row in range(len(precision)):
            total += first[item, row] * precision[row, row] * second[item, row]
    return total


@inline
def _add_combination(start: Array, directions: Array, multiples: Array, out: Array) -> None:
    copy_array(start, out)
    for direction, multiple in enumerate(multiples):
        for index in range(out.size):
            out.flat[index] += multiple * directions[direction].flat[index]


@internal_kernel
def item_shift_step(reference: Reference[ItemShift], _row: int) -> float:
    """Make one preconditioned Crank-Nicolson step (Cotter et al. 2013) along the directions.

    It rotates the effects' standardised components along them toward new noise. That is reversible
    with respect to the items' prior, which therefore cancels from the acceptance ratio.
    """
    shift = dereference(reference)
    level = shift.level
    current = level.current
    proposal = level.proposal
    directions = shift.item_directions
    precision = level.crossed_precision
    factor = np.empty((len(directions), len(directions)))
    multiples = np.empty(len(directions))
    for row, direction in enumerate(directions):
        multiples[row] = _compute_inner_product(direction, current.crossed, precision)
        for column in range(row + 1):
            factor[row, column] = _compute_inner_product(direction, directions[column], precision)
    factorise(factor)
    solve_lower(factor, multiples)
    angle = shift.step_size[0] * math.pi / 2
    for row in range(len(multiples)):
        noise = draw_normal(level.streams[-1])
        multiples[row] = (math.cos(angle) - 1) * multiples[row] + math.sin(angle) * noise
    solve_transposed(factor, multiples)

    _add_combination(current.crossed, directions, multiples, proposal.crossed)
    _add_combination(
        current.coefficients, shift.subject_directions, multiples, proposal.coefficients
    )
    _add_combination(current.group, shift.group_directions, multiples, proposal.group)
    if len(proposal.group):  # A single subject's population is its fixed prior.
        fill_population(level.layout, proposal.group, proposal.population)
    run_loop(level.team, shift.transport, len(level.log_ratios))
    log_factor = compute_log_prior(level.layout, proposal.group)
    log_factor -= compute_log_prior(level.layout, current.group)
    is_accepted, acceptance = accept_level(level, log_factor)
    if is_accepted:
        copy_array(proposal.crossed, current.crossed)
    return acceptance
