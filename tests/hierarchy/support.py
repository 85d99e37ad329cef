"""Models and coefficients that the tests of the hierarchy share."""

from functools import cache

import numpy as np
import pandas as pd

import bayes_rt as brt
from bayes_rt.hierarchy.values import compute_cell_values
from tests.support import simulate_two_choice_trials


@cache
def simulate_choices():
    trials = simulate_two_choice_trials(4, 10)
    trials["age"] += 0.5  # Integers would trigger the warning about condition codes.
    return trials


@cache
def simulate_ratings():
    trials = brt.simulate("rtcon2", subjects=4, trials=10, seed=1)
    trials["group"] = np.where(trials["subject"] > 2, "old", "young")
    return trials


def build_problem(family, parameters=None, **arguments):
    """Build a "prw" or "ratings" model of four subjects. Both have pooling coordinates."""
    if family == "prw":
        parameters = {"rate": "match * level", **(parameters or {})}
        arguments |= {"stimulus": "stimulus", "parameters": parameters}
        return brt.Model(brt.PRW(), simulate_choices(), **arguments).problem
    parameters = {"strength": "item", "strength_sd": "item", **(parameters or {})}
    arguments |= {"response": "rating", "parameters": parameters}
    return brt.Model(brt.RTCON2(), simulate_ratings(), **arguments).problem


def draw_group_mean(pooling):
    noise = np.random.default_rng(0).normal(0, 0.4, len(pooling.group_coefficients))
    return pooling.prior_mean + noise


def draw_coefficients(pooling, group_mean):
    """Add deviations to the means. Appending a coefficient does not change the others' values."""
    shape = (len(pooling.coefficients), pooling.subject_count)
    deviations = np.random.default_rng(1).normal(0, 0.3, shape).T
    return pooling.compute_means(group_mean) + deviations * pooling.is_varying


def evaluate_cell_values(problem, group_mean):
    coefficients = draw_coefficients(problem.hierarchy, group_mean)
    return compute_cell_values(problem.hierarchy, problem.matrices, coefficients)


def build_word_trials():
    """Return 16 trials: 2 subjects, 4 words and 2 responses. Frequency is a property of a word."""
    subject, word, response = np.indices((2, 4, 2)).reshape(3, -1)
    frequency = np.array(["low", "high"])[word % 2]
    rt = np.linspace(0.4, 0.9, len(word))
    return pd.DataFrame(
        {"subject": subject, "word": word, "frequency": frequency, "response": response, "rt": rt}
    )


def build_word_model(trials, drift="frequency + (1 | word)", **arguments):
    parameters = {"drift": drift, "start": 0.5, "t0": 0.2, "lapse": None}
    return brt.Model(brt.DDM(), trials, parameters=parameters, **arguments)
