"""The names that a saved fit uses, and the JSON form of its records.

These names are a file format. They stay when a field is renamed in the code, and any other change
needs a new `FORMAT_VERSION` with a step in `migrations`.
"""

from collections.abc import Mapping
from typing import Any

from arviz_stats.utils import ELPDDataLOO

from bayes_rt.design.contrasts import Coding, Factor, Slope
from bayes_rt.design.formula import Variable

FORMAT_VERSION = 2
GROUP = "bayes_rt"
"""The NetCDF group that holds everything that is not one of ArviZ's groups."""

SPECIFICATION_FIELDS = {
    "priors": "priors",
    "pooled": "pooled",
    "relations": "relations",
    "silent": "silent",
    "shared": "shared",
    "correlated": "correlated",
    "plain_links": "plain_links",
}
"""From a key of the JSON record to a field of `Specification`."""

TRIALS_FIELDS = {
    "responses": "responses",
    "answers": "response_values",
    "excluded": "excluded",
    "remarks": "warnings",
    "level_order": "level_order",
}
"""From a key of the JSON record to a field of `Trials`."""

OPTIONAL_DRAWS_FIELDS = {
    "partial_correlation": "partial_correlation",
    "item_effect": "item_effects",
    "item_sd": "item_sd",
}
"""From a variable of the posterior group to a field of `Draws`."""

type LooResults = dict[tuple[str, str], ELPDDataLOO]
"""By the arguments `by` and `score` of `Fit.loo`."""


def encode_coding(coding: Coding) -> dict[str, Any]:
    """Return a variable's coding as JSON data."""
    variable = {"name": coding.variable.name, "function": coding.variable.function}
    if isinstance(coding, Factor):
        return variable | {"levels": coding.levels}
    return variable | {"mean": coding.mean, "sd": coding.sd, "is_code": coding.looks_like_codes}


def decode_coding(data: Mapping[str, Any]) -> Coding:
    """Invert `encode_coding`."""
    variable = Variable(data["name"], data["function"])
    if "levels" in data:
        return Factor(variable, data["levels"])
    return Slope(variable, data["mean"], data["sd"], data["is_code"])
