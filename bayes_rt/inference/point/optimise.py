"""Fit one observer's coefficients from several starts.

Priors determine only the starts, the bounds and a first regularised search. They do not enter the
final objective.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import least_squares, minimize
from scipy.special import xlogy

from bayes_rt.design.cells import Cells
from bayes_rt.hierarchy.pooling import compute_marginal_prior
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.point.bins import Bins, QuadratureCdf, SimulatedCdf
from bayes_rt.inference.point.mode_search import minimise_across_modes
from bayes_rt.inference.point.noisy_least_squares import minimise_noisy_least_squares
from bayes_rt.likelihood.base import Likelihood, Observations
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.statistics import (
    compute_deviance_residuals,
    compute_information_criteria,
    compute_nagelkerke_r2,
    compute_pearson_residuals,
)
from bayes_rt.utils.typing import Array

_BOUND_PRIOR_SDS = 5
"""The bounds lie this far from the initial coefficients, to stop a drift along a plateau."""
_MIN_BOUND_DISTANCE = 4.0
"""On the link scale, so that a narrow prior does not constrain the estimate."""
_RESTART_PRIOR_SDS = 0.3
"""The SD of a restart's perturbation. Wider restarts more often begin on a plateau."""
_AGREEMENT_TOLERANCE = 1.0
"""In units of deviance: a restart within this of the best one agrees with it."""
_SIMULATION_AGREEMENT_FRACTION = 0.1
"""Of the best cost. It is added to the tolerance where the cost has simulation noise."""
_TRIALS_PER_CELL = 20_000
"""Simulated to evaluate the cost of a family without a density."""
_JACOBIAN_TRIALS_PER_CELL = 5000
"""Fewer, since a Jacobian takes many evaluations and only sets the direction of a step."""
_MAX_BACKTRACK_COUNT = 50
"""Steps toward the initial coefficients, in search of a finite likelihood."""
_BACKTRACK_FRACTION = 0.2
"""Of the remaining distance, in each such step. Small steps stay near the binned fit."""
_FINITE_DIFFERENCE_STEP = 1e-7
"""For the Jacobian of the cells' values. It trades truncation error against rounding error."""
_NAN_RESIDUAL = 1e3
"""Replaces an undefined residual, so that the optimiser rejects the step."""

type _Cdf = Callable[[Array], Array]
type _ResidualFunction = Callable[[Array, Array], Array]
"""Maps observed and expected counts to residuals."""


@dataclass(frozen=True)
class Observer:
    """The data of one point fit: those of a subject, or the average over subjects."""

    cells: Cells
    bins: Bins
    observed: Observations | None
    """None for the average observer, which has quantiles but no trials."""


def _minimise_within_support(
    compute_deviance: Callable[[Array], tuple[float, Array]],
    position: Array,
    feasible_position: Array,
    bounds: tuple[Array, Array],
) -> tuple[float, Array]:
    """Minimise by L-BFGS-B a deviance that is infinite beyond a support boundary.

    Without lapses, a `t0` above the fastest RT is impossible, and the optimum lies just below it.
    """
    for _ in range(_MAX_BACKTRACK_COUNT):
        cost, _ = compute_deviance(position)
        if np.isfinite(cost):
            break
        position = position + _BACKTRACK_FRACTION * (feasible_position - position)
    else:
        raise InputError(
            "Some trials are impossible under this model: their likelihood is 0 at every start. "
            "Switch 'lapse' on."
        )

    def compute_finite_deviance(coefficients: Array) -> tuple[float, Array]:
        deviance, gradient = compute_deviance(coefficients)
        if np.isfinite(deviance):
            return deviance, gradient
        # The line search backtracks from a moderate increase, but terminates at a huge one.
        return cost + 10, np.zeros_like(coefficients)

    while True:  # L-BFGS-B can stop early at the boundary, so restart it until it gains nothing.
        result = minimize(
            compute_finite_deviance,
            position,
            jac=True,
            method="L-BFGS-B",
            bounds=np.transpose(bounds),
        )
        if not result.fun < cost - 1e-3:
            return cost, position
        cost = result.fun
        position = result.x


class _Objective:
    """One observer's cost under a `method`: the deviance, G-squared or Pearson's chi-square."""

    def __init__(
        self,
        problem: Problem,
        observer: Observer,
        method: str,
        initial_coefficients: Array,
        seed: int,
    ) -> None:
        self._hierarchy = problem.hierarchy
        self._method = method
        self._bins = observer.bins
        self._observed_counts = observer.bins.observed_counts
        self._matrices = problem.hierarchy.design.build_matrices(observer.cells, 1)
        self._initial_coefficients = initial_coefficients
        _, self.prior_sd = compute_marginal_prior(problem.hierarchy)
        distance = np.maximum(_BOUND_PRIOR_SDS * self.prior_sd, _MIN_BOUND_DISTANCE)
        self._bounds = (initial_coefficients - distance, initial_coefficients + distance)

        self.is_simulated = problem.exact_density is None
        self._cdf: _Cdf
        if self.is_simulated:
            self._cdf = SimulatedCdf(problem, self._bins, seed, _TRIALS_PER_CELL)
            self._jacobian_cdf = SimulatedCdf(problem, self._bins, seed, _JACOBIAN_TRIALS_PER_CELL)
        else:
            self._cdf = QuadratureCdf(problem, self._bins)
        self._likelihood: Likelihood | None = None
        if method == "ml":
            self._likelihood = problem.build_exact_likelihood(observer.observed)

    def search_locally(self, coefficients: Array) -> tuple[float, Array]:
        """Return the cost and the coefficients at an optimum near `coefficients`."""
        if not self.is_simulated:
            # Regularisation keeps a component from switching off, where its gradient vanishes.
            _, coefficients = self._fit_bins(coefficients, compute_deviance_residuals, penalty=1)
        # Every method first minimises G-squared, which is better behaved far from the optimum.
        cost, coefficients = self._fit_bins(coefficients, compute_deviance_residuals)
        if self._method == "ml":
            return _minimise_within_support(
                self._compute_deviance, coefficients, self._initial_coefficients, self._bounds
            )
        if self._method == "chi2":
            return self._fit_bins(coefficients, compute_pearson_residuals)
        return cost, coefficients

    def compute_statistics(self, coefficients: Array, cost: float) -> dict[str, float]:
        """Return the observer's row of `PointFit.statistics` at an optimum with this `cost`."""
        observed = self._observed_counts
        expected = self._compute_expected_counts(self._cdf, coefficients)
        binned_log_likelihood = xlogy(observed, expected / self._bins.cell_totals).sum()
        saturated_log_likelihood = xlogy(observed, observed / self._bins.cell_totals).sum()
        log_likelihood = -cost / 2 if self._method == "ml" else binned_log_likelihood
        trial_count = self._bins.counts.sum()
        cell_count = len(self._bins.counts)
        # The rank omits the coefficients of conditions that this observer lacks.
        design_matrix = self._matrices.matrix
        parameter_count = int(np.linalg.matrix_rank((design_matrix.T @ design_matrix).toarray()))
        r2 = compute_nagelkerke_r2(binned_log_likelihood, saturated_log_likelihood, trial_count)
        return {
            "trials": trial_count,
            "parameters": parameter_count,
            "df": len(observed) - cell_count - parameter_count,
            "chi2": (compute_pearson_residuals(observed, expected) ** 2).sum(),
            "g2": (compute_deviance_residuals(observed, expected) ** 2).sum(),
            "log_likelihood": log_likelihood,
            **compute_information_criteria(log_likelihood, parameter_count, trial_count),
            "pseudo_r2": float(1 - r2),
        }

    def _compute_values(self, coefficients: Array) -> Array:
        """Map [..., coefficient] to parameter values [..., cell, value]."""
        return compute_cell_values(self._hierarchy, self._matrices, coefficients[..., None, :])

    def _compute_expected_counts(self, cdf: _Cdf, coefficients: Array) -> Array:
        return self._bins.compute_expected_counts(cdf(self._compute_values(coefficients)))

    def _compute_deviance(self, coefficients: Array) -> tuple[float, Array]:
        """Return -2 times the trials' log likelihood, and its gradient."""
        assert self._likelihood is not None
        # The first row is unperturbed, and each other row perturbs one coefficient.
        offsets = _FINITE_DIFFERENCE_STEP * np.eye(len(coefficients) + 1, len(coefficients), -1)
        values = self._compute_values(coefficients + offsets)
        cell_log_likelihood, grad_values = self._likelihood.evaluate_cells(values[0])
        changes = ((values[1:] - values[0]) * grad_values).sum(axis=(1, 2))
        gradient = (1 / _FINITE_DIFFERENCE_STEP) * changes
        return -2 * cell_log_likelihood.sum(), -2 * gradient

    def _fit_bins(
        self, coefficients: Array, residual_function: _ResidualFunction, penalty: float = 0
    ) -> tuple[float, Array]:
        """Minimise the bins' sum of squared residuals, starting at `coefficients`.

        Each coefficient adds a residual: `penalty` times its distance from its initial value, in
        prior SDs.
        """

        def compute_residuals(cdf: _Cdf, position: Array) -> Array:
            expected = self._compute_expected_counts(cdf, position)
            bin_residuals = residual_function(self._observed_counts, expected)
            penalty_residuals = penalty * (position - self._initial_coefficients) / self.prior_sd
            return np.append(np.nan_to_num(bin_residuals, nan=_NAN_RESIDUAL), penalty_residuals)

        coefficients = coefficients.clip(*self._bounds)
        if self.is_simulated:
            # A residual's simulation variance is about its cell's observed over simulated trials.
            noise_norm = np.sqrt(self._bins.cell_totals.sum() / _JACOBIAN_TRIALS_PER_CELL)
            return minimise_noisy_least_squares(
                partial(compute_residuals, self._cdf),
                partial(compute_residuals, self._jacobian_cdf),
                noise_norm,
                coefficients,
                self.prior_sd,
                self._bounds,
            )
        result = least_squares(
            partial(compute_residuals, self._cdf),
            coefficients,
            bounds=self._bounds,
            x_scale=self.prior_sd,
            ftol=1e-3,
            max_nfev=60,
        )
        return 2 * result.cost, result.x  # SciPy's cost is half of the sum of squares.


def fit_observer(
    problem: Problem,
    observer: Observer,
    method: str,
    initial_coefficients: Array,
    start_count: int,
    seed: int,
) -> tuple[Array, dict[str, float]]:
    """Return the best coefficients from `start_count` searches, and their fit statistics.

    The first search starts at `initial_coefficients`, and the others at random perturbations.
    """
    objective = _Objective(problem, observer, method, initial_coefficients, seed)
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((start_count, len(initial_coefficients)))
    z[0] = 0
    starts = initial_coefficients + _RESTART_PRIOR_SDS * objective.prior_sd * z
    results = [minimise_across_modes(objective.search_locally, problem, start) for start in starts]
    best_cost, best_coefficients = min(results, key=lambda result: result[0])

    tolerance = _AGREEMENT_TOLERANCE
    if objective.is_simulated:
        tolerance += _SIMULATION_AGREEMENT_FRACTION * best_cost
    statistics = objective.compute_statistics(best_coefficients, best_cost)
    statistics["restarts_agreeing"] = sum(cost <= best_cost + tolerance for cost, _ in results)
    return best_coefficients, statistics
