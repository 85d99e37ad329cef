"""The attributes and hooks that a family's author implements. `base.Family` has the tutorial.

Parameter values, in natural units, are passed in two forms, with one row per trial or cell:

- `values` maps a name to an array [row], or to [row, response] for a per-response parameter.
- `packed` is one array [row, column], with the parameters side by side in the order of
  `all_parameters`. Kernels read this form.

`active` is the set of names of the parameters that are not switched off.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from bayes_rt.families.coordinates import Coordinates
from bayes_rt.families.links import LOG, LOGIT
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Entry, Parameter, Prior
from bayes_rt.likelihood.analytic import AnalyticLikelihood, Density
from bayes_rt.likelihood.base import LikelihoodFactory
from bayes_rt.likelihood.lapses import draw_lapses
from bayes_rt.likelihood.quadrature import Quadrature
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array, Tensor, Values

T0 = Parameter(
    "t0", LOG, Prior(-1.2, 0.5, subject_sd=0.3, effect_sd=0.2, effect_subject_sd=0.1), off=0.0
)
T0_RANGE = Parameter(
    "t0_range",
    LOG,
    Prior(-2.2, 0.7, subject_sd=0.4, effect_sd=0.3, effect_subject_sd=0.2),
    default=None,
    off=0.0,
)
LAPSE = Parameter("lapse", LOGIT, Prior(-4.5, 1.0, subject_sd=1.0), off=0.0)

UNFINISHED = -1
"""The response of a trial that never ended. Its RT is infinite."""

type TensorValues = Mapping[str, Tensor]
"""`Values` as NumPy arrays or as PyTensor variables."""

type Vjp = Callable[[Array], Array]
"""A vector-Jacobian product: from the gradient at a function's output to that at its input."""


@dataclass(frozen=True)
class TaskContext:
    """The properties of an experiment on which a family's defaults may depend.

    Parameters
    ----------
    response_count : int
        The number of responses.
    has_stimulus : bool
        Whether the correct response is known, so that formulas can use `match`.
    entries : mapping of str to Entry
        The formulas and fixed values that the user gave, by parameter name.
    has_missing_responses : bool
        Whether any trial has no response.
    """

    response_count: int
    has_stimulus: bool
    entries: Mapping[str, Entry]
    has_missing_responses: bool = False


class Constraint(NamedTuple):
    """A condition on parameter values: a boolean array [row], and the error message if false."""

    is_satisfied: Tensor
    message: str


class FamilyInterface:
    """The attributes and hooks of a family. Subclass `Family`, which adds the users' methods."""

    parameters: tuple[Parameter, ...] = ()
    """The parameters of the decision process."""
    timing: ClassVar[tuple[Parameter, ...]] = (T0, T0_RANGE, LAPSE)
    """The parameters of non-decision time and lapses. Empty for a family without RTs."""
    response_count: ClassVar[int | None] = None
    """The number of responses, for a family that supports only one number."""
    citation: ClassVar[str] = ""
    """The authors and year that the report cites."""
    is_rating = False
    """Whether the responses are ordered ratings, none of which is correct or incorrect."""
    keeps_unanswered = False
    """Whether a missing response is an outcome of the model, so that such trials are fitted."""

    coordinates: ClassVar[tuple[Coordinates, ...]] = ()
    """The reparameterisations in which subjects are pooled."""
    multimodal_profile: ClassVar[tuple[str, Array] | None] = None
    """A parameter with a mode near each integer, and bin edges that resolve the modes."""
    non_gaussian_profile: ClassVar[tuple[str, Array] | None] = None
    """A parameter with a unimodal but strongly non-Gaussian likelihood, and bin edges for it."""
    has_exchangeable_responses: ClassVar[bool] = False
    """Whether the density is invariant to permuting the responses together with their values."""

    evidence_parameter: ClassVar[str | None] = None
    """The parameter that must differ between responses for accuracy to exceed guessing."""
    silent_parameter: ClassVar[str | None] = None
    """The parameter that `Model`'s `silent` fixes at zero, if the family allows that."""
    threshold_parameter: ClassVar[str] = "threshold"
    """The parameter that `plot_thresholds` shows."""
    stimulus_parameter: ClassVar[str] = "strength"
    """In a rating family, the parameter through which the stimulus acts."""
    summary_coefficients: ClassVar[tuple[str, ...]] = ()
    """The labels of group coefficients that `Fit.summary` shows beside the parameters."""

    # Hooks that define the distribution.

    def decide(self, values: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """Simulate one decision per row of `values`. Every family implements this.

        Parameters
        ----------
        values : mapping of str to ndarray
            Natural values: [trial, response] for a per-response parameter, and otherwise [trial].
        rng : numpy.random.Generator
            The only source of randomness that the simulator may use.

        Returns
        -------
        decision_time : ndarray [trial]
            In seconds, without non-decision time. Infinite for a trial that never ends.
        response : ndarray of int [trial]
            The index of the response, from 0.
        """
        raise NotImplementedError(f"{self.name} must define decide(values, rng).")

    def density(self, response_count: int, active: set[str]) -> Density | None:
        """Return the analytic density of decision times and responses, if there is one.

        Parameters
        ----------
        response_count : int
            The number of responses in the task.
        active : set of str
            The names of the parameters that are not switched off.

        Returns
        -------
        Density or None
            None, the default, if the family has only a simulator.
        """
        return None

    def build_finer_densities(self, response_count: int, active: set[str]) -> tuple[Density, ...]:
        """Return successively more accurate versions of `density`, if that is approximate.

        A fit is checked against the last at its posterior. Uses without that check, such as
        `model.pymc`, take the one before the last.
        """
        return ()

    def get_accurate_density(
        self, packed_row: Array, response_count: int, active: set[str]
    ) -> Density | None:
        """Return the density for `pdf` and `cdf` at `packed_row` [1, column].

        It may use a finer quadrature than a fit can afford.
        """
        return self.density(response_count, active)

    def canonical(self, packed: Array, response_count: int) -> tuple[Array, Vjp]:
        """Map values to the canonical form that the surrogate likelihood takes as its input.

        Mapping all values with one distribution to one row spares the network from learning that
        invariance. The default is the identity. The sampler traces this method, and differentiates
        the trace. If that fails, as for a Python condition on a value, it calls the method in
        every evaluation, which is much slower.

        Parameters
        ----------
        packed : ndarray [row, column]
            Natural values, with the columns of `get_slices`.
        response_count : int
            The number of responses.

        Returns
        -------
        canonical_rows : ndarray [row, column]
            The transformed values.
        vjp : callable
            Maps a gradient with respect to `canonical_rows` to one with respect to `packed`.
        """
        return packed, lambda gradient: gradient

    def normalise_values(self, packed: Array, response_count: int) -> Array:
        """Return the cells `packed` [cell, column] on the origin and scale that a default fit has.

        The distribution of every cell is unchanged. The default is the identity.
        """
        return packed

    def has_hard_t0(self, active: set[str]) -> bool:
        """Return whether the density's onset is so steep that each fast RT adds a mode in `t0`."""
        return False

    # Hooks that adapt the parameters to a task, and validate a model.

    def resolve_parameters(self, task: TaskContext) -> tuple[Parameter, ...]:
        """Return `all_parameters` with the defaults for `task`, or raise an InputError.

        By default, a formula of "match" becomes "accumulator" if the task has no stimulus.
        """
        if task.has_stimulus:
            return self.all_parameters
        return tuple(
            replace(parameter, default=ACCUMULATOR) if parameter.default == MATCH else parameter
            for parameter in self.all_parameters
        )

    def build_exposure_entries(
        self, column: str | None, durations: pd.Series | None
    ) -> dict[str, Entry]:
        """Return the entries that `Model`'s `exposure` column implies.

        `durations` holds that column's values, and is None before the data are read.
        """
        if column is not None:
            raise InputError(
                f"{self.name} takes no `exposure`. Use the column {column!r} in a formula instead."
            )
        return {}

    @property
    def zero_conditions(self) -> Mapping[str, Mapping[str, Any]]:
        """By parameter name, the condition {column: level} in which it is fixed at zero."""
        return {}

    def iterate_constraints(
        self, values: TensorValues, response_count: int
    ) -> Iterator[Constraint]:
        """Yield the conditions that valid values satisfy, beyond the bounds of their links.

        Where one is false, `pdf`, `simulate` and `Model` raise an InputError with its message,
        and the log density of `distribution` is -inf.

        Parameters
        ----------
        values : mapping of str to ndarray or TensorVariable
            As for `decide`, but possibly symbolic. Use only operators and methods such as
            `.all(axis=-1)`, which NumPy and PyTensor share, and do not branch on a value.
        response_count : int
            The number of responses.

        Yields
        ------
        is_satisfied : ndarray or TensorVariable of bool [row]
            Whether each row satisfies the condition.
        message : str
            The error message.
        """
        yield from ()

    def validate_values(self, values: Values, response_count: int) -> None:
        """Raise an InputError if any row of `values` violates `iterate_constraints`.

        Override this only for a condition that PyTensor cannot express: `distribution` then calls
        it in Python for each row, which is slow.
        """
        for is_satisfied, message in self.iterate_constraints(values, response_count):
            if not np.all(is_satisfied):
                raise InputError(message)

    def validate_design(self, variables: Mapping[str, list[str]]) -> None:
        """Raise an InputError if the formulas are not identified.

        `variables` maps each active parameter to the variables on which it depends.
        """

    # Derived from the above. A family rarely overrides these.

    @property
    def name(self) -> str:
        """The name of the class, for messages and saved fits."""
        return type(self).__name__

    @property
    def has_rt(self) -> bool:
        """Whether the family predicts RTs as well as responses."""
        return bool(self.timing)

    @property
    def all_parameters(self) -> tuple[Parameter, ...]:
        """`parameters` and then `timing`, which is the order of a packed row."""
        return (*self.parameters, *self.timing)

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments, if the family is a dataclass."""
        return asdict(self) if is_dataclass(self) else {}

    def get_slices(self, response_count: int) -> dict[str, slice]:
        """Return each parameter's columns in a packed row, by name."""
        slices = {}
        start = 0
        for parameter in self.all_parameters:
            stop = start + parameter.get_width(response_count)
            slices[parameter.name] = slice(start, stop)
            start = stop
        return slices

    def unpack(self, packed: Array, response_count: int) -> dict[str, Array]:
        """Return views of `packed` [..., column] by name, in the form that `decide` takes."""
        slices = self.get_slices(response_count)
        values = {}
        for parameter in self.all_parameters:
            columns = slices[parameter.name]
            index = columns if parameter.per_response else columns.start
            values[parameter.name] = packed[..., index]
        return values

    def get_likelihood_factory(
        self, response_count: int, active: set[str]
    ) -> LikelihoodFactory | None:
        """Return the function from observed trials to their likelihood, if there is a density."""
        density = self.density(response_count, active)
        if density is None:
            return None
        finer_densities = self.build_finer_densities(response_count, active)
        levels = tuple(
            partial(AnalyticLikelihood, level, allows_t0_range="t0_range" in active)
            for level in (density, *finer_densities)
        )
        return Quadrature(levels, density_level=max(len(finer_densities) - 1, 0))

    def simulate_rows(
        self, packed: Array, response_count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Simulate an RT and a response per row of `packed`, with non-decision time and lapses."""
        values = self.unpack(packed, response_count)
        decision_time, response = self.decide(values, rng)
        if not self.has_rt:
            return decision_time, response
        trial_count = len(decision_time)
        t0_deviation = values["t0_range"] * (rng.random(trial_count) - 0.5)
        rt = decision_time + values["t0"] + t0_deviation
        response = np.where(np.isfinite(rt), response, UNFINISHED)
        lapse_indices = np.flatnonzero(rng.random(trial_count) < values["lapse"])
        rt[lapse_indices] = draw_lapses(len(lapse_indices), rng)
        response[lapse_indices] = rng.integers(response_count, size=len(lapse_indices))
        return rt, response
