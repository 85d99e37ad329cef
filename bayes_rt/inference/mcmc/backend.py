"""The `nuts` backend: MCMC on an analytic likelihood."""

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.approximation import laplace
from bayes_rt.inference.approximation.axes import ProfileAxis, find_profile_axes
from bayes_rt.inference.approximation.pooled_optima import find_pooled_optima
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.mcmc import driver
from bayes_rt.inference.targets.base import Target
from bayes_rt.inference.targets.compressed import build_exact_target
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

INITIALISATION_STAGE_TITLE = "Compiling and finding a starting point"


def sample_target(
    target: Target, initial_coefficients: Array, axes: list[ProfileAxis], context: RunContext
) -> Draws:
    """Estimate the hierarchy, search for the modes of pooled coefficients, and sample.

    `initial_coefficients` is [subject, coefficient]. `axes` includes those of pooled coefficients.
    """
    estimate = laplace.estimate_em(target, initial_coefficients)
    pooled_optima = find_pooled_optima(target, axes, estimate, context.rng)
    if pooled_optima:
        estimate = pooled_optima.optima[0].estimate
    varying_axes = [axis for axis in axes if target.pooling.is_varying[axis.coefficient_index]]
    return driver.sample(target, varying_axes, estimate, context, pooled_optima)


class NutsBackend:
    """MCMC on the family's analytic density."""

    method = "nuts"

    def validate(self, problem: Problem) -> None:
        """Require an analytic density."""
        if problem.exact_density is None:
            raise InputError(f"{problem.family.name} has no density for NUTS. Use method 'smc'.")

    def sample(self, problem: Problem, context: RunContext) -> Draws:
        """Sample until the chains have converged or reach `max_draws`."""
        context.progress.start_stage(INITIALISATION_STAGE_TITLE)
        target = build_exact_target(problem)
        axes = find_profile_axes(problem, include_pooled=True)
        return sample_target(target, problem.compute_initial_coefficients(), axes, context)
