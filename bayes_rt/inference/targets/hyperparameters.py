"""The group level as one vector."""

import numpy as np

from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.pooling import Pooling
from bayes_rt.inference.targets.population import Population
from bayes_rt.kernels.mcmc.population import GroupLayout
from bayes_rt.utils.typing import Array


class Hyperparameters:
    """Converts between the group level of `pooling` and the *group vector*.

    The vector concatenates the group means, the SDs and the partial correlations. For a single
    subject it is empty, and the population is the prior itself.

    Attributes
    ----------
    mean_entries, sd_entries, pair_entries : array of int
        The indices of those three parts.
    layout : GroupLayout
        The same structure and its priors, for compiled code.
    """

    def __init__(self, pooling: Pooling) -> None:
        self.pooling = pooling
        mean_count = len(pooling.group_coefficients) if pooling.has_group else 0
        sd_count = len(pooling.sd_terms) if pooling.has_group else 0
        self.mean_entries = np.arange(mean_count)
        self.sd_entries = mean_count + np.arange(sd_count)
        self.pair_entries = mean_count + sd_count + np.arange(pooling.pair_count)
        self.layout = GroupLayout(
            design=np.ascontiguousarray(pooling.group_design, float),
            links=np.argwhere(pooling.group_to_coefficient).copy(),
            sd_index=pooling.sd_index.astype(np.int64),
            pairs=np.ascontiguousarray(pooling.pairs.T, np.int64),
            prior_mean=pooling.prior_mean[:mean_count].astype(float),
            prior_precision=pooling.group_mean_prior.precision[:mean_count].astype(float),
            sd_prior_scale=pooling.sd_prior_scale[:sd_count].astype(float),
            beta_shape=pooling.correlation_prior.beta_shape.astype(float),
        )

    def pack(
        self, group_mean: Array, group_sd: Array, partial_correlation: Array | None = None
    ) -> Array:
        """Return the vector, for values with any leading axes. Correlations default to zero."""
        if not self.pooling.has_group:
            return group_mean[..., :0]
        if partial_correlation is None:
            partial_correlation = np.zeros((*group_sd.shape[:-1], self.pooling.pair_count))
        return np.concatenate([group_mean, group_sd, partial_correlation], axis=-1)

    def unpack(self, vector: Array) -> tuple[Array, Array, Array | None]:
        """Return the group means, the SDs, and the partial correlations or None."""
        group_mean, group_sd, partial_correlation = (
            vector.take(entries, axis=-1)
            for entries in (self.mean_entries, self.sd_entries, self.pair_entries)
        )
        return group_mean, group_sd, partial_correlation if self.pooling.pair_count else None

    def find_mean_entries(self, coefficient_mask: Array) -> Array:
        """Return the entries that are part of the mean of any coefficient in the mask."""
        return np.flatnonzero(
            self.pooling.group_to_coefficient[self.mean_entries] @ coefficient_mask
        )

    def find_entries(self, coefficient_index: int) -> Array:
        """Return the entries of a varying coefficient's group means, and then of its SD."""
        is_selected = np.arange(len(self.pooling.coefficients)) == coefficient_index
        sd_entry = self.sd_entries[self.pooling.sd_index[coefficient_index]]
        return np.append(self.find_mean_entries(is_selected), sd_entry)

    def build_draws(self, coefficients: Array, vectors: Array, stats: dict[str, Array]) -> Draws:
        """Combine the subjects' draws with the [chain, draw, entry] draws of the vector."""
        group_mean, group_sd, partial_correlation = self.unpack(vectors)
        return Draws(
            coefficients, group_mean, group_sd, stats, partial_correlation=partial_correlation
        )

    def get_population(self, vector: Array) -> Population:
        """Return the population distribution at `vector`."""
        pooling = self.pooling
        if not pooling.has_group:
            return Population(pooling.prior_mean[None], pooling.prior_sd)
        group_mean, group_sd, partial_correlation = self.unpack(vector)
        mean = pooling.compute_means(group_mean)
        sd = pooling.compute_sds(group_sd)
        if partial_correlation is None:
            return Population(mean, sd)
        return Population(mean, sd, pooling.compute_correlation_cholesky(partial_correlation))
