"""The survival function of the RT, by quadrature over the density of any likelihood of RTs."""

from functools import cache, cached_property
from typing import cast

import numpy as np
from scipy.special import eval_legendre

from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.observation import T0, T0_RANGE
from bayes_rt.kernels.tails import INTEGRAL, ErrorCheck, NodeRule, integrate_cells, integrate_nodes
from bayes_rt.likelihood.analytic import get_unit_gauss_legendre_rule
from bayes_rt.likelihood.base import Likelihood, LikelihoodFactory, build_observation_grid
from bayes_rt.likelihood.compiled import (
    ClosureOwner,
    MappedLikelihood,
    TrialLikelihood,
    require_values,
)
from bayes_rt.likelihood.quadrature import Quadrature, as_quadrature
from bayes_rt.likelihood.units import split_trials
from bayes_rt.utils.typing import Array

_BASE_STEP = 0.05  # In x, at level 0. The cost is inversely proportional to it.
_CENTRAL_DELAY = 0.35  # Seconds. A typical decision time, where the nodes are densest in log time.
_LOG_DELAY_SCALE = 2.5  # A larger scale covers the range with fewer nodes, and resolves less.
_MIN_X = -2.35  # A delay of about 1e-6 s.
_MAX_X = 1.9  # A delay of about 1,000 s.

# The short rules at level 0. Each level adds as many nodes, and divides the tolerance by 10.
_UPPER_NODE_COUNT = 16  # Resolves nearly every tail beyond the 60% quantile, to 1e-5 or better.
_LOWER_NODE_COUNT = 24  # The onset of the density lies between two of these nodes.
_SHORT_TOLERANCE = 1e-3  # The estimate is about the square root of the error.
_LOWER_DEGREE_WEIGHT = 0.05  # Small, so that this coefficient matters only if unresolved.

_NO_CHECK = ErrorCheck(np.empty((0, 0)), 0.0, 0, 0.0)


@cache
def _build_rule(level: int) -> tuple[Array, Array]:
    """Return the delays and weights of a double exponential rule (Takahasi & Mori, 1974).

    It is the trapezoid rule in x, where delay = _CENTRAL_DELAY * exp(_LOG_DELAY_SCALE * sinh(x)).
    """
    step = _BASE_STEP / 2**level
    x = np.arange(_MIN_X, _MAX_X, step)
    delays = _CENTRAL_DELAY * np.exp(_LOG_DELAY_SCALE * np.sinh(x))
    return delays, delays * _LOG_DELAY_SCALE * np.cosh(x) * step


def get_onset(values: Array) -> Array:
    """Return each cell's minimum non-decision time, given `values` [cell, column]."""
    return values[:, T0] - values[:, T0_RANGE] / 2


def bind_rule(
    likelihood_factory: LikelihoodFactory,
    response_count: int,
    nodes: Array,
    weights: Array,
    is_tail: bool = False,
    check: ErrorCheck = _NO_CHECK,
) -> Closure:
    """Return the closure of `INTEGRAL` for a rule, whose `nodes` are delays if `is_tail`."""
    cells = np.zeros(1, int)
    grid = build_observation_grid(cells, response_count, nodes)
    trials = split_trials(grid, [cells])
    likelihood = cast(TrialLikelihood, likelihood_factory(grid)).bind_trials(trials)
    padded_weights = trials.gather_and_pad(np.tile(weights, response_count))
    return INTEGRAL.bind(integrate_nodes, NodeRule(likelihood, padded_weights, is_tail, check))


def _build_empty(likelihood_factory: LikelihoodFactory, response_count: int) -> Likelihood:
    """Return the likelihood of no trials, to find out what the factory builds."""
    return likelihood_factory(build_observation_grid(np.zeros(0, int), response_count, np.zeros(0)))


def bind_closed_form(quadrature: Quadrature, response_count: int) -> Closure | None:
    """Return the survival function as a closure of `INTEGRAL`, if the likelihood has its own."""
    return cast(TrialLikelihood, _build_empty(quadrature, response_count)).bind_survival()


def bind_tail(quadrature: Quadrature, response_count: int) -> Closure:
    """Return the closure of `INTEGRAL` for the survival function, at the quadrature's level."""
    delays, weights = _build_rule(quadrature.tail_level)
    return bind_rule(quadrature, response_count, delays, weights, is_tail=True)


def bind_short_rule(
    quadrature: Quadrature, response_count: int, limit: float, is_upper: bool, min_mass: float
) -> Closure:
    """Return a checked closure of `INTEGRAL` for the RTs above or below `limit`.

    It is one Gauss-Legendre panel in u on [0, 1], where the RT is `limit / (1 - u)` above and
    `limit * u * (2 - u)` below. The integrand's two highest Legendre coefficients estimate the
    error. Both can vanish by coincidence, so one of lower degree is added. `min_mass` is as in
    `ErrorCheck`.
    """
    level = quadrature.tail_level
    node_count = (_UPPER_NODE_COUNT if is_upper else _LOWER_NODE_COUNT) * (level + 1)
    u, unit_weights = get_unit_gauss_legendre_rule(node_count)
    nodes = limit / (1 - u) if is_upper else limit * u * (2 - u)
    weights = unit_weights * limit * ((1 - u) ** -2 if is_upper else 2 * (1 - u))
    degrees = np.array([node_count - 1, node_count - 2, 3 * node_count // 4])[:, None]
    null_rules = weights * np.sqrt(2 * degrees + 1) * eval_legendre(degrees, 2 * u - 1)
    null_rules[-1] *= _LOWER_DEGREE_WEIGHT
    limit_node = 0 if is_upper else node_count - 1
    check = ErrorCheck(null_rules, _SHORT_TOLERANCE / 10**level, limit_node, min_mass)
    return bind_rule(quadrature, response_count, nodes, weights, check=check)


class TailQuadrature(ClosureOwner):
    """The integral of the RT density from any time to infinity.

    Parameters
    ----------
    likelihood_factory : LikelihoodFactory
        The density. If this is a `Quadrature`, its `tail_level` sets the resolution.
    response_count : int
    """

    def __init__(self, likelihood_factory: LikelihoodFactory, response_count: int) -> None:
        self._quadrature = as_quadrature(likelihood_factory)
        self._response_count = response_count
        self._map_values = require_values
        likelihood = _build_empty(likelihood_factory, response_count)
        if isinstance(likelihood, MappedLikelihood):
            self._quadrature = self._quadrature.with_density(likelihood.inner_factory)
            self._map_values = likelihood.map_values

    @cached_property
    def _tail(self) -> Closure:
        closed_form = bind_closed_form(self._quadrature, self._response_count)
        return closed_form or bind_tail(self._quadrature, self._response_count)

    def compute_survival(self, values: Array, time: float) -> Array:
        """Return P(response, RT > `time` | no lapse) as [cell, response]."""
        tail = self._tail
        rows = self._map_values(values)
        return integrate_cells(tail.handle, rows, float(time), self._response_count)
