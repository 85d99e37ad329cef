import numpy as np

from bayes_rt.inference.surrogate.network import Network
from tests.support import compute_central_differences


def test_weight_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    network = Network(3, 2)
    network.weights[:] = rng.normal(0, 0.1, network.weights.shape)
    inputs = rng.standard_normal((4, 3))
    grad_outputs = rng.standard_normal((4, 2))
    _, tape = network.forward(inputs)

    def compute_objective(weights, inputs):
        return (Network(3, 2, weights).forward(inputs)[0] * grad_outputs).sum()

    # There are too many weights to difference each, so use random directions.
    directions = rng.standard_normal((5, len(network.weights)))
    expected = compute_central_differences(
        lambda x: compute_objective(network.weights + x @ directions, inputs), np.zeros(5)
    )
    actual = directions @ network.compute_weight_gradient(tape, grad_outputs)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)
