"""A graph of scalar operations, to which whole arrays of operations are appended at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.instructions import Opcode
from bayes_rt.utils.typing import Array

ZERO = 0
"""The node of the constant 0. NumPy functions that fill with zeros thus work on arrays of nodes."""
ONE = 1
"""The node of the constant 1."""

NUMPY_FUNCTIONS: dict[Opcode, Callable[..., Array]] = {
    Opcode.ADD: np.add,
    Opcode.SUBTRACT: np.subtract,
    Opcode.MULTIPLY: np.multiply,
    Opcode.DIVIDE: np.divide,
    Opcode.POWER: np.power,
    Opcode.MAXIMUM: np.maximum,
    Opcode.MINIMUM: np.minimum,
    Opcode.LESS: np.less,
    Opcode.EQUAL: np.equal,
    Opcode.SELECT: lambda condition, value: np.where(condition, value, 0),
    Opcode.FLOOR: np.floor,
    Opcode.SQRT: np.sqrt,
    Opcode.EXP: np.exp,
    Opcode.EXPM1: np.expm1,
    Opcode.LOG: np.log,
    Opcode.LOG1P: np.log1p,
    Opcode.SIN: np.sin,
    Opcode.COS: np.cos,
    Opcode.ARCTAN2: np.arctan2,
    Opcode.TANH: np.tanh,
    Opcode.ARCSINH: np.arcsinh,
    Opcode.ERF: special.erf,
    Opcode.ERFC: special.erfc,
    Opcode.GAMMALN: special.gammaln,
    Opcode.GAMMAINC: special.gammainc,
}
"""The equivalent of each operation on arrays of numbers."""

_NODE_TYPE = np.dtype(
    [("opcode", np.uint8), ("left", np.int32), ("right", np.int32), ("constant", float)]
)
_UNRESOLVED = -1


class Call(NamedTuple):
    """A call of a `VECTOR_FUNCTION`, whose results enter the graph as further inputs."""

    closure: Closure
    inputs: Array
    """[input] nodes."""
    results: Array
    """[result] nodes."""


class Graph:
    """Scalar operations in topological order. A *node* is the index of one.

    Operations on constants are evaluated at once, identities such as x * 1 are removed, and equal
    operations within one call share a node.

    Attributes
    ----------
    blocks : list of slice
        The nodes that each call appended. They have one opcode, and operands in earlier blocks.
    calls : list of Call
        The calls of compiled functions, in order. Only a `ProbabilityFunction` can have any.
    """

    def __init__(self) -> None:
        self.blocks: list[slice] = []
        self.calls: list[Call] = []
        self._buffer = np.zeros(0, _NODE_TYPE)
        self._node_count = 0
        self._append(Opcode.CONSTANT, 2, constant=[0.0, 1.0])

    @property
    def table(self) -> Array:
        """A record [node] of `opcode`, the operands `left` and `right`, and any `constant`."""
        return self._buffer[: self._node_count]

    def add_inputs(self, shape: tuple[int, ...]) -> Array:
        """Return an array of new nodes, each of which loads its flat index in that array."""
        size = int(np.prod(shape))
        return self._append(Opcode.INPUT, size, left=np.arange(size)).reshape(shape)

    def add_constants(self, values: ArrayLike) -> Array:
        """Return the nodes of `values`, in the same shape."""
        values = np.asarray(values, float)
        codes, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
        is_new = (distinct != 0) & (distinct != 1)
        nodes = np.where(distinct == 0, ZERO, ONE).astype(np.int32)
        nodes[is_new] = self._append(Opcode.CONSTANT, is_new.sum(), constant=distinct[is_new])
        return nodes[codes].reshape(values.shape)

    def apply(self, opcode: Opcode, *operands: Array) -> Array:
        """Return the nodes of an elementwise operation on one or two arrays of nodes."""
        keys = np.asarray(operands[0], np.int64) * self._node_count + operands[-1]
        codes, distinct = pd.factorize(np.ravel(keys))
        left, right = np.divmod(distinct, self._node_count)
        nodes = _apply_identities(opcode, left, right).astype(np.int32)

        opcodes = self.table["opcode"]
        is_constant = (opcodes[left] == Opcode.CONSTANT) & (opcodes[right] == Opcode.CONSTANT)
        if is_constant.any():
            constants = [self.table["constant"][side[is_constant]] for side in (left, right)]
            with np.errstate(all="ignore"):
                results = NUMPY_FUNCTIONS[opcode](*constants[: len(operands)])
            nodes[is_constant] = self.add_constants(results)

        is_new = nodes == _UNRESOLVED
        nodes[is_new] = self._append(opcode, is_new.sum(), left=left[is_new], right=right[is_new])
        return nodes[codes].reshape(np.shape(keys))

    def _append(self, opcode: Opcode, count: int, **fields: ArrayLike) -> Array:
        start = self._node_count
        stop = start + int(count)
        if stop > len(self._buffer):
            self._buffer = np.concatenate([self.table, np.zeros(2 * stop - start, _NODE_TYPE)])
        self._node_count = stop
        if count:
            self.blocks.append(slice(start, stop))
        records = self._buffer[start:stop]
        records["opcode"] = opcode
        for name, values in fields.items():
            records[name] = values
        return np.arange(start, stop, dtype=np.int32)


def _apply_identities(opcode: Opcode, left: Array, right: Array) -> Array:
    """Return the existing node that equals each operation, or `_UNRESOLVED`.

    A constant factor of zero annuls even an infinite value, which NumPy would turn into NaN.
    """
    match opcode:
        case Opcode.ADD:
            rules = [(left == ZERO, right), (right == ZERO, left)]
        case Opcode.SUBTRACT:
            rules = [(right == ZERO, left)]
        case Opcode.MULTIPLY:
            is_left = (left == ZERO) | (right == ONE)
            rules = [(is_left, left), ((left == ONE) | (right == ZERO), right)]
        case Opcode.SELECT:
            rules = [(left == ZERO, left), ((left == ONE) | (right == ZERO), right)]
        case Opcode.DIVIDE:
            rules = [((left == ZERO) | (right == ONE), left)]
        case Opcode.POWER:
            rules = [(right == ONE, left), (right == ZERO, np.full_like(left, ONE))]
        case _:
            rules = []
    nodes = np.full_like(left, _UNRESOLVED)
    for applies, result in rules:
        nodes = np.where(applies, result, nodes)
    return nodes
