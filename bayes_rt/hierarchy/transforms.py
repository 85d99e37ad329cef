"""The PyMC transform for SDs. It has a module of its own because PyMC is imported lazily."""

from pymc.distributions.transforms import LogExpM1


class SoftplusTransform(LogExpM1):
    """Sample an SD as x, where sd = log(1 + exp(x)).

    On a log scale, small SDs have a long tail that samplers cross slowly.
    """

    # PyMC splits a value variable's name at the last underscore, which breaks "log_exp_m1".
    name = "softplus"
