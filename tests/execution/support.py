"""Small models and helpers for the tests of interrupted and distributed runs."""

import itertools
import time

import numpy as np

from tests.support import build_small_ddm_model, simulate_two_choice_trials

FIT_SETTINGS = {"seed": 3, "chains": 2, "draws": 60, "max_draws": 60, "tune": 30, "progress": False}
SMC_SETTINGS = {"method": "smc", "simulations": 1_000_000, **FIT_SETTINGS}
STUDY_SETTINGS = {"seed": 1, "draws": 50, "tune": 30, "progress": False, "cores": 1}


def build_small_model(**parameters):
    return build_small_ddm_model(simulate_two_choice_trials(2, 15), **parameters)


def assert_equal_draws(actual_fit, expected_fit):
    np.testing.assert_array_equal(
        actual_fit.posterior.draws.coefficients, expected_fit.posterior.draws.coefficients
    )


def list_steps(directory):
    return list(directory.glob("*.step"))


def wait_until(condition, timeout_seconds):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.02)


def interrupt_after(monkeypatch, owner, name, call_count):
    """Make the function `owner.name` raise KeyboardInterrupt after `call_count` calls."""
    original = getattr(owner, name)
    counter = itertools.count()

    def call_or_interrupt(*arguments, **keywords):
        if next(counter) >= call_count:
            raise KeyboardInterrupt
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, call_or_interrupt)
