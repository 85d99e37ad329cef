"""The No-U-Turn sampler for one unit given the group, in its standard scores z.

A trajectory doubles at a random end until it makes a U-turn (Hoffman and Gelman 2014). The draw is
selected by multinomial sampling, with a bias toward the latest doubling (Betancourt 2017).

The integrator solves the standard normal's dynamics exactly, as a rotation, and applies only the
remainder of the gradient as impulses (Shahbaba et al. 2014). A step with a large energy error is
subdivided, as in WALNUTS (Bou-Rabee et al. 2025), which prevents most divergences where they arise.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_rt.kernels.closures import Closure, Reference, dereference
from bayes_rt.kernels.interfaces import evaluate_unit
from bayes_rt.kernels.mcmc.compilation import inline, internal_kernel
from bayes_rt.kernels.mcmc.level import (
    DIVERGENCE_COUNT,
    EVALUATION_COUNT,
    HAS_GRADIENT,
    LEAPFROG_COUNT,
    Level,
    evaluate_point,
)
from bayes_rt.kernels.mcmc.linalg import copy_array, solve_lower
from bayes_rt.kernels.mcmc.population import PopulationArrays, compute_population_gradient
from bayes_rt.kernels.mcmc.streams import (
    accept_proposal,
    compute_acceptance,
    draw_normal,
    draw_uniform,
)
from bayes_rt.kernels.mcmc.whitening import (
    GaussianTable,
    UnitWhitening,
    allocate_whitening,
    convert_from_z,
    convert_to_z,
    whiten,
)
from bayes_rt.utils.typing import Array

# Bounds the cost of one transition, at 2 ** 7 - 1 steps.
_MAX_DEPTH = 7
# A random factor on the step size avoids periodic trajectories (Neal 2011).
_STEP_JITTER = 0.2
# Each halving of a step doubles its cost in gradients.
_MAX_HALVINGS = 8
# In nats. A trajectory with a larger energy error has diverged. Stan and PyMC use the same limit.
_MAX_ENERGY_ERROR = 1000.0


class Nuts(NamedTuple):
    """The data of `nuts_step`."""

    level: Level
    table: GaussianTable
    step_sizes: Array  # [unit]
    inverse_temperatures: Array  # [unit]: the likelihood's exponent.
    duration: float
    """Doubling ends once the trajectory has this many points times the step size."""
    long_duration_probability: float
    """Of a trajectory that only a U-turn ends. Such trajectories reach heavy tails."""
    max_step_energy_error: float
    """In nats. A step with a larger error is subdivided."""


class _Posterior(NamedTuple):
    likelihood: Closure
    unit: int
    crossed: Array
    inverse_temperature: float
    population: PopulationArrays
    whitening: UnitWhitening
    counters: Array


class _Points(NamedTuple):
    """Points of phase space, which functions refer to by their index."""

    z: Array  # [point, free]
    momentum: Array  # [point, free]
    force: Array  # [point, free]: the log density's gradient, less that of a standard normal.
    coefficients: Array  # [point, coefficient]
    gradient: Array  # [point, coefficient]: of the log likelihood.
    log_likelihood: Array  # [point]
    energy: Array  # [point]


@inline
def _finish_step(posterior: _Posterior, points: _Points, index: int, impulse_time: float) -> None:
    """Compute a point's force from its gradient, apply it to the momentum, and set the energy."""
    coefficients = points.coefficients[index]
    force = points.force[index]
    energy = -posterior.inverse_temperature * points.log_likelihood[index]
    free_indices = posterior.whitening.free_indices
    i = 0
    for row in range(len(coefficients)):
        prior_gradient = compute_population_gradient(
            posterior.population, posterior.unit, coefficients, row
        )
        deviation = coefficients[row] - posterior.population.mean[posterior.unit, row]
        energy -= deviation * prior_gradient / 2
        if i < len(free_indices) and free_indices[i] == row:
            force[i] = posterior.inverse_temperature * points.gradient[index, row] + prior_gradient
            i += 1
    solve_lower(posterior.whitening.cholesky_factor, force)
    for i in range(len(force)):
        force[i] += points.z[index, i]
        points.momentum[index, i] += impulse_time * force[i]
        energy += points.momentum[index, i] ** 2 / 2
    points.energy[index] = energy


@internal_kernel
def _integrate(
    posterior: _Posterior, points: _Points, start: int, end: int, step: float, halving_count: int
) -> float:
    """Write the point after 2 ** `halving_count` substeps to `end`. Return the energy's change."""
    substep = step / (1 << halving_count)
    cosine = math.cos(substep)
    sine = math.sin(substep)
    source = start
    for _ in range(1 << halving_count):
        for i in range(points.z.shape[1]):
            z = points.z[source, i]
            momentum = points.momentum[source, i] + substep / 2 * points.force[source, i]
            points.z[end, i] = cosine * z + sine * momentum
            points.momentum[end, i] = cosine * momentum - sine * z
            points.force[end, i] = points.z[end, i]  # As workspace for the conversion.
        coefficients = points.coefficients[end]
        convert_from_z(posterior.whitening, points.force[end], coefficients)
        posterior.counters[EVALUATION_COUNT] += 1
        points.log_likelihood[end] = evaluate_unit(
            posterior.likelihood,
            posterior.unit,
            coefficients,
            posterior.crossed,
            points.gradient[end],
            True,
        )
        _finish_step(posterior, points, end, substep / 2)
        if not math.isfinite(points.energy[end]):
            points.energy[end] = math.inf
            break
        source = end
    return points.energy[end] - points.energy[start]


@inline
def _take_step(
    posterior: _Posterior, points: _Points, start: int, end: int, step: float, tolerance: float
) -> tuple[bool, float]:
    """Integrate with the fewest halvings that keep the energy error within `tolerance`.

    Returns whether the reverse step would use as many, which detailed balance requires, and the
    energy's change without any halving. The last of `points` is workspace.
    """
    first_change = change = _integrate(posterior, points, start, end, step, 0)
    if points.energy[start] == math.inf:  # An initial value with no density. Any step improves it.
        return True, first_change
    halving_count = 0
    while abs(change) > tolerance and halving_count < _MAX_HALVINGS:
        halving_count += 1
        change = _integrate(posterior, points, start, end, step, halving_count)
    if math.isfinite(change):
        workspace = len(points.energy) - 1
        for fewer_count in range(halving_count):
            if abs(_integrate(posterior, points, end, workspace, -step, fewer_count)) <= tolerance:
                return False, first_change
    return True, first_change


@inline
def _has_turned(points: _Points, first: int, last: int, direction: float) -> bool:
    """Return whether either end of a trajectory moves toward the other."""
    first_projection = 0.0
    last_projection = 0.0
    for i in range(points.z.shape[1]):
        displacement = direction * (points.z[last, i] - points.z[first, i])
        first_projection += displacement * points.momentum[first, i]
        last_projection += displacement * points.momentum[last, i]
    return first_projection < 0 or last_projection < 0


@inline
def _add_log_weights(first: float, second: float) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


@inline
def _sample_trajectory(
    posterior: _Posterior,
    points: _Points,
    step_size: float,
    depth: int,
    tolerance: float,
    stream: Array,
) -> tuple[int, float]:
    """Extend a trajectory from point 0. Return the selected index and the mean acceptance.

    Points are stored in the order of their creation, so doubling d fills 2 ** d to 2 ** (d + 1).
    """
    earliest = 0
    latest = 0
    selected = 0
    tree_log_weight = 0.0
    acceptance_sum = 0.0
    for doubling in range(depth):
        size = 1 << doubling
        direction = 1.0 if draw_uniform(stream) < 0.5 else -1.0
        previous = latest if direction > 0 else earliest
        candidate = size
        subtree_log_weight = -math.inf
        for index in range(size, 2 * size):
            is_valid, first_change = _take_step(
                posterior, points, previous, index, direction * step_size, tolerance
            )
            posterior.counters[LEAPFROG_COUNT] += 1
            # Adaptation sees the error without halvings, which would hide too long a step.
            undivided_energy = points.energy[previous] + first_change
            acceptance_sum += compute_acceptance(points.energy[0] - undivided_energy)
            log_weight = points.energy[0] - points.energy[index]
            if log_weight < -_MAX_ENERGY_ERROR:
                posterior.counters[DIVERGENCE_COUNT] += 1
                is_valid = False
            span = 2
            while is_valid and span <= size and (index + 1) % span == 0:
                is_valid = not _has_turned(points, index + 1 - span, index, direction)
                span *= 2
            if not is_valid:
                return selected, acceptance_sum / index
            subtree_log_weight = _add_log_weights(subtree_log_weight, log_weight)
            if accept_proposal(stream, log_weight - subtree_log_weight):
                candidate = index
            previous = index
        if accept_proposal(stream, subtree_log_weight - tree_log_weight):
            selected = candidate
        tree_log_weight = _add_log_weights(tree_log_weight, subtree_log_weight)
        if direction > 0:
            latest = previous
        else:
            earliest = previous
        if _has_turned(points, earliest, latest, 1.0):
            break
    return selected, acceptance_sum / max(earliest, latest)


@internal_kernel
def nuts_step(reference: Reference[Nuts], unit: int) -> float:
    """Make one transition of the unit's free coefficients."""
    nuts = dereference(reference)
    level = nuts.level
    current = level.current
    stream = level.streams[unit]
    coefficients = current.coefficients[unit]
    size = len(coefficients)
    free_count = len(nuts.table.free_indices)
    whitening = allocate_whitening(nuts.table.free_indices, size)
    if not math.isfinite(whiten(nuts.table, current.population, unit, coefficients, whitening)):
        return 0.0
    if not level.counters[unit, HAS_GRADIENT]:
        evaluate_point(level, current, unit, True)

    step_size = nuts.step_sizes[unit] * (1 + _STEP_JITTER * (2 * draw_uniform(stream) - 1))
    depth = _MAX_DEPTH
    if draw_uniform(stream) > nuts.long_duration_probability:
        depth = min(max(math.ceil(math.log2(nuts.duration / step_size)), 1), _MAX_DEPTH)
    point_count = (1 << depth) + 1
    points = _Points(
        np.empty((point_count, free_count)),
        np.empty((point_count, free_count)),
        np.empty((point_count, free_count)),
        np.empty((point_count, size)),
        np.empty((point_count, size)),
        np.empty(point_count),
        np.empty(point_count),
    )
    posterior = _Posterior(
        level.likelihood,
        unit,
        current.crossed,
        nuts.inverse_temperatures[unit],
        current.population,
        whitening,
        level.counters[unit],
    )
    convert_to_z(whitening, coefficients, points.z[0])
    copy_array(coefficients, points.coefficients[0])
    copy_array(level.gradient[unit], points.gradient[0])
    points.log_likelihood[0] = current.log_likelihood[unit]
    for i in range(free_count):
        points.momentum[0, i] = draw_normal(stream)
    _finish_step(posterior, points, 0, 0.0)

    selected, acceptance = _sample_trajectory(
        posterior, points, step_size, depth, nuts.max_step_energy_error, stream
    )
    copy_array(points.coefficients[selected], coefficients)
    copy_array(points.gradient[selected], level.gradient[unit])
    current.log_likelihood[unit] = points.log_likelihood[selected]
    level.counters[unit, HAS_GRADIENT] = 1
    return acceptance
