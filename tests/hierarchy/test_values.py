import gc
import weakref

from bayes_rt.hierarchy.values import compute_cell_values
from tests.support import build_prw_model


def test_values_are_freed_without_the_garbage_collector(two_choice_trials):
    problem = build_prw_model(two_choice_trials).problem
    coefficients = problem.compute_initial_coefficients()
    gc.disable()
    try:
        values = compute_cell_values(problem.hierarchy, problem.matrices, coefficients)
        reference = weakref.ref(values)
        del values
        assert reference() is None
    finally:
        gc.enable()
