"""`python -m tests.validation.mutations` shows that each case fails without a term of its ratio."""

import pytest

from bayes_rt.inference.mcmc.transitions.base import Transition
from bayes_rt.inference.mcmc.transitions.units import UnitTransition
from tests.inference.mcmc.invariance import CASES, MAX_Z, measure_invariance


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transition_name", "model_name"),
    [(name, model_name) for name, model_names in CASES.items() for model_name in model_names],
)
def test_transition_preserves_posterior(transition_name, model_name):
    max_z, moved_fraction = measure_invariance(transition_name, model_name)
    assert moved_fraction > 0.3
    assert max_z < MAX_Z


def test_every_transition_has_a_case():
    tested_names = {name.partition("(")[0] for name in CASES}
    subclasses = {*Transition.__subclasses__(), *UnitTransition.__subclasses__()} - {UnitTransition}
    assert {subclass.__name__ for subclass in subclasses} == tested_names
