"""Simulate the study that a model file describes."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_rt.families.base import Family
from bayes_rt.likelihood.censoring import ObservationWindow
from bayes_rt.specification.model_file import JointFile, ModelFile, Study, read_model_file
from bayes_rt.specification.registry import find_family
from bayes_rt.trials.columns import SECONDS_PER_UNIT
from bayes_rt.trials.labels import decode_labels, find_label_indices, sort_labels
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array
from bayes_rt.utils.validation import MAX_TRIALS, validate_count, validate_limit

_STUDY_BY_FAMILY = {
    "PRW": "blurton_2020_exp1",
    "PoissonCounter": "blurton_2020_masked",
    "DDM": "blurton_2020_diffusion",
    "RTCON2": "ratcliff_starns_2013_confidence",
    "IndependentRace": "ratcliff_starns_2013_independent_race",
    "RTCON": "ratcliff_starns_2013_rtcon",
    "LCA": "ratcliff_starns_2013_lca",
    "MaxVsNext": "ratcliff_starns_2013_max_vs_next",
}
_RT_DECIMALS = 4
"""In the file's unit: at least as fine as any response box."""

type ModelName = str | os.PathLike[str]


def resolve_study_name(model: ModelName) -> ModelName:
    """Replace a family's name by that of its shipped study."""
    family = find_family(str(model))
    return _STUDY_BY_FAMILY.get(family.__name__, model) if family else model


def simulate(
    model: str | os.PathLike[str],
    *,
    subjects: int | None = None,
    trials: int | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Simulate trials from the `[simulation]` table of a model file.

    Each subject shifts each parameter on its link scale, by the same amount in every cell.

    Parameters
    ----------
    model : str or path
        A TOML file, the name of a shipped one, or a family's name for its shipped study.
    subjects : int, optional
        The number of subjects. Defaults to the file's.
    trials : int, optional
        The number of trials for each subject and cell. Defaults to the file's.
    seed : int, optional
        One seed gives one table.

    Returns
    -------
    pandas.DataFrame
        One row per trial, in the columns and the RT unit that the file names.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> trials = brt.simulate("blurton_2020_exp1", subjects=2, trials=10, seed=1)
    >>> trials["subject"].nunique()
    2
    """
    model_file = read_model_file(resolve_study_name(model))
    tasks = [model_file] if isinstance(model_file, ModelFile) else model_file.tasks.values()
    shared = model_file.shared if isinstance(model_file, JointFile) else []
    seeds = np.random.SeedSequence(seed)
    tables = []
    for task in tasks:
        study = _resize_study(str(model), task, subjects, trials)
        tables.append(_simulate_task(str(model), task, study, seeds, shared))
    return pd.concat(tables, ignore_index=True)


def _resize_study(
    model_name: str, task: ModelFile, subject_count: int | None, trial_count: int | None
) -> Study:
    study = task.simulation
    if study is None:
        raise InputError(
            f"{model_name} has no [simulation] table of values to simulate from. Add one, or name "
            "a shipped model."
        )
    if task.confidence:
        raise InputError("Simulated ratings come in one column. Remove `confidence` from the file.")
    for name, count in {"subjects": subject_count, "trials": trial_count}.items():
        if count is not None:
            validate_count(name, count)
            study = study.model_copy(update={name: count})
    total_count = study.subjects * study.trials * len(study.cells) * len(study.crossed)
    validate_limit(MAX_TRIALS, total_count, "trials", "Simulate fewer.")
    return study


def _infer_responses(task: ModelFile, study: Study, response_count: int) -> list[Any]:
    """Return the stimuli in the order that a fit gives them, or else numbers from 0."""
    stimuli = {cell.conditions.get(str(task.stimulus)) for cell in study.expand_cells()} - {None}
    return sort_labels(stimuli) if len(stimuli) == response_count else list(range(response_count))


def _draw_subject_values(
    family: Family,
    study: Study,
    cell_values: Array,
    response_count: int,
    rng_by_parameter: dict[str, np.random.Generator],
) -> Array:
    """Return [subject, cell, column] from `cell_values` [cell, column] and the subjects' shifts."""
    values = np.tile(cell_values, (study.subjects, 1, 1))
    slices = family.get_slices(response_count)
    links = {parameter.name: parameter.link for parameter in family.all_parameters}
    for name, sd in study.spread.items():
        if name not in links:
            raise build_unknown_name_error("parameter", name, links, "[simulation.spread]")
        with np.errstate(divide="ignore"):
            linear = links[name].to_linear(values[..., slices[name]])
        shift = rng_by_parameter[name].normal(0, sd, (study.subjects, 1, 1))
        values[..., slices[name]] = links[name].to_natural(linear + shift, np)
    return values


def _simulate_task(
    model_name: str,
    task: ModelFile,
    study: Study,
    seeds: np.random.SeedSequence,
    shared: Sequence[str],
) -> pd.DataFrame:
    family, _ = task.build_arguments()
    cells = study.expand_cells()
    rows, response_counts = zip(*(family.pack(cell.values) for cell in cells), strict=True)
    responses = task.responses or _infer_responses(task, study, response_counts[0])
    if set(response_counts) != {len(responses)}:
        raise InputError(
            f"Every cell of {model_name} needs values for all of its {len(responses)} responses."
        )
    rng = np.random.default_rng(seeds.spawn(1)[0])
    # A shared parameter has the same seed in all tasks, so that a subject shifts alike in each.
    rng_by_parameter = dict.fromkeys(study.spread, rng) | {
        name: np.random.default_rng([*seeds.generate_state(4), *name.encode()]) for name in shared
    }
    values = _draw_subject_values(family, study, np.vstack(rows), len(responses), rng_by_parameter)
    subject_cell = np.repeat(np.arange(study.subjects * len(cells)), study.trials)
    subject, cell_index = np.divmod(subject_cell, len(cells))
    window = ObservationWindow(*(task.rt_limits or (0.0, np.inf)), task.deadline or np.inf)
    rt, response = family.simulate_observed_rows(
        values[subject, cell_index], len(responses), window, rng
    )

    conditions = pd.DataFrame([cell.conditions for cell in cells], index=range(len(cells)))
    table = conditions.iloc[cell_index].reset_index(drop=True)
    table.insert(0, task.subject or "subject", subject + 1)
    for column, levels in task.keep.items():
        table[column] = table.get(column, np.ravel(levels)[0])
    table[task.response] = decode_labels(response, responses)
    if task.accuracy and task.stimulus in table:
        is_correct = find_label_indices(table[task.stimulus], responses) == response
        table[task.accuracy] = is_correct.astype(int)
    if family.has_rt:
        rt_in_unit = rt / SECONDS_PER_UNIT[task.rt_unit or "s"]
        # An anticipation must not round to zero, which is no valid RT.
        table[task.rt] = rt_in_unit.round(_RT_DECIMALS).clip(10.0**-_RT_DECIMALS)
    return table
