import json

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.families.links import build_capped_log_link
from bayes_rt.storage.behaviour import has_user_code, probe_behaviour, validate_behaviour
from tests.custom_family import build_exponential_family
from tests.support import build_prior_fit

DATA = build_exponential_family().simulate(60, seed=1, rate=3, t0=0.2)


def build_problem(**arguments):
    return brt.Model(build_exponential_family(**arguments), DATA).problem


def build_derived_problem(function=None):
    threshold = brt.Derived(function, (brt.Parameter("caution"),)) if function else "1"
    return brt.Model(brt.DDM(), DATA, parameters={"threshold": threshold}).problem


@pytest.fixture(scope="module")
def stored():
    return json.loads(json.dumps(probe_behaviour(build_problem()), allow_nan=False))


def test_rounding_error_and_missing_probe_are_accepted(stored):
    problem = build_problem(density_factor=1 + 1e-7, time_factor=1 + 1e-7)
    validate_behaviour(stored, problem)
    validate_behaviour(None, problem)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time_factor": 1.001}, r"in the simulator \([^)]*\)\."),
        ({"density_factor": 1.001}, "in the density"),
        ({"link": build_capped_log_link(0, 90)}, "link.*'rate'"),
        ({"prior_sd": 0.6}, "priors"),
    ],
)
def test_changed_family_raises(stored, change, message):
    with pytest.raises(brt.InputError, match=message):
        validate_behaviour(stored, build_problem(**change))


def test_changed_random_stream_is_compared_in_distribution(stored, monkeypatch):
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed: np.random.Generator(np.random.SFC64(seed))
    )
    validate_behaviour(stored, build_problem())
    with pytest.raises(brt.InputError, match="simulator"):
        validate_behaviour(stored, build_problem(time_factor=4))


def test_changed_derived_function_raises():
    problem = build_derived_problem(lambda xp, caution: 2 * caution)
    assert has_user_code(problem)
    assert not has_user_code(build_derived_problem())
    stored = probe_behaviour(problem)
    validate_behaviour(stored, build_derived_problem(lambda xp, caution: caution + caution))
    with pytest.raises(brt.InputError, match="Derived function of 'threshold'"):
        validate_behaviour(stored, build_derived_problem(lambda xp, caution: 2 * caution**1.01))


def test_load_raises_for_changed_simulator(tmp_path):
    family = build_exponential_family()
    path = tmp_path / "fit.nc"
    build_prior_fit(brt.Model(family, family.simulate(60, seed=1, rate=3, t0=0.2))).save(path)
    brt.load(path, family=build_exponential_family())
    with pytest.raises(brt.InputError, match="simulator"):
        brt.load(path, family=build_exponential_family(time_factor=1.01))
