"""Simulate one study in which every subject's true parameters are known."""

import os
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from bayes_rt.api.model import Model
from bayes_rt.checks.parameter_draws import compute_subject_values
from bayes_rt.checks.simulation import predict_trials
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.values import compute_cell_values
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification.model_file import ModelFile, Study, read_model_file
from bayes_rt.specification.problem import Problem
from bayes_rt.specification.simulation import resolve_study_name, simulate
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

_DEFAULT_LAPSE = 0.005
"""For a file that gives none. A true value of zero lies outside every credible interval."""
_SD_OVER_PRIOR_SCALE = 0.5
"""Puts each SD over subjects near the median of its half-normal prior."""
_RESIDUAL_FLOOR = 0.01
"""Makes the least-squares residuals relative, except for values near zero."""


class SimulatedStudy(NamedTuple):
    """Trials, with the parameters that generated them."""

    trials: pd.DataFrame
    parameters: pd.DataFrame
    """The true `value` for each row of `Fit.parameters`, in the same order."""


def _fit_group_means(problem: Problem, study: Study) -> Array:
    """Return the coefficients whose cell values are closest to those of the study."""
    family = problem.family
    hierarchy = problem.hierarchy
    defaults = {"lapse": _DEFAULT_LAPSE} if "lapse" in problem.active_parameters else {}
    rows = np.vstack([family.pack(defaults | cell.values)[0] for cell in study.expand_cells()])
    expected = family.normalise_values(rows, problem.observed.response_count)

    def compute_residuals(means: Array) -> Array:
        coefficients = np.tile(means, (hierarchy.subject_count, 1))
        actual = compute_cell_values(hierarchy, problem.matrices, coefficients)[: len(expected)]
        return ((actual - expected) / (np.abs(expected) + _RESIDUAL_FLOOR)).ravel()

    return least_squares(compute_residuals, hierarchy.prior_mean).x


def simulate_with_truth(
    model: str | os.PathLike[str],
    *,
    subjects: int | None = None,
    trials: int | None = None,
    seed: int | None = None,
) -> SimulatedStudy:
    """Simulate a model file's study from the hierarchy that the file fits.

    The typical subject has the file's `[simulation]` values. Unlike in `simulate`, subjects vary in
    every coefficient, by half the scale of its SD's prior. So the fitted model is the true one.

    Parameters
    ----------
    model : str or path
        A TOML file or the name of a shipped one. It must be of one task, and have no
        between-subject terms or items.
    subjects : int, optional
        The number of subjects. Defaults to the file's.
    trials : int, optional
        The number of trials for each subject and cell. Defaults to the file's.
    seed : int, optional
        One seed gives one result.

    Returns
    -------
    SimulatedStudy
        `trials`, and the table `parameters` with each subject's true values.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> study = brt.simulate_with_truth("blurton_2020_exp1", subjects=2, trials=10, seed=1)
    >>> len(study.parameters.query("parameter == 'threshold'"))
    2
    """
    model = resolve_study_name(model)
    model_file = read_model_file(model)
    template = Model.from_file(model, simulate(model, subjects=subjects, trials=trials, seed=seed))
    if not (isinstance(template, Model) and isinstance(model_file, ModelFile)):
        raise InputError(f"{model} has several tasks. Use `simulate`, or a file of one task.")
    assert model_file.simulation is not None, "`simulate` has validated it."
    problem = template.problem
    hierarchy = problem.hierarchy
    cell_count = hierarchy.subject_count * len(model_file.simulation.expand_cells())
    has_group_terms = len(hierarchy.group_coefficients) != len(hierarchy.coefficients)
    if has_group_terms or hierarchy.items or len(problem.matrices.cells) != cell_count:
        raise InputError(
            f"In {model}, the formulas must tell all simulated cells apart, and have no "
            "between-subject terms or items. Use `simulate` or `recover` instead."
        )
    means = _fit_group_means(problem, model_file.simulation)
    sds = hierarchy.sd_prior_scale * _SD_OVER_PRIOR_SCALE
    rng = np.random.default_rng(seed)
    shape = (hierarchy.subject_count, len(means))
    coefficients = rng.normal(means, hierarchy.compute_sds(sds), shape)
    draw = Draws(coefficients[None, None], means[None, None], sds[None, None])
    truth = Posterior(template.trials, problem, draw)
    values = compute_subject_values(truth)
    return SimulatedStudy(
        trials=predict_trials(truth, None, 1, rng).drop(columns="draw"),
        parameters=values.labels.assign(value=values.draws[0, 0]),
    )
