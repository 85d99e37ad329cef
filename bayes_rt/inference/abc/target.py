"""Each subject's approximate likelihood, from the regression adjustment of ABC particles."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.inference.abc.regression import WeightedParticles, adjust_linearly, fit_likelihood
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.targets.base import Target
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.interfaces import UNIT_LIKELIHOOD
from bayes_rt.kernels.particle_density import (
    AdjustedLikelihood,
    ParticleData,
    evaluate_particle_unit,
)
from bayes_rt.utils.typing import Array


class Normal(NamedTuple):
    """A multivariate normal distribution for each subject."""

    mean: Array
    """[subject, coefficient]."""
    covariance: Array
    """[subject, coefficient, coefficient]."""

    def compute_whitening(self) -> Array:
        """Return the inverse Cholesky factors, which map deviations from `mean` to z."""
        return np.linalg.inv(np.linalg.cholesky(self.covariance))


def _stack_records(records: Sequence[Any]) -> Any:
    """Stack the arrays of nested named tuples along a new first axis."""
    if isinstance(records[0], np.ndarray):
        return np.array(records, float, order="C")
    return type(records[0])(*map(_stack_records, zip(*records, strict=True)))


class ParticleTarget(Target):
    """The likelihood of each subject's observed summaries.

    Parameters
    ----------
    pooling : Pooling
        The hierarchy.
    proposal : Normal
        The distribution that the particles were drawn from.
    particles : sequence of WeightedParticles
        One for each subject.
    component_count : int
        The components of each subject's mixture.
    context : RunContext
        Gives the threads and the random generator for fitting the mixtures.
    """

    def __init__(
        self,
        pooling: Pooling,
        proposal: Normal,
        particles: Sequence[WeightedParticles],
        component_count: int,
        context: RunContext,
    ) -> None:
        super().__init__(pooling)
        self.component_count = component_count

        def fit_subject(job: tuple[WeightedParticles, np.random.Generator]) -> AdjustedLikelihood:
            subject_particles, rng = job
            return fit_likelihood(subject_particles, component_count, rng)

        jobs = zip(particles, context.rng.spawn(len(particles)), strict=True)
        whitening = proposal.compute_whitening()
        self._data = ParticleData(
            mean=np.ascontiguousarray(proposal.mean),
            whitening=np.ascontiguousarray(whitening),
            likelihood=_stack_records(context.map(fit_subject, jobs)),
        )
        information = np.array([adjust_linearly(member).information for member in particles])
        self._information = whitening.mT @ information @ whitening

    def bind_closure(self) -> Closure:
        """Bind the log of the weighted particles' density, minus that of the proposal."""
        return UNIT_LIKELIHOOD.bind(evaluate_particle_unit, self._data)

    def fisher_information(self, coefficients: Array) -> Array:
        """Return the information of a normal approximation, which is constant."""
        return self._information
