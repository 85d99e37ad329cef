"""The common parts of rating families: a normally distributed strength, and ordered criteria."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayes_rt.families.coordinates import CoefficientColumns
from bayes_rt.families.interface import Constraint, TaskContext, TensorValues, Vjp
from bayes_rt.families.links import IDENTITY, LOG
from bayes_rt.families.parameter import ACCUMULATOR, Derived, Parameter, Prior, TermPrior
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array, Namespace, Tensor

STRENGTH = Parameter(
    "strength", IDENTITY, Prior(0.0, 1.5, subject_sd=0.7, effect_sd=1.5, effect_subject_sd=0.5)
)
STRENGTH_SD = Parameter(
    "strength_sd", LOG, Prior(0.0, 0.5, subject_sd=0.3, effect_sd=0.3, effect_subject_sd=0.15)
)
_CRITERIA_CENTRE = Parameter("criteria_centre", IDENTITY, Prior(0.0, 1.0))
_CRITERIA_GAPS = Parameter(
    "criteria_gaps",
    LOG,
    Prior(-0.3, 0.7, subject_sd=0.4, effect_subject_sd=0.4),
    per_response=True,
    default=ACCUMULATOR,
    width_reduction=2,
)


def _compute_criteria(
    xp: Namespace, criteria_centre: Tensor, criteria_gaps: Tensor | None = None
) -> Tensor:
    """Return increasing criteria with the given mean and gaps. Two responses have no gap."""
    if criteria_gaps is None:
        return criteria_centre
    offsets = xp.concatenate([0 * criteria_centre, criteria_gaps.cumsum(axis=-1)], axis=-1)
    return criteria_centre + offsets - offsets.mean(axis=-1, keepdims=True)


CRITERIA = Parameter(
    "criteria",
    IDENTITY,
    per_response=True,
    default=Derived(_compute_criteria, (_CRITERIA_CENTRE, _CRITERIA_GAPS)),
    width_reduction=1,
)


def _compute_evidence_scale(strength_sd: Tensor, xp: Namespace) -> Tensor:
    """Return the total SD of the evidence, relative to its value at a `strength_sd` of 1."""
    return xp.sqrt((1 + strength_sd**2) / 2)


@dataclass
class RelativeCoordinates:
    """Pooling coordinates that divide `source` by sqrt((1 + `strength_sd`²) / 2).

    In a race, ratings identify strengths and criteria only relative to the SD of the evidence.
    See `coordinates.Coordinates` for the protocol.
    """

    source: Parameter
    parameters: tuple[str, ...]
    input_parameters: tuple[str, ...] = ("strength_sd",)

    def get_prior(self, parameter: str, variables: frozenset[str]) -> TermPrior | None:
        """Return the parameter's prior, or None for a log-scale effect, which is scale-free."""
        if variables and self.source.link == LOG:
            return None
        return self.source.prior.get_term_prior(variables)

    def get_name(self, parameter: str, variables: frozenset[str]) -> str:
        """Return the parameter's name with the prefix "relative"."""
        return f"relative {parameter}"

    def get_link_prior(self, parameter: str) -> TermPrior | None:
        """Return None, so that a link-scale mean takes the parameter's prior."""
        return None

    def convert_link_means(
        self, coefficients: Tensor, columns: CoefficientColumns, xp: Namespace
    ) -> Tensor:
        """Divide link-scale means by the scale at the population's typical `strength_sd`."""
        name = self.source.name
        strength_sd = columns.get_typical_baseline("strength_sd", coefficients)
        scale = _compute_evidence_scale(strength_sd, xp)
        if self.source.link == LOG:
            return coefficients - columns.get_link_intercept_mask(name) * xp.log(scale)
        return coefficients + columns.get_link_effects(name, coefficients) * (1 / scale - 1)

    def to_links(self, coefficients: Tensor, columns: CoefficientColumns, xp: Namespace) -> Tensor:
        """Multiply the natural values by the scale at the subject's `strength_sd`."""
        name = self.source.name
        scale = _compute_evidence_scale(columns.get_baseline("strength_sd", coefficients), xp)
        if self.source.link == LOG:
            return coefficients + columns.get_intercept_mask(name) * xp.log(scale)
        return coefficients * (1 + columns.get_term_mask(name) * (scale - 1))


RELATIVE_COORDINATES = tuple(
    RelativeCoordinates(parameter, (parameter.name,))
    for parameter in (STRENGTH, _CRITERIA_CENTRE, _CRITERIA_GAPS)
)


def standardise_rating_values(packed: Array, slices: Mapping[str, slice]) -> tuple[Array, Vjp]:
    """Return `packed` [row, column] with standardised rating parameters, and the VJP.

    With s = sqrt(1 + `strength_sd`²), `criteria` becomes (`criteria` - `strength`) / s,
    `strength` becomes 0, and `strength_sd` becomes `strength_sd` / s. These saturate as
    `strength_sd` grows, as the rating probabilities do.
    """
    strength_column = slices["strength"]
    sd_column = slices["strength_sd"]
    criteria_columns = slices["criteria"]
    total_sd = np.hypot(1, packed[:, sd_column])
    rows = packed.copy()
    rows[:, criteria_columns] = (
        packed[:, criteria_columns] - packed[:, strength_column]
    ) / total_sd
    rows[:, strength_column] = 0.0
    rows[:, sd_column] = packed[:, sd_column] / total_sd

    def compute_vjp(grad_rows: Array) -> Array:
        grad_criteria = grad_rows[:, criteria_columns] / total_sd
        grad_total_sd = -(grad_criteria * rows[:, criteria_columns]).sum(axis=1, keepdims=True)
        grad_packed = grad_rows.copy()
        grad_packed[:, criteria_columns] = grad_criteria
        grad_packed[:, strength_column] = -grad_criteria.sum(axis=1, keepdims=True)
        grad_packed[:, sd_column] = (
            grad_rows[:, sd_column] / total_sd**3 + grad_total_sd * rows[:, sd_column]
        )
        return grad_packed

    return rows, compute_vjp


def _build_criteria_entry(response_count: int, symmetric: bool) -> Derived:
    """Return the default entry of `criteria`, with parts that suit the number of responses."""
    centre = replace(_CRITERIA_CENTRE, default=0.0) if symmetric else _CRITERIA_CENTRE
    if response_count <= 2:
        return Derived(_compute_criteria, (centre,))
    distinct_gap_count = (response_count - 1) // 2 if symmetric else response_count - 2
    gap_formula = ACCUMULATOR if distinct_gap_count > 1 else "1"
    gaps = replace(_CRITERIA_GAPS, mirrored=symmetric, default=gap_formula)
    return Derived(_compute_criteria, (centre, gaps))


def resolve_rating_parameters(
    task: TaskContext, symmetric: bool, reference: Mapping[str, str] | None
) -> dict[str, Parameter]:
    """Return `strength` and `criteria` for a task, with their common origin fixed exactly once.

    Symmetry, a fixed value or `reference` fixes the origin. Otherwise the mean strength is zero.
    """
    if not isinstance(reference, Mapping | None):
        raise InputError(
            f"`reference` must map a column to a level, as in {{'item': 'new'}}, not {reference!r}."
        )
    formula_names = {name for name, entry in task.entries.items() if isinstance(entry, str)}
    fixed_names = task.entries.keys() - formula_names
    criteria_names = {"criteria", "criteria_centre"}
    has_origin = symmetric or not fixed_names.isdisjoint({*criteria_names, "strength"})
    if reference and has_origin:
        raise InputError(
            "`symmetric` or a fixed value already sets the origin of 'strength'. Omit `reference`."
        )
    if symmetric and formula_names & criteria_names:
        raise InputError(
            "Symmetric criteria are centred on zero. Give 'criteria_gaps' the formula instead."
        )
    origin = None if has_origin else (reference or {})
    criteria_entry = _build_criteria_entry(task.response_count, symmetric)
    return {
        "strength": replace(STRENGTH, origin=origin),
        "criteria": replace(CRITERIA, default=criteria_entry),
    }


def validate_rating_design(
    variables: Mapping[str, list[str]], reference: Mapping[str, str] | None
) -> None:
    """Raise an InputError if a variable shifts criteria and strength, or `reference` is unused."""
    strength_variables = variables["strength"]
    for name in variables.get("criteria_centre", []):
        if name in strength_variables:
            raise InputError(
                f"{name!r} shifts both 'criteria' and 'strength', but ratings identify only their "
                "difference. Remove it from one of the two formulas."
            )
    for name in reference or {}:
        if name not in strength_variables:
            raise InputError(
                f"`reference` names {name!r}, but 'strength' does not vary with that column within "
                "a subject. Name a condition from the formula of 'strength'."
            )


def build_criteria_constraint(values: TensorValues) -> Constraint:
    """Return the condition that `criteria` is non-decreasing."""
    criteria = values["criteria"]
    return Constraint(
        (criteria[..., 1:] >= criteria[..., :-1]).all(axis=-1),
        "'criteria' must increase from the lowest rating to the highest.",
    )
