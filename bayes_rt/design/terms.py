"""Expand a formula's terms into the linearly independent columns of a design matrix."""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from bayes_rt.design.contrasts import Codings
from bayes_rt.design.formula import Term, format_term_name
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array
from bayes_rt.utils.validation import MAX_COEFFICIENTS, MAX_DESIGN_ENTRIES, validate_limit

# Nested factors lose many columns to the rank test, so this exceeds the limit on coefficients.
_MAX_COLUMN_COUNT = 10 * MAX_COEFFICIENTS

# A column is linearly dependent if its residual is below this fraction of its norm. The value lies
# far above rounding error, and far below the residual of a usable predictor.
_RANK_TOLERANCE = 1e-6

# A floor on that norm, so that a column of rounding errors does not count as independent.
_MIN_COLUMN_NORM = 1e-3


@dataclass(frozen=True)
class Block:
    """The columns of one term that earlier terms do not already span."""

    term: Term
    column_indices: tuple[int, ...]
    """Their indices among all products of the variables' contrasts."""
    labels: tuple[str, ...]
    """The display label of each column. That of the intercept is empty."""

    @property
    def variables(self) -> frozenset[str]:
        """The names of the term's variables."""
        return frozenset(variable.name for variable in self.term)

    def encode(self, rows: pd.DataFrame, codings: Codings) -> Array:
        """Return the block's [row, column] part of the design matrix."""
        return _encode_term(self.term, rows, codings)[:, self.column_indices]


def _encode_term(term: Term, rows: pd.DataFrame, codings: Codings) -> Array:
    """Return the [row, column] row-wise Kronecker product of the variables' codings."""
    columns = np.ones((len(rows), 1))
    for variable in term:
        encoded = codings[variable].encode(rows[variable.name])
        columns = (columns[:, :, None] * encoded[:, None, :]).reshape(len(rows), -1)
    return columns


def build_identified_blocks(
    parameter: str, terms: list[Term], rows: pd.DataFrame, codings: Codings
) -> list[Block]:
    """Return one block per term, without the columns that depend linearly on earlier ones.

    The test is Gram-Schmidt orthogonalisation over the distinct `rows`. Empty cells or nested
    factors remove some columns of a term. A term that loses all of them raises an InputError.
    """
    names = list({variable.name for term in terms for variable in term})
    rows = rows[names].drop_duplicates() if names else rows.iloc[:1]
    _validate_size(parameter, terms, len(rows), codings)
    basis = np.empty((len(rows), 0))
    blocks: list[Block] = []
    for term in terms:
        basis, column_indices = _extend_basis(basis, _encode_term(term, rows, codings))
        if not column_indices:
            earlier_terms = ", ".join(format_term_name(block.term) for block in blocks)
            raise InputError(
                f"The design cannot identify {format_term_name(term)!r} in the formula for "
                f"{parameter!r}: in these data it is a linear combination of the terms "
                f"{earlier_terms}. Remove it, or a term that it is confounded with."
            )
        label_parts = list(product(*(codings[variable].labels for variable in term)))
        labels = tuple(":".join(label_parts[index]) for index in column_indices)
        blocks.append(Block(term, tuple(column_indices), labels))
    return blocks


def _extend_basis(basis: Array, columns: Array) -> tuple[Array, list[int]]:
    """Extend an orthonormal [row, vector] basis, and return the indices of the columns used too."""
    independent_indices = []
    for index, column in enumerate(columns.T):
        residual = column - basis @ (basis.T @ column)
        residual_norm = np.linalg.norm(residual)
        if residual_norm > _RANK_TOLERANCE * max(np.linalg.norm(column), _MIN_COLUMN_NORM):
            basis = np.column_stack([basis, residual / residual_norm])
            independent_indices.append(index)
    return basis, independent_indices


def _validate_size(parameter: str, terms: list[Term], row_count: int, codings: Codings) -> None:
    column_count = sum(prod(len(codings[variable].labels) for variable in term) for term in terms)
    hint = "Use fewer interactions."
    validate_limit(_MAX_COLUMN_COUNT, column_count, f"columns for {parameter!r}", hint)
    validate_limit(MAX_DESIGN_ENTRIES, column_count * row_count, "entries in the design", hint)
