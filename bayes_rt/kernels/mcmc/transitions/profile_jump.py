"""Metropolis-Hastings steps of one unit along a profiled coefficient, given the group."""

from typing import NamedTuple

from bayes_rt.kernels.closures import Closure, Reference, dereference
from bayes_rt.kernels.mcmc.compilation import internal_kernel
from bayes_rt.kernels.mcmc.level import Level, accept_unit
from bayes_rt.kernels.mcmc.linalg import copy_array
from bayes_rt.kernels.mcmc.positions import (
    PositionTable,
    build_position_density,
    compute_quantile,
    invert_quantile,
)
from bayes_rt.kernels.mcmc.streams import draw_normal, draw_uniform
from bayes_rt.kernels.mcmc.team import run_task
from bayes_rt.utils.typing import Array


class ProfileJump(NamedTuple):
    """The data of `profile_jump_step`."""

    level: Level
    positions: PositionTable
    transport: Closure  # Of `transport_task`, at a fixed group.


@internal_kernel
def profile_jump_step(reference: Reference[ProfileJump], unit: int) -> float:
    """Propose a position independently of the current one (Tierney 1994), from the table."""
    level, positions, transport = dereference(reference)
    old_coefficients = level.current.coefficients[unit]
    new_coefficients = level.proposal.coefficients[unit]
    density = build_position_density(positions, level.current.population, unit)
    position = invert_quantile(density, draw_uniform(level.streams[unit]))
    _, log_reverse = compute_quantile(density, old_coefficients[positions.column])
    _, log_forward = compute_quantile(density, position)
    copy_array(old_coefficients, new_coefficients)
    new_coefficients[positions.column] = position
    return accept_unit(level, unit, run_task(transport, unit) + log_reverse - log_forward)


class ProfileWalk(NamedTuple):
    """The data of `profile_walk_step`."""

    level: Level
    column: int
    step_sizes: Array  # [unit]
    transport: Closure  # Of `transport_task`, at a fixed group.


@internal_kernel
def profile_walk_step(reference: Reference[ProfileWalk], unit: int) -> float:
    """Propose a normal step of the position, which mixes where the table is wrong or has ended."""
    level, column, step_sizes, transport = dereference(reference)
    new_coefficients = level.proposal.coefficients[unit]
    copy_array(level.current.coefficients[unit], new_coefficients)
    new_coefficients[column] += step_sizes[unit] * draw_normal(level.streams[unit])
    return accept_unit(level, unit, run_task(transport, unit))
