"""Tell whether a checkpoint is of the same trials, model and software."""

import hashlib
from collections.abc import Iterable
from dataclasses import astuple
from importlib.metadata import version

import numpy as np
from numpy.typing import ArrayLike

from bayes_rt import __version__
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.specification.problem import Problem

_LIBRARIES = ("pymc", "pytensor", "numba", "arviz")
_FINGERPRINT_TRIAL_COUNT = 200  # Enough to notice a change in a rare branch of a simulator.


def get_versions() -> dict[str, str]:
    """Return the versions of this package and of the libraries that the draws depend on."""
    return {"bayes-rt": __version__} | {name: version(name) for name in _LIBRARIES}


def compute_digest(arrays: Iterable[ArrayLike]) -> str:
    """Hash arrays in single precision, since another processor may round differently."""
    parts = (np.nan_to_num(np.asarray(array, np.float32)).tobytes() for array in arrays)
    return hashlib.sha256(b"|".join(parts)).hexdigest()[:16]


@np.errstate(all="ignore")
def _simulate_from_prior(problem: Problem) -> list[ArrayLike]:
    """Run a seeded simulation, which reflects any change to priors, formulas or a user's code."""
    rng = np.random.default_rng(0)
    draw = problem.hierarchy.draw_prior(1, rng).select(0)
    values = compute_cell_values(
        problem.hierarchy, problem.matrices, draw.coefficients, draw.item_effects
    )
    rows = values[rng.integers(len(values), size=_FINGERPRINT_TRIAL_COUNT)]
    simulated = problem.family.simulate_rows(rows, problem.observed.response_count, rng)
    return [values.sum(axis=0), *simulated, astuple(problem.window)]


def compute_fingerprint(problems: list[Problem]) -> dict[str, object]:
    """Return what identifies a checkpoint's trials, model and software, as JSON data."""
    trial_arrays: list[ArrayLike] = []
    model_arrays: list[ArrayLike] = []
    for problem in problems:
        trial_arrays += [problem.observed.response, problem.observed.rt]
        model_arrays += [problem.observed.cell, *_simulate_from_prior(problem)]
    return {
        "trials": compute_digest(trial_arrays),
        "model": compute_digest(model_arrays),
        "versions": get_versions(),
    }
