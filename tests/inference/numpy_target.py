"""The base class of test targets that define `value_and_gradient` in NumPy."""

from bayes_rt.inference.targets.base import Target


class NumpyTarget(Target):
    def bind_closure(self):
        raise NotImplementedError("A NumPy target has no closure.")

    def log_likelihood(self, coefficients, active=None):
        return self.value_and_gradient(coefficients, active)[0]
