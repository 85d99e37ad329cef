"""Tell whether the user's code that is passed to `load` behaves like the code that was fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_rt import __version__
from bayes_rt.families.base import Family
from bayes_rt.families.parameter import Derived
from bayes_rt.families.validation import is_shipped
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.kernels.observation import LAPSE, T0, T0_RANGE
from bayes_rt.likelihood.base import Observations
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

# Changing a constant of this block invalidates the probes in saved fits.
_PROBE_SCALES = (0.0, 0.5, -0.5, 1.0, -1.0, 1.5)  # Largest offsets from the prior mean, in SDs.
_PROBE_CELL_COUNT = 8  # Cells per scale at which the simulator and the density are evaluated.
_PROBE_REPEAT_COUNT = 20  # Simulated trials per cell and scale.
_PROBE_DECISION_TIMES = (0.03, 0.1, 0.3, 0.8, 2.0, 5.0)  # Seconds.
_MIN_LOG_DENSITY = -25.0  # Below this, a series may be dominated by rounding error.
_SENTINEL = 1e300  # Encodes infinity and NaN, which JSON lacks.

_TOLERANCE = 1e-5  # Relative and absolute. Exceeds another processor's rounding, also in float32.
_UPGRADE_DENSITY_TOLERANCE = 0.1  # Nats by which a release may refine an inherited density.
_MAX_MISMATCH_COUNT = 1  # Simulated trials that rounding may move across a decision boundary.
_MAX_KS_STATISTIC = 2.7  # Scaled two-sample Kolmogorov-Smirnov statistic at p = 1e-6.


def has_user_code(problem: Problem) -> bool:
    """Return whether the family or a `Derived` function is defined outside the package."""
    entries = [
        parameter.default for parameter in problem.hierarchy.design.parameter_by_name.values()
    ]
    return not is_shipped(type(problem.family)) or any(
        isinstance(entry, Derived) and not is_shipped(entry.function) for entry in entries
    )


def _encode_array(array: ArrayLike) -> list[Any]:
    finite = np.nan_to_num(
        np.asarray(array, float), nan=_SENTINEL / 2, posinf=_SENTINEL, neginf=-_SENTINEL
    )
    return list(finite.tolist())


def _compute_probe_values(problem: Problem) -> Array:
    """Return [scale, cell, column] around the prior mean, without a random generator."""
    hierarchy = problem.hierarchy
    values = []
    for index, scale in enumerate(_PROBE_SCALES):
        pattern = np.cos((index + 1) * np.arange(len(hierarchy.prior_mean)))
        group_mean = hierarchy.prior_mean + scale * pattern * hierarchy.prior_sd
        values.append(
            compute_cell_values(hierarchy, problem.matrices, hierarchy.compute_means(group_mean))
        )
    return np.stack(values)


def _probe_simulator(family: Family, rows: Array, response_count: int) -> dict[str, Any]:
    rows = np.repeat(rows, _PROBE_REPEAT_COUNT, axis=0)
    rng = np.random.default_rng(0)
    if is_shipped(family.simulate_rows):
        simulated = family.decide(family.unpack(rows, response_count), rng)
    else:
        simulated = family.simulate_rows(rows, response_count, rng)
    # NumPy and this package may change their random streams between releases.
    rng = np.random.default_rng(0)
    stream_sample: list[Any] = [
        rng.random(), rng.normal(), rng.exponential(), rng.gamma(2), rng.beta(2, 3), rng.wald(1, 1),
        rng.poisson(50), rng.binomial(100, 0.4), rng.integers(1000), rng.random(),
    ]  # fmt: skip
    return {
        "trials": _encode_array(np.column_stack(simulated)),
        "stream_sample": _encode_array(stream_sample),
        "package_version": __version__ if is_shipped(family.decide) else None,
    }


def _probe_density(problem: Problem, rows: Array) -> dict[str, Any] | None:
    family = problem.family
    likelihood_factory = problem.exact_density
    if likelihood_factory is None:
        return None
    rows = rows.copy()
    if family.has_rt:
        rows[:, [T0, T0_RANGE, LAPSE]] = 0  # The package adds these, and may refine its quadrature.
    times = _PROBE_DECISION_TIMES if family.has_rt else (np.nan,)
    response_count = problem.observed.response_count
    grid = np.meshgrid(np.arange(len(rows)), np.arange(response_count), times, indexing="ij")
    cell, response, rt = (axis.ravel() for axis in grid)
    log_density = likelihood_factory(
        Observations(cell, response, rt, response_count)
    ).evaluate_trials(rows)
    definitions = (
        family.density,
        family.get_likelihood_factory,
        getattr(family, "compute_outcome_probabilities", family.density),
    )
    return {
        "log_density": _encode_array(np.maximum(log_density, _MIN_LOG_DENSITY)),
        "package_version": __version__ if all(map(is_shipped, definitions)) else None,
    }


@np.errstate(all="ignore")
def probe_behaviour(problem: Problem) -> dict[str, Any]:
    """Evaluate the priors, links, `Derived` functions, simulator and density at fixed inputs.

    The result is strict JSON, for `validate_behaviour`. A family of the package is not run.
    """
    hierarchy = problem.hierarchy
    family = problem.family
    response_count = problem.observed.response_count
    values = _compute_probe_values(problem)
    cell_count = values.shape[1]
    sampled_values = values[:, np.linspace(0, cell_count - 1, _PROBE_CELL_COUNT).astype(int)]
    # A weighted mean covers the cells that are not sampled.
    mean_values = np.average(values, axis=1, weights=2 + np.cos(np.arange(cell_count)))
    summary = np.concatenate([sampled_values, mean_values[:, None]], axis=1)
    priors = [hierarchy.prior_mean, hierarchy.prior_sd, hierarchy.sd_prior_scale]
    if hierarchy.items:
        priors.append(hierarchy.items.sd_prior_scale)
    probe: dict[str, Any] = {
        "parameters": list(hierarchy.design.parameter_by_name),
        "priors": _encode_array(np.concatenate(priors)),
        "values": {
            name: _encode_array(summary[..., columns])
            for name, columns in family.get_slices(response_count).items()
        },
    }
    if not is_shipped(type(family)):
        rows = sampled_values.reshape(-1, values.shape[-1])
        probe["simulator"] = _probe_simulator(family, rows, response_count)
        probe["density"] = _probe_density(problem, rows)
    return probe


def _is_close(expected: ArrayLike, actual: ArrayLike, tolerance: float = _TOLERANCE) -> bool:
    return np.shape(expected) == np.shape(actual) and np.allclose(
        expected, actual, rtol=_TOLERANCE, atol=tolerance
    )


def _is_same_simulator(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> bool:
    """Compare trial by trial under one random stream, and otherwise in distribution."""
    samples = [np.array(probe["trials"]) for probe in (expected, actual)]
    is_same_version = expected["package_version"] == actual["package_version"]
    is_inherited = expected["package_version"] and actual["package_version"]
    is_same_stream = _is_close(expected["stream_sample"], actual["stream_sample"])
    if is_same_stream and (is_same_version or not is_inherited):
        is_match = np.isclose(samples[0], samples[1], rtol=_TOLERANCE, atol=_TOLERANCE).all(axis=1)
        return bool(np.count_nonzero(~is_match) <= _MAX_MISMATCH_COUNT)
    times, responses = np.concatenate(samples).T
    trial_count = len(samples[0])
    for response in np.unique(responses):
        counts = [
            np.searchsorted(np.sort(sample[sample[:, 1] == response, 0]), times, side="right")
            for sample in samples
        ]
        if np.abs(counts[0] - counts[1]).max() > _MAX_KS_STATISTIC * np.sqrt(2 * trial_count):
            return False
    return True


def _is_same_density(expected: Mapping[str, Any] | None, actual: Mapping[str, Any] | None) -> bool:
    if expected is None or actual is None:
        return expected is actual
    package_versions = {expected["package_version"], actual["package_version"]}
    is_upgraded = len(package_versions) > 1 and None not in package_versions
    tolerance = _UPGRADE_DENSITY_TOLERANCE if is_upgraded else _TOLERANCE
    return _is_close(expected["log_density"], actual["log_density"], tolerance)


def _list_differences(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> list[str]:
    """Return the first stage that differs, since each stage is the input of the next."""
    if expected["parameters"] != actual["parameters"]:
        return [f"the parameters ({actual['parameters']}, expected {expected['parameters']})"]
    if not _is_close(expected["priors"], actual["priors"]):
        return ["the priors"]
    differences = [
        f"the link, fixed value or Derived function of {name!r}"
        for name, values in expected["values"].items()
        if not _is_close(values, actual["values"].get(name, []))
    ]
    if differences or "simulator" not in expected:
        return differences
    if "simulator" not in actual:
        return ["the family"]
    if not _is_same_simulator(expected["simulator"], actual["simulator"]):
        differences.append("the simulator (`decide`, under a fixed seed)")
    if not _is_same_density(expected["density"], actual["density"]):
        differences.append("the density")
    return differences


def validate_behaviour(stored: Mapping[str, Any] | None, problem: Problem) -> None:
    """Raise an InputError if `problem` does not reproduce `stored`. None is always accepted."""
    if stored is None:
        return
    if differences := _list_differences(stored, probe_behaviour(problem)):
        raise InputError(
            f"This {problem.family.name} model differs from the fitted one in "
            f"{' and '.join(differences)}. Pass `load` the `family` and `parameters` that were "
            "fitted, or fit again with the new code."
        )
