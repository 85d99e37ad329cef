"""An interpreter of scalar programs, with reverse-mode differentiation.

A program is data, so a new one needs no compilation. `bayes_rt.tracing` builds them.

Each unit has a list of instructions. Its *registers* hold its variables, which are the inputs that
it is differentiated with respect to, and then one result for each instruction. The forward pass
records each result's partial derivatives on a *tape*, and the reverse pass accumulates adjoints
(Griewank & Walther, 2008).
"""

from typing import NamedTuple

from bayes_rt.kernels import inline
from bayes_rt.kernels.instructions import Opcode, apply_operation
from bayes_rt.utils.typing import Array

# The columns of a tape, which has a row for each register.
_VALUE = 0
_GRAD_LEFT = 1
_GRAD_RIGHT = 2
_ADJOINT = 3
TAPE_WIDTH = 4


class Program(NamedTuple):
    """The instructions of all units. Indices are unsigned, so that Numba does not wrap them."""

    instructions: Array
    """[instruction, 3]: the opcode, and the registers of the left and right operands."""
    instruction_starts: Array
    """[unit + 1]: where each unit's instructions start."""
    active_starts: Array
    """[unit]: where those that depend on the unit's variables start. They follow all others."""
    outputs: Array
    """[output]: the register of each output."""
    output_starts: Array
    """[unit + 1]: where each unit's outputs start."""
    constants: Array
    """[constant]."""
    variable_count: int


@inline
def count_registers(program: Program, unit: int) -> int:
    """Return the number of rows that the unit's tape needs."""
    starts = program.instruction_starts
    return program.variable_count + starts[unit + 1] - starts[unit]


@inline
def count_outputs(program: Program, unit: int) -> int:
    """Return the number of the unit's outputs."""
    return program.output_starts[unit + 1] - program.output_starts[unit]


@inline
def run_forward(
    program: Program, unit: int, variables: Array, inputs: Array, tape: Array, outputs: Array
) -> None:
    """Write the unit's `outputs` [output] and its `tape` [register, `TAPE_WIDTH`].

    `variables` is [variable], and `inputs` is the flat array of the inputs that are held fixed.
    """
    for register in range(program.variable_count):
        tape[register, _VALUE] = variables[register]
        tape[register, _ADJOINT] = 0.0
    starts = program.instruction_starts
    instructions = program.instructions[starts[unit] : starts[unit + 1]]
    results = tape[program.variable_count :]
    for index in range(len(instructions)):
        opcode = instructions[index, 0]
        left = instructions[index, 1]
        if opcode == Opcode.CONSTANT:
            value = program.constants[left]
        elif opcode == Opcode.INPUT:
            value = inputs[left]
        else:
            right = instructions[index, 2]
            value, grad_left, grad_right = apply_operation(
                opcode, tape[left, _VALUE], tape[right, _VALUE]
            )
            results[index, _GRAD_LEFT] = grad_left
            results[index, _GRAD_RIGHT] = grad_right
        results[index, _VALUE] = value
        results[index, _ADJOINT] = 0.0
    registers = program.outputs[program.output_starts[unit] :]
    for index in range(len(outputs)):
        outputs[index] = tape[registers[index], _VALUE]


@inline
def run_reverse(
    program: Program, unit: int, tape: Array, grad_outputs: Array, gradient: Array
) -> None:
    """Write the vector-Jacobian product `gradient` [variable], once after each `run_forward`.

    A zero factor annuls an infinite or NaN one, such as that of a branch that was not selected.
    """
    registers = program.outputs[program.output_starts[unit] :]
    for index in range(len(grad_outputs)):
        tape[registers[index], _ADJOINT] += grad_outputs[index]
    start = program.active_starts[unit]
    instructions = program.instructions[start : program.instruction_starts[unit + 1]]
    results = tape[program.variable_count + start - program.instruction_starts[unit] :]
    for index in range(len(instructions) - 1, -1, -1):
        adjoint = results[index, _ADJOINT]
        if adjoint == 0:
            continue
        if results[index, _GRAD_LEFT] != 0:
            tape[instructions[index, 1], _ADJOINT] += adjoint * results[index, _GRAD_LEFT]
        if results[index, _GRAD_RIGHT] != 0:
            tape[instructions[index, 2], _ADJOINT] += adjoint * results[index, _GRAD_RIGHT]
    for register in range(program.variable_count):
        gradient[register] = tape[register, _ADJOINT]
