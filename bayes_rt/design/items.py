"""Random effects of items, such as words or pictures, that are crossed with subjects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayes_rt.design.cells import Cells
from bayes_rt.design.contrasts import Codings
from bayes_rt.design.effects import is_cancelled_by_softmax
from bayes_rt.design.formula import ItemTerms, format_term_name, parse_item_terms
from bayes_rt.design.layout import ParameterLayout
from bayes_rt.design.terms import Block, build_identified_blocks
from bayes_rt.utils.errors import InputError, format_names


@dataclass(frozen=True)
class Items:
    """The items of a design, and the coefficients that each of them has."""

    column: str
    """The data column that identifies the item."""
    labels: list[Any]
    """Its distinct values, in the order of the item axis."""
    blocks: dict[str, list[Block]]
    """By parameter, the terms that vary over items."""


def find_items(
    layout: ParameterLayout,
    cells: Cells,
    codings: Mapping[str, Codings],
    between_subject_variables: set[str],
) -> Items | None:
    """Collect the "(terms | column)" parts of all formulas, or return None if there are none."""
    terms_by_parameter = {}
    for name in layout.formulas:
        if item_terms := parse_item_terms(str(layout.parameter_by_name[name].default), name):
            terms_by_parameter[name] = item_terms
    columns = sorted({item_terms.column for item_terms in terms_by_parameter.values()})
    if not columns:
        return None
    if len(columns) > 1:
        raise InputError(
            f"A model supports one item column, but the formulas use {format_names(columns)}. "
            "Keep one of them."
        )
    column = columns[0]
    if column not in cells.conditions or column in between_subject_variables:
        raise InputError(
            f"{column!r} cannot be the item column, which must vary within subjects. Use it as an "
            "ordinary term of the formula instead."
        )
    if any(column in layout.get_variables(name) for name in layout.parameter_by_name):
        raise InputError(f"{column!r} is both a predictor and the items. Use it as one of them.")
    blocks = {
        name: _build_blocks(layout, name, item_terms, layout.build_rows(cells, name), codings[name])
        for name, item_terms in terms_by_parameter.items()
    }
    return Items(column, cells.conditions[column].unique().tolist(), blocks)


def _build_blocks(
    layout: ParameterLayout, name: str, item_terms: ItemTerms, rows: pd.DataFrame, codings: Codings
) -> list[Block]:
    _validate_item_terms(layout, name, item_terms, rows)
    nonzero_rows = rows[layout.compute_nonzero_mask(name, rows)]
    blocks = build_identified_blocks(name, item_terms.terms, nonzero_rows, codings)
    blocks = [block for block in blocks if not is_cancelled_by_softmax(layout, name, block)]
    if not blocks:
        raise InputError(
            f"{name!r} has a softmax link, which cancels an item effect that is equal for all "
            f"accumulators. Write (match | {item_terms.column})."
        )
    return blocks


def _validate_item_terms(
    layout: ParameterLayout, name: str, item_terms: ItemTerms, rows: pd.DataFrame
) -> None:
    """Require each item-level term to have a mean, and to vary within an item."""
    column = item_terms.column
    subject_terms = {frozenset(term) for term in layout.formulas[name]}
    for term in item_terms.terms:
        if frozenset(term) not in subject_terms:
            raise InputError(
                f"{format_term_name(term)!r} varies over {column!r}, so it needs a mean. Add it to "
                f"the formula for {name!r} outside the parentheses too."
            )
        if any(rows.groupby(column)[variable.name].nunique().max() < 2 for variable in term):
            raise InputError(
                f"{format_term_name(term)!r} never changes within a {column!r}, so its effect "
                f"cannot vary over items. Write (1 | {column})."
            )
