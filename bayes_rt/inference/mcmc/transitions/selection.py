"""Select the transitions of a sweep, in their order."""

from bayes_rt.inference.approximation.build import Approximation, estimate_group_covariance
from bayes_rt.inference.approximation.pooled_optima import PooledOptima
from bayes_rt.inference.mcmc.transitions.base import Transition
from bayes_rt.inference.mcmc.transitions.group import CollapsedStep, Gibbs, ProfileShift
from bayes_rt.inference.mcmc.transitions.item_shift import ItemShift
from bayes_rt.inference.mcmc.transitions.pooled_jump import PooledJump
from bayes_rt.inference.mcmc.transitions.units import ModeJump, Nuts, ProfileJump, ProfileWalk
from bayes_rt.inference.targets.base import Target
from bayes_rt.utils.typing import Array


def select_transitions(
    target: Target,
    approximation: Approximation,
    group: Array,
    pooled_optima: PooledOptima | None = None,
) -> list[Transition]:
    """Return one level's transitions, with their initial tuning near the group vector `group`."""
    pooling = target.pooling
    hyperparameters = target.hyperparameters
    unit_count = pooling.subject_count
    profile = approximation.conditioning_profile
    transitions: list[Transition] = []
    if len(approximation.nuts_table.free_indices):
        transitions += [Nuts(unit_count), ModeJump(unit_count)]
    for index, unit_profile in enumerate(approximation.profiles):
        transitions.append(ProfileJump(unit_count, index))
        if unit_profile.axis.coefficient_index not in approximation.nuts_table.free_indices:
            transitions.append(ProfileWalk(unit_count, index))

    if pooling.has_group:
        covariance = estimate_group_covariance(target, approximation.gaussian, group)
        if pooled_optima and len(pooled_optima.optima) > 1:
            transitions.append(PooledJump(pooled_optima))
        if not pooling.is_varying.all():
            transitions.append(CollapsedStep(hyperparameters, covariance, moves_pooled=True))
        if pooling.is_varying.any():
            transitions.append(Gibbs(hyperparameters))
            transitions.append(CollapsedStep(hyperparameters, covariance, moves_pooled=False))
        if profile:
            transitions += [
                ProfileShift(
                    hyperparameters,
                    covariance,
                    profile.axis.coefficient_index,
                    uses_posterior_quantiles=uses_posterior_quantiles,
                )
                for uses_posterior_quantiles in (
                    [False, True] if profile.axis.is_multimodal else [False]
                )
            ]
    if pooling.items:
        transitions.append(ItemShift())
    return transitions
