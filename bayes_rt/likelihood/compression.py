"""Compression of the trials of one cell and response into a few weighted quadrature nodes.

The log likelihood of such a trial group is the sum of one function over its log RTs. The Gauss
rule with n nodes for their empirical distribution gives that sum exactly for polynomials up to
degree 2n - 1, and accurately for any smooth function.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bayes_rt.likelihood.base import Observations
from bayes_rt.utils.typing import Array


def compute_gauss_rule(rt: Array, max_node_count: int) -> tuple[Array, Array]:
    """Compute the Gauss rule for the empirical distribution of log RT (Golub & Welsch, 1969).

    Returns
    -------
    node_rt : [node]
        At most `max_node_count` RTs within the range of `rt`.
    weights : [node]
        Positive weights that sum to `len(rt)`.
    """
    unique_rt, counts = np.unique(rt, return_counts=True)
    if len(unique_rt) <= max_node_count:
        return unique_rt, counts
    log_rt = np.log(unique_rt)
    scaled_log_rt = 2 * (log_rt - log_rt[0]) / (log_rt[-1] - log_rt[0]) - 1
    # Orthonormalise a Chebyshev basis, which is better conditioned than the monomials.
    weighted_basis = chebvander(scaled_log_rt, max_node_count - 1) * np.sqrt(counts)[:, None]
    orthonormal_basis = np.linalg.qr(weighted_basis).Q
    jacobi_matrix = orthonormal_basis.T * log_rt @ orthonormal_basis
    log_nodes, eigenvectors = np.linalg.eigh(jacobi_matrix)
    return np.exp(log_nodes), counts.sum() * eigenvectors[0] ** 2


@dataclass(frozen=True)
class TrialGroups:
    """A partition of trials into compressible groups, each of one cell and response, and others.

    Attributes
    ----------
    trials : Observations
        The trials of all groups, sorted by group.
    starts : [group]
        The index in `trials` of each group's first trial.
    ungrouped : Observations
        The trials that are not compressed, such as misses.
    """

    trials: Observations
    starts: Array
    ungrouped: Observations
    _rules: dict[tuple[int, int], tuple[Array, Array]] = field(default_factory=dict, repr=False)
    """By group and node count. Refinement changes the node counts of only a few groups."""

    @classmethod
    def from_observations(
        cls, observed: Observations, is_compressible: Array, min_group_size: int
    ) -> TrialGroups:
        """Group the trials in the mask `is_compressible`, except in groups of too few trials."""
        _, group_indices, group_sizes = np.unique(
            observed.group_keys[is_compressible], return_inverse=True, return_counts=True
        )
        is_grouped = is_compressible.copy()
        is_grouped[is_compressible] = group_sizes[group_indices] >= min_group_size
        trials = observed.take(is_grouped)
        _, _, starts, _ = trials.groups.T
        return cls(trials.take(trials.order), starts, observed.take(~is_grouped))

    def compress(self, max_node_counts: Array) -> tuple[Observations, Array]:
        """Replace each group by its Gauss rule, with at most `max_node_counts` [group] nodes.

        Returns
        -------
        nodes : Observations
            The nodes of all groups, as weighted trials.
        starts : [group]
            The index in `nodes` of each group's first node.
        """
        stops: Array = np.append(self.starts[1:], len(self.trials))
        rules = []
        for group, node_count in enumerate(max_node_counts.tolist()):
            if (group, node_count) not in self._rules:
                group_rt = self.trials.rt[self.starts[group] : stops[group]]
                self._rules[group, node_count] = compute_gauss_rule(group_rt, node_count)
            rules.append(self._rules[group, node_count])
        node_counts = np.array([len(node_rt) for node_rt, _ in rules])
        rt, weight = np.hstack(rules)
        template = self.trials.take(self.starts.repeat(node_counts))
        nodes = Observations(template.cell, template.response, rt, template.response_count, weight)
        return nodes, node_counts.cumsum() - node_counts

    def append_ungrouped(self, nodes: Observations) -> Observations:
        """Return `nodes` followed by the ungrouped trials."""
        return Observations(
            cell=np.append(nodes.cell, self.ungrouped.cell),
            response=np.append(nodes.response, self.ungrouped.response),
            rt=np.append(nodes.rt, self.ungrouped.rt),
            response_count=nodes.response_count,
            weight=np.append(nodes.weights, self.ungrouped.weights),
        )
