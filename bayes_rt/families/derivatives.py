"""Compare the derivatives of a family's density with finite differences."""

from collections.abc import Collection

import numpy as np

from bayes_rt.families.interface import FamilyInterface
from bayes_rt.kernels.observation import LAPSE, T0, T0_RANGE
from bayes_rt.likelihood.base import Likelihood, Observations
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

# Enough trials for every response to occur, and few enough to cost no time.
_TRIAL_COUNT = 100
# Any positive value serves. The derivative with respect to `t0` tests the kernel's last row.
_T0_SECONDS = 0.25
# Relative to the value. A larger step is biased, and a smaller one amplifies a series' error.
_RELATIVE_STEP = 1e-5
# For the derivative with respect to a log value, whose typical size is 10 with these trials.
_ABSOLUTE_TOLERANCE = 0.05
_RELATIVE_TOLERANCE = 0.01


def _build_test_likelihood(
    family: FamilyInterface, row: Array, response_count: int, active: set[str]
) -> Likelihood | None:
    """Return the likelihood of trials that are simulated at `row`, if there is a density."""
    factory = family.get_likelihood_factory(response_count, active)
    if factory is None:
        return None
    rows = np.tile(row, (_TRIAL_COUNT, 1))
    rt, response = family.simulate_rows(rows, response_count, np.random.default_rng(0))
    observed = Observations(np.zeros(_TRIAL_COUNT, int), response, rt, response_count)
    observed = observed.take(np.isfinite(rt))
    if not len(observed):
        return None
    return factory(observed.take(np.isfinite(factory(observed).evaluate_trials(row))))


def validate_derivatives(
    family: FamilyInterface,
    packed_row: Array,
    response_count: int,
    active: set[str],
    estimated: Collection[str],
) -> None:
    """Raise an InputError if the density's gradient differs from central differences.

    Parameters
    ----------
    family : FamilyInterface
        A family with RTs. Nothing is checked if it has no density.
    packed_row : ndarray [1, column]
        The values at which to check. The timing parameters are replaced.
    response_count : int
        The number of responses.
    active : set of str
        The parameters that are switched on.
    estimated : collection of str
        The parameters of the decision process whose derivatives are checked, besides `t0`.
    """
    row = packed_row.copy()
    row[:, T0] = _T0_SECONDS
    row[:, [T0_RANGE, LAPSE]] = 0
    likelihood = _build_test_likelihood(family, row, response_count, active)
    if likelihood is None:
        return
    gradient = likelihood.evaluate_cells(row)[1][0]
    slices = family.get_slices(response_count)
    names = [parameter.name for parameter in family.parameters if parameter.name in estimated]
    for name in [*names, "t0"]:
        for column in range(slices[name].start, slices[name].stop):
            scale = abs(row[0, column]) or 1.0
            step = np.zeros(row.shape)
            step[0, column] = _RELATIVE_STEP * scale
            upper = likelihood.evaluate_trials(row + step).sum()
            lower = likelihood.evaluate_trials(row - step).sum()
            expected = (upper - lower) / (2 * step[0, column])
            tolerance = _ABSOLUTE_TOLERANCE / scale + _RELATIVE_TOLERANCE * abs(expected)
            if not np.isfinite(expected) or abs(gradient[column] - expected) <= tolerance:
                continue
            location = "the last row, for the time," if name == "t0" else f"row {column}"
            raise InputError(
                f"The density of {family.name} has a wrong derivative with respect to {name!r}: "
                f"it sums to {gradient[column]:.4g} over simulated trials, but finite differences "
                f"give {expected:.4g}. Correct {location} of `derivatives` in its kernel."
            )
