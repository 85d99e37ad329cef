"""The likelihood of RTs from any family's density, with the non-decision time and lapses added.

`kernels.observation` describes the layout and the padding of the arrays over trials and points.
"""

from typing import NamedTuple

from bayes_rt.kernels import inline, kernel
from bayes_rt.kernels.closures import Reference, dereference
from bayes_rt.kernels.density_calls import BoundDensity
from bayes_rt.kernels.observation import T0_RANGE, Evaluation, evaluate_constant_t0
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.kernels.t0_range.refinement import evaluate_variable_t0
from bayes_rt.utils.typing import Array

# The capacity of the table over `t0_range`. Most groups need two or three panels. If they need more
# in all, the evaluation is repeated with a larger table.
_PANELS_PER_GROUP = 6
_SPARE_PANEL_COUNT = 32
_CAPACITY_GROWTH = 4


class PipelineArrays(NamedTuple):
    """The pipeline's arguments that do not depend on the parameter values."""

    groups: Array  # [group, 4], as in `Observations.groups`.
    rt: Array  # [trial], sorted and padded.
    log_lapse_density: Array  # [trial], sorted and padded.
    tolerance: float  # For the estimated relative error of the integral over `t0_range`.


class UnitPipeline(NamedTuple):
    """The data of the kernels for one unit."""

    density: BoundDensity
    arrays: PipelineArrays  # The units in sequence. `groups` indexes a unit's cells and trials.
    group_offsets: Array  # [unit + 1]
    trial_offsets: Array  # [unit + 1]


@inline
def _has_t0_range(values: Array) -> bool:
    for cell in range(len(values)):  # noqa: SIM110 (Numba compiles no generator expression.)
        if values[cell, T0_RANGE] != 0:
            return True
    return False


@kernel
def _start_evaluation(
    arrays: PipelineArrays, values: Array, weights: Array, out: Array, gradient: Array, mode: int
) -> Evaluation:
    """Zero the gradient, and return the arguments as one record."""
    for cell in range(gradient.shape[0]):
        for column in range(gradient.shape[1]):
            gradient[cell, column] = 0.0
    groups, rt, log_lapse_density, _ = arrays
    return Evaluation(groups, rt, log_lapse_density, values, weights, out, gradient, mode)


@kernel
def run_constant_t0_pipeline(
    density: BoundDensity,
    arrays: PipelineArrays,
    values: Array,
    weights: Array,
    out: Array,
    gradient: Array,
    mode: int,
) -> None:
    """Do the work of `run_pipeline` if `t0_range` is off, with a fifth of its compile time."""
    if _has_t0_range(values):
        raise ValueError("t0_range is not zero, but the likelihood has allows_t0_range=False.")
    evaluation = _start_evaluation(arrays, values, weights, out, gradient, mode)
    if len(arrays.groups) > 0:
        evaluate_constant_t0(density, evaluation)


@kernel
def run_pipeline(
    density: BoundDensity,
    arrays: PipelineArrays,
    values: Array,
    weights: Array,
    out: Array,
    gradient: Array,
    mode: int,
) -> None:
    """Write the log likelihood to `out` [trial], and a weighted gradient to `gradient`.

    The arguments from `values` on are those of `TRIAL_LIKELIHOOD`.
    """
    if not _has_t0_range(values):
        run_constant_t0_pipeline(density, arrays, values, weights, out, gradient, mode)
        return
    capacity = _PANELS_PER_GROUP * len(arrays.groups) + _SPARE_PANEL_COUNT
    while True:
        evaluation = _start_evaluation(arrays, values, weights, out, gradient, mode)
        if evaluate_variable_t0(density, evaluation, arrays.tolerance, capacity):
            return
        capacity *= _CAPACITY_GROWTH


@inline
def _select_unit(pipeline: UnitPipeline, unit: int) -> PipelineArrays:
    """Slice a closure's arrays. They count no references, so this may return them."""
    arrays = pipeline.arrays
    start = pipeline.trial_offsets[unit]
    stop = pipeline.trial_offsets[unit + 1] + WIDTH
    return PipelineArrays(
        arrays.groups[pipeline.group_offsets[unit] : pipeline.group_offsets[unit + 1]],
        arrays.rt[start:stop],
        arrays.log_lapse_density[start:stop],
        arrays.tolerance,
    )


@kernel
def run_constant_t0_unit_pipeline(
    reference: Reference[UnitPipeline],
    unit: int,
    values: Array,
    weights: Array,
    out: Array,
    gradient: Array,
    mode: int,
) -> None:
    """Call `run_constant_t0_pipeline` for one unit, as a kernel of `TRIAL_LIKELIHOOD`."""
    pipeline = dereference(reference)
    arrays = _select_unit(pipeline, unit)
    run_constant_t0_pipeline(pipeline.density, arrays, values, weights, out, gradient, mode)


@kernel
def run_unit_pipeline(
    reference: Reference[UnitPipeline],
    unit: int,
    values: Array,
    weights: Array,
    out: Array,
    gradient: Array,
    mode: int,
) -> None:
    """Call `run_pipeline` for one unit, as a kernel of `TRIAL_LIKELIHOOD`."""
    pipeline = dereference(reference)
    arrays = _select_unit(pipeline, unit)
    run_pipeline(pipeline.density, arrays, values, weights, out, gradient, mode)
