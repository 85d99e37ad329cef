"""The population model: each subject's coefficients are normal around a linear regression.

For subject s and coefficient c::

    mean[s, c] = sum over g of group_design[s, g] * group_mean[g] * group_to_coefficient[g, c]
    coefficients[s] ~ Normal(mean[s], diag(sd) @ correlation @ diag(sd))

All coefficients of a term share one entry of `group_sd`. A *pooled* coefficient has an SD of zero,
so it equals its mean. A single subject has no group level: the priors of `group_mean` then apply
to that subject's coefficients directly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_rt.families.parameter import TermPrior
from bayes_rt.hierarchy.distributions import HalfNormalPrior, LKJPrior, NormalPrior
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.utils.typing import Array, Namespace, Tensor

# A shape of 1 is uniform over correlation matrices. 2 makes near-singular ones unlikely.
LKJ_SHAPE = 2.0

POOLED_SD_INDEX = -1


@dataclass(frozen=True)
class Coefficient:
    """A coefficient that each subject has."""

    parameter: str
    variables: frozenset[str]
    """The variables of its term. An intercept has none."""
    label: str
    sd_index: int
    """The index of its term's SD over subjects, or `POOLED_SD_INDEX`."""
    is_auxiliary: bool = False
    """Whether it only copies part of a population mean. See `bayes_rt.hierarchy.auxiliary`."""

    @property
    def is_varying(self) -> bool:
        """Whether it has an SD over subjects."""
        return self.sd_index != POOLED_SD_INDEX


@dataclass(frozen=True)
class GroupCoefficient:
    """A regression weight in the population mean of a `Coefficient`."""

    label: str
    coefficient_index: int
    """The coefficient whose mean it is part of."""
    prior: TermPrior
    term_label: str
    """The label without the contrast, which all coefficients of a term share."""
    is_effect: bool
    """False for an intercept."""
    auxiliary_indices: tuple[int, ...] = ()
    """The auxiliary coefficients whose means it is part of too, with the same weight."""


class Pooling:
    """The population distribution of subjects' or items' coefficients, with its priors.

    Parameters
    ----------
    coefficients : list of Coefficient
        The coefficients of each subject.
    group_coefficients : list of GroupCoefficient
        The entries of `group_mean`.
    sd_terms : dict of str to float
        The label of each entry of `group_sd`, and the scale of its half-normal prior.
    group_design : array
        The [subject, group coefficient] between-subject design matrix.
    correlated_indices : sequence of int
        The coefficients that have an LKJ prior, in ascending order. All others are independent.

    Attributes
    ----------
    group_to_coefficient : array
        [group coefficient, coefficient], 1 where the first is part of the second's mean.
    sd_index, is_varying : array
        [coefficient] copies of the fields of `Coefficient`.
    pairs : array
        [2, pair] coefficient indices of each correlation, with the larger index first.
    items : Pooling or None
        The pooling of item effects, whose means are zero. Its "subjects" are the items.
    """

    def __init__(
        self,
        coefficients: list[Coefficient],
        group_coefficients: list[GroupCoefficient],
        sd_terms: dict[str, float],
        group_design: Array,
        correlated_indices: Sequence[int] = (),
    ) -> None:
        self.coefficients = coefficients
        self.group_coefficients = group_coefficients
        self.sd_terms = sd_terms
        self.group_design = group_design
        self.subject_count = len(group_design)
        self.has_group = self.subject_count > 1
        self.items: Pooling | None = None

        self.group_to_coefficient = np.zeros((len(group_coefficients), len(coefficients)))
        for index, member in enumerate(group_coefficients):
            columns = [member.coefficient_index, *member.auxiliary_indices]
            self.group_to_coefficient[index, columns] = 1
        self.sd_index = np.array([coefficient.sd_index for coefficient in coefficients])
        self.is_varying = self.sd_index != POOLED_SD_INDEX
        term_indices = np.arange(len(sd_terms))
        self._term_to_coefficient = (self.sd_index == term_indices[:, None]).astype(float)
        row, column = np.tril_indices(len(correlated_indices), -1)
        self.pairs = np.array(correlated_indices, int)[[row, column]]
        self.pair_count = len(row)

        self.group_mean_prior = NormalPrior(
            mean=np.array([member.prior.mean for member in group_coefficients]),
            sd=np.array([member.prior.sd for member in group_coefficients]),
        )
        self.group_sd_prior = HalfNormalPrior(np.array(list(sd_terms.values())))
        self.correlation_prior = LKJPrior(LKJ_SHAPE, len(correlated_indices))

    @property
    def prior_mean(self) -> Array:
        """The prior mean of each group coefficient."""
        return self.group_mean_prior.mean

    @property
    def prior_sd(self) -> Array:
        """The prior SD of each group coefficient."""
        return self.group_mean_prior.sd

    @property
    def sd_prior_scale(self) -> Array:
        """The scale of each SD's half-normal prior."""
        return self.group_sd_prior.scale

    def get_coords(self, subjects: list[Any]) -> dict[str, list[Any]]:
        """Return the labels along each dimension of the PyMC model and of the posterior."""
        labels = [coefficient.label for coefficient in self.coefficients]
        return {
            "subject": subjects,
            "coefficient": [labels[index] for index in np.flatnonzero(self.is_varying)],
            "group_coefficient": [member.label for member in self.group_coefficients],
            "term": list(self.sd_terms),
            "pair": [f"{labels[column]} with {labels[row]}" for row, column in self.pairs.T],
        }

    def compute_means(self, group_mean: Array, group_design: Array | None = None) -> Array:
        """Map [..., group coefficient] values to [..., subject, coefficient] population means.

        `group_design` describes other subjects than the observed ones.
        """
        if group_design is None:
            group_design = self.group_design
        return (group_mean[..., None, :] * group_design) @ self.group_to_coefficient

    def compute_sds(self, group_sd: Array) -> Array:
        """Map [..., term] SDs to [..., coefficient], with zero for a pooled coefficient."""
        return group_sd @ self._term_to_coefficient

    def compute_correlation_cholesky(
        self, partial_correlation: Tensor, xp: Namespace = np
    ) -> Tensor:
        """Map [..., pair] partial correlations to [..., coefficient, coefficient] factors L.

        With z the lower-triangular matrix of partial correlations, whose diagonal is 1,
        L[i, j] = z[i, j] * product over k < j of sqrt(1 - z[i, k]²).
        """
        size = len(self.coefficients)
        pair_to_entry = np.zeros((self.pair_count, size, size))
        pair_to_entry[np.arange(self.pair_count), *self.pairs] = 1
        z = xp.tensordot(partial_correlation, pair_to_entry, 1)
        half_cumulative_sum = np.triu(np.full((size, size), 0.5), 1)
        residual_sd = xp.exp(xp.log1p(-(z**2)) @ half_cumulative_sum)
        return (z + np.eye(size)) * residual_sd

    def compute_correlations(self, partial_correlation: Array) -> Array:
        """Map [..., pair] partial correlations to [..., pair] correlations."""
        cholesky_factor = self.compute_correlation_cholesky(partial_correlation)
        return (cholesky_factor @ cholesky_factor.mT)[..., *self.pairs]

    def draw_subjects(
        self, draws: Draws, rng: np.random.Generator, group_design: Array | None = None
    ) -> Array:
        """Draw new [..., subject, coefficient] values, given the group level of `draws`."""
        means = self.compute_means(draws.group_mean, group_design)
        z = rng.standard_normal(means.shape)
        if draws.partial_correlation is not None:
            z = z @ self.compute_correlation_cholesky(draws.partial_correlation).mT
        return means + z * self.compute_sds(draws.group_sd)[..., None, :]

    def draw_items(self, draws: Draws, item_count: int, rng: np.random.Generator) -> Array:
        """Draw new [..., item, item coefficient] effects, given the item SDs of `draws`."""
        assert self.items and draws.item_sd is not None
        sd = self.items.compute_sds(draws.item_sd)[..., None, :]
        return sd * rng.standard_normal((*sd.shape[:-2], item_count, sd.shape[-1]))

    def draw_prior(self, draw_count: int, rng: np.random.Generator) -> Draws:
        """Draw all variables from the prior, as one chain."""
        shape = (1, draw_count)
        group_mean = self.group_mean_prior.draw(rng, shape)
        empty = group_mean[..., :0]
        draws = Draws(coefficients=group_mean[:, :, None], group_mean=empty, group_sd=empty)
        if self.has_group:
            group_sd = self.group_sd_prior.draw(rng, shape)
            draws = replace(draws, group_mean=group_mean, group_sd=group_sd)
            if self.pair_count:
                draws = replace(draws, partial_correlation=self.correlation_prior.draw(rng, shape))
            draws = replace(draws, coefficients=self.draw_subjects(draws, rng))
        if self.items:
            item_draws = self.items.draw_prior(draw_count, rng)
            draws = replace(
                draws, item_effects=item_draws.coefficients, item_sd=item_draws.group_sd
            )
        return draws

    def compute_log_prior(self, draws: Draws) -> Array:
        """Return each draw's log prior density of the top level, without the population density."""
        mean = draws.group_mean if self.has_group else draws.coefficients[..., 0, :]
        log_prior = self.group_mean_prior.logp(mean).sum(axis=-1)
        if self.has_group:
            log_prior += self.group_sd_prior.logp(draws.group_sd).sum(axis=-1)
        if draws.partial_correlation is not None:
            log_prior += self.correlation_prior.logp(draws.partial_correlation).sum(axis=-1)
        if self.items and draws.item_sd is not None:
            log_prior += self.items.group_sd_prior.logp(draws.item_sd).sum(axis=-1)
        return log_prior


def compute_marginal_prior(pooling: Pooling) -> tuple[Array, Array]:
    """Return the [subject, coefficient] prior means and the [coefficient] prior SDs.

    The group level is integrated out, and the variances are averaged over subjects.
    """
    variance_of_means = pooling.compute_means(pooling.prior_sd**2, pooling.group_design**2)
    variance = variance_of_means.mean(axis=0)
    if pooling.has_group:
        # A half-normal SD has E[sd²] = scale².
        variance += pooling.compute_sds(pooling.sd_prior_scale) ** 2
    return pooling.compute_means(pooling.prior_mean), np.sqrt(variance)
