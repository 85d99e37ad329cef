"""Resolve the `correlated` argument to the coefficients that have an LKJ prior."""

from collections.abc import Sequence

from bayes_rt.hierarchy.priors import TermKey, get_term_key, parse_term_key
from bayes_rt.hierarchy.term_settings import TermSettings
from bayes_rt.utils.errors import InputError


def select_correlated_indices(
    settings: TermSettings, correlated: bool | Sequence[str]
) -> list[int]:
    """Return the sorted indices of the named coefficients, or of all eligible ones for True."""
    if not correlated:
        return []
    if not isinstance(correlated, bool | list | tuple):
        raise InputError(f"`correlated` must be True or a list of names, not {correlated!r}.")
    eligible_indices = _find_eligible_indices(settings)
    selected_indices: set[int] = set()
    if isinstance(correlated, bool):
        selected_indices.update(eligible_indices.values())
    else:
        for name in correlated:
            named_key = parse_term_key(name, settings.design, "correlated")
            indices = [index for key, index in eligible_indices.items() if named_key.includes(key)]
            if not indices:
                raise InputError(
                    f"{name!r} cannot be correlated. Name an intercept, a slope or an effect of "
                    "two levels, which varies within subjects and is not pooled."
                )
            selected_indices.update(indices)
    if len(selected_indices) < 2 or not settings.has_group:
        raise InputError(
            "Correlations need two coefficients and several subjects, but "
            f"correlated={correlated!r} selects {len(selected_indices)} coefficient(s) of "
            f"{settings.design.subject_count} subject(s). Name more terms, or omit `correlated`."
        )
    return sorted(selected_indices)


def _find_eligible_indices(settings: TermSettings) -> dict[TermKey, int]:
    """Return the coefficient index of each unpooled term that has a single coefficient.

    The correlations of a term with several contrasts would depend on the order of its levels.
    """
    indices = {}
    offset = 0
    for effect in settings.design.effects:
        coefficient_count = len(effect.block.column_indices)
        if coefficient_count == 1 and not settings.is_pooled(effect):
            indices[get_term_key(effect.parameter, effect.block.term)] = offset
        offset += coefficient_count
    return indices
