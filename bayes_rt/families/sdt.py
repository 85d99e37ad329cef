"""Signal detection models of ratings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayes_rt.families import ratings
from bayes_rt.families.interface import Constraint, TaskContext, TensorValues
from bayes_rt.families.links import LOGIT
from bayes_rt.families.parameter import Parameter, Prior
from bayes_rt.families.untimed import UntimedFamily, append_no_response
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array, Values

_SDT_PARAMETERS: tuple[Parameter, ...] = (
    ratings.STRENGTH,
    replace(ratings.STRENGTH_SD, default=None, off=1.0),
    ratings.CRITERIA,
)
_RECOLLECTION = Parameter(
    "recollection",
    LOGIT,
    Prior(-1.0, 1.5, subject_sd=0.7, effect_sd=1.0, effect_subject_sd=0.4),
    off=0.0,
)


@dataclass(frozen=True)
class SDT(UntimedFamily):
    """The Gaussian signal detection model of ratings, without RTs (Green & Swets, 1966).

    The rating is the number of `criteria` below a draw from Normal(`strength`, `strength_sd`).

    Parameters
    ----------
    symmetric : bool, default False
        Whether the criteria mirror each other around zero.
    reference : mapping of str to label, optional
        The condition, such as `{"item": "new"}`, in which `strength` is 0 and `strength_sd` is 1.
        By default their mean and geometric mean over the conditions have those values.

    Notes
    -----
    The model's parameters are:

    - `strength`: the mean of the evidence.
    - `strength_sd`: its SD. Variances are equal unless it has a formula.
    - `criteria`, one fewer than the responses. A fit estimates their mean `criteria_centre` and
      the positive `criteria_gaps`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> brt.SDT().probabilities(strength=1, criteria=[0, 1]).round(3)
    array([0.159, 0.341, 0.5  ])
    """

    symmetric: bool = False
    reference: Mapping[str, Any] | None = None

    parameters = _SDT_PARAMETERS
    is_rating = True
    citation = "Green & Swets, 1966"

    def compute_outcome_probabilities(self, values: Values) -> Array:
        """Return the normal probability between each pair of adjacent criteria, and then zero."""
        z = (values["criteria"] - values["strength"][..., None]) / values["strength_sd"][..., None]
        # Differences of the CDF lose precision in the upper tail, so the survival function is
        # used for each interval whose lower criterion exceeds the mean.
        cdf_differences = np.diff(ndtr(z), prepend=0, append=1)
        survival_differences = -np.diff(ndtr(-z), prepend=1, append=0)
        is_upper_tail = np.concatenate([z[..., :1] * 0, z], axis=-1) > 0
        return append_no_response(np.where(is_upper_tail, survival_differences, cdf_differences))

    def decide(self, values: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw the evidence, and return NaN times with the number of criteria that it exceeds."""
        evidence = rng.normal(values["strength"], values["strength_sd"])
        rating = (evidence[:, None] > values["criteria"]).sum(axis=1)
        return np.full(len(evidence), np.nan), rating

    def resolve_parameters(self, task: TaskContext) -> tuple[Parameter, ...]:
        """Fix the origin and the unit of the evidence axis."""
        parameters = {parameter.name: parameter for parameter in self.parameters}
        parameters |= ratings.resolve_rating_parameters(task, self.symmetric, self.reference)
        parameters["strength_sd"] = replace(parameters["strength_sd"], origin=self.reference or {})
        return tuple(parameters.values())

    def iterate_constraints(
        self, values: TensorValues, response_count: int
    ) -> Iterator[Constraint]:
        """Require ordered criteria and a positive SD."""
        yield ratings.build_criteria_constraint(values)
        yield Constraint(values["strength_sd"] > 0, "'strength_sd' must be above zero.")

    def validate_design(self, variables: Mapping[str, list[str]]) -> None:
        """Reject formulas that confound `criteria` with `strength`."""
        ratings.validate_rating_design(variables, self.reference)


@dataclass(frozen=True)
class DualProcess(SDT):
    """The dual-process signal detection model of recognition ratings (Yonelinas, 1994).

    A recollected item gets the highest rating. Any other is rated by familiarity, as in `SDT`.

    Parameters
    ----------
    symmetric : bool, default False
        As for `SDT`.
    reference : mapping of str to label, optional
        As for `SDT`.
    lures : mapping of str to label, optional
        The condition, such as `{"item": "new"}`, whose items are never recollected. A fit
        requires it, unless `reference` names a single column, which then defines the lures.

    Notes
    -----
    The model's parameters are those of `SDT`, and `recollection`, the probability that an item is
    recollected.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> family = brt.DualProcess(lures={"item": "new"})
    >>> family.probabilities(strength=0, criteria=[0], recollection=0.4)
    array([0.3, 0.7])
    """

    lures: Mapping[str, Any] | None = None

    parameters = (*_SDT_PARAMETERS, _RECOLLECTION)
    citation = "Yonelinas, 1994"

    @property
    def zero_conditions(self) -> Mapping[str, Mapping[str, Any]]:
        """The lures, in which `recollection` is zero. Empty if they are unknown."""
        lures = self.lures or self.reference or {}
        if not isinstance(lures, Mapping):
            raise InputError(
                f"`lures` and `reference` must map a column to a level, as in {{'item': 'new'}}, "
                f"not {lures!r}."
            )
        # A reference of several columns is one cell, which need not hold all the lures.
        if not self.lures and len(lures) > 1:
            return {"recollection": {}}
        return {"recollection": lures}

    def compute_outcome_probabilities(self, values: Values) -> Array:
        """Return the mixture of the highest rating and the probabilities under familiarity."""
        familiarity = super().compute_outcome_probabilities(values)
        outcome_count = familiarity.shape[-1]
        is_highest_rating = np.arange(outcome_count) == outcome_count - 2  # The last is no rating.
        return familiarity + values["recollection"][..., None] * (is_highest_rating - familiarity)

    def decide(self, values: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rate by familiarity, and give the highest rating to the recollected items."""
        decision_time, rating = super().decide(values, rng)
        is_recollected = rng.random(len(rating)) < values["recollection"]
        highest_rating = values["criteria"].shape[1]
        return decision_time, np.where(is_recollected, highest_rating, rating)

    def resolve_parameters(self, task: TaskContext) -> tuple[Parameter, ...]:
        """Require the lures, and resolve the parameters as `SDT` does."""
        if not self.zero_conditions["recollection"]:
            raise InputError(
                "DualProcess needs `lures`, the items that cannot be recollected, as in "
                "DualProcess(lures={'item': 'new'})."
            )
        return super().resolve_parameters(task)
