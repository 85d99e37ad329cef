"""The support of parameter values: as an error from `pack`, and as a mask in `distribution`."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytest

import bayes_rt as brt
from bayes_rt.families.support import compute_support_mask
from tests.custom_family import build_exponential_family

pytestmark = pytest.mark.filterwarnings("ignore:.*object mode")


class SlowDDM(brt.DDM):
    """A user's subclass that adds a joint constraint."""

    def iterate_constraints(self, values, response_count):
        yield from super().iterate_constraints(values, response_count)
        yield values["drift"] < values["threshold"], "'drift' must be below 'threshold'."


class SupportCase(NamedTuple):
    family: brt.Family
    valid_values: dict
    violations: list[dict]
    """Changes to `valid_values` that violate a joint constraint or a family-specific bound."""


OBSERVED = np.array([[0.5, 0], [0.7, 1]])
TIMING_VALUES = {"t0": 0.1, "t0_range": 0.05, "lapse": 0.02}
PRW_VALUES = {
    "rate": [40, 20],
    "threshold": [3, 3],
    "start": [2, 2],
    "start_range": 0,
    "step_time": 0,
}
SDT_VALUES = {"strength": 0.5, "strength_sd": 1, "criteria": [-1, 0, 1]}
COUNTER_VALUES = {"rate": [40, 20], "guess": [0.3, 0.3], "exposure": 0.05, "min_count": 1}
CASES = {
    "ddm": SupportCase(
        brt.DDM(),
        {"drift": 1, "threshold": 1.5, "start": 0.5, "drift_sd": 0.5, **TIMING_VALUES},
        [{"threshold": 0}, {"start": 0}, {"start": 1}, {"t0_range": 0.21}],
    ),
    "prw": SupportCase(
        brt.PRW(),
        PRW_VALUES | TIMING_VALUES,
        [{"start": [0, 2]}, {"start_range": 1}, {"rate": [0, 1]}, {"threshold": [3, 1e9]}],
    ),
    "sdt": SupportCase(brt.SDT(), SDT_VALUES, [{"criteria": [-1, 1, 0]}, {"strength_sd": 0}]),
    "dual_process": SupportCase(
        brt.DualProcess(), SDT_VALUES | {"recollection": 0.2}, [{"criteria": [1, 0, 2]}]
    ),
    "counter": SupportCase(
        brt.PoissonCounter(),
        COUNTER_VALUES | {"transient": 0, "transient_rate": 0},
        [{"guess": [0.6, 0.6]}, {"transient": 0.01}],
    ),
    "user_constraint": SupportCase(
        SlowDDM(), {"drift": 1, "threshold": 1.5, "start": 0.5}, [{"drift": 2}, {"start": 1}]
    ),
    "user_validation": SupportCase(
        build_exponential_family(), {"rate": 2, "t0": 0.1}, [{"rate": 101}]
    ),
}


def build_flat_model(family, values):
    with pm.Model() as model:
        variables = {name: pm.Flat(name, shape=np.shape(value)) for name, value in values.items()}
        family.distribution("trials", observed=OBSERVED, **variables)
    return model


def build_point(values):
    return {name: np.array(value, float) for name, value in values.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_log_density_is_minus_infinity_outside_support(name):
    family, valid_values, violations = CASES[name]
    # Two cases cover the native graph and the Python callback. The others skip the compilation.
    mode = None if name in ("ddm", "user_validation") else "FAST_COMPILE"
    compute_logp = build_flat_model(family, valid_values).compile_logp(mode=mode)
    if family.has_rt:
        expected = family.logpdf(*OBSERVED.T, **valid_values).sum()
    else:
        expected = np.log(family.probabilities(**valid_values)[:2]).sum()
    assert compute_logp(build_point(valid_values)) == pytest.approx(expected, rel=1e-4)

    bound_violations = [
        {parameter.name: np.full(np.shape(valid_values[parameter.name]), value)}
        for parameter in family.all_parameters
        if parameter.name in valid_values
        for value in (np.nan, np.inf, parameter.link.lower - 0.1, parameter.link.upper + 0.1)
    ]
    for violation in violations + bound_violations:
        assert compute_logp(build_point(valid_values | violation)) == -np.inf, violation


@pytest.mark.parametrize("name", CASES)
def test_pack_raises_outside_support(name):
    family, valid_values, violations = CASES[name]
    family.pack(valid_values)
    for violation in violations:
        with pytest.raises(brt.InputError, match=repr(next(iter(violation)))):
            family.pack(valid_values | violation)


@pytest.mark.parametrize(
    ("family", "response_count"),
    [
        (brt.DDM(), 2),
        (brt.PRW(), 2),
        (brt.PRW(), 3),
        (brt.SDT(), 4),
        (brt.PoissonCounter(), 2),
        (brt.RTCON2(), 3),
        (brt.RTCON2("drift"), 2),
    ],
)
def test_support_mask_agrees_with_pack(family, response_count):
    rng = np.random.default_rng(0)
    for _ in range(500):
        values = {}
        for parameter in family.all_parameters:
            sample = rng.choice([0, 0, 0.3, 1, 2], parameter.get_width(response_count))
            values[parameter.name] = sample.clip(parameter.link.lower, parameter.link.upper)
        packed_row = np.concatenate(list(values.values()))[None]
        if compute_support_mask(family, packed_row, response_count, np)[0]:
            family.pack(values)
        else:
            with pytest.raises(brt.InputError):
                family.pack(values)


@pytest.mark.slow
def test_invalid_cell_affects_only_its_trials():
    with pm.Model() as model:
        threshold = pm.Flat("threshold", shape=2)
        trials = brt.DDM().distribution("trials", observed=OBSERVED, drift=1, threshold=threshold)
    log_density = model.logp([trials], sum=False)[0]
    gradient = pytensor.grad(log_density.sum(), model.value_vars[0])
    evaluate = pytensor.function(model.value_vars, [log_density, gradient], mode="FAST_COMPILE")
    actual, actual_gradient = evaluate([1.5, np.nan])
    assert actual == pytest.approx([brt.DDM().logpdf(0.5, 0, drift=1, threshold=1.5), -np.inf])
    assert np.isfinite(actual_gradient).all()
    draws = pytensor.function([threshold], trials, mode="FAST_COMPILE")([1.5, -1])
    assert np.isnan(draws).tolist() == [[False, False], [True, True]]
