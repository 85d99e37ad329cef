"""The forward recursion of the walk's Markov chain on a star, and its reverse-mode derivative.

A path that is at depth d after d + 2 t counts has made t inward *steps*. On an arm with the
proportion p, let x_d(t) be the probability of such paths divided by p^d. With u = p (1 - p),

    x_d(t) = x_{d-1}(t) + u x_{d+1}(t - 1),    x_0(t) = sum over arms of u x_1(t - 1).

An arm of length k has no mass at depth k, and absorbs p^k x_{k-1}(t). Once the absorbed mass decays
geometrically, the remaining steps are extrapolated. Each lane holds a different quadrature point.
"""

from typing import NamedTuple

import numpy as np

from bayes_rt.kernels import inline
from bayes_rt.kernels.simd.elementary import zeros
from bayes_rt.kernels.simd.lanes import (
    WIDTH,
    Lanes,
    load,
    maximum,
    minimum,
    reduce_sum,
    splat,
    store,
    where,
)
from bayes_rt.utils.typing import Array

# Columns of the factors, and of the derivatives with respect to them.
RETURN = 0  # u.
EXIT = WIDTH  # p^k times the point's weight.
FACTOR_SIZE = 2 * WIDTH

HISTORY_LENGTH = 4
"""The steps whose absorbed mass is retained. The convergence check needs 3, and a power of 2."""

_MIN_MASS = 1e-280  # Smaller masses count as zero, so that no ratio of them overflows.
# Earlier decay ratios can agree by coincidence, as can those before an arm's length in steps.
_MIN_EXACT_STEPS = 4
_DRIFT_PER_STEP = 0.25  # After t steps, the decay ratio may drift for about 0.25 t more.


class Chain(NamedTuple):
    """The Markov chain at one vector of points, for one rounding of the thresholds."""

    class_starts: Array
    """[class + 1]: the first arm of each class. See `star_arms`."""
    lengths: Array
    """[class]: the integer thresholds."""
    target_rows: Array
    """[class]: the row of the results for each class, or -1 if it has no trials."""
    factors: Array
    """[arm * FACTOR_SIZE]."""
    sample_steps: Array
    """[sample]: the values of t at which the absorbed mass is required. Gaps are powers of 2."""
    tape: Array
    """[(step + 2) * row_size]: x by arm, depth and lane. Row t + 1 holds step t."""
    row_size: int
    """If 0, each step overwrites the previous one, which rules out `propagate_vjp`."""
    history: Array
    """[class * HISTORY_LENGTH * WIDTH]: a ring buffer of the mass that each class absorbed."""


@inline
def _get_history_index(arm_class: int, step: int) -> int:
    return (arm_class * HISTORY_LENGTH + (step & (HISTORY_LENGTH - 1))) * WIDTH


@inline
def _divide_by_mass(numerator: Lanes, mass: Lanes) -> Lanes:
    """Return numerator / mass, or 0 where `mass` is negligible."""
    return where(mass > _MIN_MASS, numerator / mass, 0.0)


@inline
def _compute_decay_ratio(chain: Chain, arm_class: int, step: int) -> Lanes:
    mass = load(chain.history, _get_history_index(arm_class, step))
    return _divide_by_mass(mass, load(chain.history, _get_history_index(arm_class, step - 1)))


@inline
def _clear_states(chain: Chain, states: Array) -> int:
    """Set one row of `states` to zero, and return its size."""
    size = 0
    for arm_class in range(len(chain.lengths)):
        arm_count = chain.class_starts[arm_class + 1] - chain.class_starts[arm_class]
        size += arm_count * chain.lengths[arm_class] * WIDTH
    for offset in range(0, size, WIDTH):
        store(states, offset, 0.0)
    return size


@inline
def _advance(chain: Chain, step: int, centre_mass: Lanes) -> Lanes:
    """Compute x at `step` from the centre's mass, and return the centre's mass at the next step."""
    tape = chain.tape
    row_size = chain.row_size
    offset = (step + 1) * row_size
    next_centre_mass = zeros()
    arm = 0
    for arm_class in range(len(chain.lengths)):
        end = (chain.lengths[arm_class] - 1) * WIDTH
        absorbed = zeros()
        stop_arm = chain.class_starts[arm_class + 1]
        while arm < stop_arm:
            factor = load(chain.factors, arm * FACTOR_SIZE + RETURN)
            mass = centre_mass
            state = offset + WIDTH
            while state < offset + end:
                mass += factor * load(tape, state + WIDTH - row_size)
                store(tape, state, mass)
                state += WIDTH
            store(tape, offset + end, mass)
            if end:
                next_centre_mass += factor * load(tape, offset + WIDTH)
            absorbed += load(chain.factors, arm * FACTOR_SIZE + EXIT) * mass
            offset += end + WIDTH
            arm += 1
        store(chain.history, _get_history_index(arm_class, step), absorbed)
    return next_centre_mass


@inline
def _is_geometric(chain: Chain, step: int, tolerance: float) -> bool:
    """Return whether extrapolation from `step` has a relative error within `tolerance`."""
    min_hazard = 1 / chain.sample_steps[-1]
    for arm_class in range(len(chain.lengths)):
        if chain.target_rows[arm_class] < 0:
            continue
        ratio = _compute_decay_ratio(chain, arm_class, step)
        change = ratio - _compute_decay_ratio(chain, arm_class, step - 1)
        # An error in the ratio compounds over the mean number of remaining steps.
        remaining_steps = 1.0 / maximum(1.0 - ratio, min_hazard)
        remaining_mass = load(chain.history, _get_history_index(arm_class, step)) * remaining_steps
        error = maximum(change, 0.0 - change) * remaining_steps * (step * _DRIFT_PER_STEP)
        if reduce_sum(remaining_mass * (error - tolerance)) > 0:
            return False
    return True


@inline
def propagate(chain: Chain, tolerance: float, out: Array) -> int:
    """Run the recursion until it is geometric, and return the last sample that it reached.

    Adds the absorbed mass to `out` [row, sample * WIDTH], unless the chain records its tape.
    """
    _clear_states(chain, chain.tape)
    min_step = _MIN_EXACT_STEPS
    for length in chain.lengths:
        min_step = max(min_step, length + 1)
    centre_mass = splat(1.0)
    sample = 0
    for step in range(chain.sample_steps[-1] + 1):
        centre_mass = _advance(chain, step, centre_mass)
        if step < chain.sample_steps[sample]:
            continue
        for arm_class in range(0 if chain.row_size else len(chain.lengths)):
            if chain.target_rows[arm_class] >= 0:
                index = (chain.target_rows[arm_class], sample * WIDTH)
                absorbed = load(chain.history, _get_history_index(arm_class, step))
                store(out, index, load(out, index) + absorbed)
        if step >= min_step and step % 2 == 0 and _is_geometric(chain, step, tolerance):
            return sample
        sample += 1
    return sample - 1


@inline
def _extrapolate_sample(
    sample_steps: Array, sample: int, mass: Lanes, ratio: Lanes, stride: int
) -> tuple[Lanes, Lanes, int]:
    """Advance `mass` to `sample`, and update `ratio`, which is its decay over `stride` steps."""
    while stride < sample_steps[np.uint64(sample)] - sample_steps[np.uint64(sample - 1)]:
        ratio = ratio * ratio
        stride *= 2
    return mass * ratio, ratio, stride


@inline
def extrapolate(chain: Chain, last_sample: int, out: Array) -> None:
    """Add the absorbed mass after `last_sample`, the result of `propagate`, to `out`."""
    step = chain.sample_steps[last_sample]
    for arm_class in range(len(chain.lengths)):
        row = chain.target_rows[arm_class]
        if row < 0:
            continue
        mass = load(chain.history, _get_history_index(arm_class, step))
        ratio = minimum(_compute_decay_ratio(chain, arm_class, step), 1.0)
        stride = 1
        for sample in range(last_sample + 1, len(chain.sample_steps)):
            mass, ratio, stride = _extrapolate_sample(
                chain.sample_steps, sample, mass, ratio, stride
            )
            store(out, (row, sample * WIDTH), load(out, (row, sample * WIDTH)) + mass)


@inline
def _extrapolate_vjp(chain: Chain, last_sample: int, grad_out: Array) -> None:
    """Overwrite the history of the last two steps with the derivatives with respect to it.

    With a and b the masses at those steps, the mass j steps later is b (b / a)^j. Its derivatives
    with respect to log b and log a are 1 + j and -j times that mass.
    """
    step = chain.sample_steps[last_sample]
    for arm_class in range(len(chain.lengths)):
        row = chain.target_rows[arm_class]
        if row < 0:
            continue
        last_index = _get_history_index(arm_class, step)
        previous_index = _get_history_index(arm_class, step - 1)
        last_mass = load(chain.history, last_index)
        ratio = minimum(_compute_decay_ratio(chain, arm_class, step), 1.0)
        is_decaying = ratio < 1.0
        mass = last_mass
        stride = 1
        total = zeros()
        moment = zeros()
        for sample in range(last_sample + 1, len(chain.sample_steps)):
            mass, ratio, stride = _extrapolate_sample(
                chain.sample_steps, sample, mass, ratio, stride
            )
            term = mass * grad_out[row, np.uint64(sample)]
            total += term
            moment += term * (chain.sample_steps[np.uint64(sample)] - step)
        moment = where(is_decaying, moment, 0.0)
        previous_mass = load(chain.history, previous_index)
        store(chain.history, last_index, _divide_by_mass(total + moment, last_mass))
        store(chain.history, previous_index, _divide_by_mass(0.0 - moment, previous_mass))


@inline
def propagate_vjp(
    chain: Chain, last_sample: int, grad_out: Array, grad_states: Array, grad_factors: Array
) -> None:
    """Differentiate the sum of `grad_out` [row, sample] times the absorbed mass.

    Call it after `propagate` has recorded the tape and returned `last_sample`. `grad_states` is
    scratch space for one row of the tape. `grad_factors` has the layout of `chain.factors`, and is
    overwritten.
    """
    _extrapolate_vjp(chain, last_sample, grad_out)
    _clear_states(chain, grad_states)
    for offset in range(0, len(grad_factors), WIDTH):
        store(grad_factors, offset, 0.0)
    last_step = chain.sample_steps[last_sample]
    sample = last_sample
    grad_next_centre = zeros()
    for step in range(last_step, -1, -1):
        is_sample = step == chain.sample_steps[sample]
        tape_offset = (step + 1) * chain.row_size
        grad_centre = zeros()
        offset = 0
        arm = 0
        for arm_class in range(len(chain.lengths)):
            row = chain.target_rows[arm_class]
            grad_absorbed = splat(grad_out[row, sample] if is_sample and row >= 0 else 0.0)
            if step >= last_step - 1 and row >= 0:
                grad_absorbed += load(chain.history, _get_history_index(arm_class, step))
            end = (chain.lengths[arm_class] - 1) * WIDTH
            stop_arm = chain.class_starts[arm_class + 1]
            while arm < stop_arm:
                index = arm * FACTOR_SIZE
                factor = load(chain.factors, index + RETURN)
                grad_mass = grad_absorbed * load(chain.factors, index + EXIT)
                grad_exit = grad_absorbed * load(chain.tape, tape_offset + offset + end)
                store(grad_factors, index + EXIT, load(grad_factors, index + EXIT) + grad_exit)
                grad_factor = load(grad_factors, index + RETURN)
                store(grad_states, offset, grad_next_centre)
                state = offset + end
                while state > offset:
                    grad_inner = load(grad_states, state - WIDTH)  # At the next step.
                    grad_mass += factor * grad_inner
                    grad_factor += grad_inner * load(chain.tape, tape_offset + state)
                    store(grad_states, state, grad_mass)
                    state -= WIDTH
                store(grad_factors, index + RETURN, grad_factor)
                grad_centre += grad_mass
                offset += end + WIDTH
                arm += 1
        grad_next_centre = grad_centre
        sample -= is_sample
