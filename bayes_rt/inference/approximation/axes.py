"""The coefficients whose likelihood is multimodal or far from Gaussian, and bins along them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from bayes_rt.families.interface import LAPSE, T0
from bayes_rt.specification.problem import T0_QUANTILE, Problem
from bayes_rt.utils.typing import Array

# More bins resolve more modes of the non-decision time, and each costs one fit of all subjects.
_T0_BIN_COUNT = 32
# The bins extend from this fraction of the `T0_QUANTILE` RT quantile up to that quantile.
_MIN_T0_FRACTION = 0.55
# A posterior can be narrower than an equal bin. This fraction of the bins is therefore distributed
# like a normal that is so many times wider than the posterior, and the remainder uniformly.
_CONCENTRATED_FRACTION = 0.4
_CONCENTRATION_WIDTH = 2.5
# In a slow task, the posterior can lie outside that range. The bins then extend this far from it.
_COVERED_SD_COUNT = 4.0
# The points at which that mixture's CDF is evaluated in order to invert it.
_CDF_POINT_COUNT = 400


@dataclass(frozen=True)
class ProfileAxis:
    """A coefficient to tabulate the likelihood along, and its bins."""

    coefficient_index: int
    """The coefficient's index."""
    edges: Array
    """[subject, bin + 1], on the link scale."""
    is_primary: bool
    """Whether the family declares the axis and its bins. Other tables then condition on it."""
    is_multimodal: bool
    """Whether the likelihood has kinks, so that NUTS conditions on it too."""
    is_period_end: Array
    """[bin]: whether the tabulation may stop after it.

    The density between two modes can be very low, so only a whole period can be ruled out.
    """

    @property
    def centres(self) -> Array:
        """[subject, bin]."""
        return (self.edges[:, 1:] + self.edges[:, :-1]) / 2

    def concentrate_bins(self, mode: Array, sd: Array) -> ProfileAxis:
        """Return bins that cover each subject's posterior too, and are narrower near its `mode`."""
        lower_edge = np.minimum(self.edges[:, 0], mode - _COVERED_SD_COUNT * sd)
        upper_edge = np.maximum(self.edges[:, -1], mode + _COVERED_SD_COUNT * sd)
        fractions = np.linspace(0, 1, _CDF_POINT_COUNT)
        points = np.linspace(lower_edge, upper_edge, _CDF_POINT_COUNT, axis=1)
        normal_cdf = ndtr((points - mode[:, None]) / (_CONCENTRATION_WIDTH * sd[:, None]))
        cdfs = _CONCENTRATED_FRACTION * normal_cdf + (1 - _CONCENTRATED_FRACTION) * fractions
        edges = [
            np.interp(np.linspace(cdf[0], cdf[-1], self.edges.shape[1]), cdf, subject_points)
            for cdf, subject_points in zip(cdfs, points, strict=True)
        ]
        return replace(self, edges=np.array(edges))


def find_profile_axes(problem: Problem, include_pooled: bool = False) -> list[ProfileAxis]:
    """List the intercepts of the parameters that need a profile likelihood.

    Only those that vary by subject can be tabulated. `include_pooled` lists the others too, for
    the search for pooled optima.
    """
    hierarchy = problem.hierarchy
    family = problem.family
    axes = []

    def add_axis(name: str, natural_edges: Array, *, is_primary: bool, is_multimodal: bool) -> None:
        coefficient = hierarchy.find_intercept(name)
        if coefficient is None or not (include_pooled or hierarchy.is_varying[coefficient]):
            return
        edges = hierarchy.design.parameter_by_name[name].link.to_linear(natural_edges)
        # A multimodal parameter has one period between consecutive whole numbers.
        ends_at_integer = np.atleast_2d(natural_edges)[0, 1:] % 1 == 0
        axis = ProfileAxis(
            coefficient_index=coefficient,
            edges=np.broadcast_to(edges, (hierarchy.subject_count, edges.shape[-1])),
            is_primary=is_primary,
            is_multimodal=is_multimodal,
            is_period_end=ends_at_integer | (not is_multimodal),
        )
        axes.append(axis)

    if family.multimodal_profile:
        add_axis(*family.multimodal_profile, is_primary=True, is_multimodal=True)
    elif family.non_gaussian_profile:
        add_axis(*family.non_gaussian_profile, is_primary=True, is_multimodal=False)
    if family.has_hard_t0(problem.active_parameters) and LAPSE.name in problem.active_parameters:
        fractions = np.geomspace(_MIN_T0_FRACTION, 1, _T0_BIN_COUNT + 1)
        t0_edges = problem.compute_rt_quantile(T0_QUANTILE)[:, None] * fractions
        add_axis(T0.name, t0_edges, is_primary=False, is_multimodal=False)
    return axes
