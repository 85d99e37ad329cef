"""The interface between a model's likelihood and the samplers."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.inference.targets.hyperparameters import Hyperparameters
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.unit_likelihood import evaluate_units
from bayes_rt.utils.typing import Array

WARMUP_TOLERANCE_FACTOR = 1.0
"""The `tolerance_factor` of `Target.refine` during warm-up, when refining discards nothing."""
DISCARD_TOLERANCE_FACTOR = 4.0
"""The `tolerance_factor` of the final check. It is lenient because refining discards the draws."""


def validate_coefficients(pooling: Pooling, coefficients: Array) -> Array:
    """Return `coefficients` as the array type of kernels, which do not check its shape."""
    shape = (pooling.subject_count, len(pooling.coefficients))
    if np.shape(coefficients) != shape:
        raise ValueError(f"`coefficients` has the shape {np.shape(coefficients)}, not {shape}.")
    return np.require(coefficients, float, ["C_CONTIGUOUS", "WRITEABLE"])


class Target(ABC):
    """Each subject's log likelihood as a function of coefficients [subject, coefficient].

    The priors are not included: samplers take them from `pooling` and `hyperparameters`.
    Compiled code calls `closure`, and Python calls `value_and_gradient` or `log_likelihood`.
    """

    def __init__(self, pooling: Pooling) -> None:
        self.pooling = pooling
        self.hyperparameters = Hyperparameters(pooling)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the closure, which a copy or another process binds again."""
        return {name: value for name, value in vars(self).items() if name != "closure"}

    @abstractmethod
    def bind_closure(self) -> Closure:
        """Bind the log likelihood to `kernels.interfaces.UNIT_LIKELIHOOD`."""

    @cached_property
    def closure(self) -> Closure:
        """The result of `bind_closure`. Hold a reference to it while its handle is in use."""
        return self.bind_closure()

    @property
    def crossed_coefficients(self) -> Array:
        """The closure's argument `crossed`: [unit of the other factor, coefficient], or (0, 0)."""
        return np.zeros((0, 0))

    def value_and_gradient(
        self, coefficients: Array, active: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the log likelihood [subject] and its gradient [subject, coefficient].

        They are -inf and 0 where either is not finite. `active` is a mask [subject], and the
        results are undefined where it is false.
        """
        return self._evaluate_units(coefficients, active, with_gradient=True)

    def log_likelihood(self, coefficients: Array, active: Array | None = None) -> Array:
        """Return the log likelihood [subject], as `value_and_gradient` does."""
        return self._evaluate_units(coefficients, active, with_gradient=False)[0]

    def _evaluate_units(
        self, coefficients: Array, active: Array | None, with_gradient: bool
    ) -> tuple[Array, Array]:
        coefficients = validate_coefficients(self.pooling, coefficients)
        is_active = np.ones(len(coefficients), bool)
        if active is not None:
            is_active &= active
        log_likelihood = np.zeros(len(coefficients))
        gradient = np.zeros(coefficients.shape)
        closure = self.closure
        evaluate_units(
            closure.handle,
            coefficients,
            self.crossed_coefficients,
            is_active,
            log_likelihood,
            gradient,
            with_gradient,
        )
        return log_likelihood, gradient

    @abstractmethod
    def fisher_information(self, coefficients: Array) -> Array:
        """Return the approximate Fisher information [subject, coefficient, coefficient]."""

    def refine(self, draws: Draws, tolerance_factor: float = WARMUP_TOLERANCE_FACTOR) -> Self:
        """Check the target's numerical approximations at `draws`.

        Parameters
        ----------
        draws : Draws
            The draws at which the error is measured.
        tolerance_factor : float
            `WARMUP_TOLERANCE_FACTOR` for warm-up draws, or `DISCARD_TOLERANCE_FACTOR` for the
            draws that a sampler is about to return.

        Returns
        -------
        Target
            This same object if it is accurate enough, and otherwise a more accurate copy.
        """
        return self


class CrossedTarget(Target):
    """A target with item effects crossed with subject effects.

    Subjects are conditionally independent given the items, and the reverse. So the subjects'
    transitions also apply to items, on the target that `for_items` returns.
    """

    @abstractmethod
    def condition_on_items(self, item_effects: Array | None) -> Self:
        """Return the subjects' target given effects [item, coefficient], or None without items."""

    @abstractmethod
    def for_items(self, coefficients: Array) -> CrossedTarget:
        """Return the items' target given `coefficients` [subject, coefficient]."""
