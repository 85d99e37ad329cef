import numpy as np

from bayes_rt.inference.surrogate.features import Features
from bayes_rt.inference.surrogate.model import Surrogate
from bayes_rt.inference.surrogate.network import Network
from bayes_rt.kernels.surrogate.mixture import MIXTURE_WIDTH

FLOAT32_RTOL = 1e-5


def build_random_surrogate(problem, packed):
    rng = np.random.default_rng(0)
    features = Features(problem)
    response_count = problem.observed.response_count
    network = Network(len(features.columns), MIXTURE_WIDTH * response_count)
    network.weights[:] = rng.normal(0, 0.12, network.weights.shape)
    scale = rng.uniform(0.1, 0.3, len(features.columns))
    return Surrogate(features, response_count, features(packed).mean(axis=0), scale, network)
