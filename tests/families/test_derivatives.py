"""`Model` checks a user's density, and these tests apply the same checks to the shipped ones."""

import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.families import validation
from bayes_rt.families.derivatives import validate_derivatives
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.specification.registry import FAMILIES

pytestmark = pytest.mark.slow  # Compiles kernels.


def build_race(rate_factor=1.0, time_factor=1.0):
    """Return an exponential race, whose derivatives are correct if both factors are 1."""

    @brt.kernel
    def evaluate_race(values, groups, time, tables, log_density, derivatives, with_gradient):
        for cell, response, start, stop in groups:
            total_rate = values[cell, 0] + values[cell, 1]
            for point in range(start, stop):
                log_density[point] = np.log(values[cell, response]) - total_rate * time[point]
                derivatives[1 - response, point] = -time[point]
                derivatives[response, point] = rate_factor / values[cell, response] - time[point]
                derivatives[2, point] = -time_factor * total_rate

    class Race(brt.Family):
        parameters = (
            brt.Parameter("rate", brt.LOG, brt.Prior(1, 1), per_response=True, default="match"),
        )

        def decide(self, values, rng):
            times = rng.exponential(1 / values["rate"])
            return times.min(axis=1), times.argmin(axis=1)

        def density(self, response_count, active):
            return brt.Density(evaluate_race)

    return Race()


def test_correct_density_is_accepted_and_match_falls_back_without_stimulus(two_choice_trials):
    model = brt.Model(build_race(), two_choice_trials)
    assert model.problem.hierarchy.design.parameter_by_name["rate"].default == "accumulator"


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({"rate_factor": 1.1}, "respect to 'rate'.*row 0"),
        ({"time_factor": 0.0}, "respect to 't0'.*last row"),
        ({"time_factor": np.nan}, "respect to 't0'.*last row"),
    ],
)
def test_wrong_derivative_raises(two_choice_trials, factors, message):
    with pytest.raises(brt.InputError, match=message):
        brt.Model(build_race(**factors), two_choice_trials)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].timing])
def test_shipped_family_passes_the_checks_of_a_user_family(two_choice_trials, name):
    family = FAMILIES[name]()
    problem = brt.Model(family, two_choice_trials, responses=["left", "right"]).problem
    hierarchy = problem.hierarchy
    coefficients = hierarchy.compute_means(hierarchy.prior_mean)
    row = compute_cell_values(hierarchy, problem.matrices, coefficients)[:1]

    def simulate_decisions(trial_count, rng):
        return family.decide(family.unpack(np.tile(row, (trial_count, 1)), 2), rng)

    validation.validate_simulator(name, simulate_decisions, 2)
    validate_derivatives(family, row, 2, problem.active_parameters, problem.active_parameters)
