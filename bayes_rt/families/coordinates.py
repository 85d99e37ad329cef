"""Pooling coordinates: a family's reparameterisation of the coefficients that vary by subject.

By default, subjects are normally distributed on each parameter's link scale. Where the data
identify combinations of parameters much better than the parameters themselves, a family pools
subjects on those combinations. `prw_coordinates` and `ratings` implement the protocol.

`coefficients` always has the shape [..., coefficient], in NumPy or PyTensor.
"""

from typing import Protocol

from bayes_rt.families.parameter import TermPrior
from bayes_rt.utils.typing import Namespace, Tensor


class CoefficientColumns(Protocol):
    """Locates a parameter's coefficients on the last axis. The hierarchy implements it.

    A mask has the shape [coefficient], and an intercept or a baseline has the shape [..., 1].
    """

    def get_intercept_mask(self, parameter: str) -> Tensor:
        """Return one at the parameter's intercept, and zero elsewhere."""

    def get_term_mask(self, parameter: str) -> Tensor:
        """Return one at all of the parameter's coefficients, and zero elsewhere."""

    def get_accumulator_mask(self, parameter: str) -> Tensor:
        """Return one at the parameter's terms that differ between accumulators."""

    def get_unshifted_intercept(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return the subject's intercept minus the between-subject effects."""

    def get_mean_intercept(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return the population mean of the unshifted intercept. For `convert_link_means` only."""

    def get_baseline(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return the natural value at the unshifted intercept, or the fixed value."""

    def get_typical_baseline(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return the baseline at the population mean. For `convert_link_means` only."""

    def get_link_intercept_mask(self, parameter: str) -> Tensor:
        """Return one at the intercept if its population mean is on the link scale, else zero."""

    def get_link_effects(self, parameter: str, coefficients: Tensor) -> Tensor:
        """Return the link-scale part of each population mean, and zero at log-scale intercepts."""


class Coordinates(Protocol):
    """A change of variables, which applies only if all of its `parameters` are estimated.

    Attributes
    ----------
    parameters : tuple of str
        The parameters whose coefficients are transformed.
    reads : tuple of str
        The parameters whose intercepts, without between-subject effects, are inputs.
    """

    parameters: tuple[str, ...]
    input_parameters: tuple[str, ...]

    def get_prior(self, parameter: str, variables: frozenset[str]) -> TermPrior | None:
        """Return the prior of the term with these `variables`, or None if it is not transformed."""

    def get_name(self, parameter: str, variables: frozenset[str]) -> str:
        """Return the name that replaces `parameter` in the labels of a transformed term."""

    def get_link_prior(self, parameter: str) -> TermPrior | None:
        """Return the default prior of a link-scale mean, or None to use the parameter's."""

    def convert_link_means(
        self, coefficients: Tensor, columns: CoefficientColumns, xp: Namespace
    ) -> Tensor:
        """Convert link-scale population means to these coordinates, keeping subjects' deviations.

        A user's prior puts a mean on the link scale. `to_links` inverts this at that mean.
        """

    def to_links(self, coefficients: Tensor, columns: CoefficientColumns, xp: Namespace) -> Tensor:
        """Convert coefficients from these coordinates to the link scales."""
