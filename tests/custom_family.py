"""A user-defined family with a `Density`, whose kernel is a closure."""

import numpy as np

import bayes_rt as brt


def build_exponential_family(density_factor=1.0, time_factor=1.0, link=brt.LOG, prior_sd=0.5):
    """Return a family with an exponential decision time and two equally likely responses.

    Each argument changes one part of the family: the density, the simulator, the link or the prior.
    """

    @brt.kernel
    def compute_log_density(values, groups, time, tables, log_density, derivatives, with_gradient):
        for cell, _, start, stop in groups:
            rate = density_factor * values[cell, 0]
            for point in range(start, stop):
                if time[point] <= 0:
                    log_density[point] = -np.inf
                    continue
                log_density[point] = np.log(rate / 2) - rate * time[point]
                derivatives[0, point] = density_factor * (1 / rate - time[point])
                derivatives[1, point] = -rate

    class Exponential(brt.Family):
        parameters = (brt.Parameter("rate", link, brt.Prior(1, prior_sd)),)
        response_count = 2

        def decide(self, values, rng):
            time = time_factor * rng.exponential(1 / values["rate"])
            return time, rng.integers(2, size=len(time))

        def density(self, response_count, active):
            return brt.Density(compute_log_density)

        def validate_values(self, values, response_count):
            if (values["rate"] > 100).any():
                raise brt.InputError("'rate' must be at most 100.")

    return Exponential()
