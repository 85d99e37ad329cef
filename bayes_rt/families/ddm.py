"""The diffusion decision model (Ratcliff & McKoon, 2008)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayes_rt.families.base import Family
from bayes_rt.families.interface import Constraint, TensorValues
from bayes_rt.families.links import IDENTITY, LOG, LOGIT
from bayes_rt.families.parameter import Parameter, Prior
from bayes_rt.kernels.ddm.density import MAX_START_RANGE_FRACTION, log_density
from bayes_rt.kernels.ddm.simulate import simulate_first_passage
from bayes_rt.likelihood.analytic import Density
from bayes_rt.utils.typing import Array, Values


@dataclass(frozen=True)
class DDM(Family):
    """The diffusion decision model: a Wiener process with unit noise between two boundaries.

    It has two responses, an analytic density and an exact simulator.

    Notes
    -----
    The model's parameters are:

    - `drift`: the mean drift rate. A positive value favours the second response, or the correct
      one if the model names a `stimulus`.
    - `threshold`: the boundary separation.
    - `start`: the starting point, as a fraction of `threshold`. 0.5 is unbiased.
    - `drift_sd`: the SD of the drift rate over trials. Off by default.
    - `start_range`: the uniform range of the starting point, in the units of `threshold`. Off by
      default.
    - `t0`, `t0_range` and `lapse`: see `Family`.

    Multiply drift rates, thresholds and ranges by 10 if their source uses a noise of 0.1.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.DDM().simulate(200, seed=1, drift=1.0, threshold=1.5, t0=0.3)
    >>> model = brt.Model(brt.DDM(), data, parameters={"drift_sd": "1"})
    """

    parameters = (
        Parameter(
            "drift",
            IDENTITY,
            Prior(0.0, 3.0, subject_sd=1.0, effect_sd=1.5, effect_subject_sd=0.5),
            favours_correct=True,
        ),
        Parameter(
            "drift_sd",
            LOG,
            Prior(-0.2, 0.7, subject_sd=0.4, effect_sd=0.3, effect_subject_sd=0.2),
            default=None,
            off=0.0,
        ),
        Parameter(
            "threshold", LOG, Prior(0.4, 0.5, subject_sd=0.3, effect_sd=0.3, effect_subject_sd=0.2)
        ),
        Parameter(
            "start",
            LOGIT,
            Prior(0.0, 0.5, subject_sd=0.3, effect_sd=0.3, effect_subject_sd=0.2),
            off=0.5,
        ),
        Parameter(
            "start_range",
            LOG,
            Prior(-1.2, 0.7, subject_sd=0.4, effect_sd=0.3, effect_subject_sd=0.2),
            default=None,
            off=0.0,
        ),
    )
    response_count = 2
    citation = "Ratcliff & McKoon, 2008"

    def decide(self, values: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw each trial's drift rate and starting point, and then its first passage."""
        threshold = np.array(values["threshold"])  # The kernel needs a contiguous array.
        mean_start = values["start"]
        trial_count = len(mean_start)
        # As in the density, the range is narrowed so that it does not reach a boundary.
        max_half_range = MAX_START_RANGE_FRACTION * np.minimum(mean_start, 1 - mean_start)
        half_range = np.minimum(values["start_range"] / (2 * threshold), max_half_range)
        drift = values["drift"] + values["drift_sd"] * rng.standard_normal(trial_count)
        start = mean_start + half_range * rng.uniform(-1, 1, trial_count)
        return simulate_first_passage(drift, threshold, start, rng)

    def density(self, response_count: int, active: set[str]) -> Density:
        """Return the first-passage density, averaged over the drift rate and starting point."""
        return Density(log_density)

    def iterate_constraints(
        self, values: TensorValues, response_count: int
    ) -> Iterator[Constraint]:
        """Require the process to start strictly between the boundaries."""
        yield Constraint(values["threshold"] > 0, "'threshold' must be above zero.")
        yield Constraint(
            (values["start"] > 0) & (values["start"] < 1),
            "'start' must be strictly between 0 and 1.",
        )

    def has_hard_t0(self, active: set[str]) -> bool:
        """Return True unless `t0_range` smooths the onset of the density."""
        return "t0_range" not in active
