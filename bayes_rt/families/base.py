"""`Family`, the base class of all decision models, with the methods that users call."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_rt.families import derivatives, packing, truncation, validation
from bayes_rt.families.interface import FamilyInterface
from bayes_rt.kernels.observation import T0, T0_RANGE
from bayes_rt.likelihood.analytic import AnalyticLikelihood
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.censoring import ObservationWindow
from bayes_rt.likelihood.quadrature import build_panel_rule
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array, Tensor

# The relative tolerance over `t0_range`. `pdf` can afford a lower one than a fit uses.
_PDF_T0_TOLERANCE = 1e-8
# The edges of `cdf`'s panels, in seconds after each point where the density is not smooth.
# Geometric spacing resolves both an abrupt onset and a long tail.
_CDF_PANEL_OFFSETS = np.geomspace(1e-6, 1e4, 120)
# Gauss-Legendre nodes per panel of `cdf`. More are slower and more accurate.
_CDF_NODE_COUNT = 8


class Family(FamilyInterface):
    """A model of the choice and the decision time of one trial.

    Pass an instance to `Model` to fit it, or call `simulate`, `pdf`, `logpdf`, `cdf` or
    `distribution` at given parameter values.

    A subclass describes only the decision. This class adds three parameters to it: the
    non-decision time `t0`, its uniform range `t0_range`, and the probability `lapse` of a trial
    with a random response and RT.

    Attributes
    ----------
    parameters : tuple of Parameter
        Required. The parameters of the decision, with their links and default priors.
    response_count : int, optional
        The number of responses, if fixed. Required unless a parameter is `per_response`.
    citation : str, optional
        The authors and year that the report cites.
    is_rating, keeps_unanswered : bool, optional
        Whether responses are ordered ratings, and whether a missing response is an outcome.
    evidence_parameter, silent_parameter, threshold_parameter, stimulus_parameter : str, optional
        The names of the parameters with a role in validation or in plots.
    coordinates, summary_coefficients : tuple, optional
        Reparameterisations in which subjects are pooled, and those shown in `Fit.summary`.
    multimodal_profile, non_gaussian_profile, has_exchangeable_responses : optional
        Properties of the likelihood that the samplers exploit.

    Notes
    -----
    `bayes_rt.families.interface` documents every attribute and hook. Only `decide` is required.

    - `decide`: simulate decision times and responses. With only this, `Model.fit` trains a
      surrogate likelihood and samples by SMC.
    - `density`: return a `Density`, which enables NUTS, `pdf`, `cdf` and `distribution`.
    - `iterate_constraints`: restrict the values beyond the bounds of their links.
    - `resolve_parameters`, `zero_conditions`, `build_exposure_entries`: adapt to the task.
    - `validate_design`: reject formulas that are not identified.
    - `canonical`: simplify the input of the surrogate likelihood.
    - `build_finer_densities`, `get_accurate_density`: refine an approximate density.
    - `has_hard_t0`: declare that the likelihood of `t0` is multimodal.

    A family with options is a frozen dataclass with one field per option. A family without RTs
    subclasses `bayes_rt.families.untimed.UntimedFamily`.

    Examples
    --------
    A family with only a simulator:

    >>> import numpy as np
    >>> import bayes_rt as brt
    >>> class ExponentialRace(brt.Family):
    ...     parameters = (
    ...         brt.Parameter("rate", brt.LOG, brt.Prior(1, 1), per_response=True, default="match"),
    ...     )
    ...
    ...     def decide(self, values, rng):
    ...         times = rng.exponential(1 / values["rate"])  # [trial, response]
    ...         return times.min(axis=1), times.argmin(axis=1)
    >>> ExponentialRace().simulate(100, seed=1, rate=[3, 1], t0=0.25).shape
    (100, 2)

    `Density` has an example with a density.
    """

    def __init_subclass__(cls) -> None:
        validation.validate_parameters(cls.__name__, cls.parameters, cls.timing)

    def simulate(
        self, trials: int, seed: int | Sequence[int] | None = None, **values: ArrayLike | None
    ) -> pd.DataFrame:
        """Simulate trials of one condition.

        Parameters
        ----------
        trials : int
            The number of trials.
        seed : int or sequence of int, optional
            The seed of the random number generator.
        **values : float or sequence of float
            Natural parameter values by name. A per-response parameter takes one value per
            response, or one for all. An omitted parameter is off, or has its fixed default.

        Returns
        -------
        pandas.DataFrame
            The columns `rt` in seconds, unless the family has no RTs, and `response` as an index
            from 0. A trial that never ends has an infinite RT and the response -1.

        Raises
        ------
        InputError
            If a value is unknown, missing or outside the support.

        Examples
        --------
        >>> import bayes_rt as brt
        >>> data = brt.DDM().simulate(200, seed=1, drift=1.0, threshold=1.5, t0=0.3)
        >>> list(data.columns)
        ['rt', 'response']
        """
        packed_row, response_count = self.pack(values)
        if not (trials >= 1 and trials % 1 == 0):
            raise InputError(f"`trials` must be a whole number of at least 1, not {trials!r}.")
        self.validate_simulator(packed_row, response_count)
        packed = np.broadcast_to(packed_row, (int(trials), packed_row.shape[1]))
        rt, response = self.simulate_rows(packed, response_count, np.random.default_rng(seed))
        if not self.has_rt:
            return pd.DataFrame({"response": response})
        return pd.DataFrame({"rt": rt, "response": response})

    def logpdf(self, rt: ArrayLike, response: ArrayLike, **values: ArrayLike | None) -> Array:
        """Compute the log of the joint density of an RT and a response.

        Parameters
        ----------
        rt : array_like
            RTs in seconds.
        response : array_like of int
            Response indices from 0, broadcast against `rt`.
        **values : float or sequence of float
            Natural parameter values, as for `simulate`.

        Returns
        -------
        ndarray or float
            The log density, which is -inf for an impossible trial and NaN where `rt` is NaN.

        Raises
        ------
        InputError
            If a value or a response is invalid, or the family has no analytic density.
        """
        rt, response = np.broadcast_arrays(np.asarray(rt, float), response)
        packed_row, response_count = self.pack(values)
        return self._compute_log_density(packed_row, response_count, rt, response)[()]

    def pdf(self, rt: ArrayLike, response: ArrayLike, **values: ArrayLike | None) -> Array:
        """Compute the joint density of an RT and a response.

        The density is defective: it integrates over `rt` to the probability of the response.

        Parameters
        ----------
        rt : array_like
            RTs in seconds.
        response : array_like of int
            Response indices from 0, broadcast against `rt`.
        **values : float or sequence of float
            Natural parameter values, as for `simulate`.

        Returns
        -------
        ndarray or float
            The density per second.

        Examples
        --------
        >>> import bayes_rt as brt
        >>> brt.DDM().pdf([0.4, 0.6, 0.8], 1, drift=1.0, threshold=1.5, t0=0.3).shape
        (3,)
        """
        return np.exp(self.logpdf(rt, response, **values))

    def cdf(self, rt: ArrayLike, response: ArrayLike, **values: ArrayLike | None) -> Array:
        """Compute the probability of giving `response` by the time `rt`, by integrating `pdf`.

        Parameters
        ----------
        rt : array_like
            Times in seconds. Infinity gives the probability of the response.
        response : array_like of int
            Response indices from 0, broadcast against `rt`.
        **values : float or sequence of float
            Natural parameter values, as for `simulate`.

        Returns
        -------
        ndarray or float
            The defective cumulative probability, which is NaN where `rt` is NaN.

        Examples
        --------
        >>> import bayes_rt as brt
        >>> brt.DDM().cdf(float("inf"), [0, 1], drift=1.0, threshold=1.5).round(3)
        array([0.182, 0.818])
        """
        rt, response = np.broadcast_arrays(np.asarray(rt, float), response)
        packed_row, response_count = self.pack(values)
        edges, upper_limits = _build_cdf_panels(rt, packed_row[0, T0], packed_row[0, T0_RANGE])
        nodes, weights = build_panel_rule(edges, _CDF_NODE_COUNT)
        probability = np.full(rt.shape, np.nan)
        for response_index in np.unique(response):
            log_density = self._compute_log_density(
                packed_row, response_count, nodes, np.full(nodes.shape, response_index)
            )
            panel_mass = (np.exp(log_density) * weights).sum(axis=1)
            cumulative_mass = np.cumsum(np.append(0, panel_mass))
            is_selected = (response == response_index) & ~np.isnan(rt)
            edge_indices = np.searchsorted(edges, upper_limits[is_selected])
            probability[is_selected] = cumulative_mass[edge_indices]
        return probability[()]

    def distribution(
        self,
        name: str,
        *,
        observed: pd.DataFrame | ArrayLike,
        cell: ArrayLike | None = None,
        dims: str | Sequence[str] | None = None,
        **values: Tensor,
    ) -> Tensor:
        """Add observed trials to the enclosing `pymc.Model`, with this family as their likelihood.

        Parameters
        ----------
        name : str
            The name of the observed variable.
        observed : pandas.DataFrame or array_like [trial, 2]
            The columns `rt` in seconds and `response` as an index from 0.
        cell : array_like of int [trial], optional
            Each trial's index into the leading axis of the values. By default, a value with a
            leading axis has one row per trial.
        dims : str or sequence of str, optional
            The PyMC dimension names of the variable.
        **values : float, array_like or TensorVariable
            Natural parameter values, as for `simulate`, each with an optional leading axis.

        Returns
        -------
        pytensor.tensor.TensorVariable [trial, 2]
            The observed variable. Outside the support, its log density is -inf and a draw is NaN.

        Examples
        --------
        >>> import bayes_rt as brt
        >>> import pymc as pm
        >>> data = brt.DDM().simulate(200, seed=1, drift=1.0, threshold=1.5, t0=0.3)
        >>> with pm.Model():
        ...     drift = pm.Normal("drift", 0, 2)
        ...     trials = brt.DDM().distribution(
        ...         "trials", observed=data, drift=drift, threshold=1.5, t0=0.3
        ...     )
        """
        # Imported here because importing PyMC is slow.
        from bayes_rt.families.distribution import build_distribution

        return build_distribution(self, name, observed, cell, dims, values)

    # The rest of the package calls the following methods. Each delegates to the named module.

    def count_responses(self, lengths: Mapping[str, int]) -> int:
        """Return the number of responses, given how many values each named parameter has."""
        return packing.count_responses(self, lengths)

    def pack(self, values: Mapping[str, ArrayLike | None]) -> tuple[Array, int]:
        """Return validated values as a packed row [1, column], and the number of responses."""
        return packing.pack_values(self, values)

    def simulate_observed_rows(
        self,
        packed: Array,
        response_count: int,
        window: ObservationWindow,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Simulate an RT and a response per row of `packed`, truncated and censored by `window`."""
        return truncation.simulate_observed_rows(self, packed, response_count, window, rng)

    def validate_simulator(self, packed_row: Array, response_count: int) -> None:
        """Raise an InputError if a user-defined `decide` violates its contract at `packed_row`."""
        if validation.is_shipped(type(self).decide):
            return

        def simulate_decisions(trial_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
            packed = np.tile(packed_row, (trial_count, 1))
            return self.decide(self.unpack(packed, response_count), rng)

        validation.validate_simulator(self.name, simulate_decisions, response_count)

    def validate_density(
        self, packed_row: Array, response_count: int, active: set[str], estimated: Collection[str]
    ) -> None:
        """Raise an InputError if a user-defined `density` has wrong derivatives at `packed_row`."""
        if self.has_rt and not validation.is_shipped(type(self).density):
            derivatives.validate_derivatives(self, packed_row, response_count, active, estimated)

    def _compute_log_density(
        self, packed_row: Array, response_count: int, rt: Array, response: Array
    ) -> Array:
        if not np.isin(response, np.arange(response_count)).all():
            raise InputError(f"`response` must be an index from 0 to {response_count - 1}.")
        active = packing.find_active_parameters(self, packed_row, response_count)
        density = self.get_accurate_density(packed_row, response_count, active)
        if density is None:
            raise InputError(f"{self.name} has no analytic density. Use simulate().")
        is_finite = np.isfinite(rt)
        observations = Observations(
            cell=np.zeros(is_finite.sum(), int),
            response=response[is_finite].astype(int),
            rt=rt[is_finite],
            response_count=response_count,
        )
        likelihood = AnalyticLikelihood(density, observations, _PDF_T0_TOLERANCE)
        log_density = np.where(np.isnan(rt), np.nan, -np.inf)
        log_density[is_finite] = likelihood.evaluate_trials(packed_row)
        return log_density


def _build_cdf_panels(rt: Array, t0: float, t0_range: float) -> tuple[Array, Array]:
    """Return sorted panel edges, and `rt` clipped to their range. Each clipped RT is an edge."""
    # The density is not smooth where lapses begin, nor at either end of the non-decision time.
    breakpoints = np.array([0, t0 - t0_range / 2, t0 + t0_range / 2])
    grid = breakpoints[:, None] + _CDF_PANEL_OFFSETS
    upper_limits = np.clip(np.nan_to_num(rt), 0, grid.max())
    required_grid = grid[grid < upper_limits.max(initial=0)]
    edges = np.concatenate([np.maximum(breakpoints, 0), required_grid, upper_limits.ravel()])
    return np.unique(edges), upper_limits
