"""The Poisson counter model of accuracy under masking (Blurton et al., 2020, Appendix A)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import gammainc

from bayes_rt.families.interface import UNFINISHED, Constraint, TaskContext, TensorValues
from bayes_rt.families.links import LOG, SOFTMAX, Link, build_capped_log_link
from bayes_rt.families.parameter import ACCUMULATOR, Derived, Entry, Parameter, Prior
from bayes_rt.families.prw import ENCODING_RATE, PRW, RATE, RATE_SCALE, draw_rates
from bayes_rt.families.untimed import UntimedFamily, append_no_response
from bayes_rt.kernels import counter
from bayes_rt.kernels.categorical import VECTOR_FUNCTION
from bayes_rt.kernels.counter_function import evaluate_win_probabilities
from bayes_rt.kernels.prw.encoding import ENCODING_STAGE_COUNT
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.likelihood.analytic import get_unit_gauss_legendre_rule
from bayes_rt.tracing.array import TracedArray
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array, Namespace, Tensor, Values

# A masked display is far shorter than this, so a column with a larger value is in milliseconds.
_MAX_EXPOSURE_SECONDS = 5
# The rounding error that is allowed in the sum of the guessing probabilities.
_SUM_TOLERANCE = 1e-9
# Keeps the log odds finite where the guessing probabilities sum to 1.
_MIN_NO_RESPONSE_PROBABILITY = 1e-12


def _convert_to_guess_probabilities(log_odds: Tensor, xp: Namespace) -> Tensor:
    return xp.exp(log_odds) / (1 + xp.exp(log_odds).sum(axis=-1, keepdims=True))


def _convert_to_guess_log_odds(probabilities: Array) -> Array:
    no_response_probability = 1 - probabilities.sum(axis=-1, keepdims=True)
    return np.log(probabilities / np.maximum(no_response_probability, _MIN_NO_RESPONSE_PROBABILITY))


# A multinomial logit whose reference category is giving no response.
_GUESS_LINK = Link(
    "log odds against declining",
    _convert_to_guess_probabilities,
    _convert_to_guess_log_odds,
    lower=0,
    upper=1,
    couples_responses=True,
)
_GUESS = Parameter(
    "guess",
    _GUESS_LINK,
    Prior(0.0, 2.0, subject_sd=1.5),
    per_response=True,
    default=ACCUMULATOR,
    off=0.0,
    allows_match=False,
)


def build_exposure_entry(column: str, seconds_per_unit: float) -> Derived:
    """Return the entry that reads the exposure from a data column, and converts it to seconds."""
    return Derived(
        lambda _xp, duration: duration * seconds_per_unit,
        parts=(),
        columns={"duration": column},
        recipe={"function": "exposure", "column": column, "seconds_per_unit": seconds_per_unit},
    )


def _compute_effective_exposure(values: Values) -> Array:
    """Return the effective exposure in seconds. A counter's mean is its rate times this.

    With G(n, x) the gamma CDF, n the encoding stages, r = `encoding_rate` and T = `exposure`:

        sustained = integral of G(n, r t) from 0 to T = T G(n, r T) - n / r * G(n + 1, r T)
        clock = sustained + `transient` * G(n, `transient_rate` * T)

    Where `encoding_rate` is off, the sustained term is T.
    """
    stage_count = ENCODING_STAGE_COUNT
    exposure = values["exposure"]
    is_filtered = values["encoding_rate"] > 0
    encoding_rate = np.where(is_filtered, values["encoding_rate"], 1)
    scaled_exposure = encoding_rate * exposure
    delay = stage_count / encoding_rate * gammainc(stage_count + 1, scaled_exposure)
    sustained = exposure * gammainc(stage_count, scaled_exposure) - delay
    transient_fraction = gammainc(stage_count, values["transient_rate"] * exposure)
    return np.where(is_filtered, sustained, exposure) + values["transient"] * transient_fraction


def _compute_win_probabilities(inputs: Tensor) -> Tensor:
    """Return each counter's probability of winning, and then that of too few counts.

    `inputs` [cell, counter + 2] holds the mean counts, their overdispersion and `min_count`.
    """
    counter_count = inputs.shape[1] - 2
    # Exact for the tie-breaking polynomial, whose degree is the number of counters minus 1.
    rule = get_unit_gauss_legendre_rule((counter_count + 1) // 2)
    if isinstance(inputs, TracedArray):
        closure = VECTOR_FUNCTION.bind(evaluate_win_probabilities, tuple(rule))
        return inputs.call_closure(closure, counter_count + 1)
    directions = np.zeros((*inputs.shape, WIDTH))
    return counter.compute_win_probabilities(np.ascontiguousarray(inputs), directions, *rule)[0]


@dataclass(frozen=True)
class PoissonCounter(UntimedFamily):
    """The Poisson counter model of responses to a masked display, without RTs.

    The counter with the largest count at the end of the exposure wins, and ties are broken at
    random. With too few counts, the observer guesses or gives no response (Blurton et al., 2020,
    Appendix A).

    Notes
    -----
    The model's parameters are:

    - `rate`, per response: the mean number of counts per second.
    - `rate_scale`: the scale of the gamma distribution of the rates over trials.
    - `encoding_rate`: the rate of the sustained channel's encoding filter.
    - `transient`, `transient_rate`: the transient channel's gain in seconds, and its rate. Off by
      default.
    - `guess`, per response: the probability of the response when there are too few counts.
    - `min_count`: the count that the winner must reach. Off by default, which is 1.
    - `exposure`: the duration of the display in seconds. `Model` reads it from the column that
      its argument `exposure` names, as milliseconds if any value exceeds 5.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> brt.PoissonCounter().probabilities(rate=[60, 12], guess=[0.3, 0.2], exposure=0)
    array([0.3, 0.2])
    """

    parameters = (
        replace(RATE, prior=Prior(3.0, 1.2, subject_sd=0.6, effect_sd=0.7, match_mean=1.2)),
        replace(RATE_SCALE, prior=Prior(1.0, 1.0)),
        replace(ENCODING_RATE, prior=Prior(5.3, 1.0)),
        Parameter("transient", LOG, Prior(-5.0, 1.0), default=None, off=0.0),
        Parameter("transient_rate", LOG, Prior(5.7, 0.7), default=None, off=0.0),
        _GUESS,
        Parameter(
            "min_count", build_capped_log_link(1, 20), Prior(0.0, 1.0), default=None, off=1.0
        ),
        Parameter("exposure", LOG, default=None),
    )
    constant_parameters = ("exposure",)
    keeps_unanswered = True
    evidence_parameter = "rate"
    silent_parameter = "rate"
    citation = PRW.citation

    def compute_outcome_probabilities(self, values: Values) -> Array:
        """Return P(win) + P(too few counts) * `guess` per response, and then the remainder."""
        clock = _compute_effective_exposure(values)[..., None]
        mean_counts = values["rate"] * clock
        overdispersion = values["rate_scale"][..., None] * clock
        min_count = values["min_count"][..., None]
        inputs = np.concatenate([mean_counts, overdispersion, min_count], axis=-1)
        probabilities = _compute_win_probabilities(inputs)
        win_probability = probabilities[..., :-1]
        too_few_probability = probabilities[..., -1:]
        guess = values["guess"]
        return append_no_response(
            win_probability + too_few_probability * guess,
            too_few_probability * (1 - guess.sum(axis=-1, keepdims=True)),
        )

    def decide(self, values: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw the counts, and return NaN times with the winner, a guess or `UNFINISHED`."""
        counts = rng.poisson(draw_rates(values, rng) * _compute_effective_exposure(values)[:, None])
        trial_count, response_count = counts.shape
        winner = (counts + rng.random(counts.shape)).argmax(axis=1)  # The noise breaks ties.
        guess = (rng.random((trial_count, 1)) > values["guess"].cumsum(axis=1)).sum(axis=1)
        guess[guess == response_count] = UNFINISHED
        min_count = np.floor(values["min_count"] + rng.random(trial_count))
        response = np.where(counts.max(axis=1) >= min_count, winner, guess)
        return np.full(trial_count, np.nan), response

    def build_exposure_entries(
        self, column: str | None, durations: pd.Series | None
    ) -> dict[str, Entry]:
        """Return the entry for `exposure`, with the unit inferred from `durations`."""
        if column is None:
            return {}
        is_milliseconds = (
            durations is not None
            and pd.to_numeric(durations, errors="coerce").max() > _MAX_EXPOSURE_SECONDS
        )
        return {"exposure": build_exposure_entry(column, 0.001 if is_milliseconds else 1.0)}

    def resolve_parameters(self, task: TaskContext) -> tuple[Parameter, ...]:
        """Require an exposure, and adapt `rate`, `guess` and `transient_rate` to the task."""
        if isinstance(task.entries.get("exposure"), str | None):
            raise InputError(
                "PoissonCounter needs the exposure of each trial. Name its column with `exposure`."
            )
        parameters = {parameter.name: parameter for parameter in self.parameters}
        if not task.has_stimulus:
            parameters["rate"] = replace(parameters["rate"], default=ACCUMULATOR)
        if not task.has_missing_responses:
            parameters["guess"] = replace(_GUESS, link=SOFTMAX)
        if task.entries.get("transient") is not None:
            parameters["transient_rate"] = replace(parameters["transient_rate"], default="1")
        return tuple(parameters.values())

    def iterate_constraints(
        self, values: TensorValues, response_count: int
    ) -> Iterator[Constraint]:
        """Require valid guessing probabilities, exposures and transient channel."""
        yield Constraint(
            values["guess"].sum(axis=-1) <= 1 + _SUM_TOLERANCE,
            "The values of 'guess' are probabilities, so they can sum to at most 1.",
        )
        yield Constraint(
            values["exposure"] >= 0, "'exposure' cannot be negative. Use 0 for a catch trial."
        )
        yield Constraint(
            (values["transient"] <= 0) | (values["transient_rate"] > 0),
            "'transient' needs a 'transient_rate' above zero.",
        )
