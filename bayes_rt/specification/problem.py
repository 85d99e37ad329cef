"""The input of every backend."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_rt.design.matrices import DesignMatrices
from bayes_rt.families.base import Family
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.likelihood.base import Likelihood, LikelihoodFactory, Observations
from bayes_rt.likelihood.censoring import ObservationWindow
from bayes_rt.specification.deduplication import deduplicate_cells
from bayes_rt.utils.typing import Array

T0_QUANTILE = 0.1
"""A sharp `t0` is sought below this quantile of a subject's RTs. Faster trials would be lapses."""

_INITIAL_T0_QUANTILE = 0.05
"""With lapses, the initial `t0` disregards this fraction of a subject's fastest RTs."""
_INITIAL_T0_FRACTION = 0.75
"""Leaves even the fastest remaining trial some decision time."""


@dataclass(frozen=True)
class Problem:
    """A model and its trials in numbers: everything that determines the posterior."""

    family: Family
    hierarchy: Hierarchy
    matrices: DesignMatrices
    observed: Observations
    window: ObservationWindow
    subject_labels: list[Any]
    subject_column: str | None
    """The column of the cells' conditions that holds the subject, if the data have one."""

    @property
    def default_method(self) -> str:
        """The method that is used if none is named."""
        return "nuts" if self.exact_density else "smc"

    @cached_property
    def active_parameters(self) -> set[str]:
        """The names of the parameters that are switched on."""
        return {p.name for p in self.hierarchy.design.parameters if p.default is not None}

    @cached_property
    def trial_subject(self) -> Array:
        """Each trial's subject index."""
        return self.matrices.cells.subject[self.observed.cell]

    @cached_property
    def deduplicated(self) -> Observations:
        """The same trials, assigned to as few cells and responses as the family allows."""
        if not self.family.has_exchangeable_responses:
            return self.observed
        return deduplicate_cells(self.hierarchy, self.matrices, self.observed)

    @property
    def exact_density(self) -> LikelihoodFactory | None:
        """The family's analytic likelihood, if it has one."""
        return self.family.get_likelihood_factory(
            self.observed.response_count, self.active_parameters
        )

    def build_exact_likelihood(self, observed: Observations | None = None) -> Likelihood | None:
        """Return the analytic likelihood, with any deadline and limits, of all or these trials."""
        density = self.exact_density
        if density is None:
            return None
        return self.window.apply(density, self.deduplicated if observed is None else observed)

    def compute_initial_coefficients(self) -> Array:
        """Return the prior mean [subject, coefficient], with `t0` below nearly all RTs."""
        coefficients = self.hierarchy.compute_means(self.hierarchy.prior_mean)
        t0_index = self.hierarchy.find_intercept("t0")
        if t0_index is not None:
            probability = _INITIAL_T0_QUANTILE if "lapse" in self.active_parameters else 0.0
            fastest_rt = self.compute_rt_quantile(probability)
            coefficients[:, t0_index] = np.log(_INITIAL_T0_FRACTION * fastest_rt)
        return coefficients

    def compute_rt_quantile(self, probability: float) -> Array:
        """Return this quantile of each subject's RTs, or of all RTs for a subject without any."""
        has_rt = np.isfinite(self.observed.rt)
        rt = self.observed.rt[has_rt]
        subject = self.trial_subject[has_rt]
        stops = np.bincount(subject, minlength=self.hierarchy.subject_count).cumsum()
        subject_rts = np.split(rt[np.argsort(subject, kind="stable")], stops[:-1])
        return np.array(
            [np.quantile(part if len(part) else rt, probability) for part in subject_rts]
        )
