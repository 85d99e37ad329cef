"""Extract from a graph the instructions that each unit's outputs need.

The functions work on *keys*, `node * unit_count + unit`, so that they treat all units at once.
"""

import numpy as np

from bayes_rt.kernels.instructions import Opcode
from bayes_rt.kernels.interpreter import Program
from bayes_rt.tracing.graph import Graph
from bayes_rt.utils.typing import Array


class CoupledUnitsError(ValueError):
    """Raised if one unit's outputs depend on another unit's variables."""


def build_program(graph: Graph, variables: Array, outputs: Array, output_units: Array) -> Program:
    """Build the program that maps each unit's variables to its outputs.

    Parameters
    ----------
    graph : Graph
        Besides `variables`, it may have one other array of inputs, which the program holds fixed.
    variables : [unit, variable]
        The input nodes that each unit is differentiated with respect to.
    outputs : [output]
        The nodes of all units' outputs.
    output_units : [output]
        The unit of each output, in ascending order.

    Raises
    ------
    CoupledUnitsError
        If the units are not independent.
    """
    table = graph.table
    unit_count, variable_count = variables.shape
    is_variable = np.zeros(len(table), bool)
    is_variable[variables] = True
    is_active = _find_dependent_nodes(graph, is_variable)

    # Each register is one pair of a unit and a node. A unit's variables always have registers.
    all_units = np.arange(unit_count)
    output_keys = outputs.astype(np.int64) * unit_count + output_units
    variable_keys = variables.astype(np.int64) * unit_count + all_units[:, None]
    keys = _find_needed_keys(graph, np.append(output_keys, variable_keys), unit_count)
    nodes, units = np.divmod(keys, unit_count)
    if is_variable[nodes].sum() > variables.size:
        raise CoupledUnitsError

    # A unit's registers are its variables, its passive nodes and then its active nodes. The sort
    # is stable, so operands still precede their operations.
    sections = 3 * units + np.where(is_variable[nodes], 0, 1 + is_active[nodes])
    order = np.argsort(sections, kind="stable")
    section_starts = np.searchsorted(sections[order], np.arange(3 * unit_count + 1))
    registers = np.empty(len(keys), np.uint32)
    registers[order] = np.arange(len(keys)) - section_starts[3 * units[order]]

    order = order[~is_variable[nodes[order]]]
    records = table[nodes[order]]
    instructions = np.zeros((len(order), 3), np.uint32)
    instructions[:, 0] = records["opcode"]
    instructions[:, 1] = records["left"]
    is_operation = records["opcode"] > Opcode.INPUT
    for column, side in enumerate(("left", "right"), start=1):
        operand_keys = records[side].astype(np.int64) * unit_count + units[order]
        operands = np.searchsorted(keys, operand_keys[is_operation])
        instructions[is_operation, column] = registers[operands]
    is_constant = records["opcode"] == Opcode.CONSTANT
    instructions[is_constant, 1] = np.arange(is_constant.sum())

    unit_bounds = np.arange(unit_count + 1)
    return Program(
        instructions=instructions,
        instruction_starts=section_starts[::3] - variable_count * unit_bounds,
        active_starts=section_starts[2::3] - variable_count * unit_bounds[1:],
        outputs=registers[np.searchsorted(keys, output_keys)],
        output_starts=np.searchsorted(output_units, unit_bounds),
        constants=records["constant"][is_constant],
        variable_count=variable_count,
    )


def _find_dependent_nodes(graph: Graph, is_source: Array) -> Array:
    """Return a mask [node] of the nodes in `is_source` [node], and of all that depend on them."""
    is_dependent = is_source.copy()
    for block in graph.blocks:
        records = graph.table[block]
        if records["opcode"][0] > Opcode.INPUT:
            is_dependent[block] = is_dependent[records["left"]] | is_dependent[records["right"]]
    return is_dependent


def _find_needed_keys(graph: Graph, root_keys: Array, unit_count: int) -> Array:
    """Return the sorted keys of `root_keys` and, transitively, of their operands."""
    table = graph.table
    block_keys = np.array([block.start for block in graph.blocks]) * unit_count
    pending: list[list[Array]] = [[] for _ in graph.blocks]

    def enqueue(keys: Array) -> None:
        keys = np.sort(keys)
        bounds = np.append(np.searchsorted(keys, block_keys), len(keys))
        for index in np.flatnonzero(np.diff(bounds)):
            pending[index].append(keys[bounds[index] : bounds[index + 1]])

    enqueue(root_keys)
    needed = []
    while pending:  # From the last block to the first, since operands are in earlier blocks.
        if not (parts := pending.pop()):
            continue
        keys = np.sort(np.concatenate(parts))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        needed.append(keys)
        nodes, units = np.divmod(keys, unit_count)
        if table["opcode"][nodes[0]] > Opcode.INPUT:
            operands = np.array([table["left"][nodes], table["right"][nodes]], np.int64)
            enqueue((operands * unit_count + units).ravel())
    return np.concatenate(needed[::-1])
