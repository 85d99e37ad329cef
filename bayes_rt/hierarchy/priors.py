"""Parse the entries of `priors`, and the term names that `pooled` and `correlated` use too."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from bayes_rt.design.design import Design
from bayes_rt.design.formula import Term, format_term_name, parse_formula
from bayes_rt.families.links import Link
from bayes_rt.families.parameter import TermPrior
from bayes_rt.utils.errors import InputError, build_unknown_name_error

Z95 = float(ndtri(0.975))
"""The half-width of a normal distribution's central 95% interval, in SDs."""

_GROUP_MEAN_FIELDS = ("between", "mean", "sd")
_FIELDS = (*_GROUP_MEAN_FIELDS, "subject_sd", "item_sd")


class TermKey(NamedTuple):
    """Identifies a term as the user names it."""

    parameter: str
    variables: frozenset[str] | None
    """Empty for the intercept, and None if only the parameter is named."""

    def includes(self, other: TermKey) -> bool:
        """Return whether this key names the term `other`, or its whole parameter."""
        return self.parameter == other.parameter and self.variables in (None, other.variables)


def get_term_key(parameter: str, term: Term) -> TermKey:
    """Return a key that distinguishes x from log(x), but not from C(x), and ignores order."""
    return TermKey(parameter, frozenset(map(str, term)))


def parse_term_key(name: str, design: Design, argument: str) -> TermKey:
    """Parse "parameter", "parameter:term", or "parameter:1" for the intercept.

    `argument` is the name of the keyword argument, for error messages.
    """
    parameter, _, term_text = (part.strip() for part in str(name).partition(":"))
    if parameter not in design.formulas:
        raise build_unknown_name_error(
            "free parameter", parameter, design.formulas, f"`{argument}`"
        )
    if not term_text:
        return TermKey(parameter, None)
    highest_order_term = parse_formula(term_text, parameter)[-1]
    key = get_term_key(parameter, highest_order_term)
    terms = design.formulas[parameter]
    if all(key != get_term_key(parameter, term) for term in terms):
        raise build_unknown_name_error(
            "term", term_text, map(format_term_name, terms), f"the formula for {parameter!r}"
        )
    return key


def sets_group_mean(entry: object) -> bool:
    """Return whether an entry of `priors` sets a group mean's prior, and not just SDs' priors."""
    return not isinstance(entry, Mapping) or any(field in entry for field in _GROUP_MEAN_FIELDS)


def override_prior(default: TermPrior, entry: object, link: Link, name: str) -> TermPrior:
    """Apply an entry of `priors` to a term's default prior.

    Parameters
    ----------
    default : TermPrior
        Supplies the fields that `entry` omits.
    entry : pair of float, or mapping
        A 95% interval on the natural scale, or a mapping with any of the keys "between" (such an
        interval), "mean", "sd", "subject_sd" and "item_sd".
    link : Link
        Converts the interval to the link scale.
    name : str
        The parameter's name, for error messages.
    """
    fields: dict[str, Any] = dict(entry) if isinstance(entry, Mapping) else {"between": entry}
    for field in fields:
        if field not in _FIELDS:
            raise build_unknown_name_error("setting", field, _FIELDS, f"the prior for {name!r}")
    if "between" in fields:
        interval = fields.pop("between")
        _validate_interval(interval, link, name)
        if "mean" in fields or "sd" in fields:
            raise InputError(
                f"The prior for {name!r} takes either `between`, or `mean` and `sd`, but not both."
            )
        lower_bound, upper_bound = link.to_linear(np.array(interval, float))
        fields["mean"] = (lower_bound + upper_bound) / 2
        fields["sd"] = (upper_bound - lower_bound) / (2 * Z95)
    for field, value in fields.items():
        is_scale = field != "mean"
        if not _is_finite_number(value) or (is_scale and value <= 0):
            expected = "a positive finite number" if is_scale else "a finite number"
            raise InputError(
                f"In the prior for {name!r}, `{field}` cannot be {value!r}. It must be {expected}."
            )
    return replace(default, **fields)


def _validate_interval(interval: object, link: Link, name: str) -> None:
    if link.couples_responses:
        raise InputError(
            f"The values of {name!r} depend on each other, so its prior takes `mean` and `sd` "
            f"on the link scale ({link.name})."
        )
    is_valid = (
        isinstance(interval, list | tuple)
        and len(interval) == 2
        and all(map(_is_finite_number, interval))
        and link.lower < interval[0] < interval[1] < link.upper
    )
    if not is_valid:
        raise InputError(
            f"The prior for {name!r} must be a 95% interval [low, high] strictly between "
            f"{link.lower:g} and {link.upper:g}, or a mapping with any of the keys "
            f"{', '.join(_FIELDS)}; not {interval!r}."
        )


def _is_finite_number(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return bool(np.isfinite(float(value)))
