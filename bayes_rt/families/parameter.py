"""The records that describe a family's parameters and their default priors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bayes_rt.families.links import LOG, Link
from bayes_rt.utils.typing import Tensor

MATCH = "match"
"""The formula variable that tells whether an accumulator's response is the correct one."""

ACCUMULATOR = "accumulator"
"""The formula variable with one level per accumulator."""


@dataclass(frozen=True)
class TermPrior:
    """The prior of one formula term's coefficients.

    Parameters
    ----------
    mean, sd : float
        The normal prior of the group mean.
    subject_sd : float
        The scale of the half-normal prior of the SD over subjects.
    item_sd : float, optional
        The scale of the half-normal prior of the SD over items.
    """

    mean: float
    sd: float
    subject_sd: float
    item_sd: float | None = None


@dataclass(frozen=True)
class Prior:
    """A parameter's default prior, on its link scale.

    Parameters
    ----------
    mean, sd : float
        The normal prior of the intercept's group mean.
    subject_sd : float, default 0.5
        The scale of the half-normal prior of the intercept's SD over subjects.
    effect_sd : float, default 0.5
        The SD of the normal prior of every other term's group mean.
    effect_subject_sd : float, default 0.3
        The scale of the half-normal prior of every other term's SD over subjects.
    match_mean : float, default 0.0
        The prior mean of the main effect of `match`. All other effects have a prior mean of zero.

    Examples
    --------
    With a log link, this centres the typical subject on exp(-1.2) = 0.3:

    >>> import bayes_rt as brt
    >>> delay = brt.Parameter("delay", brt.LOG, brt.Prior(mean=-1.2, sd=0.5, subject_sd=0.3))
    """

    mean: float
    sd: float
    subject_sd: float = 0.5
    effect_sd: float = 0.5
    effect_subject_sd: float = 0.3
    match_mean: float = 0.0

    def get_term_prior(self, variables: frozenset[str]) -> TermPrior:
        """Return the prior of one term of the parameter's formula.

        Parameters
        ----------
        variables : frozenset of str
            The term's variables. The intercept has none.

        Returns
        -------
        TermPrior
            The prior of the term's group mean and of its SD over subjects.
        """
        if not variables:
            return TermPrior(self.mean, self.sd, self.subject_sd)
        mean = self.match_mean if variables == {MATCH} else 0.0
        return TermPrior(mean, self.effect_sd, self.effect_subject_sd)


@dataclass(frozen=True)
class Derived:
    """A parameter that is a function of other parameters and of data columns.

    Pass it to `Model` in place of a formula.

    Parameters
    ----------
    function : callable
        Called as `function(xp, **parts, **columns)`, where `xp` is NumPy or PyTensor. Each
        argument, and the result, has the shape [..., cell, accumulator], or [..., cell, 1] if it
        is the same for all accumulators.
    parts : tuple of Parameter
        The parameters that are estimated instead. Each takes its own formula and prior.
    columns : mapping of str to str, optional
        From an argument of `function` to a numeric column of the data.
    recipe : mapping, optional
        The entry in a model file. Only the package's own functions, such as `tva`, have one.

    Examples
    --------
    A drift rate that is proportional to the column `coherence`:

    >>> import bayes_rt as brt
    >>> drift = brt.Derived(
    ...     lambda xp, sensitivity, coherence: sensitivity * coherence,
    ...     parts=(brt.Parameter("sensitivity", brt.LOG, brt.Prior(2.0, 1.0)),),
    ...     columns={"coherence": "coherence"},
    ... )
    """

    function: Callable[..., Tensor]
    parts: tuple[Parameter, ...]
    columns: Mapping[str, str] = field(default_factory=dict)
    recipe: Mapping[str, Any] | None = None


type Entry = str | float | Sequence[float] | Derived | None
"""A formula, a fixed value in natural units, a function of other parameters, or None for off."""


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family, or one part of a `Derived` parameter.

    Parameters
    ----------
    name : str
        The name in `Model`'s `parameters`, in `simulate` and in result tables.
    link : {LOG, IDENTITY, LOGIT}, default LOG
        The link function, which also sets the range of valid values.
    prior : Prior, default Prior(0, 1)
        The default prior, on the link scale.
    per_response : bool, default False
        Whether the parameter has one value per response.
    default : str, float, sequence of float, Derived or None, default "1"
        The entry that applies if the user gives none: a formula, a fixed value in natural units,
        a function of other parameters, or None for off.
    off : float, optional
        The natural value that switches the parameter off. Without one, it cannot be switched off.
    allows_match : bool, default True
        Whether the formula may contain `match`.
    width_reduction : int, default 0
        How many fewer values than responses a per-response parameter has: 1 for criteria, and 2
        for the gaps between them.
    origin : mapping of str to str, optional
        Removes the intercept, and fixes the linear predictor at zero in the condition given by
        column and level. An empty mapping fixes its mean over the conditions.
    mirrored : bool, default False
        Whether the first and last accumulators share a value, and so on inward.
    favours_correct : bool, default False
        Whether the value is negated on trials whose correct response is the first, so that a
        positive value favours the correct response. Applies if the model names a `stimulus`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> speed = brt.Parameter(
    ...     "speed", brt.IDENTITY, brt.Prior(1, 0.5), per_response=True, default="match"
    ... )
    >>> speed.get_width(3)
    3
    """

    name: str
    link: Link = LOG
    prior: Prior = Prior(0.0, 1.0)
    per_response: bool = False
    default: Entry = "1"
    off: float | None = None
    allows_match: bool = True
    width_reduction: int = 0
    origin: Mapping[str, str] | None = None
    mirrored: bool = False
    favours_correct: bool = False

    @property
    def implicit_value(self) -> float | None:
        """The value that `pdf` and `simulate` use if given none, or None if one is required."""
        return self.default if isinstance(self.default, float) else self.off

    def get_width(self, response_count: int) -> int:
        """Return the number of columns that the parameter occupies in a packed row of values.

        Parameters
        ----------
        response_count : int
            The number of responses in the task.

        Returns
        -------
        int
            `response_count - width_reduction` for a per-response parameter, and otherwise 1.
        """
        return response_count - self.width_reduction if self.per_response else 1
