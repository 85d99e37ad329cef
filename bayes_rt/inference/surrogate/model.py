"""The surrogate likelihood: one network, for all cells, from parameter values to a distribution.

It is a mixture density network (Bishop, 1994). For each response it gives a mixture of lognormal
times, measured from the onset (the shortest non-decision time). The weights of all responses sum
to 1. The shift by the onset and the mixture with lapses are applied exactly, outside the network.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_rt.inference.surrogate.features import Features
from bayes_rt.inference.surrogate.network import Network
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.observation import LAPSE, T0
from bayes_rt.kernels.surrogate.dense import pack_network
from bayes_rt.kernels.surrogate.mixture import MIXTURE_WIDTH, transform_outputs
from bayes_rt.kernels.surrogate.trials import (
    MixtureTrials,
    compute_mixture_survival,
    evaluate_mixture_trials,
)
from bayes_rt.kernels.surrogate.units import (
    NETWORK_LIKELIHOOD,
    TIMING_COLUMN_COUNT,
    NetworkData,
    evaluate_network_unit,
    evaluate_single_cells,
)
from bayes_rt.kernels.tails import INTEGRAL
from bayes_rt.kernels.trial_likelihood import TRIAL_LIKELIHOOD
from bayes_rt.likelihood.base import LikelihoodFactory, Observations
from bayes_rt.likelihood.compiled import (
    ClosureOwner,
    MappedLikelihood,
    TrialLikelihood,
    require_values,
)
from bayes_rt.likelihood.lapses import compute_log_lapse_density
from bayes_rt.likelihood.tails import get_onset
from bayes_rt.likelihood.units import UnitTrials
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

# The names of the arrays in a saved fit. They are part of the file format.
_FEATURE_MEAN_KEY = "centre"
_FEATURE_SCALE_KEY = "spread"
_WEIGHTS_KEY = "weights"


def compute_mixtures(outputs: Array, response_count: int) -> Array:
    """Transform the network's outputs [cell, output] to [cell, response, MIXTURE_WIDTH]."""
    by_response = outputs.astype(float).reshape(len(outputs), response_count, -1)
    return transform_outputs(by_response)


@dataclass(frozen=True)
class Surrogate:
    """A network, with the features and the standardisation that give its inputs."""

    features: Features
    response_count: int
    feature_mean: Array
    feature_scale: Array
    network: Network

    @classmethod
    def from_arrays(cls, problem: Problem, arrays: dict[str, Array]) -> Surrogate:
        """Invert `to_arrays`."""
        response_count = problem.observed.response_count
        feature_mean = arrays[_FEATURE_MEAN_KEY]
        return cls(
            features=Features(problem),
            response_count=response_count,
            feature_mean=feature_mean,
            feature_scale=arrays[_FEATURE_SCALE_KEY],
            network=Network(
                len(feature_mean), MIXTURE_WIDTH * response_count, arrays[_WEIGHTS_KEY]
            ),
        )

    def to_arrays(self) -> dict[str, Array]:
        """Return the trained state, as saved fits and checkpoints store it."""
        return {
            _FEATURE_MEAN_KEY: self.feature_mean,
            _FEATURE_SCALE_KEY: self.feature_scale,
            _WEIGHTS_KEY: self.network.weights,
        }

    def standardise_features(self, features: Array) -> Array:
        """Return the network's inputs for `features` [cell, feature]."""
        return (features - self.feature_mean) / self.feature_scale

    def predict_mixtures(self, values: Array) -> Array:
        """Return the mixtures [cell, response, MIXTURE_WIDTH] at `values` [cell, value]."""
        outputs, _ = self.network.forward(self.standardise_features(self.features(values)))
        return compute_mixtures(outputs, self.response_count)

    def build_likelihood(self, observed: Observations) -> SurrogateLikelihood:
        """Return the likelihood of `observed`. This method is a `LikelihoodFactory`."""
        return SurrogateLikelihood(self, observed)


class MixtureLikelihood(TrialLikelihood):
    """The `Likelihood` of given mixtures, with the columns of `kernels.surrogate.trials`."""

    def bind_trials(self, trials: UnitTrials) -> Closure:
        """Return the closure of `TRIAL_LIKELIHOOD` for `trials`, a split of `observed`."""
        rt = trials.gather_and_pad(self.observed.rt)
        log_lapse_density = compute_log_lapse_density(rt, self.observed.response_count)
        data = MixtureTrials(
            trials.groups, trials.group_offsets, trials.trial_offsets, rt, log_lapse_density
        )
        return TRIAL_LIKELIHOOD.bind(evaluate_mixture_trials, data)

    def bind_survival(self) -> Closure:
        """Return the lognormal survival function, as a closure of `INTEGRAL`."""
        return INTEGRAL.bind(compute_mixture_survival, (0,))


class SurrogateLikelihood(MappedLikelihood, ClosureOwner):
    """The `Likelihood` of a surrogate, whose network maps values to a `MixtureLikelihood`'s.

    Single precision suffices for the network while sampling. `evaluate_trials` uses double
    precision, because score vectors are finite differences of it.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        observed: Observations,
        inner_factory: LikelihoodFactory = MixtureLikelihood,
    ) -> None:
        self.surrogate = surrogate
        self.inner_factory = inner_factory
        self._observed = observed
        self._inner = inner_factory(observed)

    def with_inner(
        self, inner_factory: LikelihoodFactory, observed: Observations
    ) -> SurrogateLikelihood:
        """Return this network's likelihood of `observed`, with another inner likelihood."""
        return SurrogateLikelihood(self.surrogate, observed, inner_factory)

    def map_values(self, values: Array) -> Array:
        """Return the mixtures, the onset and the lapse probability, as [cell, inner column]."""
        mixtures = self.surrogate.predict_mixtures(values).reshape(len(values), -1)
        rows = np.hstack([mixtures, np.zeros((len(values), TIMING_COLUMN_COUNT))])
        rows[:, T0] = get_onset(values)
        rows[:, LAPSE] = values[:, LAPSE]
        return rows

    def bind_units(self, unit_cells: Sequence[Array]) -> Closure:
        """Return the closure of `CELL_LIKELIHOOD`. See `Likelihood`."""
        surrogate = self.surrogate
        data = NetworkData(
            network=pack_network(surrogate.network.layers),
            feature_mean=require_values(surrogate.feature_mean),
            feature_scale=require_values(surrogate.feature_scale),
            response_count=surrogate.response_count,
            mixture_likelihood=self._inner.bind_units(unit_cells),
        )
        return surrogate.features.bind(NETWORK_LIKELIHOOD.bind(evaluate_network_unit, data))

    @cached_property
    def _single_cells(self) -> Closure:
        """The closure of `CELL_LIKELIHOOD` in which each cell is a unit."""
        return self.bind_units(list(np.arange(self._cell_count)[:, None]))

    @cached_property
    def _cell_count(self) -> int:
        return int(self._observed.cell.max(initial=0)) + 1

    def evaluate_cells(self, values: Array, with_gradient: bool = True) -> tuple[Array, Array]:
        """Return the log likelihood [cell] and its gradient [cell, column]. See `Likelihood`."""
        closure = self._single_cells
        cells = np.arange(self._cell_count)
        return evaluate_single_cells(closure.handle, require_values(values), cells, with_gradient)

    def evaluate_trials(self, values: Array) -> Array:
        """Return the unweighted log likelihood [trial], in the order of the observations."""
        return self._inner.evaluate_trials(self.map_values(values))

    def compute_gradient(self, values: Array, weights: Array) -> Array:
        """Return the gradient [cell, column] of `weights @ evaluate_trials(values)`."""
        weighted = self.with_inner(self.inner_factory, replace(self._observed, weight=weights))
        _, gradient = weighted.evaluate_cells(values)
        return gradient
