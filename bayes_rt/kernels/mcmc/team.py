"""A parallel loop within compiled code, which lets idle threads help one chain with its units.

The chain's thread publishes a loop as a range of tickets. Any thread claims a ticket atomically and
runs that iteration. Tickets are never reused, so a late thread cannot claim one of an earlier loop.

Numba's `prange` does not serve here: it has one thread pool per process, and its only portable
threading layer aborts if two threads, such as two chains, enter it at once.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from bayes_rt.kernels import kernel
from bayes_rt.kernels.closures import Closure, Interface, intrinsic
from bayes_rt.kernels.mcmc.compilation import inline
from bayes_rt.utils.typing import Array

TASK = Interface(types.float64(types.int64))
"""`(index) -> result`. `run_loop` ignores the result."""
run_task = TASK.call

# The fields of a team, which is an int64 array.
_NEXT_TICKET, _FIRST_TICKET, _STOP_TICKET, _FINISHED_COUNT, _TASK_HANDLE = range(5)
IS_CANCELLED = 5
"""Set from Python, to end the chain after its current sweep."""
SWEEP_COUNT = 6
"""The chain's finished sweeps, which Python reads for the progress bar."""
TEAM_FIELD_COUNT = 16
"""Whole cache lines, so that chains do not contend for one."""

# A helper that finds no work for this many polls returns, and so lets other threads have its core.
_MAX_IDLE_POLL_COUNT = 200_000


def _get_field_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    team = context.make_array(signature.args[0])(context, builder, arguments[0])
    return cgutils.gep(builder, team.data, arguments[1])


@intrinsic
def load_atomic(_typing_context: Any, team: Any, _field: Any) -> Any:
    """Read a field, after which all writes that preceded its last update are visible."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_field_pointer(context, builder, signature, arguments)
        return builder.load_atomic(pointer, "acquire", 8)

    return types.int64(team, types.int64), generate


@intrinsic
def add_atomic(_typing_context: Any, team: Any, _field: Any, _increment: Any) -> Any:
    """Add to a field, and publish this thread's earlier writes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_field_pointer(context, builder, signature, arguments)
        return builder.atomic_rmw("add", pointer, arguments[2], "acq_rel")

    return types.int64(team, types.int64, types.int64), generate


@intrinsic
def _increment_if_equal(_typing_context: Any, team: Any, _field: Any, _expected: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_field_pointer(context, builder, signature, arguments)
        expected = arguments[2]
        incremented = builder.add(expected, expected.type(1))
        result = builder.cmpxchg(pointer, expected, incremented, "acq_rel", "acquire")
        return builder.extract_value(result, 1)

    return types.boolean(team, types.int64, types.int64), generate


@inline
def _run_next_iteration(team: Array) -> bool:
    """Try to claim and run one iteration. Return False if none is waiting."""
    ticket = load_atomic(team, _NEXT_TICKET)
    if ticket >= load_atomic(team, _STOP_TICKET):
        return False
    if _increment_if_equal(team, _NEXT_TICKET, ticket):
        run_task(team[_TASK_HANDLE], ticket - team[_FIRST_TICKET])
        add_atomic(team, _FINISHED_COUNT, 1)
    return True


@inline
def run_loop(team: Array, task: Closure, count: int) -> None:
    """Run `task` for each index below `count`, and wait for the iterations that helpers claim."""
    team[_TASK_HANDLE] = task
    team[_FIRST_TICKET] = team[_STOP_TICKET]
    stop_ticket = add_atomic(team, _STOP_TICKET, count) + count
    while load_atomic(team, _FINISHED_COUNT) < stop_ticket:
        # A helper whose iteration raised never finishes it.
        if not _run_next_iteration(team) and load_atomic(team, IS_CANCELLED):
            raise InterruptedError


@kernel
def help_teams(teams: Array, first_index: int) -> None:
    """Run iterations of any of `teams` [team, field], preferring one, until none come for long."""
    index = first_index
    idle_poll_count = 0
    while idle_poll_count < _MAX_IDLE_POLL_COUNT:
        if _run_next_iteration(teams[index]):
            idle_poll_count = 0
        else:
            idle_poll_count += 1
            index = index + 1 if index + 1 < len(teams) else 0
