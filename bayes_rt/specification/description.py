"""A model in words: the trials read, how each column is used, the parameters and the priors."""

import numpy as np
import pandas as pd

from bayes_rt.design.contrasts import Factor, Slope
from bayes_rt.design.design import Design
from bayes_rt.design.formula import format_fitted_formula
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Derived, Entry
from bayes_rt.hierarchy.pooling import LKJ_SHAPE
from bayes_rt.hierarchy.priors import Z95
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.specification.problem import Problem
from bayes_rt.trials.screening import screen_subjects
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import format_names


def _collect_slope_warnings(design: Design) -> list[str]:
    """Warn about numeric columns that may be codes for conditions."""
    names = {
        variable.name
        for codings in design.codings.values()
        for variable, coding in codings.items()
        if isinstance(coding, Slope)
        and coding.looks_like_codes
        and variable.name not in design.relations
    }
    return [
        f"{name!r} holds a few whole numbers and is used as a slope. If they are codes for "
        f"conditions, write C({name})."
        for name in sorted(names)
    ]


def _collect_group_warnings(trials: Trials, design: Design) -> list[str]:
    """Warn about columns that may be groups of subjects with a few wrong rows."""
    varies_by_subject = design.cells.conditions.groupby(design.cells.subject).nunique() > 1
    return [
        f"{name!r} is constant for most subjects but not for "
        f"{format_names(np.array(trials.subjects)[varies])}, "
        "so it counts as varying within subjects. If it names a group, correct those rows."
        for name, varies in varies_by_subject.items()
        if 0 < varies.mean() < 0.5
    ]


def collect_warnings(trials: Trials, design: Design) -> list[str]:
    """List where the data may not have been interpreted as the user intended."""
    return [
        *trials.warnings,
        *_collect_slope_warnings(design),
        *_collect_group_warnings(trials, design),
    ]


def format_trial_lines(trials: Trials) -> list[str]:
    """State how many trials were included, excluded and censored."""
    counts = np.bincount(trials.subject)
    count_range = " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
    subjects = f"{len(counts)} subjects, {count_range} each" if len(counts) > 1 else "one subject"
    lines = [f"{len(trials):,} trials from {subjects}."]
    lines += [f"Left out: {count:,} {reason}." for reason, count in trials.excluded.items()]
    if missed_count := int((trials.response < 0).sum()):
        lines.append(f"Kept and modelled: {missed_count:,} without a response in time.")
    if not trials.excluded:
        lines.append("No trial was left out.")
    return lines


def _format_selection_lines(trials: Trials) -> list[str]:
    return [
        f"{entry.argument} {entry.column} = {entry.value!r}: {entry.row_count:,} rows"
        for entry in trials.selection_counts
    ]


def _format_outcome_lines(trials: Trials) -> list[str]:
    selection = trials.selection
    lines = []
    if selection.subject:
        lines.append(f"{selection.subject}: subject")
    if selection.rt:
        median = np.nanmedian(trials.rt)
        lines.append(f"{selection.rt}: RT in {selection.rt_unit}, median {median:.3f} s")
    columns = filter(None, [selection.accuracy or selection.response, selection.confidence])
    order = format_names(trials.responses)
    lines.append(f"{' and '.join(columns)}: response, in the order {order}")
    counts = np.bincount(trials.response[trials.response >= 0], minlength=len(trials.responses))
    for label, count in zip(trials.responses, counts, strict=True):
        lines.append(f"  {label}: {count:,} trials")
    if trials.correct is not None:
        accuracy = np.mean((trials.response == trials.correct)[trials.correct >= 0])
        lines.append(f"{selection.stimulus}: correct response ({accuracy:.1%} accuracy)")
    return lines


def _format_predictor_lines(design: Design) -> list[str]:
    lines = []
    for name, parameter in design.parameter_by_name.items():
        recipe = parameter.default.recipe if isinstance(parameter.default, Derived) else None
        if recipe and "seconds_per_unit" in recipe:
            unit = recipe["seconds_per_unit"]
            lines.append(f"{recipe['column']}: {name}, in units of {unit:g} s")
    for codings in design.codings.values():
        for variable, coding in codings.items():
            if variable.name in (MATCH, ACCUMULATOR):
                continue
            if isinstance(coding, Factor):
                line = f"{variable}: factor with levels {format_names(coding.levels)}"
            else:
                line = f"{variable}: slope per SD ({coding.sd:.3g}) around {coding.mean:.3g}"
            if variable.name in design.between_subject_variables:
                line += ", between subjects"
            lines.append(line)
    return list(dict.fromkeys(lines))


def format_entry(name: str, entry: Entry) -> str:
    """Describe a parameter's entry. A formula is shown with every term that is fitted."""
    if entry is None:
        return "off"
    if isinstance(entry, Derived):
        return f"from {', '.join([*(part.name for part in entry.parts), *entry.columns.values()])}"
    if isinstance(entry, str):
        return f"~ {format_fitted_formula(entry, name)}"
    return f"fixed at {', '.join(f'{value:g}' for value in np.ravel(entry))}"


def _format_parameter_lines(design: Design) -> list[str]:
    width = max(map(len, design.parameter_by_name))
    lines = []
    for name, parameter in design.parameter_by_name.items():
        line = f"{name:{width}}  {format_entry(name, parameter.default)}"
        if isinstance(parameter.default, str):
            line += f"  (link: {parameter.link.name})"
        lines.append(line)
    return lines


def build_prior_table(hierarchy: Hierarchy) -> pd.DataFrame:
    """Tabulate each group coefficient's prior, with any 95% interval in natural units."""
    rows = []
    previous_index = None
    for member in hierarchy.group_coefficients:
        coefficient = hierarchy.coefficients[member.coefficient_index]
        link = hierarchy.design.parameter_by_name[coefficient.parameter].link
        prior = member.prior
        # Between-subject effects follow the mean that they shift, and share its SD.
        sd_prior = ""
        if hierarchy.has_group and member.coefficient_index != previous_index:
            sd_prior = "pooled"
            if coefficient.sd_index >= 0:
                sd_prior = f"HalfNormal({hierarchy.sd_prior_scale[coefficient.sd_index]:g})"
        previous_index = member.coefficient_index
        interval = ""
        is_link_intercept = member.label == coefficient.parameter
        if is_link_intercept and not link.couples_responses:
            lower, upper = link.to_natural(prior.mean + Z95 * prior.sd * np.array([-1, 1]), np)
            interval = f"{lower:.3g} to {upper:.3g}"
        rows.append(
            {
                "coefficient": member.label,
                "group mean": f"Normal({prior.mean:.3g}, {prior.sd:.3g})",
                "SD over subjects": sd_prior,
                "95% natural": interval,
            }
        )
    return pd.DataFrame(rows)


def format_dependence_lines(hierarchy: Hierarchy) -> list[str]:
    """State the priors of any correlations and item effects."""
    lines = []
    if hierarchy.pairs.size:
        labels = [hierarchy.coefficients[index].label for index in np.unique(hierarchy.pairs)]
        lines.append(
            f"Correlated over subjects, with an LKJ({LKJ_SHAPE:g}) prior: {', '.join(labels)}."
        )
    if hierarchy.items and (items := hierarchy.design.items):
        priors = [
            f"{term}, HalfNormal({scale:g})" for term, scale in hierarchy.items.sd_terms.items()
        ]
        lines.append(
            f"Normal effects of {len(items.labels):,} items ({items.column}), with these priors "
            f"on their SDs: {'; '.join(priors)}."
        )
    return lines


def describe_model(trials: Trials, problem: Problem) -> str:
    """Return the text that `print(model)` and `bayes-rt check` show."""
    design = problem.hierarchy.design
    sections = {
        "Trials": format_trial_lines(trials),
        "Selections": _format_selection_lines(trials),
        "Columns": [*_format_outcome_lines(trials), *_format_predictor_lines(design)],
        "Parameters": _format_parameter_lines(design),
        "Priors": [
            *build_prior_table(problem.hierarchy).to_string(index=False).splitlines(),
            *format_dependence_lines(problem.hierarchy),
        ],
        "Warnings": [*collect_warnings(trials, design), *screen_subjects(trials)],
    }
    lines = [f"{problem.family.name} model, backend {problem.default_method}"]
    for title, body in sections.items():
        if body:
            lines += ["", title, *(f"  {line}" for line in body)]
    return "\n".join(lines)
