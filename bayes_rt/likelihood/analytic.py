"""The likelihood of RTs for a family that has a density kernel for its decision times."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import numpy as np
from numba.extending import is_jitted
from scipy.special import roots_legendre

from bayes_rt.kernels import Kernel, kernel
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.density_calls import BoundDensity, Tables, bind_density, require_contiguous
from bayes_rt.kernels.observation import T0_RANGE
from bayes_rt.kernels.pipeline import (
    PipelineArrays,
    UnitPipeline,
    run_constant_t0_pipeline,
    run_constant_t0_unit_pipeline,
    run_pipeline,
    run_unit_pipeline,
)
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.kernels.trial_likelihood import TRIAL_LIKELIHOOD
from bayes_rt.likelihood.base import Observations
from bayes_rt.likelihood.compiled import TrialLikelihood, require_values
from bayes_rt.likelihood.lapses import compute_log_lapse_density
from bayes_rt.likelihood.units import UnitTrials
from bayes_rt.utils.typing import Array

T0_TOLERANCE = 1e-4
"""For the estimated relative error of a trial's integral over `t0_range`, which is conservative."""

_BINDING_CACHE_SIZE = 16  # Covers one model's accuracy levels, and bounds the tables kept alive.
_PLACEHOLDER_TABLES = (np.empty(0),)


def _get_placeholder_tables(_values: Array | None) -> Tables:
    """Return the `tables` of a kernel that needs none."""
    return _PLACEHOLDER_TABLES


@dataclass(frozen=True)
class Density:
    """The density of a family's decision times, which `Family.density` returns.

    The density is the joint density of the decision time and the response, so its integrals over
    time sum to one over the responses. It excludes the non-decision time and lapses, which the
    package adds, as it does deadlines and RT limits.

    Parameters
    ----------
    kernel : callable
        A function that is decorated with `bayes_rt.kernel` and has the signature
        ``(values, groups, time, tables, log_density, derivatives, with_gradient) -> None``.
        The Notes specify these arguments.
    tables : callable, optional
        A Python function ``(values) -> tuple of arrays`` for precomputed arrays, such as
        quadrature nodes. It may be called before each evaluation, so it should cache its result.
        For a sampler or a PyMC graph it is called with None, and must return arrays that are
        valid for any values. By default, the kernel receives a placeholder.
    vjp : callable, optional
        A second kernel, for derivatives that are cheaper in reverse mode, with the signature
        ``(values, groups, time, tables, log_density, weights, gradient) -> None``. It adds the
        gradient of ``sum(weights * log_density)``, over the points in `groups`, to `gradient`
        [cell, column]. `weights` can be negative. `kernel` must omit the same terms from
        `derivatives`. Most families need no `vjp`.

    Notes
    -----
    A cell is a set of trials with the same parameter values, such as one subject in one
    condition. A point is one decision time at which the density is required. With `t0_range`, the
    points are the nodes of a table that all trials of a cell and response share. Arrays are
    C-contiguous, and float64 unless stated otherwise. The kernel's arguments are:

    values : [cell, column]
        The parameter values on the natural scale, not the link scale. The columns are in the
        order of `Family.parameters`. A `per_response` parameter has consecutive columns, one per
        response (less its `width_reduction`). One that is switched off has its `off` value.
        Three more columns follow (`t0`, `t0_range` and `lapse`), which the kernel must ignore.
    groups : [group, 4], int64
        Each row is ``(cell, response, start, stop)``: the points from `start` to `stop - 1` have
        the parameters ``values[cell]`` and that `response`, an index from 0. The groups do not
        overlap, and need not cover every cell, response or point. Several can have the same cell
        and response.
    time : [point]
        The decision times in seconds, in no particular order.
    tables : tuple of arrays
        The result of the `tables` function.
    log_density : [point]
        Output. Write the log density of every point in `groups`.
    derivatives : [column_count - 2, point]
        Output. Row j is the derivative of the log density with respect to ``values[cell, j]``,
        for each column before `t0`. The last row is the derivative with respect to the time.
        The array is not initialised, so write every row, including derivatives that are zero.
    with_gradient : bool
        If False, `derivatives` is not used, and the kernel may skip it.

    **Impossible times.** An RT that does not exceed the non-decision time gives a time of 0.
    Write ``-math.inf`` to `log_density` for ``time <= 0``, even if the density has a positive
    limit at 0, and for any other point of zero density. The derivatives of those points are
    ignored, and need not be written.

    **Padding.** The point axis ends with 8 additional elements, for SIMD kernels. Those elements,
    and any others outside `groups`, are not initialised. Therefore loop over `groups`, and never
    over ``range(len(time))``. A scalar kernel can otherwise ignore the padding.

    `Model` compares the derivatives with finite differences, and raises if they differ.
    The kernel is called from several threads at once, and must not modify its inputs.

    Examples
    --------
    In this family, the decision time is gamma distributed with shape 2, and response 1 has the
    probability `bias`. The density is ``probability * rate**2 * time * exp(-rate * time)``.

    >>> import math
    >>> import bayes_rt as brt
    >>> @brt.kernel
    ... def gamma_kernel(values, groups, time, tables, log_density, derivatives, with_gradient):
    ...     for cell, response, start, stop in groups:
    ...         rate = values[cell, 0]
    ...         bias = values[cell, 1]
    ...         probability = bias if response == 1 else 1 - bias
    ...         for point in range(start, stop):
    ...             t = time[point]
    ...             if t <= 0:
    ...                 log_density[point] = -math.inf
    ...                 continue
    ...             log_density[point] = math.log(probability * rate**2 * t) - rate * t
    ...             derivatives[0, point] = 2 / rate - t  # With respect to rate.
    ...             derivatives[1, point] = (2 * response - 1) / probability  # To bias.
    ...             derivatives[2, point] = 1 / t - rate  # To time.
    >>> class GammaFamily(brt.Family):
    ...     parameters = (
    ...         brt.Parameter("rate", brt.LOG, brt.Prior(1.5, 0.5)),
    ...         brt.Parameter("bias", brt.LOGIT, brt.Prior(0.0, 1.0)),
    ...     )
    ...     response_count = 2
    ...
    ...     def decide(self, values, rng):
    ...         time = rng.gamma(2, 1 / values["rate"])
    ...         return time, (rng.random(len(time)) < values["bias"]).astype(int)
    ...
    ...     def density(self, response_count, active):
    ...         return brt.Density(gamma_kernel)
    >>> GammaFamily().pdf([0.1, 0.7], 1, rate=4, bias=0.75, t0=0.2).round(3)
    array([0.   , 0.812])
    """

    kernel: Kernel
    tables: Callable[[Array | None], tuple[Array, ...]] = _get_placeholder_tables
    vjp: Kernel | None = None

    def get_kernels(self) -> tuple[Kernel, Kernel | None]:
        """Return `kernel` and `vjp`, each compiled if it lacks the decorator."""
        return _require_kernel(self.kernel), self.vjp and _require_kernel(self.vjp)

    def bind(self, values: Array | None) -> BoundDensity:
        """Return the closures of the kernels, with the tables for `values`, or any if None."""
        tables = require_contiguous(self.tables(values))
        return _bind_once(_Binding(self.get_kernels(), tuple(map(id, tables)), tables))


@cache
def _require_kernel(function: Kernel) -> Kernel:
    """Return a compiled function. The cache keeps its machine code alive for the closures."""
    return function if is_jitted(function) else kernel(function)


@dataclass(frozen=True)
class _Binding:
    """A cache key that compares tables by identity, and keeps them alive."""

    kernels: tuple[Kernel, Kernel | None]
    table_ids: tuple[int, ...]
    tables: Tables = field(compare=False)


@lru_cache(_BINDING_CACHE_SIZE)
def _bind_once(binding: _Binding) -> BoundDensity:
    return bind_density(*binding.kernels, binding.tables)


@cache
def get_unit_gauss_legendre_rule(node_count: int) -> tuple[Array, Array]:
    """Return the nodes and weights of the Gauss-Legendre rule on [0, 1]."""
    nodes, weights = roots_legendre(node_count)
    return (nodes + 1) / 2, weights / 2


class AnalyticLikelihood(TrialLikelihood):
    """The `Likelihood` of RTs under a `Density`, with the non-decision time and lapses added.

    Parameters
    ----------
    density : Density
    observed : Observations
        Trials that all have a response. `ObservationWindow.apply` handles the others.
    t0_tolerance : float
        For the estimated relative error of a trial's integral over `t0_range`.
    allows_t0_range : bool
        If False, the closures and the PyTensor Op require a `t0_range` of zero, and compile faster.
    """

    def __init__(
        self,
        density: Density,
        observed: Observations,
        t0_tolerance: float = T0_TOLERANCE,
        allows_t0_range: bool = True,
    ) -> None:
        self.density = density
        self.observed = observed
        self.allows_t0_range = allows_t0_range
        self._t0_tolerance = t0_tolerance

    def _build_arrays(self, groups: Array, rt: Array) -> PipelineArrays:
        log_lapse_density = compute_log_lapse_density(rt, self.observed.response_count)
        return PipelineArrays(groups, rt, log_lapse_density, self._t0_tolerance)

    @cached_property
    def arrays(self) -> PipelineArrays:
        """The pipeline's constant arguments for all trials."""
        observed = self.observed
        return self._build_arrays(observed.groups, observed.sort_and_pad(observed.rt))

    def bind_trials(self, trials: UnitTrials) -> Closure:
        """Return the closure of `TRIAL_LIKELIHOOD` for `trials`, a split of `observed`."""
        arrays = self._build_arrays(trials.groups, trials.gather_and_pad(self.observed.rt))
        density = self.density.bind(None)
        data = UnitPipeline(density, arrays, trials.group_offsets, trials.trial_offsets)
        pipeline = run_unit_pipeline if self.allows_t0_range else run_constant_t0_unit_pipeline
        return TRIAL_LIKELIHOOD.bind(pipeline, data)

    def _evaluate_sorted(self, values: Array, weights: Array, mode: int) -> tuple[Array, Array]:
        """Run the pipeline with the tables for `values`, which may be smaller than a closure's."""
        values = require_values(values)
        arrays = self.arrays
        density = self.density.bind(values)
        handles = BoundDensity(density.kernel.handle, density.vjp.handle)
        log_likelihood = np.zeros(len(weights))
        gradient = np.empty(values.shape)
        pipeline = run_pipeline if values[:, T0_RANGE].any() else run_constant_t0_pipeline
        pipeline(handles, arrays, values, weights, log_likelihood, gradient, mode)
        return log_likelihood[:-WIDTH], gradient
