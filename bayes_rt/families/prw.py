"""The Poisson random walk of Blurton, Kyllingsbæk, Nielsen and Bundesen (2020)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bayes_rt.families.base import Family
from bayes_rt.families.interface import Constraint, TaskContext, TensorValues
from bayes_rt.families.links import LOG, build_capped_log_link
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Parameter, Prior
from bayes_rt.families.prw_coordinates import NonDecisionCoordinates, PaceAndAccuracy
from bayes_rt.families.theory import build_attention_weighted, get_distractor_column
from bayes_rt.kernels.prw import many_choice, two_choice
from bayes_rt.kernels.prw.path_tables import MAX_THRESHOLD, get_path_tables
from bayes_rt.kernels.prw.simulate import convert_clock_to_time, simulate_walks
from bayes_rt.kernels.prw.star_counts import build_count_table
from bayes_rt.kernels.prw.star_groups import Accuracy
from bayes_rt.kernels.prw.star_sobol import build_variates
from bayes_rt.likelihood.analytic import Density
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array, Values

RATE = Parameter(
    "rate",
    LOG,
    Prior(3.3, 1.2, subject_sd=0.6, effect_sd=0.3, effect_subject_sd=0.15, match_mean=0.6),
    per_response=True,
    default=MATCH,
)
RATE_SCALE = Parameter("rate_scale", LOG, Prior(0.5, 1.0), off=0.0)
ENCODING_RATE = Parameter(
    "encoding_rate", LOG, Prior(3.3, 1.0, effect_sd=0.3, effect_subject_sd=0.15), off=0.0
)
# A wide walk is nearly a diffusion, so data set no upper bound on the threshold. The link does.
_THRESHOLD = Parameter(
    "threshold",
    build_capped_log_link(1, MAX_THRESHOLD),
    Prior(np.log(3), 1.0),
    per_response=True,
    allows_match=False,
)
_START = Parameter(
    "start",
    LOG,
    Prior(0.7, 1.0, subject_sd=0.7, effect_sd=0.3, effect_subject_sd=0.2),
    per_response=True,
    default=ACCUMULATOR,
    off=0.0,
    allows_match=False,
)
_START_RANGE = Parameter(
    "start_range", LOG, Prior(1.0, 0.7, subject_sd=0.4), default=None, off=0.0, allows_match=False
)
_STEP_TIME = Parameter("step_time", LOG, Prior(-6.0, 1.0), default=None, off=0.0)

# The likelihood has a mode near each integer threshold. The modes become shallower as the
# threshold grows, so the bins become wider.
_THRESHOLD_EDGES = np.concatenate(
    [
        [1.0001, 1.001, 1.005, 1.02, 1.06],
        np.arange(1.125, 4, 0.125),
        np.arange(4, 8, 0.25),
        np.arange(8, 14, 0.5),
        np.arange(14, 24, 1),
        np.arange(24, MAX_THRESHOLD, 2),
        MAX_THRESHOLD - np.geomspace(1, 0.01, 4),
    ]
)


class _DirichletRule(NamedTuple):
    """The quadrature over the rates' Dirichlet proportions, for more than two responses."""

    accuracy: Accuracy
    sobol_point_count: int
    samples_per_octave: int
    """See `build_count_table`."""


# The rule with which a fit starts.
_INITIAL_RULE = _DirichletRule(Accuracy(1.04, 5e-4, 6_000, 0.7), 2**10, 4)
# The rules to which a fit moves if its quadrature error shifts the posterior.
_REFINED_RULES = (
    _DirichletRule(Accuracy(1.4, 1e-5, 12_000, 0.8), 2**12, 6),
    _DirichletRule(Accuracy(2.0, 1e-6, 24_000, 0.9), 2**13, 8),
    _DirichletRule(Accuracy(3.2, 1e-7, 48_000, 1.0), 2**15, 8),
    _DirichletRule(Accuracy(4.5, 1e-8, 400_000, 1.2), 2**17, 8),  # Only a reference.
)
_PDF_RULE = _DirichletRule(Accuracy(4.5, 1e-8, 200_000, 1.2), 2**16, 8)


def _get_two_choice_tables(has_step_time: bool, packed: Array | None) -> tuple[Array, ...]:
    """Return path-count tables that cover the thresholds in `packed`, or all if it is None."""
    if packed is None:
        return get_path_tables(MAX_THRESHOLD, has_step_time)
    thresholds = packed[:, two_choice.THRESHOLD : two_choice.THRESHOLD + 2]
    return get_path_tables(thresholds.max(), has_step_time)


@cache
def _build_many_choice_tables(
    rule: _DirichletRule, response_count: int, has_step_time: bool
) -> tuple[Array, ...]:
    return (
        np.array(rule.accuracy, float),
        build_variates(response_count, rule.sobol_point_count),
        *build_count_table(has_step_time, rule.samples_per_octave),
    )


def _build_many_choice_density(
    rule: _DirichletRule, response_count: int, active: set[str]
) -> Density:
    arguments = (rule, response_count, "step_time" in active)
    return Density(
        many_choice.log_density,
        lambda _: _build_many_choice_tables(*arguments),
        many_choice.log_density_vjp,
    )


def draw_rates(values: Values, rng: np.random.Generator) -> Array:
    """Draw rates [trial, response] from gamma distributions with mean `rate` and `rate_scale`.

    Where `rate_scale` is off, the result is `rate` itself.
    """
    rates = np.array(values["rate"])
    is_variable = values["rate_scale"] > 0
    scale = values["rate_scale"][is_variable, None]
    rates[is_variable] = rng.gamma(rates[is_variable] / scale, scale)
    return rates


def _draw_start(
    values: Values, arm_lengths: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw each trial's starting arm, and its distance from the centre along that arm."""
    trial_count, response_count = arm_lengths.shape
    position = np.zeros(trial_count, np.int64)  # Positive toward the first response.
    if response_count == 2:
        offset = np.rint((rng.random(trial_count) - 0.5) * values["start_range"]).astype(np.int64)
        position = np.clip(offset, 1 - arm_lengths[:, 1], arm_lengths[:, 0] - 1)

        is_beta_binomial = values["start"][:, 0] > 0
        lengths = arm_lengths[is_beta_binomial]
        probability = rng.beta(*values["start"][is_beta_binomial].T)
        distance_from_second_boundary = rng.binomial(lengths.sum(axis=1) - 2, probability) + 1
        position[is_beta_binomial] = distance_from_second_boundary - lengths[:, 1]
    return (position < 0).astype(np.int64), np.abs(position)


@dataclass(frozen=True)
class PRW(Family):
    """The Poisson random walk of Blurton, Kyllingsbæk, Nielsen and Bundesen (2020).

    Each response has a Poisson stream of counts, and one arm of a star graph. A count moves the
    walk outward on its response's arm, and inward on any other. The walk ends at the end of an
    arm. The family has an analytic density for any number of responses.

    Notes
    -----
    The model's parameters are:

    - `rate`, per response: the mean number of counts per second.
    - `threshold`, per response: the arm length, from 1 to 40. A value of 4.1 is 5 with
      probability 0.1, and otherwise 4.
    - `rate_scale`: the scale of the gamma distribution of the rates over trials.
    - `encoding_rate`: the rates rise as a gamma CDF with this rate and a shape of 5.
    - `start`, per response: the two shapes of a beta-binomial starting point. Two responses only.
    - `start_range`: the width of a uniform starting point, in place of `start`. Off by default.
    - `step_time`: the seconds that each count adds. Off by default.
    - `t0`, `t0_range` and `lapse`: see `Family`.

    `tva`, `ebrw`, `fixed_capacity` and `spare_capacity` derive `rate` from a theory.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> data = brt.PRW().simulate(200, seed=1, rate=[40, 20], threshold=4, t0=0.25)
    >>> model = brt.Model(brt.PRW(), data, parameters={"start": None})
    """

    parameters = (RATE, _THRESHOLD, RATE_SCALE, ENCODING_RATE, _START, _START_RANGE, _STEP_TIME)
    coordinates = (PaceAndAccuracy(), NonDecisionCoordinates())
    multimodal_profile = ("threshold", _THRESHOLD_EDGES)
    has_exchangeable_responses = True
    evidence_parameter = "rate"
    silent_parameter = "rate"
    summary_coefficients = ("pace", "accuracy: match")
    citation = "Blurton, Kyllingsbæk, Nielsen & Bundesen, 2020"

    def decide(self, values: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """Simulate each walk count by count, and then draw the time that its counts take."""
        rates = draw_rates(values, rng)
        total_rate = rates.sum(axis=1)
        # Gamma draws with a tiny shape can all underflow. Any proportions will then do, because
        # `total_rate` stays zero and makes the time infinite.
        rates[total_rate == 0, 0] = 1
        proportions = rates / rates.sum(axis=1, keepdims=True)

        # One uniform draw rounds all thresholds of a trial.
        arm_lengths = np.floor(values["threshold"] + rng.random((len(rates), 1))).astype(np.int64)
        start_arm, start_distance = _draw_start(values, arm_lengths, rng)
        counts, response = simulate_walks(proportions, arm_lengths, start_arm, start_distance, rng)

        with np.errstate(divide="ignore", over="ignore"):
            clock = rng.standard_gamma(counts) / total_rate
        time = convert_clock_to_time(clock, np.array(values["encoding_rate"]))
        return np.where(response < 0, np.inf, time + counts * values["step_time"]), response

    def density(self, response_count: int, active: set[str]) -> Density:
        """Return the exact density for two responses, and a coarse quadrature for more."""
        if response_count == 2:
            get_tables = partial(_get_two_choice_tables, "step_time" in active)
            return Density(two_choice.log_density, get_tables)
        return _build_many_choice_density(_INITIAL_RULE, response_count, active)

    def build_finer_densities(self, response_count: int, active: set[str]) -> tuple[Density, ...]:
        """Return the refined quadratures, which only more than two responses need."""
        if response_count == 2:
            return ()
        return tuple(
            _build_many_choice_density(rule, response_count, active) for rule in _REFINED_RULES
        )

    def get_accurate_density(
        self, packed_row: Array, response_count: int, active: set[str]
    ) -> Density:
        """Return the exact density for two nonzero rates, and otherwise a fine quadrature."""
        rates = self.unpack(packed_row[0], response_count)["rate"]
        if np.count_nonzero(rates) == response_count == 2:
            return self.density(response_count, active)
        return _build_many_choice_density(_PDF_RULE, response_count, active)

    def resolve_parameters(self, task: TaskContext) -> tuple[Parameter, ...]:
        """Adapt the defaults of `rate`, `start` and `rate_scale` to the task."""
        parameters = {parameter.name: parameter for parameter in self.all_parameters}
        if not task.has_stimulus:
            parameters["rate"] = replace(RATE, default=ACCUMULATOR)
        if task.response_count > 2 or task.entries.get("start_range") is not None:
            parameters["start"] = replace(_START, default=None)
        distractor_column = get_distractor_column(task.entries.get("rate"))
        if distractor_column is not None:
            # Attention scales the whole gamma distribution of the rates, not only its mean.
            evidence_scale = replace(RATE_SCALE, name="evidence_scale")
            weighted_scale = build_attention_weighted(evidence_scale, distractor_column)
            parameters["rate_scale"] = replace(RATE_SCALE, default=weighted_scale)
        return tuple(parameters.values())

    def iterate_constraints(
        self, values: TensorValues, response_count: int
    ) -> Iterator[Constraint]:
        """Require a nonzero rate, and at most one start model, which needs two nonzero rates."""
        is_positive_rate = values["rate"] > 0
        is_positive_shape = values["start"] > 0
        is_start_off = {
            "start": ~is_positive_shape.any(axis=-1),
            "start_range": values["start_range"] <= 0,
        }
        if response_count > 2:
            for name, is_off in is_start_off.items():
                yield Constraint(
                    is_off,
                    f"{name!r} is defined for two responses, but there are {response_count}. "
                    "Switch it off, and let 'threshold' differ by accumulator to model a bias.",
                )
        yield Constraint(
            is_start_off["start"] | is_start_off["start_range"],
            "'start' and 'start_range' are rival start models. Switch one off.",
        )
        yield Constraint(
            is_start_off["start"] | is_positive_shape.all(axis=-1),
            "Both shapes of 'start' must be above zero.",
        )
        for name, is_off in is_start_off.items():
            yield Constraint(
                is_off | is_positive_rate.all(axis=-1),
                f"With {name!r} on, neither 'rate' can be zero. Switch {name!r} off.",
            )
        yield Constraint(is_positive_rate.any(axis=-1), "At least one 'rate' must be above zero.")

    def has_hard_t0(self, active: set[str]) -> bool:
        """Return True unless `encoding_rate` or `t0_range` smooths the onset of the density."""
        return active.isdisjoint({"encoding_rate", "t0_range"})

    def validate_design(self, variables: Mapping[str, list[str]]) -> None:
        """Reject thresholds that differ by accumulator while `start` also models the bias."""
        if "start" in variables and ACCUMULATOR in variables["threshold"]:
            raise InputError(
                "With the beta-binomial 'start', only the sum of the thresholds is identified, so "
                "'threshold' cannot depend on 'accumulator'. Remove that term, or switch 'start' "
                "off."
            )
