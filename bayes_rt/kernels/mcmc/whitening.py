"""Each unit's approximate posterior given the group, and standard scores z under it.

A Gaussian approximation of the likelihood and the normal population give a normal posterior of the
*free* coefficients x, conditional on the others. With L L' its precision, z = L'(x - centre).
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import kernel
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.linalg import (
    factorise,
    multiply_transposed,
    solve_lower,
    solve_transposed,
)
from bayes_rt.kernels.mcmc.population import PopulationArrays, compute_population_gradient
from bayes_rt.utils.typing import Array


class GaussianTable(NamedTuple):
    """Each unit's approximate log likelihood: constant + x' shift - x' precision x / 2.

    It is piecewise in the coefficient `column`, whose outer bins extend to infinity. A plain
    Gaussian approximation has one bin.
    """

    column: int
    edges: Array  # [unit, bin + 1]
    constant: Array  # [unit, bin]
    shift: Array  # [unit, bin, coefficient]
    precision: Array  # [unit, bin, coefficient, coefficient]
    free_indices: Array  # [free]


class UnitWhitening(NamedTuple):
    """One unit's approximate posterior. `whiten` fills it."""

    free_indices: Array  # [free]
    cholesky_factor: Array  # [free, free]: L, in the lower triangle.
    centre: Array  # [coefficient], with the conditioning values outside `free_indices`.


@internal_kernel
def allocate_whitening(free_indices: Array, coefficient_count: int) -> UnitWhitening:
    """Return uninitialised arrays for `whiten`."""
    free_count = len(free_indices)
    return UnitWhitening(
        free_indices, np.empty((free_count, free_count)), np.empty(coefficient_count)
    )


@inline
def find_bin(edges: Array, position: float) -> int:
    """Return the bin of `edges` [bin + 1] that contains `position`, or else the nearest."""
    lower = 0
    upper = len(edges) - 1
    while upper - lower > 1:
        middle = (lower + upper) // 2
        if position > edges[middle]:
            lower = middle
        else:
            upper = middle
    return lower


@internal_kernel
def whiten(
    table: GaussianTable,
    population: PopulationArrays,
    unit: int,
    coefficients: Array,
    whitening: UnitWhitening,
) -> float:
    """Fill `whitening`, conditional on the `coefficients` that are not free.

    A pooled coefficient takes the population's mean instead. Returns the log Jacobian determinant
    of x with respect to z, or NaN if the posterior precision is not positive definite.
    """
    free_indices, factor, centre = whitening
    bin_index = find_bin(table.edges[unit], coefficients[table.column])
    precision = table.precision[unit, bin_index]
    for row in range(len(centre)):
        is_varying = population.precision[row, row] > 0
        centre[row] = coefficients[row] if is_varying else population.mean[unit, row]
    for row in free_indices:
        centre[row] = population.mean[unit, row]

    # One Newton step from the population's mean reaches the centre.
    step = np.empty(len(free_indices))
    for i, row in enumerate(free_indices):
        gradient = table.shift[unit, bin_index, row]
        for column in range(len(centre)):
            gradient -= precision[row, column] * centre[column]
        step[i] = gradient + compute_population_gradient(population, unit, centre, row)
        for j in range(i + 1):
            column = free_indices[j]
            factor[i, j] = precision[row, column] + population.precision[row, column]
    log_determinant = factorise(factor)
    solve_lower(factor, step)
    solve_transposed(factor, step)
    for i, row in enumerate(free_indices):
        centre[row] += step[i]
    return -log_determinant


@inline
def convert_to_z(whitening: UnitWhitening, coefficients: Array, z: Array) -> None:
    """Write the standard scores of `coefficients` to `z` [free]."""
    for i, row in enumerate(whitening.free_indices):
        z[i] = coefficients[row] - whitening.centre[row]
    multiply_transposed(whitening.cholesky_factor, z)


@inline
def convert_from_z(whitening: UnitWhitening, z: Array, coefficients: Array) -> None:
    """Write the coefficients at `z` to `coefficients`. This overwrites `z`."""
    solve_transposed(whitening.cholesky_factor, z)
    for row in range(len(coefficients)):
        coefficients[row] = whitening.centre[row]
    for i, row in enumerate(whitening.free_indices):
        coefficients[row] += z[i]


@kernel
def whiten_all(
    table: GaussianTable, population: PopulationArrays, coefficients: Array
) -> tuple[Array, Array, Array]:
    """Apply `whiten` to every unit, and return the stacked factors, centres and log Jacobians."""
    unit_count = len(coefficients)
    free_count = len(table.free_indices)
    factors = np.zeros((unit_count, free_count, free_count))
    centres = np.empty(coefficients.shape)
    log_jacobians = np.empty(unit_count)
    for unit in range(unit_count):
        whitening = UnitWhitening(table.free_indices, factors[unit], centres[unit])
        log_jacobians[unit] = whiten(table, population, unit, coefficients[unit], whitening)
    return factors, centres, log_jacobians
