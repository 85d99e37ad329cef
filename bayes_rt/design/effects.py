"""Split a formula's terms into within-subject coefficients and between-subject effects on them.

With "level * group", where only `level` varies within subjects, each subject has an intercept and
a `level` coefficient. The terms `group` and `level:group` shift the population means of those two.
"""

from dataclasses import dataclass

import pandas as pd

from bayes_rt.design.contrasts import Codings
from bayes_rt.design.formula import Term, Variable, list_variables
from bayes_rt.design.layout import ParameterLayout
from bayes_rt.design.terms import Block, build_identified_blocks
from bayes_rt.families.links import SOFTMAX
from bayes_rt.utils.errors import InputError


@dataclass(frozen=True)
class Effect:
    """A within-subject term of one parameter, with the regression for its population mean."""

    parameter: str
    block: Block
    """The coefficients that each subject has."""
    between_blocks: tuple[Block, ...]
    """The between-subject terms of each coefficient's population mean, intercept first."""


def build_effects(
    layout: ParameterLayout,
    name: str,
    rows: pd.DataFrame,
    codings: Codings,
    between_subject_variables: set[str],
) -> list[Effect]:
    """Return the effects in the formula of `name` that can change that parameter's value.

    `rows` are those in which the parameter is not fixed at zero.
    """
    terms = layout.formulas[name]
    between_terms = _group_by_within_term(terms, between_subject_variables)
    effects = []
    for block in build_identified_blocks(name, list(between_terms), rows, codings):
        between_blocks = build_identified_blocks(name, between_terms[block.term], rows, codings)
        if not _is_cancelled(layout, name, block):
            effects.append(Effect(name, block, tuple(between_blocks)))
    _validate_variables_used(name, terms, effects)
    variable_names = {variable.name for variable in list_variables(terms)}
    if len(between_terms) > 1 and variable_names & between_subject_variables:
        # Both parts of a term can be identified while their product is not, if a group lacks a
        # condition. This call raises an InputError in that case.
        build_identified_blocks(name, terms, rows, codings)
    return effects


def is_cancelled_by_softmax(layout: ParameterLayout, name: str, block: Block) -> bool:
    """Return whether `block` adds the same value to all inputs of a softmax link."""
    is_softmax = layout.parameter_by_name[name].link == SOFTMAX
    return is_softmax and block.variables.isdisjoint(layout.accumulator_variables)


def _is_cancelled(layout: ParameterLayout, name: str, block: Block) -> bool:
    """Return whether the link, or subtracting the parameter's origin, cancels `block`."""
    parameter = layout.parameter_by_name[name]
    if parameter.link == SOFTMAX:
        return is_cancelled_by_softmax(layout, name, block)
    return parameter.origin is not None and not block.term


def _group_by_within_term(
    terms: list[Term], between_subject_variables: set[str]
) -> dict[Term, list[Term]]:
    """Map each within-subject part of `terms` to the between-subject parts that it occurs with."""
    first_orderings: dict[frozenset[Variable], Term] = {}
    between_terms: dict[Term, list[Term]] = {}
    for term in terms:
        between = tuple(variable for variable in term if variable.name in between_subject_variables)
        within = tuple(variable for variable in term if variable not in between)
        within = first_orderings.setdefault(frozenset(within), within)  # a:b is the same as b:a.
        between_terms.setdefault(within, []).append(between)
    return between_terms


def _validate_variables_used(name: str, terms: list[Term], effects: list[Effect]) -> None:
    used_variables = list_variables(
        block.term for effect in effects for block in (effect.block, *effect.between_blocks)
    )
    for variable in list_variables(terms):
        if variable not in used_variables:
            raise InputError(
                f"{variable.name!r} can have no effect in the formula for {name!r}, which depends "
                "only on differences between a subject's conditions or accumulators. Cross it "
                "with one of those."
            )
