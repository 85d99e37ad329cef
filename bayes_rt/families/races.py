"""The five decision rules of Ratcliff and Starns (2013). `race_base.Race` implements them."""

from dataclasses import dataclass
from typing import ClassVar

from bayes_rt.families.coupling import Coupling, build_coupling_matrix
from bayes_rt.families.parameter import Parameter
from bayes_rt.families.race_base import Race
from bayes_rt.families.race_parameters import INHIBITION, LEAD_THRESHOLD, LEAK, THRESHOLD
from bayes_rt.utils.typing import Array


@dataclass(frozen=True)
class RTCON2(Race):
    """The race with constant summed evidence of Ratcliff and Starns (2013).

    Every millisecond one accumulator, drawn at random, takes the step
    `drift_scale` * drift + `noise` * Normal(0, 1), and the others together take its negative.
    The first to reach its threshold gives the response. There is no analytic density.

    Parameters
    ----------
    front_end : {"confidence", "drift"}, default "confidence"
        With "confidence", the responses are ratings, and the drifts are the areas between the
        criteria under a unit normal around the trial's strength. With "drift", the drifts are
        parameters.
    synchronous : bool, default False
        Whether all accumulators step every millisecond.
    symmetric : bool, default False
        Whether criteria and thresholds mirror each other around the middle of the scale.
    reference : mapping of str to label, optional
        The condition, such as `{"item": "new"}`, in which `strength` is zero. By default its mean
        over the conditions is zero.
    coupling : {"all", "opposite", "friends"} or array_like, default "all"
        Which accumulators offset a step: all others, those on the opposite side of the scale, or
        those while the same side also gains half of the step. A matrix gives the fraction of a
        step that each accumulator receives, as [stepping, receiving].

    Notes
    -----
    The model's parameters, in the paper's units, are:

    - `strength`, `strength_sd`: the mean and SD of the strength over trials ("confidence").
    - `criteria`, one fewer than the responses ("confidence"). A fit estimates their mean
      `criteria_centre` and the positive `criteria_gaps`.
    - `drift`, per response: the drifts, which sum to 1 ("drift").
    - `drift_sd`: the SD of the largest drift over trials ("drift").
    - `threshold`, per response: the evidence that ends the race.
    - `threshold_range`: the uniform range of each threshold over trials.
    - `drift_scale`: the factor on the drifts.
    - `noise`: the SD of a step. Fixed at 0.1 by default, which sets the unit of evidence.
    - `t0`, `t0_range` and `lapse`: see `Family`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.RTCON2().simulate(
    ...     100, seed=1, strength=0.5, criteria=[-1, 0, 1], threshold=2, drift_scale=0.04, t0=0.3
    ... )
    """

    coupling: Coupling = "all"

    def build_coupling(self, response_count: int) -> Array:
        """Return the matrix [stepping, receiving] that the option `coupling` specifies."""
        return build_coupling_matrix(self.coupling, response_count)


class IndependentRace(Race):
    """A race of independent accumulators, without leak or a lower bound. See `RTCON2`.

    Parameters
    ----------
    front_end, synchronous, symmetric, reference
        As for `RTCON2`.

    Notes
    -----
    The model's parameters are those of `RTCON2`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.IndependentRace("drift").simulate(
    ...     100, seed=1, drift=[0.7, 0.3], threshold=2, drift_scale=0.04, t0=0.3
    ... )
    """


class RTCON(Race):
    """A race of independent accumulators with leak, bounded below by zero. See `RTCON2`.

    Parameters
    ----------
    front_end, synchronous, symmetric, reference
        As for `RTCON2`.

    Notes
    -----
    The model's parameters are those of `RTCON2`, and `leak`. An accumulator's drift is reduced by
    `leak` times its evidence.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.RTCON("drift").simulate(
    ...     100, seed=1, drift=[0.7, 0.3], threshold=2, drift_scale=0.06, leak=0.2, t0=0.3
    ... )
    """

    rule_parameters: ClassVar[tuple[Parameter, ...]] = (THRESHOLD, LEAK)
    has_floor = True


class LCA(RTCON):
    """Leaky competing accumulators (Usher & McClelland, 2001): `RTCON` with mutual inhibition.

    Parameters
    ----------
    front_end, synchronous, symmetric, reference
        As for `RTCON2`.

    Notes
    -----
    The model's parameters are those of `RTCON2`, and `leak` and `inhibition`. An accumulator's
    drift is reduced by `leak` times its evidence, and by `inhibition` times the others' sum.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.LCA("drift").simulate(
    ...     100, seed=1, drift=[0.7, 0.3], threshold=2, drift_scale=0.06, leak=0.2, inhibition=0.05
    ... )
    """

    rule_parameters = (THRESHOLD, LEAK, INHIBITION)


class MaxVsNext(RTCON):
    """`RTCON` with a relative stopping rule, on the difference between the two largest evidences.

    Parameters
    ----------
    front_end, synchronous, symmetric, reference
        As for `RTCON2`.

    Notes
    -----
    The model's parameters are those of `RTCON2`, and `leak`. `threshold` is a single value: the
    lead over the second accumulator that ends the race.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.MaxVsNext("drift").simulate(
    ...     100, seed=1, drift=[0.7, 0.3], threshold=1.2, drift_scale=0.06, leak=0.2, t0=0.3
    ... )
    """

    rule_parameters = (LEAD_THRESHOLD, LEAK)
