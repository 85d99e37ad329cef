"""Theories of the Poisson rates, as `Derived` entries for `parameters={"rate": ...}`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayes_rt.families.links import LOG, SOFTMAX
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Derived, Entry, Parameter, Prior
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Namespace, Tensor

_EVIDENCE = Parameter(
    "evidence",
    LOG,
    Prior(3.3, 1.2, subject_sd=0.6, effect_sd=0.3, effect_subject_sd=0.15, match_mean=0.6),
    per_response=True,
    default=MATCH,
)
_DISTRACTOR_WEIGHT = Parameter("distractor_weight", LOG, Prior(-1.2, 1.0))
_CAPACITY = Parameter("capacity", LOG, Prior(4.3, 1.0, effect_sd=0.3, effect_subject_sd=0.15))
_CAPACITY_FRACTION = Parameter(
    "share",
    SOFTMAX,
    Prior(0.0, 1.0, subject_sd=0.3, effect_subject_sd=0.2, match_mean=0.6),
    per_response=True,
    default=MATCH,
)
_RETRIEVAL_RATE = Parameter("retrieval_rate", LOG, Prior(3.0, 1.5))

# The correct response's largest fraction of `capacity`. Below 1, the other rates stay positive.
_MAX_CORRECT_FRACTION = 0.999


def build_attention_weighted(parameter: Parameter, distractor_column: str) -> Derived:
    """Return `parameter` times the target's relative attentional weight.

    That weight is 1 / (1 + distractor count * `distractor_weight`).
    """

    def apply_attention(
        _xp: Namespace, distractor_weight: Tensor, distractor_count: Tensor, **parts: Tensor
    ) -> Tensor:
        return parts[parameter.name] / (1 + distractor_count * distractor_weight)

    return Derived(
        apply_attention,
        parts=(parameter, _DISTRACTOR_WEIGHT),
        columns={"distractor_count": distractor_column},
    )


def get_distractor_column(entry: Entry) -> str | None:
    """Return the `distractors` of an entry that `tva` built, and None for any other entry."""
    if isinstance(entry, Derived) and entry.recipe and entry.recipe.get("function") == "tva":
        return str(entry.recipe["distractors"])
    return None


def tva(distractors: str) -> Derived:
    """Derive the rates from the rate equation of the theory of visual attention (Bundesen, 1990).

    rate = `evidence` / (1 + distractor count * `distractor_weight`), where `evidence` is the
    theory's eta times beta. `PRW` derives `rate_scale` from `evidence_scale` in the same way, so
    distractors slow the walk without changing its accuracy.

    Parameters
    ----------
    distractors : str
        The data column with the number of distractors on each trial.

    Returns
    -------
    Derived
        The entry for `rate`, with the parts `evidence` (per response) and `distractor_weight`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> parameters = {"rate": brt.tva("distractor_count"), "evidence": "match * contrast"}
    """
    return replace(
        build_attention_weighted(_EVIDENCE, distractors),
        recipe={"function": "tva", "distractors": distractors},
    )


def fixed_capacity() -> Derived:
    """Derive rates that sum to a fixed processing capacity.

    rate = `capacity` * `share`, where `share` sums to 1 over the responses.

    Returns
    -------
    Derived
        The entry for `rate`, with the parts `share` (per response) and `capacity`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> parameters = {"rate": brt.fixed_capacity(), "share": "match * contrast"}
    """

    def compute_rates(_xp: Namespace, capacity: Tensor, share: Tensor) -> Tensor:
        return capacity * share

    return Derived(
        compute_rates, parts=(_CAPACITY_FRACTION, _CAPACITY), recipe={"function": "fixed_capacity"}
    )


def spare_capacity() -> Derived:
    """Derive rates in which the incorrect responses divide the capacity that remains.

    The correct response's rate is its `evidence`, limited to just below `capacity`. The others
    divide the remainder in proportion to their `evidence` (Blurton et al., 2020, Appendix E).
    The model needs a `stimulus`.

    Returns
    -------
    Derived
        The entry for `rate`, with the parts `evidence` (per response) and `capacity`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> parameters = {"rate": brt.spare_capacity(), "evidence": "accumulator + contrast"}
    """

    def compute_rates(
        xp: Namespace, evidence: Tensor, capacity: Tensor, is_correct: Tensor
    ) -> Tensor:
        correct_rate = xp.minimum(evidence * is_correct, _MAX_CORRECT_FRACTION * capacity)
        remainder = capacity - correct_rate.sum(axis=-1, keepdims=True)
        error_evidence = evidence * (1 - is_correct)
        error_rates = remainder * error_evidence / error_evidence.sum(axis=-1, keepdims=True)
        return correct_rate + error_rates

    return Derived(
        compute_rates,
        parts=(replace(_EVIDENCE, default=ACCUMULATOR), _CAPACITY),
        columns={"is_correct": MATCH},
        recipe={"function": "spare_capacity"},
    )


def ebrw(exemplars: Mapping[str, Sequence[float]], categories: Sequence[int]) -> Derived:
    """Derive the rates from the exemplar-based random walk (Nosofsky & Palmeri, 1997).

    A response's rate is `retrieval_rate` times the summed similarity exp(-distance) of the
    stimulus to that category's exemplars. The distance is city-block, with the weight
    `sensitivity_<column>` on each stimulus dimension.

    Parameters
    ----------
    exemplars : mapping of str to sequence of float
        From the data column of each stimulus dimension to the exemplars' positions on it.
    categories : sequence of int
        Each exemplar's response, as an index from 0.

    Returns
    -------
    Derived
        The entry for `rate`, with the parts `retrieval_rate` and `sensitivity_<column>`.

    Raises
    ------
    InputError
        If a column does not have one position per element of `categories`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> rate = brt.ebrw({"size": [1, 2, 5]}, categories=[0, 0, 1])
    >>> [part.name for part in rate.parts]
    ['retrieval_rate', 'sensitivity_size']
    """
    position_counts = {column: len(positions) for column, positions in exemplars.items()}
    if set(position_counts.values()) != {len(categories)}:
        raise InputError(
            f"`exemplars` needs one position per entry of `categories` ({len(categories)}) for "
            f"each column, but the counts are {position_counts}."
        )
    membership = np.eye(max(categories) + 1)[list(categories)]  # [exemplar, response]

    def compute_rates(xp: Namespace, retrieval_rate: Tensor, **arguments: Tensor) -> Tensor:
        distance = 0  # [..., cell, exemplar]
        for column, positions in exemplars.items():
            difference = arguments[f"position_{column}"] - np.array(positions, float)
            distance = distance + arguments[f"sensitivity_{column}"] * xp.abs(difference)
        return retrieval_rate * (xp.exp(-distance) @ membership)

    # Each prior is centred on the reciprocal of the positions' SD, so units do not matter.
    sensitivities = [
        Parameter(f"sensitivity_{column}", LOG, Prior(-np.log(np.std(positions) or 1), 1.0))
        for column, positions in exemplars.items()
    ]
    return Derived(
        compute_rates,
        parts=(_RETRIEVAL_RATE, *sensitivities),
        columns={f"position_{column}": column for column in exemplars},
        recipe={"function": "ebrw", "exemplars": exemplars, "categories": categories},
    )
