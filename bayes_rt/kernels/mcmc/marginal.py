"""The approximate posterior of the group, with the units' free coefficients integrated out.

Under a `GaussianTable`, each unit's log marginal likelihood is a quadratic in its population mean.
Its gradient and information there give the group means a normal conditional distribution.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.closures import Reference, dereference
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.level import Point
from bayes_rt.kernels.mcmc.linalg import factorise, solve_lower
from bayes_rt.kernels.mcmc.population import (
    GroupLayout,
    compute_population_gradient,
    compute_population_log_density,
)
from bayes_rt.kernels.mcmc.whitening import GaussianTable, allocate_whitening, find_bin, whiten
from bayes_rt.utils.typing import Array


class Marginals(NamedTuple):
    """Each unit's log marginal likelihood, and its derivatives by the population's mean."""

    value: Array  # [unit]
    gradient: Array  # [unit, coefficient]
    information: Array  # [unit, coefficient, coefficient]: the negative Hessian.


class Marginalisation(NamedTuple):
    """The data of `marginalise_task`."""

    point: Point
    table: GaussianTable
    marginals: Marginals
    with_derivatives: bool


@internal_kernel
def marginalise_task(reference: Reference[Marginalisation], unit: int) -> float:
    """Write one unit's marginals, conditional on its coefficients in `point` that are not free.

    The information is B - C (L L')^-1 C'. For a varying coefficient, B and C are rows of the
    population's precision. A pooled one equals its mean, so its rows are the likelihood's.
    """
    point, table, marginals, with_derivatives = dereference(reference)
    population = point.population
    free_indices = table.free_indices
    size = point.coefficients.shape[1]
    whitening = allocate_whitening(free_indices, size)
    centre = whitening.centre
    value = whiten(table, population, unit, point.coefficients[unit], whitening)
    value += compute_population_log_density(population, unit, centre)

    bin_index = find_bin(table.edges[unit], point.coefficients[unit, table.column])
    shift = table.shift[unit, bin_index]
    precision = table.precision[unit, bin_index]
    value += table.constant[unit, bin_index]
    gradient = marginals.gradient[unit]
    for row in range(size):
        gradient[row] = shift[row]
        for column in range(size):
            gradient[row] -= precision[row, column] * centre[column]
        value += centre[row] * (shift[row] + gradient[row]) / 2
    marginals.value[unit] = value
    if not with_derivatives:
        return value

    information = marginals.information[unit]
    couplings = np.empty((size, len(free_indices)))
    for row in range(size):
        is_pooled = population.precision[row, row] == 0
        if not is_pooled:
            gradient[row] = -compute_population_gradient(population, unit, centre, row)
        for i, column in enumerate(free_indices):
            couplings[row, i] = (
                -precision[row, column] if is_pooled else population.precision[row, column]
            )
        solve_lower(whitening.cholesky_factor, couplings[row])
        for column in range(row + 1):
            are_both_pooled = is_pooled and population.precision[column, column] == 0
            total = precision[row, column] if are_both_pooled else population.precision[row, column]
            for i in range(len(free_indices)):
                total -= couplings[row, i] * couplings[column, i]
            information[row, column] = total
            information[column, row] = total
    return value


@internal_kernel
def standardise_means(
    layout: GroupLayout, group: Array, entries: Array, gradient: Array, information: Array
) -> tuple[Array, Array, float]:
    """Return the normal conditional distribution of the group means `entries`.

    Parameters
    ----------
    gradient : [unit, coefficient]
        Of each unit's log marginal likelihood by its population mean, at `group`.
    information : [unit, coefficient, coefficient]
        The matching negative Hessian. With one row, it is shared by all units.

    Returns
    -------
    factor : [entry, entry]
        L, the lower Cholesky factor of the precision.
    z : [entry]
        The standard scores L'(means - conditional mean). The last ones depend only on the last
        means.
    log_determinant : float
        log det L.
    """
    slots = np.full(len(layout.prior_mean), -1)
    factor = np.zeros((len(entries), len(entries)))
    z = np.empty(len(entries))
    for slot, entry in enumerate(entries):
        slots[entry] = slot
        factor[slot, slot] = layout.prior_precision[entry]
        z[slot] = layout.prior_precision[entry] * (group[entry] - layout.prior_mean[entry])
    links = layout.links
    for unit in range(len(gradient)):
        unit_information = information[min(unit, len(information) - 1)]
        for link in range(len(links)):
            slot = slots[links[link, 0]]
            if slot < 0:
                continue
            weight = layout.design[unit, links[link, 0]]
            z[slot] -= weight * gradient[unit, links[link, 1]]
            for other in range(len(links)):
                other_slot = slots[links[other, 0]]
                if 0 <= other_slot <= slot:
                    weights = weight * layout.design[unit, links[other, 0]]
                    coupling = unit_information[links[link, 1], links[other, 1]]
                    factor[slot, other_slot] += weights * coupling
    log_determinant = factorise(factor)
    solve_lower(factor, z)
    return factor, z, log_determinant


@inline
def shift_marginals(
    layout: GroupLayout, marginals: Marginals, mean_changes: Array, workspace: Array
) -> None:
    """Update the values and gradients of `marginals` for `mean_changes` [mean] of the group.

    `workspace` is [coefficient].
    """
    for unit in range(len(marginals.value)):
        for row in range(len(workspace)):
            workspace[row] = 0.0
        for link in range(len(layout.links)):
            entry = layout.links[link, 0]
            workspace[layout.links[link, 1]] += layout.design[unit, entry] * mean_changes[entry]
        for row in range(len(workspace)):
            decrease = 0.0
            for column in range(len(workspace)):
                decrease += marginals.information[unit, row, column] * workspace[column]
            marginals.value[unit] += workspace[row] * (marginals.gradient[unit, row] - decrease / 2)
            marginals.gradient[unit, row] -= decrease
