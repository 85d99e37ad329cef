"""Assertions for the closures that `Likelihood.bind_units` returns."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from bayes_rt.kernels import kernel
from bayes_rt.kernels.interfaces import evaluate_unit_cells
from bayes_rt.likelihood.base import Observations
from tests.support import compute_central_differences

CELL_COUNT = 7
UNIT_CELLS = [np.array(cells, int) for cells in ([4, 6], [3], [0, 2, 5], [], [1])]
"""Interleaved units. Cells 2 and 3 have no trials, and so neither have the units 1 and 3."""


@kernel
def _call_closure(handle, unit, values, gradient, with_gradient):
    return evaluate_unit_cells(handle, unit, values, gradient, with_gradient)


def evaluate_unit(closure, unit, values, with_gradient=True):
    gradient = np.full(values.shape, np.nan)
    return _call_closure(closure.handle, unit, values, gradient, with_gradient), gradient


def simulate_cells(family, values, trial_count=90):
    """Return values [cell, column] near the dict `values`, and weighted trials in random order."""
    rng = np.random.default_rng(0)
    row, response_count = family.pack(values)
    packed = row * rng.uniform(0.95, 1.05, (CELL_COUNT, row.shape[1]))
    cell = rng.choice([0, 1, 4, 5, 6], trial_count)
    rt, response = family.simulate_rows(packed[cell], response_count, rng)
    weights = rng.uniform(0.5, 2, trial_count)
    return packed, Observations(cell, response, rt, response_count, weights)


def apply_window(observed, window):
    """Drop the trials outside the limits, and turn those after the deadline into misses."""
    observed = observed.take(window.contains(observed.rt))
    is_missed = observed.rt > window.deadline
    response = np.where(is_missed, -1, observed.response)
    return replace(observed, response=response, rt=np.where(is_missed, np.nan, observed.rt))


def assert_units_match_trials(likelihood, observed, values, value_rtol=1e-10, gradient_tol=2e-4):
    """Compare each unit's closure with the trials' values, finite differences and other threads."""
    closure = likelihood.bind_units(UNIT_CELLS)
    terms = likelihood.evaluate_trials(values) * observed.weights
    is_tested = values != 0

    def compute_total(tested_values):
        perturbed = values.copy()
        perturbed[is_tested] = tested_values
        return likelihood.evaluate_trials(perturbed) @ observed.weights

    expected = np.zeros(values.shape)
    expected[is_tested] = compute_central_differences(compute_total, values[is_tested])
    expected *= values  # On the log scale, where all columns have similar magnitudes.
    atol = gradient_tol * (1 + np.abs(expected).max())
    batch_gradient = likelihood.compute_gradient(values, observed.weights)
    np.testing.assert_allclose(batch_gradient * values, expected, atol=atol)

    def evaluate(unit, with_gradient=True):
        return evaluate_unit(closure, unit, values[UNIT_CELLS[unit]], with_gradient)

    results = [evaluate(unit) for unit in range(len(UNIT_CELLS))]
    for unit, (total, gradient) in enumerate(results):
        cells = UNIT_CELLS[unit]
        assert total == pytest.approx(terms[np.isin(observed.cell, cells)].sum(), rel=value_rtol)
        assert evaluate(unit, with_gradient=False)[0] == pytest.approx(total, rel=1e-12)
        np.testing.assert_allclose(gradient * values[cells], expected[cells], atol=atol)

    units = np.random.default_rng(0).integers(len(UNIT_CELLS), size=60)
    with ThreadPoolExecutor(4) as executor:
        for unit, (total, gradient) in zip(units, executor.map(evaluate, units), strict=True):
            assert total == results[unit][0]
            np.testing.assert_array_equal(gradient, results[unit][1])
