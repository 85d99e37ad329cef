"""Fit the surrogate to simulated trials by stochastic maximum likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_rt.inference.context import RunContext
from bayes_rt.inference.surrogate.features import Features
from bayes_rt.inference.surrogate.model import Surrogate, compute_mixtures
from bayes_rt.inference.surrogate.network import Network
from bayes_rt.inference.surrogate.simulation import SimulatedTrials
from bayes_rt.inference.surrogate.soap import SoapOptimiser
from bayes_rt.kernels.surrogate.mixture import (
    COMPONENT_COUNT,
    MIXTURE_WIDTH,
    compute_training_gradient,
    transform_outputs_vjp,
)
from bayes_rt.specification.problem import Problem
from bayes_rt.utils.typing import Array

_BATCH_SIZE = 256
"""Points in each step, each with all of its trials. It trades gradient noise against time."""
_SHARD_COUNT = 2
"""Parallel parts of a batch. It is fixed so that results do not depend on the cores."""
_CLIP_FACTOR = 2.0
"""Gradients are clipped at this multiple of their average norm, against outlying trials."""
_FEATURE_SCALE_OFFSET = 0.05
"""Added to each feature's SD, so that a constant feature has a positive scale."""


def initialise_surrogate(
    problem: Problem, dataset: SimulatedTrials, rng: np.random.Generator
) -> Surrogate:
    """Return an untrained surrogate, whose mixtures lie around the median time of `dataset`."""
    features = Features(problem)
    response_count = problem.observed.response_count
    network = Network(len(features.columns), MIXTURE_WIDTH * response_count)
    for layer in network.layers[:-1]:  # He initialisation.
        layer[:-1] = rng.normal(0, np.sqrt(2 / len(layer)), layer[:-1].shape)

    # The output weights are 0, so the biases determine the mixtures. `transform_outputs` halves
    # the means and the log SDs.
    output_bias = network.layers[-1][-1].reshape(response_count, 3, COMPONENT_COUNT)
    logit, mean, log_sd = output_bias.transpose(1, 0, 2)
    logit[:, -1] = -6  # Few trials are unfinished.
    mean[:] = 2 * (np.median(dataset.log_time) + np.linspace(-0.7, 1.1, COMPONENT_COUNT))
    log_sd[:] = 2 * np.log(0.5)
    feature_mean, feature_scale = _compute_feature_moments(features, dataset)
    return Surrogate(features, response_count, feature_mean, feature_scale, network)


def _compute_feature_moments(features: Features, dataset: SimulatedTrials) -> tuple[Array, Array]:
    """Return the mean and the scale that standardise the features of `dataset`."""
    samples = features(dataset.values)
    return samples.mean(axis=0), samples.std(axis=0) + _FEATURE_SCALE_OFFSET


def _restandardise(surrogate: Surrogate, dataset: SimulatedTrials) -> Surrogate:
    """Standardise the inputs on `dataset`, and adjust the first layer to preserve the outputs."""
    mean, scale = _compute_feature_moments(surrogate.features, dataset)
    network = surrogate.network.copy(float)
    first_layer = network.layers[0]
    first_layer[-1] += surrogate.standardise_features(mean) @ first_layer[:-1]
    first_layer[:-1] *= (scale / surrogate.feature_scale)[:, None]
    return replace(surrogate, feature_mean=mean, feature_scale=scale, network=network)


def _compute_shard_gradient(
    network: Network,
    datasets: Sequence[SimulatedTrials],
    inputs: Sequence[Array],
    shard: Sequence[Array],
) -> Array:
    """Return the log likelihood's gradient with respect to the weights.

    For each data set, `inputs` holds the network's inputs and `shard` the indices of some points.
    """
    response_count = datasets[0].bounds.shape[1] - 1
    shard_inputs = np.vstack([rows[points] for rows, points in zip(inputs, shard, strict=True)])
    outputs, tape = network.forward(shard_inputs)
    mixtures = compute_mixtures(outputs, response_count)
    grad_mixtures = []
    start = 0
    for dataset, points in zip(datasets, shard, strict=True):
        stop = start + len(points)
        grad_mixtures.append(
            compute_training_gradient(
                mixtures[start:stop], dataset.bounds[points], dataset.log_time
            )
        )
        start = stop
    grad_outputs = transform_outputs_vjp(mixtures, np.vstack(grad_mixtures))
    return network.compute_weight_gradient(tape, grad_outputs)


def train_surrogate(
    surrogate: Surrogate,
    datasets: Sequence[SimulatedTrials],
    dataset_weights: Array,
    step_count: int,
    learning_rate: float,
    rng: np.random.Generator,
    context: RunContext,
) -> Surrogate:
    """Return a copy of `surrogate` after `step_count` steps of SOAP, in single precision.

    Each batch takes points from `datasets` in proportion to `dataset_weights`. The inputs are
    standardised on the last data set. The learning rate rises over about the first 5% of the
    steps, and then decays linearly to 0.
    """
    surrogate = _restandardise(surrogate, datasets[-1])
    network = surrogate.network.copy(np.float32)
    inputs = [
        surrogate.standardise_features(surrogate.features(dataset.values)).astype(np.float32)
        for dataset in datasets
    ]
    proportions = dataset_weights / dataset_weights.sum()
    point_counts = np.maximum(np.rint(proportions * _BATCH_SIZE / _SHARD_COUNT), 1).astype(int)
    compute_gradient = partial(_compute_shard_gradient, network, datasets, inputs)

    def draw_shard() -> list[Array]:
        pairs = zip(inputs, point_counts, strict=True)
        return [rng.integers(len(rows), size=count) for rows, count in pairs]

    context.progress.start_stage("Training the surrogate likelihood", step_count)
    optimisers = [SoapOptimiser(layer) for layer in network.layers]
    average_norm = np.inf
    for fraction_done in np.linspace(0, 1, step_count, endpoint=False).tolist():
        shards = [draw_shard() for _ in range(_SHARD_COUNT)]
        gradient = np.add.reduce(context.map(compute_gradient, shards))
        norm = float(np.linalg.norm(gradient)) + 1e-12
        if not np.isfinite(norm):
            continue
        clipped_norm = min(norm, _CLIP_FACTOR * average_norm)
        if np.isinf(average_norm):
            average_norm = clipped_norm
        else:
            average_norm = 0.95 * average_norm + 0.05 * clipped_norm
        current_rate = learning_rate * min(20 * fraction_done + 0.01, 1 - fraction_done)
        for optimiser, grad_layer in zip(optimisers, network.split_layers(gradient), strict=True):
            optimiser.step(grad_layer * (clipped_norm / norm), current_rate)
        context.progress.advance()
    return replace(surrogate, network=network.copy(float))
