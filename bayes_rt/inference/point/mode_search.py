"""Search across the local optima of a parameter that has one near each integer.

The family names that parameter in `multimodal_profile`. A random walk's threshold is an example.
"""

from collections.abc import Callable

import numpy as np

from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

type LocalSearch = Callable[[Array], tuple[float, Array]]
"""Maps initial coefficients to the cost and the coefficients at a nearby optimum."""

_MIN_IMPROVEMENT = 0.05
"""In units of deviance. A smaller improvement may be the same optimum, found more precisely."""


def minimise_across_modes(
    search_locally: LocalSearch, problem: Problem, initial_coefficients: Array
) -> tuple[float, Array]:
    """Search locally, then again from successive half-integers each way while the cost falls."""
    best_cost, best = search_locally(initial_coefficients)
    if not problem.family.multimodal_profile:
        return best_cost, best
    name = problem.family.multimodal_profile[0]
    index = problem.hierarchy.find_intercept(name)
    if index is None:
        return best_cost, best

    link = problem.hierarchy.design.parameter_by_name[name].link
    first_optimum = link.to_natural(best[index], np)
    for direction in (-1, 1):
        # With 0.99 and not 1, an optimum at an integer restarts in both adjacent intervals.
        restart_value = np.floor(first_optimum + direction * 0.99) + 0.5
        while link.lower < restart_value < link.upper:
            restart = best.copy()
            restart[index] = link.to_linear(restart_value)
            cost, coefficients = search_locally(restart)
            if cost > best_cost - _MIN_IMPROVEMENT:
                break
            best_cost = cost
            best = coefficients
            restart_value += direction
    return best_cost, best
