"""Reject a new model that would be fitted as something other than what was written.

A saved fit skips these checks: it keeps the meaning that it was fitted with.
"""

import numpy as np

from bayes_rt.design.contrasts import Factor
from bayes_rt.design.design import Design
from bayes_rt.design.formula import get_formula_parts, parse_written_terms
from bayes_rt.trials.labels import encode_labels
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import InputError, format_names

# The fraction of the stimulus indicators' variance that the predictors must explain. Predictors
# that are crossed with the stimulus explain none. A signed intensity explains more than this, even
# with log-spaced levels and a level of zero.
_MIN_STIMULUS_R_SQUARED = 0.25


def validate_intercepts(design: Design) -> None:
    """Allow "0 +" only where it changes nothing: a term of factors spans the intercept anyway."""
    for name in design.formulas:
        formula = str(design.parameter_by_name[name].default)
        codings = design.codings[name]
        for part in get_formula_parts(formula, name):
            spans_intercept = any(
                all(isinstance(codings[variable], Factor) for variable in term)
                for term in parse_written_terms(part, name)
            )
            if not spans_intercept:
                raise InputError(
                    f"The formula for {name!r}, {formula!r}, removes the intercept, but a formula "
                    "always has one. Delete '0 +' or '- 1'. For a parameter that is proportional "
                    "to a column, use bayes_rt.Derived."
                )


def validate_stimulus_effect(design: Design, trials: Trials, parameter: str) -> None:
    """Require the formula of `parameter` to discriminate between the stimuli of a rating task."""
    stimulus = trials.selection.stimulus
    if stimulus is None or parameter not in design.formulas:
        return
    variables = design.get_variables(parameter)
    if stimulus in variables:
        return
    rows = design.build_rows(design.cells, parameter)[[stimulus, *variables]].drop_duplicates()
    codes, labels = encode_labels(rows[stimulus])
    indicators = np.eye(len(labels))[codes]
    indicators -= indicators.mean(axis=0)
    predictors = np.column_stack([np.ones(len(rows)), design.encode(parameter, rows)])
    weights, *_ = np.linalg.lstsq(predictors, indicators)
    residuals = indicators - predictors @ weights
    if (residuals**2).sum() > (1 - _MIN_STIMULUS_R_SQUARED) * (indicators**2).sum():
        suggestion = " * ".join([f"C(`{stimulus}`)", *(f"`{name}`" for name in variables)])
        raise InputError(
            f"The formula for {parameter!r} does not depend on the stimulus column {stimulus!r}, "
            f"which would force d-prime to zero. Write {suggestion!r}, or omit `stimulus`."
        )


def validate_rating_direction(design: Design, trials: Trials, parameter: str) -> None:
    """Require lures, where `parameter` is zero, to have lower ratings than the other trials.

    An order that the user lists in `responses` is trusted, since lures can outrank weak targets.
    """
    if trials.selection.responses is not None:
        return
    is_target = design.compute_nonzero_mask(parameter, trials.conditions)
    is_answered = trials.response >= 0
    target_ratings = trials.response[is_target & is_answered]
    lure_ratings = trials.response[~is_target & is_answered]
    if len(target_ratings) and len(lure_ratings) and lure_ratings.mean() > target_ratings.mean():
        column = trials.selection.response
        labels = list(dict.fromkeys(trials.response_values[column]))
        raise InputError(
            f"In the sorted order of {column!r} ({format_names(labels)}), lures have higher "
            f"ratings than targets, but {parameter!r} acts on the highest rating. List the "
            f"labels from 'new' to 'old' in `responses`, probably as responses={labels[::-1]}."
        )
