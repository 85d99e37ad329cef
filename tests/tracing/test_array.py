import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

from bayes_rt.tracing.array import StackingNamespace, TracingError, multiply_sparse
from bayes_rt.tracing.elementwise import COMPOSITE_UFUNCS
from bayes_rt.tracing.graph import NUMPY_FUNCTIONS
from tests.support import compute_central_differences
from tests.tracing.support import build_variables, evaluate_traced

pytestmark = pytest.mark.slow  # The interpreter compiles at the first call.

X = np.random.default_rng(0).normal(size=(2, 3, 4))
MATRIX = np.random.default_rng(1).normal(size=(4, 3))
BITWISE_UFUNCS = [np.invert, np.bitwise_and, np.bitwise_or, np.bitwise_xor]
UFUNCS = [
    ufunc
    for ufunc in (*NUMPY_FUNCTIONS.values(), *COMPOSITE_UFUNCS)
    if isinstance(ufunc, np.ufunc) and ufunc not in (*BITWISE_UFUNCS, special.gammainc)
]


def assert_matches_numpy(function, x=X):
    expected = np.asarray(function(x))
    weights = np.random.default_rng(2).normal(size=expected.shape)
    actual, gradient = evaluate_traced(function, x, weights)
    assert actual.shape == expected.shape
    assert (actual.dtype == bool) == (expected.dtype == bool)
    np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-13)
    differences = compute_central_differences(lambda y: (function(y) * weights).sum(), x, 1e-6)
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_matches_numpy_and_finite_differences(ufunc):
    operands = np.random.default_rng(0).uniform(-3, 3, (ufunc.nin, 30))
    with np.errstate(all="ignore"):
        is_in_domain = np.isfinite(ufunc(*operands))
        actual, _ = evaluate_traced(lambda x: ufunc(*x), operands)
    np.testing.assert_array_equal(np.isfinite(actual), is_in_domain)
    assert_matches_numpy(lambda x: ufunc(*x), operands[:, is_in_domain])


@pytest.mark.parametrize(
    "ufunc",
    [
        *(np.less, np.less_equal, np.greater_equal, np.equal, np.not_equal, np.logical_xor),
        *(np.maximum, np.minimum, np.logaddexp, np.divide, np.power, np.absolute, np.sign),
        *(np.isnan, np.isinf, np.isfinite, np.floor, np.rint, np.log, np.sqrt, special.ndtr),
    ],
    ids=lambda ufunc: ufunc.__name__,
)
def test_ufunc_matches_numpy_at_ties_and_non_finite_values(ufunc):
    values = [-np.inf, -1.5, 0, 0.5, 1, 2.5, np.inf, np.nan]
    operands = np.reshape(np.meshgrid(*[values] * ufunc.nin), (ufunc.nin, -1))
    with np.errstate(all="ignore"):
        expected = ufunc(*operands)
    np.testing.assert_allclose(evaluate_traced(lambda x: ufunc(*x), operands)[0], expected)


@pytest.mark.parametrize("shape", [0.4, 1, 5, 6, 80])
def test_gamma_cdf_has_small_relative_error(shape):
    x = np.append(np.geomspace(1e-2, 1e4, 200), [0, np.inf])
    actual, _ = evaluate_traced(lambda y: special.gammainc(shape, y), x)
    np.testing.assert_allclose(actual, special.gammainc(shape, x), rtol=1e-12)
    assert_matches_numpy(lambda y: special.gammainc(shape, y), shape * np.array([0.7, 1, 1.5]))


def assign_elements(x):
    result = np.zeros_like(x)
    result[..., 0] = 2
    result[0] += x[1]
    return result


def add_to_numpy_array(x):
    result = np.ones(x.shape)
    result += x
    return result


EXPRESSIONS = [
    *(f"np.{name}(x)" for name in ("sum", "prod", "max", "amin", "mean", "std", "median", "ptp")),
    *(f"x.{name}(axis=-1, keepdims=True)" for name in ("sum", "prod", "min", "mean", "var")),
    *(f"np.{name}(x, 1)" for name in ("amax", "cumsum", "cumprod", "sort", "argmax", "argmin")),
    *(f"np.{name}(x)" for name in ("cumsum", "argmax", "real", "imag", "ones_like", "trace")),
    *(f"np.{name}(x)" for name in ("ravel", "copy", "transpose", "flip", "tril", "triu")),
    *(f"np.{name}([x, 2 * x, X])" for name in ("stack", "hstack", "vstack", "concatenate")),
    *(f"np.{name}(np.where(X > 0, x, -np.inf))" for name in ("isposinf", "isneginf")),
    "x.sum((0, 2)) + x[..., :0].sum() + x[..., :0].prod()",
    "x.std(1, ddof=1)",
    "np.linalg.norm(x, axis=-1) + np.linalg.norm(x, 3, -1) + np.linalg.norm(x, np.inf, -1)",
    "(x > 0).sum(-1) + (x > 0).mean(-1) + (x > 0).cumsum(-1)[..., -1]",
    "np.stack([(x > 1).any(-1), np.all(x > -1, axis=-1)])",
    "((x > 0) + (X < 1)) * x",
    "(~(x > 0) & (X < 1) | (x > 1)) ^ (x < -1)",
    "(3 * x).astype(int) * x + x.astype(bool) + (x > 0).astype('float64')",
    "np.where(x > 0, x**2, 3) + np.where(X > 0.5, 1, x) + np.where(x, x, 0)",
    "np.clip(x, -0.5, 0.5) + x.clip(0) + np.clip(x, max=x[0]) + (X + 0.1).clip(0, abs(x))",
    "np.diff(x) + np.diff(x, 2, prepend=1) + np.diff(x, axis=0, append=X[:1])[..., 1:]",
    "x @ MATRIX",
    "MATRIX @ x",
    "x @ x.mT",
    "x[0, 0] @ x.mT + x @ x[0, 0]",
    "np.dot(x, x.mT) + np.dot(2, x[0, 0, 0])",
    "x.dot(MATRIX[:, 0])",
    "np.tensordot(x, MATRIX.T) + np.tensordot(x, MATRIX, ([1, 2], [1, 0]))",
    "np.tensordot(x, MATRIX, 1)",
    "np.vecdot(x, X) + np.matvec(x, x[:, 0]) + np.vecmat(x[:, 0], x.mT)",
    "np.outer(MATRIX[0], x[0])",
    "np.einsum('...j,jk->...k', x, MATRIX)",
    "np.einsum('ji,kij', MATRIX, x) + np.einsum('kii->k', x[..., :3])",
    "np.interp(x, [-1, 0, 1.5], x[0, 0, :3]) + np.interp(x, [0, 1], [2, 5])",
    "np.searchsorted([-1, 0, 1], x) + np.searchsorted(np.sort(x[0, 0]), X[1, 1], side='right')",
    "np.pad(x, 1, constant_values=2) + np.pad(x, 1, 'edge')",
    "np.nan_to_num(np.where(X > 0, x, np.nan), nan=3) + np.round(x, 1)",
    "np.isclose(x, np.round(X), atol=0.2)",
    "np.full_like(x, 2) * np.full_like(x, x[0, 0, 0]) + np.zeros_like(x)",
    "np.append(x, 1)",
    "np.append(x, X, axis=1)",
    "x.reshape(6, 4).T.flatten() + x.transpose(2, 0, 1).ravel()",
    "np.roll(np.tile(x, 2), 1, -1) * x.repeat(2, axis=-1)",
    "np.take(x, [2, 0], -1) * np.split(x, 2, -1)[1] + x[..., [True, False, True, False]]",
    "np.multiply(*np.broadcast_arrays(x[0], X))",
    "x * np.shape(x)[0] / np.size(x, 1) + np.ndim(x) + len(x)",
    "assign_elements(x)",
    "add_to_numpy_array(x)",
    "StackingNamespace().max([x, 2 * x, -X], axis=0) + StackingNamespace().stack([x, X]).sum(0)",
]
NAMESPACE = {
    "np": np,
    "X": X,
    "MATRIX": MATRIX,
    "assign_elements": assign_elements,
    "add_to_numpy_array": add_to_numpy_array,
    "StackingNamespace": StackingNamespace,
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_array_expression_matches_numpy_and_finite_differences(expression):
    assert_matches_numpy(eval(f"lambda x: {expression}", NAMESPACE))


LEAVES = st.sampled_from(["x", "x[0]", "x[..., :1]", "X", "0 * x", "np.ones_like(x)", "(X > 0)"])
UNARY_TEMPLATES = st.sampled_from(
    [
        "np.tanh({})",
        "np.log1p((1.0 * {}) ** 2)",
        "np.flip({}, -1)",
        "({}).cumsum(-1)",
        "({}).mean(-1, keepdims=True)",
    ]
)
BINARY_TEMPLATES = st.sampled_from(
    [
        "({} + {})",
        "(1.0 * {} - {})",
        "({} * {})",
        "({} / (2 + np.sin(1.0 * {})))",
        "np.logaddexp(1.0 * {}, {})",
        "np.where(X < 0.3, {}, {})",
    ]
)


def extend_expressions(children):
    floats = children.map("(1.0 * {})".format)
    return st.builds(str.format, UNARY_TEMPLATES, floats) | st.builds(
        str.format, BINARY_TEMPLATES, children, children
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.recursive(LEAVES, extend_expressions, max_leaves=8))
def test_random_expression_matches_numpy_and_finite_differences(expression):
    assert_matches_numpy(eval(f"lambda x: {expression}", NAMESPACE))


def test_sparse_product_matches_dense_product():
    matrix = np.round(np.random.default_rng(0).normal(0, 0.7, (20, 6)))
    matrix[3] = 0
    actual, gradient = evaluate_traced(
        lambda x: multiply_sparse(sparse.csr_array(matrix), x), np.arange(6.0)
    )
    np.testing.assert_allclose(actual, matrix @ np.arange(6))
    np.testing.assert_allclose(gradient, matrix.sum(axis=0))


def test_unselected_branch_does_not_make_gradient_nan():
    actual, gradient = evaluate_traced(lambda x: np.where(x > 0, np.sqrt(x), x), [-1.0, 4.0])
    np.testing.assert_array_equal(actual, [-1, 2])
    np.testing.assert_array_equal(gradient, [1, 0.25])


def test_power_of_zero_has_zero_derivative_in_exponent():
    _, gradient = evaluate_traced(lambda x: np.array([0, np.e]) ** x, [0.5, 0.0])
    np.testing.assert_allclose(gradient, [0, 1])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.i0, "the function 'i0'"),
        (special.j0, "the function 'j0'"),
        (np.add.reduce, "add.reduce"),
        (np.asarray, "conversion of a parameter to a NumPy array"),
        (lambda x: x.argsort(), "the method 'argsort'"),
        (lambda x: x.sum(where=True), "'sum' with these arguments"),
        (lambda x: x[x > 0], "an index that depends on a parameter"),
        (lambda x: 1 if x[0] > 0 else 0, "a Python condition"),
        (lambda x: float(x[0]), "a Python number"),
        (lambda x: special.gammainc(x, 1), "a shape that depends on a parameter"),
    ],
)
def test_unsupported_operation_raises_with_its_name(function, message):
    with pytest.raises(TracingError, match=message):
        function(build_variables((3,)))
