import numpy as np
import pytest

import bayes_rt as brt

SPEED = brt.Parameter("speed", brt.LOG, brt.Prior(0, 1), per_response=True, default="accumulator")


@pytest.mark.parametrize(
    ("corrupt_result", "message"),
    [
        (lambda time, response: (response, time), "times first"),
        (lambda time, response: (time, response + 1), "from 0 to 1"),
        (lambda time, response: (1000 * time, response), "in seconds"),
        (lambda time, response: (time[:1], response), "one entry for each row"),
        (lambda time, response: (time + np.random.default_rng().random(), response), "`rng`"),
    ],
    ids=["swapped", "one_based", "milliseconds", "wrong_length", "unseeded"],
)
def test_invalid_simulator_raises(two_choice_trials, corrupt_result, message):
    class InvalidFamily(brt.Family):
        parameters = (SPEED,)

        def decide(self, values, rng):
            times = rng.exponential(1 / values["speed"])
            return corrupt_result(times.min(axis=1), times.argmin(axis=1))

    with pytest.raises(brt.InputError, match=message):
        InvalidFamily().simulate(3, seed=1, speed=[1, 2])
    with pytest.raises(brt.InputError, match=message):
        brt.Model(InvalidFamily(), two_choice_trials)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (SPEED, "comma"),
        ((brt.Parameter("speed", "log"),), "must be a tuple"),
        ((brt.Parameter("t0"),), "added to every family"),
    ],
    ids=["not_a_tuple", "link_as_string", "reserved_name"],
)
def test_invalid_parameters_raise_at_class_definition(parameters, message):
    with pytest.raises(brt.InputError, match=message):
        type("InvalidFamily", (brt.Family,), {"parameters": parameters})
