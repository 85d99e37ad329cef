"""The interface of an inference backend, and the registry of the shipped ones."""

from collections.abc import Mapping
from typing import Protocol

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.abc.backend import AbcBackend
from bayes_rt.inference.context import RunContext
from bayes_rt.inference.mcmc.backend import NutsBackend
from bayes_rt.inference.point.backend import PointBackend
from bayes_rt.inference.smc.backend import SmcBackend
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.errors import build_unknown_name_error


class Backend(Protocol):
    """An inference algorithm."""

    @property
    def method(self) -> str:
        """The name that users pass as `method`."""

    def validate(self, problem: Problem) -> None:
        """Raise an InputError, before any compilation, if the backend cannot fit `problem`."""

    def sample(self, problem: Problem, context: RunContext) -> Draws:
        """Return posterior draws, or a point estimate as one draw."""


SAMPLING_BACKENDS: Mapping[str, Backend] = {
    backend.method: backend for backend in (NutsBackend(), SmcBackend(), AbcBackend())
}
POINT_BACKENDS: Mapping[str, PointBackend] = {
    method: PointBackend(method) for method in ("ml", "qmle", "chi2")
}


def get_sampling_backend(method: str | None, problem: Problem) -> Backend:
    """Return the backend of this name, or the default one for `problem`."""
    method = method or problem.default_method
    if method not in SAMPLING_BACKENDS:
        raise build_unknown_name_error("sampling method", method, SAMPLING_BACKENDS)
    return SAMPLING_BACKENDS[method]
