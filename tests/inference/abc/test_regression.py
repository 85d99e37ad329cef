"""The regression adjustment and its error, on summaries whose likelihood is known."""

import numpy as np
import pytest
from scipy.special import softmax

from bayes_rt.execution.settings import Settings
from bayes_rt.families.parameter import TermPrior
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.pooling import Coefficient, GroupCoefficient, Pooling
from bayes_rt.inference.abc.generations import Generation
from bayes_rt.inference.abc.target import Normal, ParticleTarget
from bayes_rt.inference.abc.validation import validate_adjustment
from bayes_rt.inference.context import open_run_context
from tests.support import compute_central_differences


@pytest.fixture
def context():
    with open_run_context(Settings(seed=0, cores=1, progress=False), lambda _: True) as context:
        yield context


def build_pooling(subject_count, size):
    labels = [f"c{index}" for index in range(size)]
    return Pooling(
        [Coefficient(label, frozenset(), label, index) for index, label in enumerate(labels)],
        [
            GroupCoefficient(label, index, TermPrior(0, 1, 1), label, False)
            for index, label in enumerate(labels)
        ],
        dict.fromkeys(labels, 1.0),
        np.ones((subject_count, size)),
    )


def fit_target(simulate, shape, component_count, context):
    """Fit particles of `shape` [subject, particle, coefficient] from a standard normal proposal."""
    subject_count, _, size = shape
    z = context.rng.standard_normal(shape)
    proposal = Normal(np.zeros((subject_count, size)), np.tile(np.eye(size), (subject_count, 1, 1)))
    tolerance = np.full(subject_count, np.inf)
    generation = Generation(proposal, z, simulate(z), tolerance).reduce_tolerance()
    pooling = build_pooling(subject_count, size)
    particles = generation.split_subjects()
    return generation, ParticleTarget(pooling, proposal, particles, component_count, context)


def compute_curved_mean(z):
    mean = 1.5 * z - 0.5
    mean[..., 0] += 0.5 * z[..., 1] ** 2
    return mean


def compute_moments(z, log_weights):
    weights = softmax(log_weights)
    mean = weights @ z
    return mean, np.sqrt(weights @ (z - mean) ** 2)


def test_curved_likelihood_is_recovered_with_26_coefficients(context):
    def simulate(z):
        return context.rng.normal(compute_curved_mean(z))

    _, target = fit_target(simulate, (1, 7000, 26), 1, context)
    # The other coefficients are independent of the curved pair, and stay at their posterior means.
    z = np.full((2000, 26), 0.23)
    z[:, :2] = context.rng.standard_normal((2000, 2))
    log_likelihood = np.array([target.log_likelihood(point[None])[0] for point in z])
    exact = -(compute_curved_mean(z) ** 2).sum(axis=1) / 2
    mean, sd = compute_moments(z[:, :2], log_likelihood)
    expected_mean, expected_sd = compute_moments(z[:, :2], exact)
    np.testing.assert_allclose(mean, expected_mean, atol=0.1)
    np.testing.assert_allclose(sd, expected_sd, rtol=0.1)
    weights = softmax(exact)
    error = log_likelihood - exact
    assert weights @ (error - weights @ error) ** 2 < 0.05


def test_gradient_matches_finite_differences(context):
    def simulate(z):
        return context.rng.normal(compute_curved_mean(z))

    _, target = fit_target(simulate, (2, 1000, 3), 3, context)
    z = np.array([[0.3, -0.8, 1.1], [-3.0, 0.4, 2.8]])  # The second lies beyond the particles.
    expected = compute_central_differences(lambda point: target.log_likelihood(point).sum(), z)
    np.testing.assert_allclose(target.value_and_gradient(z)[1], expected, rtol=1e-5, atol=1e-7)


def validate_noise_summaries(particle_count, observed_summary, context):
    """Return the validation, and the true error, for summaries that are independent of z.

    Eight subjects share coefficients with a prior SD of 0.7, so the exact posterior is that prior.
    """
    subject_count = 8
    size = 4

    def simulate(z):
        return context.rng.standard_normal(z.shape) - observed_summary

    generation, target = fit_target(simulate, (subject_count, particle_count, size), 1, context)
    prior = context.rng.normal(0, 0.7, (3000, 1, size)).repeat(subject_count, axis=1)
    weights = softmax([target.log_likelihood(draw).sum() for draw in prior])
    coefficients = context.rng.choice(prior, (1, 1000), p=weights)
    draws = Draws(coefficients, coefficients[:, :, 0], np.empty((1, 1000, 0)))
    true_error = np.abs(weights @ prior[:, 0] - prior[:, 0].mean(axis=0)).max() / 0.7
    return validate_adjustment(generation, target, draws, context), true_error


@pytest.mark.slow
def test_error_covers_the_shift_by_noise_summaries(context):
    results = [validate_noise_summaries(2000, 1.0, context) for _ in range(6)]
    errors = np.array([validation.adjustment_error for validation, _ in results])
    true_errors = np.array([true_error for _, true_error in results])
    assert all(validation.effective_size > 900 for validation, _ in results)
    assert true_errors.mean() < errors.mean() < 4 * true_errors.mean()
    assert (true_errors < 2 * errors).all()


def test_extrapolation_from_noise_summaries_fails_despite_effective_particles(context):
    validation, _ = validate_noise_summaries(2000, 12.0, context)
    assert validation.effective_size > validation.required_size
    assert "regression adjustment may shift" in validation.build_metadata(1_000_000).errors[-1]


def test_few_particles_fail_the_verdict(context):
    validation, _ = validate_noise_summaries(300, 0.0, context)
    assert "collapsed" in validation.build_metadata(1_000_000).errors[0]
