"""PyTensor Ops for a likelihood. The analytic one compiles natively in the Numba backend."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayes_rt.kernels import Kernel, kernel
from bayes_rt.kernels.caching import compute_cache_key, compute_source_digest
from bayes_rt.kernels.density_calls import build_stack_binder, require_contiguous
from bayes_rt.kernels.pipeline import PipelineArrays, run_constant_t0_pipeline, run_pipeline
from bayes_rt.kernels.simd.lanes import WIDTH
from bayes_rt.kernels.trial_likelihood import LOG_GRADIENT
from bayes_rt.likelihood.analytic import AnalyticLikelihood
from bayes_rt.likelihood.base import Likelihood
from bayes_rt.utils.typing import Array, Tensor

type _OutputStorage = list[list[Array | None]]
type _Pipeline = Callable[..., tuple[Array, Array]]


@cache
def _build_pipeline(
    density_kernel: Kernel, vjp_kernel: Kernel | None, allows_t0_range: bool
) -> _Pipeline:
    """Return `run_pipeline` for these kernels, as a compiled function of arrays only."""
    bind_density = build_stack_binder(density_kernel, vjp_kernel)
    pipeline = run_pipeline if allows_t0_range else run_constant_t0_pipeline

    def evaluate_likelihood(
        values: Array,
        weights: Array,
        groups: Array,
        rt: Array,
        log_lapse_density: Array,
        tolerance: Array,
        *tables: Array,
    ) -> tuple[Array, Array]:
        # The copies have one type, whatever layout and flags PyTensor gives the arguments.
        arrays = PipelineArrays(groups.copy(), rt.copy(), log_lapse_density.copy(), tolerance[0])
        out = np.zeros(len(rt))
        gradient = np.empty(values.shape)
        mode = np.int64(LOG_GRADIENT)
        density = bind_density(tables)
        pipeline(density, arrays, values.copy(), weights.copy(), out, gradient, mode)
        return out[:-WIDTH], gradient

    return kernel(evaluate_likelihood)


class LogLikelihood(Op):
    """`run_pipeline` as an Op.

    The inputs are `values` [cell, column], `weights` [trial], the `PipelineArrays` and the
    density's tables. The outputs are the sorted log likelihood [trial] and the gradient
    [cell, column] of its weighted sum. Only the first output is differentiable, and only with
    respect to `values`.

    Parameters
    ----------
    density_kernel, vjp_kernel : callable
        The `kernel` and the `vjp` of a `Density`.
    allows_t0_range : bool
        As for `AnalyticLikelihood`.
    """

    __props__ = ("kernels", "allows_t0_range")

    def __init__(
        self, density_kernel: Kernel, vjp_kernel: Kernel | None, allows_t0_range: bool = True
    ) -> None:
        self.kernels = (density_kernel, vjp_kernel)
        self.allows_t0_range = allows_t0_range

    def make_node(self, *inputs: Tensor) -> Apply:
        """Apply the Op to the pipeline's arguments."""
        return Apply(self, [pt.as_tensor(x) for x in inputs], [pt.dvector(), pt.dmatrix()])

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: _OutputStorage) -> None:
        """Run the pipeline, for backends other than Numba."""
        pipeline = _build_pipeline(*self.kernels, self.allows_t0_range)
        log_likelihood, gradient = pipeline(*map(np.ascontiguousarray, inputs))
        outputs[0][0] = log_likelihood
        outputs[1][0] = gradient

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Declare that both outputs are connected only to `values`."""
        return [[index == 0] * 2 for index in range(len(node.inputs))]

    def pullback(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        cotangents: Sequence[Variable],
    ) -> list[Tensor]:
        """Return the graph of the vector-Jacobian product of the log likelihood."""
        values, _, *arrays = inputs
        disconnected = [DisconnectedType()() for _ in inputs[1:]]
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [grad_not_implemented(self, 0, values), *disconnected]
        gradient = WeightedGradient(*self.kernels, self.allows_t0_range)(
            outputs[1], values, cotangents[0], *arrays
        )
        return [gradient, *disconnected]


def _build_weighted_gradient(pipeline: _Pipeline) -> Callable[..., Array]:
    def compute_weighted_gradient(
        unweighted_gradient: Array, values: Array, weights: Array, *arrays: Array
    ) -> Array:
        # A sampler's weights are all equal, so the forward pass's gradient can be reused.
        if weights.min() == weights.max():
            return unweighted_gradient * weights[0]
        padded_weights = np.concatenate((weights, np.ones(WIDTH)))
        return pipeline(values, padded_weights, *arrays)[1]

    return compute_weighted_gradient


class WeightedGradient(LogLikelihood):
    """The gradient [cell, column] of a weighted sum of the trials' log likelihoods.

    The inputs are the gradient that `LogLikelihood` returns, followed by the pipeline's arguments
    with unpadded weights.
    """

    def make_node(self, *inputs: Tensor) -> Apply:
        """Apply the Op to the unweighted gradient and the pipeline's arguments."""
        return Apply(self, [pt.as_tensor(x) for x in inputs], [pt.dmatrix()])

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: _OutputStorage) -> None:
        """Compute the gradient in Python, for backends other than Numba."""
        compute_gradient = _build_weighted_gradient(
            _build_pipeline(*self.kernels, self.allows_t0_range)
        )
        outputs[0][0] = compute_gradient(*map(np.ascontiguousarray, inputs))

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Declare every input as connected, so that a second derivative raises an error."""
        return [[True] for _ in node.inputs]

    def pullback(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        cotangents: Sequence[Variable],
    ) -> list[Tensor]:
        """Mark second derivatives as not implemented."""
        return [grad_not_implemented(self, index, x) for index, x in enumerate(inputs)]


def compute_op_cache_key(op: LogLikelihood) -> str | None:
    """Return PyTensor's disk cache key, or None, which disables that cache, for a user's kernel."""
    kernel_keys = [compute_cache_key(function) for function in op.kernels if function is not None]
    if None in kernel_keys:
        return None
    key = f"{type(op).__name__}{kernel_keys}{op.allows_t0_range}{compute_source_digest(__name__)}"
    return hashlib.sha256(key.encode()).hexdigest()


@register_funcify_and_cache_key(LogLikelihood)
def _compile_with_numba(op: LogLikelihood, node: Apply, **_: object) -> tuple[Kernel, str | None]:
    function: Kernel = _build_pipeline(*op.kernels, op.allows_t0_range)
    if isinstance(op, WeightedGradient):
        function = numba_njit(_build_weighted_gradient(function))
    return function, compute_op_cache_key(op)


class PythonLogLikelihood(Op):
    """The log likelihood [trial] of any `Likelihood`, such as a censored one, run in Python."""

    itypes = (pt.dmatrix,)
    otypes = (pt.dvector,)

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: _OutputStorage) -> None:
        """Evaluate the likelihood at the only input, `values` [cell, column]."""
        outputs[0][0] = self.likelihood.evaluate_trials(inputs[0])

    def pullback(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        cotangents: Sequence[Variable],
    ) -> list[Tensor]:
        """Return the graph of the vector-Jacobian product, which also runs in Python."""
        wrap_as_op = pytensor.wrap_py([pt.dmatrix, pt.dvector], [pt.dmatrix])
        gradient_op = wrap_as_op(lambda *arrays: self.likelihood.compute_gradient(*arrays))
        return [gradient_op(inputs[0], cotangents[0])]


def build_log_likelihood_graph(likelihood: Likelihood, values: Tensor) -> Tensor:
    """Build the graph of the log likelihood [trial], in the order of the observations.

    Parameters
    ----------
    likelihood : Likelihood
    values : [cell, column]
        The parameter values on the natural scale.
    """
    if not isinstance(likelihood, AnalyticLikelihood):
        return PythonLogLikelihood(likelihood)(pt.as_tensor(values).astype(float))
    density = likelihood.density
    weights = np.ones(len(likelihood.observed) + WIDTH)
    *trial_arrays, tolerance = likelihood.arrays
    arrays = [
        weights,
        *trial_arrays,
        np.array([tolerance]),
        *require_contiguous(density.tables(None)),
    ]
    # Unlike constants, shared variables are not embedded in the compiled code.
    shared_arrays = [pytensor.shared(array, borrow=True) for array in arrays]
    inverse_order = pytensor.shared(likelihood.observed.inverse_order, borrow=True)
    op = LogLikelihood(*density.get_kernels(), likelihood.allows_t0_range)
    outputs: Tensor = op(values, *shared_arrays)
    return outputs[0][inverse_order]
