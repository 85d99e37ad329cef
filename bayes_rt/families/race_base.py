"""The base class of the races of Ratcliff and Starns (2013), in the paper's per-millisecond units.

`races` defines the five decision rules, and `kernels.race` simulates them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from bayes_rt.execution.parallel import parallel_map
from bayes_rt.families import race_parameters, ratings
from bayes_rt.families.base import Family
from bayes_rt.families.coupling import build_coupling_matrix
from bayes_rt.families.interface import (
    LAPSE,
    T0,
    T0_RANGE,
    Constraint,
    TaskContext,
    TensorValues,
    Vjp,
)
from bayes_rt.families.parameter import ACCUMULATOR, Parameter
from bayes_rt.kernels.race import simulate_races
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array, Values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STEP_SECONDS = 0.001
"""The duration of one step, as in the paper."""
MAX_STEPS = 20_000
"""The steps after which a race counts as unfinished. A race with leak may never end."""

# Trials per parallel task. Larger blocks have less overhead, and smaller ones balance the load.
_BLOCK_SIZE = 4096
# The power of the soft limit on `threshold_range`. A larger one approaches a hard minimum.
_RANGE_LIMIT_POWER = 8
# Avoids dividing by a threshold of zero.
_EPSILON = 1e-20
# Admits drifts that were rounded for a published table.
_DRIFT_SUM_TOLERANCE = 0.02
# The resolution of `plot_paths`. Each time point costs one simulation of all trials.
_PATH_TIME_COUNT = 70
_PATH_EVIDENCE_BIN_COUNT = 60


class RaceResult(NamedTuple):
    """Simulated races: step counts [trial], responses [trial] and evidence [trial, response].

    A race that has not ended has the response -1.
    """

    step_count: Array
    response: Array
    final_evidence: Array


def _compute_range_factor(threshold_range: Array, threshold: Array) -> Array:
    """Return the factor [trial, 1] that keeps `threshold_range` from reaching below the start.

    For a range r [trial, 1] and thresholds θ [trial, response] it is (1 + Σ (r / 2θ)^p)^(-1/p).
    A threshold below the start would end the race before any evidence. A hard limit would make
    the gradient discontinuous wherever two thresholds tie.
    """
    ratio = threshold_range / (2 * threshold + _EPSILON)
    excess = (ratio**_RANGE_LIMIT_POWER).sum(axis=1, keepdims=True)
    return (1 + excess) ** (-1 / _RANGE_LIMIT_POWER)


@dataclass(frozen=True)
class Race(Family):
    """A race of noisy accumulators in discrete time. `RTCON2` documents the options.

    A subclass defines its decision rule with `rule_parameters`, `has_floor` and `build_coupling`.
    """

    front_end: str = "confidence"
    synchronous: bool = False
    symmetric: bool = False
    reference: Mapping[str, Any] | None = None

    rule_parameters: ClassVar[tuple[Parameter, ...]] = (race_parameters.THRESHOLD,)
    """The threshold, and any leak and inhibition. A scalar threshold applies to the lead."""
    has_floor: ClassVar[bool] = False
    """Whether the evidence is bounded below by zero."""

    timing = (T0, replace(T0_RANGE, default="1"), LAPSE)
    coordinates = ratings.RELATIVE_COORDINATES
    non_gaussian_profile = ("threshold_range", race_parameters.THRESHOLD_RANGE_EDGES)
    evidence_parameter = "drift"
    citation = "Ratcliff & Starns, 2013"

    def __post_init__(self) -> None:
        front_ends = race_parameters.FRONT_END_PARAMETERS
        if not isinstance(self.front_end, str) or self.front_end not in front_ends:
            raise build_unknown_name_error("front_end", self.front_end, front_ends)
        parameters = (
            *front_ends[self.front_end],
            *self.rule_parameters,
            *race_parameters.SCALE_PARAMETERS,
        )
        # The dataclass is frozen.
        object.__setattr__(self, "parameters", parameters)
        object.__setattr__(self, "is_rating", self.front_end == "confidence")

    def build_coupling(self, response_count: int) -> Array:
        """Return the fraction of a step that each accumulator gets, as [stepping, receiving]."""
        return build_coupling_matrix("none", response_count)

    def decide(self, values: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """Simulate the races, and convert their step counts to seconds."""
        step_count, response, _ = self.simulate_steps(values, rng)
        return np.where(response < 0, np.inf, step_count * STEP_SECONDS), response

    def simulate_steps(
        self, values: Values, rng: np.random.Generator, max_steps: int = MAX_STEPS
    ) -> RaceResult:
        """Simulate one race per row of `values`, for at most `max_steps` steps.

        Each trial has its own seed, so the result does not depend on the number of threads.
        """
        trial_count = len(values["noise"])
        if self.is_rating:
            response_count = values["criteria"].shape[1] + 1
        else:
            response_count = values["drift"].shape[1]
        threshold_count = values["threshold"].size // trial_count
        is_lead_rule = threshold_count == 1
        coupling = self.build_coupling(response_count).astype(np.float32)

        drift_z = rng.standard_normal(trial_count)
        threshold_offsets = rng.random((trial_count, threshold_count), np.float32) - 0.5
        seeds = rng.integers(1, 2**32, (trial_count, 4), np.uint32)
        result = RaceResult(
            step_count=np.empty(trial_count),
            response=np.empty(trial_count, np.int64),
            final_evidence=np.empty((trial_count, response_count), np.float32),
        )

        def simulate_block(block: slice) -> None:
            block_values = {name: value[block] for name, value in values.items()}
            drifts, thresholds, settings = self._build_kernel_inputs(
                block_values, drift_z[block], threshold_offsets[block]
            )
            simulate_races(
                drifts,
                thresholds,
                settings,
                seeds[block],
                coupling,
                self.has_floor,
                is_lead_rule,
                bool(self.synchronous),
                max_steps,
                result.step_count[block],
                result.response[block],
                result.final_evidence[block],
            )

        blocks = [slice(start, start + _BLOCK_SIZE) for start in range(0, trial_count, _BLOCK_SIZE)]
        parallel_map(simulate_block, blocks)
        return result

    def _compute_drifts(self, values: Values, z: Array) -> Array:
        """Return drifts [trial, response] that sum to 1, given standard normal draws `z`."""
        if self.is_rating:
            # The areas between the criteria, under a unit normal around the trial's strength.
            strength = values["strength"] + values["strength_sd"] * z
            cumulative_area = np.zeros((values["criteria"].shape[1] + 2, len(strength)))
            cumulative_area[1:-1] = ndtr(values["criteria"].T - strength)
            cumulative_area[-1] = 1
            return np.diff(cumulative_area, axis=0).T
        # The largest drift is perturbed, and the others compensate equally.
        drift = values["drift"]
        response_count = drift.shape[1]
        is_largest = np.arange(response_count) == drift.argmax(axis=1)[:, None]
        direction = np.where(is_largest, 1, -1 / (response_count - 1))
        return drift + (values["drift_sd"] * z)[:, None] * direction

    def _build_kernel_inputs(
        self, values: Values, drift_z: Array, threshold_offsets: Array
    ) -> tuple[Array, Array, Array]:
        """Return drifts and thresholds [trial, response], and settings [trial, 3]."""
        drift_scale = values["drift_scale"]
        drifts = drift_scale[:, None] * self._compute_drifts(values, drift_z)

        mean_thresholds = values["threshold"].reshape(threshold_offsets.shape)
        full_range = values["threshold_range"][:, None]
        limited_range = full_range * _compute_range_factor(full_range, mean_thresholds)
        thresholds = mean_thresholds + limited_range * threshold_offsets

        leak = drift_scale * values.get("leak", 0)
        inhibition = drift_scale * values.get("inhibition", 0)
        return (
            drifts.astype(np.float32, order="C"),
            np.broadcast_to(thresholds, drifts.shape).astype(np.float32, order="C"),
            np.column_stack([values["noise"], leak, inhibition]),
        )

    def canonical(self, packed: Array, response_count: int) -> tuple[Array, Vjp]:
        """Standardise the rating parameters, and replace `threshold_range` by its limited value."""
        slices = self.get_slices(response_count)
        range_column = slices["threshold_range"]
        threshold_columns = slices["threshold"]
        if self.is_rating:
            rows, front_end_vjp = ratings.standardise_rating_values(packed, slices)
        else:
            rows = packed.copy()
            front_end_vjp = np.copy
        range_factor = _compute_range_factor(packed[:, range_column], packed[:, threshold_columns])
        rows[:, range_column] *= range_factor

        def compute_vjp(grad_rows: Array) -> Array:
            # For the limited range l = r * factor: dl/dθ = 2 (l / 2θ)^(p+1), dl/dr = factor^(p+1).
            exponent = _RANGE_LIMIT_POWER + 1
            ratio = rows[:, range_column] / (2 * packed[:, threshold_columns] + _EPSILON)
            grad_packed = front_end_vjp(grad_rows)
            grad_packed[:, threshold_columns] += grad_packed[:, range_column] * 2 * ratio**exponent
            grad_packed[:, range_column] *= range_factor**exponent
            return grad_packed

        return rows, compute_vjp

    def normalise_values(self, packed: Array, response_count: int) -> Array:
        """Centre the strengths on zero, and rescale the evidence to the default `noise`."""
        rows = packed.copy()
        slices = self.get_slices(response_count)
        if self.is_rating:
            mean_strength = packed[:, slices["strength"]].mean()
            rows[:, slices["strength"]] -= mean_strength
            rows[:, slices["criteria"]] -= mean_strength
        factor = race_parameters.DEFAULT_NOISE / packed[:, slices["noise"]]
        for name in ("threshold", "threshold_range", "noise"):
            rows[:, slices[name]] *= factor
        # A step is drift_scale * (drift - leak * evidence - ...), and the evidence is rescaled too.
        rows[:, slices["drift_scale"]] *= factor
        for name in {"leak", "inhibition"} & slices.keys():
            rows[:, slices[name]] /= factor
        return rows

    def resolve_parameters(self, task: TaskContext) -> tuple[Parameter, ...]:
        """Adapt the front end and `threshold` to the task, and require a fixed evidence scale."""
        parameters = {parameter.name: parameter for parameter in self.all_parameters}
        if self.is_rating:
            parameters |= ratings.resolve_rating_parameters(task, self.symmetric, self.reference)
        elif not task.has_stimulus:
            parameters["drift"] = replace(parameters["drift"], default=ACCUMULATOR)
        if self.symmetric:
            threshold = parameters["threshold"]
            default = threshold.default if task.response_count > 2 else "1"
            parameters["threshold"] = replace(threshold, mirrored=True, default=default)
        scale_entries = [
            task.entries.get(name, parameters[name].default)
            for name in ("noise", "drift_scale", "threshold")
        ]
        if all(isinstance(entry, str) for entry in scale_entries):
            raise InputError(
                "'noise', 'drift_scale' and 'threshold' have one free scale in common, which is "
                "not identified. Fix one of them at a number."
            )
        return tuple(parameters.values())

    def iterate_constraints(
        self, values: TensorValues, response_count: int
    ) -> Iterator[Constraint]:
        """Require ordered criteria, or drifts that sum to 1."""
        self.build_coupling(response_count)  # Raises if the coupling does not suit the count.
        if self.is_rating:
            yield ratings.build_criteria_constraint(values)
        else:
            yield Constraint(
                abs(values["drift"].sum(axis=-1) - 1) <= _DRIFT_SUM_TOLERANCE,
                "The values of 'drift' must sum to 1. 'drift_scale' sets their magnitude.",
            )

    def validate_design(self, variables: Mapping[str, list[str]]) -> None:
        """Reject formulas that confound `criteria` with `strength`."""
        if self.is_rating:
            ratings.validate_rating_design(variables, self.reference)

    def plot_paths(self, trials: int = 2000, seed: int = 0, **values: ArrayLike | None) -> Figure:
        """Plot each accumulator's evidence over time, as in Ratcliff and Starns's Figure 1.

        Parameters
        ----------
        trials : int, default 2000
            The number of simulated races.
        seed : int, default 0
            The seed of the random number generator.
        **values : float or sequence of float
            Natural parameter values, as for `simulate`.

        Returns
        -------
        matplotlib.figure.Figure
            One heat map per accumulator, of the races that have not yet ended.

        Examples
        --------
        >>> import bayes_rt as brt
        >>> figure = brt.RTCON2("drift").plot_paths(
        ...     200, drift=[0.5, 0.3, 0.2], drift_scale=0.07, threshold=1.5
        ... )
        """
        # Imported here because importing matplotlib is slow.
        from bayes_rt.plots.paths import plot_evidence_paths

        packed_row, response_count = self.pack(values)
        trial_values = self.unpack(np.repeat(packed_row, trials, axis=0), response_count)
        times, evidence_edges, path_counts = self._compute_path_histograms(trial_values, seed)
        threshold = trial_values["threshold"]
        # A scalar threshold applies to the lead, and so has no fixed level of evidence.
        thresholds = threshold[0] if threshold.ndim == 2 else None
        return plot_evidence_paths(times, evidence_edges, path_counts, thresholds)

    def _compute_path_histograms(self, values: Values, seed: int) -> tuple[Array, Array, Array]:
        """Return times, evidence bin edges, and counts of running races [response, bin, time]."""
        step_count, _, final_evidence = self.simulate_steps(values, np.random.default_rng(seed))
        # The quantiles keep a few extreme races from stretching the axes.
        last_step = max(np.quantile(step_count, 0.95), _PATH_TIME_COUNT)
        min_evidence = np.quantile(final_evidence, 0.005)
        steps = np.linspace(1, last_step, _PATH_TIME_COUNT).astype(int)
        edges = np.linspace(min_evidence, final_evidence.max(), _PATH_EVIDENCE_BIN_COUNT + 1)

        counts = np.empty((final_evidence.shape[1], _PATH_EVIDENCE_BIN_COUNT, _PATH_TIME_COUNT))
        for index, step in enumerate(steps):
            # The same seed reproduces the same paths, so stopping early gives their state then.
            stopped = self.simulate_steps(values, np.random.default_rng(seed), int(step))
            running_evidence = stopped.final_evidence[stopped.response < 0]
            counts[..., index] = [np.histogram(column, edges)[0] for column in running_evidence.T]
        return steps * STEP_SECONDS, edges, counts
