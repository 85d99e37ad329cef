"""Parse and format formulas. A formula is never evaluated as code."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Term as FormulaicTerm

from bayes_rt.utils.errors import InputError
from bayes_rt.utils.validation import (
    MAX_FORMULA_CHARACTERS,
    MAX_FORMULA_VARIABLES,
    validate_limit,
)

TRANSFORMS = {"log": np.log, "log2": np.log2, "log10": np.log10, "sqrt": np.sqrt, "abs": np.abs}
_FACTOR_FUNCTIONS = ("C", "factor")
_SUPPORTED_FUNCTIONS = (*_FACTOR_FUNCTIONS, *TRANSFORMS)

# The parser expands a power into all its terms, so a high one would take very long.
_SUPPORTED_POWERS = {"1", "2", "3", "4"}

_COLUMN_PATTERN = r"(?:`(?P<quoted>[^`]+)`|(?P<bare>[\w.]+))"
# A quoted name matches first, so that a call inside backticks is left unchanged.
_QUOTED_NAME_OR_CALL = re.compile(
    rf"`[^`]*`|(?<![\w.])(?P<function>\w+)\(\s*{_COLUMN_PATTERN}\s*\)"
)
# "(terms | column)", where the terms may contain one level of parentheses.
_ITEM_PART = re.compile(rf"\((?P<terms>(?:[^()|]|\(\s*[^()|]*\))*)\|\s*{_COLUMN_PATTERN}\s*\)")
_POWER = re.compile(r"(?:\*\*|\^)\s*(\d*)")

# On malformed input, formulaic raises built-in errors as well as its own.
_PARSER_ERRORS = (FormulaicError, SyntaxError, RecursionError, IndexError, TypeError, KeyError)


@dataclass(frozen=True, order=True)
class Variable:
    """A column in a formula, with the function that is applied to it."""

    name: str
    function: str = ""
    """A key of `TRANSFORMS`, "C" for a declared factor, or empty."""

    def __str__(self) -> str:
        return f"{self.function}({self.name})" if self.function in TRANSFORMS else self.name

    @property
    def is_declared_factor(self) -> bool:
        """Whether the formula wraps the column in C() or factor()."""
        return self.function == "C"


type Term = tuple[Variable, ...]
"""A product of variables. The intercept is the empty tuple."""


class ItemTerms(NamedTuple):
    """The parsed "(terms | column)" part of a formula."""

    column: str
    terms: list[Term]


class _FormulaParts(NamedTuple):
    """The text of a formula, split at its optional "(terms | column)" part."""

    subject_part: str
    item_part: str = ""
    item_column: str | None = None


def parse_formula(formula: str, parameter: str) -> list[Term]:
    """Return the subject-level terms with all their margins and the intercept, by ascending order.

    `parameter` is the name to use in error messages, here and throughout this module.
    """
    terms: dict[frozenset[Variable], Term] = {frozenset(): ()}
    for term in parse_written_terms(formula, parameter):
        for size in range(1, len(term) + 1):
            for margin in combinations(term, size):
                terms.setdefault(frozenset(margin), margin)
    return sorted(terms.values(), key=len)


def parse_item_terms(formula: str, parameter: str) -> ItemTerms | None:
    """Return the item column and the terms that vary over items, or None if there are none."""
    parts = _split_formula(formula, parameter)
    if parts.item_column is None:
        return None
    return ItemTerms(parts.item_column, parse_formula(parts.item_part, parameter))


def parse_written_terms(formula: str, parameter: str) -> list[Term]:
    """Return the subject-level terms as R reads them: no added margins, and a removable intercept.

    The intercept is absent if the formula has "0 +" or "- 1".
    """
    subject_part = _split_formula(formula, parameter).subject_part
    substituted, variable_by_placeholder = _substitute_calls(subject_part)
    terms = []
    for parsed_term in _run_parser(substituted, subject_part, parameter):
        variables = []
        for factor in parsed_term.factors:
            if factor.eval_method.value == "python":
                raise InputError(
                    f"The formula for {parameter!r} contains {factor.expr!r}, but formulas run no "
                    f"code. They may apply only {', '.join(_SUPPORTED_FUNCTIONS)} to a column. "
                    "Compute anything else as a column of the data."
                )
            if factor.eval_method.value != "literal":
                variables.append(variable_by_placeholder.get(factor.expr, Variable(factor.expr)))
        terms.append(tuple(variables))
    return terms


def get_formula_parts(formula: str, parameter: str) -> list[str]:
    """Return the subject-level part of a formula, followed by the item-level part if it has one."""
    parts = _split_formula(formula, parameter)
    if parts.item_column is None:
        return [parts.subject_part]
    return [parts.subject_part, parts.item_part]


def list_variables(terms: Iterable[Term]) -> list[Variable]:
    """Return the distinct variables of `terms`, in order of first appearance."""
    return list(dict.fromkeys(variable for term in terms for variable in term))


def format_fitted_formula(formula: str, parameter: str) -> str:
    """Return `formula` if it names every fitted term, and otherwise a formula that does."""
    parts = get_formula_parts(formula, parameter)
    fitted_terms = [parse_formula(part, parameter) for part in parts]
    written_counts = [len(parse_written_terms(part, parameter)) for part in parts]
    if written_counts == [len(terms) for terms in fitted_terms]:
        return formula
    text = _format_terms(fitted_terms[0])
    if item_terms := parse_item_terms(formula, parameter):
        text += f" + ({_format_terms(item_terms.terms)} | {quote_name(item_terms.column)})"
    return text


def format_term_name(term: Term) -> str:
    """Return the display name of a term, such as "level:log(soa)", or "1" for the intercept."""
    return ":".join(map(str, term)) or "1"


def quote_name(name: str) -> str:
    """Put a column name in backticks unless it is an identifier."""
    return name if name.isidentifier() else f"`{name}`"


def _format_terms(terms: list[Term]) -> str:
    """Return formula text that parses to `terms`."""
    return " + ".join(":".join(map(_format_variable, term)) or "1" for term in terms)


def _format_variable(variable: Variable) -> str:
    name = quote_name(variable.name)
    return f"{variable.function}({name})" if variable.function else name


def _get_column_name(match: re.Match[str]) -> str:
    return match["quoted"] or match["bare"]


def _split_formula(formula: str, parameter: str) -> _FormulaParts:
    """Separate the "(terms | column)" part, which must be a summand of the formula."""
    description = f"characters in the formula for {parameter!r}"
    validate_limit(MAX_FORMULA_CHARACTERS, len(formula), description, "Simplify it.")
    parts = _FormulaParts(formula)
    if match := _ITEM_PART.search(formula):
        prefix = formula[: match.start()].strip(" ~")
        suffix = formula[match.end() :].strip()
        if prefix[-1:] in ("", "+") and suffix[:1] in ("", "+"):
            subject_part = f"{prefix.removesuffix('+')} {suffix}".strip(" +") or "1"
            parts = _FormulaParts(subject_part, match["terms"], _get_column_name(match))
    if "|" in parts.subject_part:
        raise InputError(
            f"The formula for {parameter!r} may add one term with '|', for items, as in "
            "'match + (1 | word)'. Subjects need none: every coefficient already varies by subject."
        )
    return parts


def _substitute_calls(formula: str) -> tuple[str, dict[str, Variable]]:
    """Replace each supported call by a quoted placeholder, and return each one's variable too.

    formulaic parses a call as Python, which fails for a column that is named like a keyword.
    """
    placeholders: dict[Variable, str] = {}

    def substitute_call(match: re.Match[str]) -> str:
        function = match["function"]
        if function not in _SUPPORTED_FUNCTIONS:
            return match[0]
        if function in _FACTOR_FUNCTIONS:
            function = "C"
        variable = Variable(_get_column_name(match), function)
        # No column name starts with a space, since headers are stripped.
        placeholder = placeholders.setdefault(variable, f" call {len(placeholders)}")
        return f"`{placeholder}`"

    substituted = _QUOTED_NAME_OR_CALL.sub(substitute_call, formula)
    return substituted, {placeholder: variable for variable, placeholder in placeholders.items()}


def _run_parser(substituted: str, original: str, parameter: str) -> list[FormulaicTerm]:
    """Parse `substituted` with formulaic. Error messages quote `original`."""
    try:
        _validate_size(substituted, parameter)
        parsed = DefaultFormulaParser().get_terms(substituted.strip().removeprefix("~"))
    except _PARSER_ERRORS as error:
        reason = str(error).splitlines()[0] if str(error) else "it is malformed."
        if original.strip()[:1].isdigit():
            hint = "Pass a fixed value as a number, not as a string."
        else:
            hint = "Put a name with spaces or symbols in `backticks`."
        raise InputError(
            f"The formula for {parameter!r}, {original!r}, cannot be parsed: {reason} {hint}"
        ) from error
    if not hasattr(parsed, "root"):
        raise InputError(
            f"The formula for {parameter!r} must be a right-hand side only. Remove the text "
            "before '~'."
        )
    if not len(parsed.root):
        raise InputError(
            f"The formula for {parameter!r} has no terms. Use '1' for an intercept, or a number "
            "for a fixed value."
        )
    return list(parsed.root)


def _validate_size(formula: str, parameter: str) -> None:
    """Reject a formula that would expand into too many terms, before the parser expands it."""
    names = {
        token.token
        for token in tokenize(formula)
        if token.kind and token.kind.value in ("name", "python")
    }
    description = f"variables in the formula for {parameter!r}"
    validate_limit(MAX_FORMULA_VARIABLES, len(names), description, "Simplify it.")
    powers = _POWER.findall(formula)
    if len(powers) > 1 or not _SUPPORTED_POWERS.issuperset(powers):
        raise InputError(
            f"The formula for {parameter!r} may contain one power, of at most "
            f"{max(_SUPPORTED_POWERS)}. List the terms explicitly."
        )
