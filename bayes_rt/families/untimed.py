"""The base class of families that predict the response but not the RT."""

from functools import partial
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from bayes_rt.families.base import Family
from bayes_rt.likelihood.base import LikelihoodFactory
from bayes_rt.likelihood.categorical import CategoricalLikelihood
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array, Values


class UntimedFamily(Family):
    """A family with a categorical likelihood, and without `t0`, `t0_range` or `lapse`.

    A subclass implements `compute_outcome_probabilities`, and a `decide` whose times are NaN.
    """

    timing = ()
    constant_parameters: tuple[str, ...] = ()
    """The names of the parameters that are never estimated, and so need no derivative."""

    def compute_outcome_probabilities(self, values: Values) -> Array:
        """Return the probabilities [..., outcome] of each response and then of no response.

        The sampler traces this method, so `values` may hold instances of `TracedArray`.
        """
        raise NotImplementedError(f"{self.name} must define compute_outcome_probabilities(values).")

    def get_likelihood_factory(self, response_count: int, active: set[str]) -> LikelihoodFactory:
        """Return the function from observed trials to their categorical likelihood."""
        differentiated_names = active - set(self.constant_parameters)
        is_differentiated = np.concatenate(
            [
                np.full(columns.stop - columns.start, name in differentiated_names)
                for name, columns in self.get_slices(response_count).items()
            ]
        )

        def compute_probabilities(packed: Array) -> Array:
            return self.compute_outcome_probabilities(self.unpack(packed, response_count))

        return partial(CategoricalLikelihood, compute_probabilities, is_differentiated)

    def probabilities(self, **values: ArrayLike | None) -> Array:
        """Compute the probability of each response.

        Parameters
        ----------
        **values : float or sequence of float
            Natural parameter values, as for `simulate`.

        Returns
        -------
        ndarray [response]
            The probabilities. One minus their sum is the probability of no response.

        Examples
        --------
        >>> import bayes_rt as brt
        >>> brt.SDT().probabilities(strength=1, criteria=[0, 1]).round(3)
        array([0.159, 0.341, 0.5  ])
        """
        packed_row, response_count = self.pack(values)
        return self.compute_outcome_probabilities(self.unpack(packed_row, response_count))[0, :-1]

    def logpdf(self, rt: ArrayLike, response: ArrayLike, **values: ArrayLike | None) -> NoReturn:
        """Raise an InputError, since the family has no RTs. Use `probabilities`."""
        raise InputError(f"{self.name} has no RTs. Use probabilities().")

    cdf = logpdf


def append_no_response(probabilities: Array, no_response_probability: Array | float = 0.0) -> Array:
    """Append the probability of no response to `probabilities` [..., response]."""
    last_column = no_response_probability + np.zeros_like(probabilities[..., :1])
    return np.concatenate([probabilities, last_column], axis=-1)
