"""Simulate trials from draws of the posterior or of the prior."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_rt.checks.new_design import read_new_design
from bayes_rt.checks.tables import apply_level_order
from bayes_rt.design.cells import Cells
from bayes_rt.design.matrices import DesignMatrices
from bayes_rt.execution.parallel import parallel_map
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification.problem import Problem
from bayes_rt.trials.labels import find_label_indices
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array


def simulate_replicates(
    problem: Problem, matrices: DesignMatrices, cell: Array, draws: Draws, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Simulate every trial once per draw.

    Parameters
    ----------
    problem : Problem
        The family, hierarchy and observation window.
    matrices : DesignMatrices
        The design matrices of the cells.
    cell : ndarray
        [trial], the index into `matrices.cells`.
    draws : Draws
        Draws without a chain axis.
    rng : Generator
        Spawns one stream per draw, so the result does not depend on the number of threads.

    Returns
    -------
    rt, response : ndarray
        [draw, trial].
    """
    draw_count = len(draws.coefficients)
    rt = np.empty((draw_count, len(cell)))
    response = np.empty(rt.shape, np.int8)
    streams = rng.spawn(draw_count)

    def simulate_draw(draw: int) -> None:
        item_effects = None if draws.item_effects is None else draws.item_effects[draw]
        values = compute_cell_values(
            problem.hierarchy, matrices, draws.coefficients[draw], item_effects
        )
        rt[draw], response[draw] = problem.family.simulate_observed_rows(
            values[cell], problem.observed.response_count, problem.window, streams[draw]
        )

    parallel_map(simulate_draw, range(draw_count))
    return rt, response


def _draw_subject_coefficients(
    posterior: Posterior, draws: Draws, trials: Trials, cells: Cells, rng: np.random.Generator
) -> Array:
    """Return [draw, subject, coefficient] for `trials`. New subjects are drawn from the group."""
    hierarchy = posterior.hierarchy
    fitted_indices = find_label_indices(trials.subjects, posterior.trials.subjects)
    is_new = fitted_indices < 0
    if not hierarchy.has_group:
        if is_new.any():
            raise InputError(
                f"The new design has the new subject {trials.subjects[is_new.argmax()]!r}, but a "
                "single-subject fit has no group to draw it from. Use the fitted subject's label."
            )
        return draws.coefficients
    group_design = hierarchy.design.build_group_design(cells)
    # A fitted subject keeps its deviation from the group mean, even if assigned to another group.
    deviations = (draws.coefficients - hierarchy.compute_means(draws.group_mean))[:, fitted_indices]
    fitted_coefficients = deviations + hierarchy.compute_means(draws.group_mean, group_design)
    new_coefficients = hierarchy.draw_subjects(draws, rng, group_design)
    return np.where(is_new[:, None], new_coefficients, fitted_coefficients)


def predict_trials(
    posterior: Posterior, data: object, draw_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Simulate the rows of `data`, or the fitted trials if it is None, for `draw_count` draws.

    The result has the user's columns and labels, after a column `draw`. That column is named
    `posterior_draw` if a condition is named `draw`.
    """
    hierarchy = posterior.hierarchy
    draws = posterior.draws.select(posterior.get_thinned_indices(draw_count))
    trials = posterior.trials
    if data is not None:
        trials = read_new_design(data, trials, hierarchy.design)
    cells, cell = Cells(trials.conditions, trials.subject, trials.correct).deduplicate()
    coefficients = _draw_subject_coefficients(posterior, draws, trials, cells, rng)
    draws = replace(draws, coefficients=coefficients)
    item_labels = None
    if (items := hierarchy.design.items) and draws.item_effects is not None:
        item_labels = cells.conditions[items.column].unique().tolist()
        fitted_indices = find_label_indices(item_labels, items.labels)
        fitted_effects = draws.item_effects[:, fitted_indices]
        new_effects = hierarchy.draw_items(draws, len(item_labels), rng)
        item_effects = np.where(fitted_indices[:, None] < 0, new_effects, fitted_effects)
        draws = replace(draws, item_effects=item_effects)
    matrices = hierarchy.design.build_matrices(cells, len(trials.subjects), item_labels)
    rt, response = simulate_replicates(posterior.problem, matrices, cell, draws, rng)
    table = trials.to_table(rt.ravel(), response.ravel())
    for column in trials.level_order.keys() & set(table.columns):
        table[column] = apply_level_order(table[column], trials)
    draw_column = "posterior_draw" if "draw" in table else "draw"
    table.insert(0, draw_column, np.repeat(np.arange(draw_count), len(trials)))
    return table
