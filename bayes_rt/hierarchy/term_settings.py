"""Decide for each term whether it is pooled, which scale it is on, and what its prior is.

A family's pooling coordinates define how subjects deviate from their population mean. A term that
they transform is in one of three states:

- By default, its population mean and the subjects' deviations are both in the coordinates.
- If the user sets the prior of its mean, that mean is on the link scale, where the prior is
  stated. The deviations stay in the coordinates. This is called a *link mean*.
- If it has no deviations, because it is pooled or has a link mean and a single subject, it is
  entirely on the link scale and the coordinates skip it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bayes_rt.design.design import Design
from bayes_rt.design.effects import Effect
from bayes_rt.design.formula import Term
from bayes_rt.families.coordinates import Coordinates
from bayes_rt.families.links import IDENTITY
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, TermPrior
from bayes_rt.hierarchy.priors import (
    TermKey,
    get_term_key,
    override_prior,
    parse_term_key,
    sets_group_mean,
)
from bayes_rt.utils.errors import InputError


class TermSettings:
    """The family's defaults for each term of `design`, combined with the user's settings.

    Parameters
    ----------
    design : Design
        Defines the terms.
    coordinates : sequence of Coordinates
        The family's pooling coordinates. The attribute holds those that apply to this model.
    priors : mapping
        The user's priors by term name. A parameter's name alone means its intercept.
    pooled : sequence of str
        The names of the pooled terms. A parameter's name alone means all its terms.
    """

    def __init__(
        self,
        design: Design,
        coordinates: Sequence[Coordinates],
        priors: Mapping[str, object],
        pooled: Sequence[str],
    ) -> None:
        self.design = design
        self.has_group = design.subject_count > 1
        self._user_priors: dict[TermKey, object] = {}
        for name, entry in priors.items():
            key = parse_term_key(name, design, "priors")
            self._user_priors[TermKey(key.parameter, key.variables or frozenset())] = entry
        self._pooled_keys = [parse_term_key(name, design, "pooled") for name in pooled]
        self._validate_keys()
        self.coordinates = tuple(filter(self._is_applicable, coordinates))

    def is_pooled(self, effect: Effect) -> bool:
        """Return whether the effect's coefficients have no SD over subjects."""
        key = get_term_key(effect.parameter, effect.block.term)
        return self.has_group and any(pooled_key.includes(key) for pooled_key in self._pooled_keys)

    def is_on_link(self, effect: Effect) -> bool:
        """Return whether any coordinates must skip the effect, since it has no deviations."""
        if self.has_group:
            return self.is_pooled(effect)
        return self.has_link_mean(effect.parameter, effect.block.term)

    def has_link_mean(self, parameter: str, term: Term) -> bool:
        """Return whether a user's prior moves the term's group mean from coordinates to the link.

        In coordinates of several parameters, a prior on one moves the means of all.
        """
        coordinates = self.find_coordinates(parameter, term)
        if coordinates is None:
            return False
        keys = (get_term_key(name, term) for name in coordinates.parameters)
        return any(sets_group_mean(self._user_priors.get(key, {})) for key in keys)

    def find_coordinates(self, parameter: str, term: Term) -> Coordinates | None:
        """Return the coordinates that transform the term, if any."""
        for coordinates in self.coordinates:
            if self._get_coordinate_prior(coordinates, parameter, term):
                return coordinates
        return None

    def resolve_prior(self, parameter: str, term: Term, is_on_link: bool = False) -> TermPrior:
        """Return the term's prior with the user's overrides. `is_on_link` skips coordinates."""
        prior = self._get_default_prior(parameter, term, is_on_link)
        key = get_term_key(parameter, term)
        if key not in self._user_priors:
            return prior
        # An intercept's interval is on the natural scale, and an effect's on the link scale.
        link = IDENTITY if term else self.design.parameter_by_name[parameter].link
        prior = override_prior(prior, self._user_priors[key], link, parameter)
        factors = (_get_variable_names(term) & self.design.factors) - {MATCH}
        if prior.mean and factors:
            raise InputError(
                f"The contrasts of {min(factors)!r} have no fixed direction, so a prior on them "
                "must be centred on zero. For a directed prior, code the column as numbers."
            )
        return prior

    def _get_default_prior(self, parameter: str, term: Term, is_on_link: bool) -> TermPrior:
        parameter_prior = self.design.parameter_by_name[parameter].prior
        link_prior = parameter_prior.get_term_prior(_get_variable_names(term))
        coordinates = self.find_coordinates(parameter, term)
        if is_on_link or coordinates is None:
            return link_prior
        prior = self._get_coordinate_prior(coordinates, parameter, term) or link_prior
        if not self.has_link_mean(parameter, term):
            return prior
        mean_prior = coordinates.get_link_prior(parameter) or link_prior
        return replace(prior, mean=mean_prior.mean, sd=mean_prior.sd)

    def _get_coordinate_prior(
        self, coordinates: Coordinates, parameter: str, term: Term
    ) -> TermPrior | None:
        """Return the term's prior in `coordinates`, or None if they do not transform the term."""
        if parameter not in coordinates.parameters:
            return None
        variables = _get_variable_names(term)
        if not variables.isdisjoint(self.design.relations):
            variables |= {ACCUMULATOR}  # A relation differs between accumulators too.
        return coordinates.get_prior(parameter, variables)

    def _is_applicable(self, coordinates: Coordinates) -> bool:
        """Return whether the parameters that `coordinates` transform and read are available."""
        design = self.design
        if any(name not in design.formulas for name in coordinates.parameters):
            return False
        input_entries = (
            design.parameter_by_name[name].default for name in coordinates.input_parameters
        )
        if not all(isinstance(entry, str | tuple) for entry in input_entries):
            return False  # An input is derived or off, so it has no intercept or fixed value.
        if len(coordinates.parameters) == 1:
            return True
        # A joint transformation of several parameters needs all of them to vary over subjects.
        return not any(
            self.is_pooled(effect)
            for effect in design.effects
            if self._get_coordinate_prior(coordinates, effect.parameter, effect.block.term)
        )

    def _validate_keys(self) -> None:
        """Reject entries of `priors` and `pooled` that would have no effect."""
        within_subject_keys = set()
        estimated_keys = set()
        for effect in self.design.effects:
            within_subject_keys.add(get_term_key(effect.parameter, effect.block.term))
            for block in effect.between_blocks:
                estimated_keys.add(get_term_key(effect.parameter, effect.block.term + block.term))
        for key in (*self._user_priors, *self._pooled_keys):
            if key.variables is not None and key not in estimated_keys:
                term_name = ":".join(sorted(key.variables)) or "1"
                raise InputError(
                    f"{key.parameter!r} has no coefficient for the term {term_name}, since only "
                    "its differences are identified. Name another term, as in "
                    f"'{key.parameter}:condition'."
                )
        for key in self._pooled_keys:
            if key in estimated_keys and key not in within_subject_keys:
                raise InputError(
                    f"`pooled` names a between-subject term of {key.parameter!r}, whose "
                    "coefficient is already the same for all subjects. Remove it from `pooled`."
                )


def _get_variable_names(term: Term) -> frozenset[str]:
    return frozenset(variable.name for variable in term)
