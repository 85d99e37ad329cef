"""The transformation of cell values into the inputs of the surrogate network."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bayes_rt.families.links import LOG
from bayes_rt.inference.surrogate.callbacks import bind_python_features
from bayes_rt.kernels.closures import Closure
from bayes_rt.kernels.interfaces import CELL_LIKELIHOOD
from bayes_rt.kernels.interpreter import Program
from bayes_rt.kernels.surrogate.units import TracedFeatures, evaluate_traced_unit
from bayes_rt.specification.problem import Problem
from bayes_rt.tracing.array import TracedArray
from bayes_rt.tracing.graph import Graph
from bayes_rt.tracing.program import build_program
from bayes_rt.utils.typing import Array, Tensor

_BOUND_MARGIN = 1e-5
"""Values are clipped this far inside their bounds, where the link function is finite."""
_LOG_OFFSET_FACTOR = 0.7
"""Times the prior median: the offset of a log-linked parameter that is switched off at 0."""
_FINITE_DIFFERENCE_STEP = 1e-7
"""For the link functions' derivatives. It trades truncation error against rounding error."""


class Features:
    """Map values [cell, value] to features [cell, feature]: canonical values on their link scales.

    `t0` and `lapse` are omitted, since the likelihood applies them exactly. A parameter that is
    switched off at 0 becomes log(value + offset). Without the offset, the network would have to
    learn an unbounded plateau, and samplers would be attracted to its errors there.

    Attributes
    ----------
    columns : array
        For each feature, its column in the values.
    """

    def __init__(self, problem: Problem) -> None:
        response_count = problem.observed.response_count
        slices = problem.family.get_slices(response_count)
        self._canonicalise = partial(problem.family.canonical, response_count=response_count)
        self._column_count = max(columns.stop for columns in slices.values())
        columns = []
        parameters = []  # One for each feature.
        for parameter in problem.hierarchy.design.parameters:
            if parameter.name not in ("t0", "lapse") and parameter.default is not None:
                for column in range(slices[parameter.name].start, slices[parameter.name].stop):
                    columns.append(column)
                    parameters.append(parameter)
        self.columns = np.array(columns, int)

        links = [parameter.link for parameter in parameters]
        self._lower_bounds = np.array([link.lower for link in links]) + _BOUND_MARGIN
        self._upper_bounds = np.array([link.upper for link in links]) - _BOUND_MARGIN
        self._indices_by_link = {
            link: np.flatnonzero([other == link for other in links])
            for link in dict.fromkeys(links)
        }
        self._offsets = np.zeros(len(parameters))
        for index, parameter in enumerate(parameters):
            if parameter.link == LOG and parameter.off == 0:
                self._offsets[index] = _LOG_OFFSET_FACTOR * np.exp(parameter.prior.mean)

    def __call__(self, values: Array) -> Array:
        """Return the features [cell, feature]."""
        return self._apply_links(self._canonicalise(values)[0])

    def _apply_links(self, canonical: Array) -> Array:
        features = canonical[:, self.columns]
        # Infinite bounds are skipped, since each would be an instruction of the traced program.
        for limit, bounds in ((np.maximum, self._lower_bounds), (np.minimum, self._upper_bounds)):
            is_bounded = np.isfinite(bounds)
            features[:, is_bounded] = limit(features[:, is_bounded], bounds[is_bounded])
        features = features + self._offsets
        for link, indices in self._indices_by_link.items():
            features[:, indices] = link.to_linear(features[:, indices])
        return features

    @cached_property
    def _program(self) -> Program | None:
        """The features of one cell as a program, or None if a family's code cannot be traced."""
        graph = Graph()
        values: Tensor = TracedArray(graph, graph.add_inputs((1, self._column_count)))
        variables = values.nodes.copy()
        try:
            features: Tensor = self(values)
            outputs = features.nodes.ravel()
        except Exception:  # `canonical` may be any code. With numbers, it raises any real error.
            return None
        return build_program(graph, variables, outputs, np.zeros(len(outputs), int))

    def bind(self, network_likelihood: Closure) -> Closure:
        """Return the `CELL_LIKELIHOOD` that passes these features to a `NETWORK_LIKELIHOOD`."""
        if self._program is None:
            return bind_python_features(self.compute_with_vjp, network_likelihood)
        data = TracedFeatures(self._program, network_likelihood)
        return CELL_LIKELIHOOD.bind(evaluate_traced_unit, data)

    def compute_with_vjp(self, values: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Return the features, and their vector-Jacobian product with respect to `values`."""
        canonical, canonical_vjp = self._canonicalise(values)
        features = self._apply_links(canonical)

        def vjp(grad_features: Array) -> Array:
            # The links are elementwise, so one finite difference gives all derivatives.
            step = _FINITE_DIFFERENCE_STEP * np.abs(canonical).clip(1e-3, 1)
            derivatives = (self._apply_links(canonical + step) - features) / step[:, self.columns]
            grad_canonical = np.zeros(canonical.shape)
            grad_canonical[:, self.columns] = grad_features * derivatives
            return canonical_vjp(grad_canonical)

        return features, vjp
