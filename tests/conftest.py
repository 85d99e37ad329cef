import os

import pytest
from filelock import FileLock
from hypothesis import settings

import bayes_rt as brt
from tests.support import build_prw_model, simulate_rating_trials, simulate_two_choice_trials

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Pin each xdist worker to one core, so that its fits do not compete for all of them.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw")) % len(cores)]])


@pytest.fixture(scope="session")
def two_choice_trials():
    return simulate_two_choice_trials()


@pytest.fixture(scope="session")
def rating_trials():
    return simulate_rating_trials()


def load_or_fit(model, name, tmp_path_factory):
    """Fit `model` once per test run, for all parallel workers, and return a private copy."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        directory = directory.parent
    path = directory / f"{name}.nc"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            model.fit(seed=1, progress=False).save(path)
    return brt.load(path)


@pytest.fixture(scope="module")
def prw_fit(two_choice_trials, tmp_path_factory):
    return load_or_fit(build_prw_model(two_choice_trials), "prw_fit", tmp_path_factory)


@pytest.fixture(scope="module")
def reduced_prw_fit(two_choice_trials, tmp_path_factory):
    """The same model without the effect of `level`, which the trials do have."""
    model = build_prw_model(two_choice_trials, parameters={"rate": "match"})
    return load_or_fit(model, "reduced_prw_fit", tmp_path_factory)
