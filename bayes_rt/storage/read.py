"""Read a saved fit of any released format. Reading runs no code from the file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_rt.checks.loo import build_loo_result
from bayes_rt.design.design import Design
from bayes_rt.execution.metadata import FitMetadata
from bayes_rt.families.base import Family
from bayes_rt.families.parameter import Entry
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification import registry
from bayes_rt.specification.specification import Specification
from bayes_rt.storage import migrations, schema
from bayes_rt.storage.behaviour import validate_behaviour
from bayes_rt.trials.columns import Selection
from bayes_rt.trials.labels import decode_labels
from bayes_rt.trials.table import SelectionCount, Trials
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array

_REBUILT_GROUPS = {"posterior", "sample_stats", "observed_data", schema.GROUP}

type Record = dict[str, Any]


class StoredTask(NamedTuple):
    """The arguments from which one task's `Fit` is constructed."""

    specification: Specification
    posterior: Posterior
    loo_results: schema.LooResults
    added_groups: dict[str, xr.DataTree]


@dataclass(frozen=True)
class _UserCode:
    """What a file cannot hold, and the user passes to `load` again."""

    family: Family | None
    parameters: Mapping[str, Entry]


def _restore_specification(path: Path, record: Record, user_code: _UserCode) -> Specification:
    if record["is_shipped"]:
        family = registry.build_family(record["family"], record["options"])
    elif user_code.family is not None:
        family = user_code.family
    else:
        raise InputError(
            f"{path} was fitted with your own family {record['family']!r}. Pass it: load(path, "
            f"family={record['family']}())."
        )
    parameters = {}
    for name, data in record["parameters"].items():
        if data != {"function": registry.USER_FUNCTION}:
            parameters[name] = registry.decode_entry(name, data)
        elif name in user_code.parameters:
            parameters[name] = user_code.parameters[name]
        else:
            raise InputError(
                f"{path} computes {name!r} with your own function. Pass it: load(path, "
                f"parameters={{{name!r}: ...}})."
            )
    codings = {
        parameter: {coding.variable: coding for coding in map(schema.decode_coding, data)}
        for parameter, data in record["codings"].items()
    }
    fields = {name: record[key] for key, name in schema.SPECIFICATION_FIELDS.items()}
    return Specification(family, parameters, codings=codings, **fields)


def _restore_trials(record: Record, arrays: Mapping[str, Array]) -> Trials:
    conditions = {
        name: decode_labels(arrays[f"condition_{index}"], levels)
        for index, (name, levels) in enumerate(record["levels"].items())
    }
    source_rows = {
        name: pd.Series(levels).to_numpy()[arrays[f"source_{index}"]]
        for index, (name, levels) in enumerate(record["source_levels"].items())
    }
    return Trials(
        selection=Selection(**record["selection"]),
        conditions=pd.DataFrame(conditions, index=pd.RangeIndex(arrays["rt"].size)),
        rt=arrays["rt"],
        response=arrays["response"],
        source_rows=pd.DataFrame(source_rows) if source_rows else None,
        selection_counts=[SelectionCount(**count) for count in record["selection_counts"]],
        **{name: record[key] for key, name in schema.TRIALS_FIELDS.items()},
    )


def _restore_loo_results(
    record: Record, arrays: Mapping[str, Array], trials: Trials
) -> schema.LooResults:
    results = {}
    for index, (by, score, draw_count) in enumerate(record["scores"]):
        pointwise = arrays[f"score_{index}"]
        labels = np.array(trials.subjects) if by == "subject" else np.arange(len(trials))
        results[by, score] = build_loo_result(pointwise, draw_count, by, labels)
    return results


def _get_arrays(group: Any) -> dict[str, Array]:
    return {str(name): variable.to_numpy() for name, variable in group.data_vars.items()}


def _restore_draws(path: Path, tree: Any, hierarchy: Hierarchy, record: Record) -> Draws:
    posterior = tree["posterior"]
    labels = hierarchy.get_coords([])
    for dimension in {"coefficient", "group_coefficient", "term"} & set(posterior.coords):
        if posterior[dimension].to_numpy().tolist() != labels[dimension]:
            raise InputError(
                f"The draws in {path} do not match this model. Pass the family that it was "
                "fitted with."
            )
    variables = _get_arrays(posterior)
    coefficients = variables["subject_coefficient"]
    group_mean = group_sd = coefficients[:, :, 0, :0]
    if hierarchy.has_group:
        group_mean = variables["group_mean"]
        group_sd = variables["group_sd"]
        coefficients = hierarchy.compute_means(group_mean)
        coefficients[..., hierarchy.is_varying] = variables["subject_coefficient"]
    surrogate_arrays = {
        name.removeprefix("learned_"): array
        for name, array in _get_arrays(tree[schema.GROUP]).items()
        if name.startswith("learned_")
    }
    optional = {name: variables.get(key) for key, name in schema.OPTIONAL_DRAWS_FIELDS.items()}
    stats = _get_arrays(tree["sample_stats"])
    return Draws(
        coefficients,
        group_mean,
        group_sd,
        stats,
        FitMetadata.from_dict(record["facts"]),
        surrogate_arrays,
        **optional,
    )


def _restore_task(
    path: Path, tree: Any, version: int, user_code: _UserCode, reference_design: Design | None
) -> StoredTask:
    arrays = _get_arrays(tree[schema.GROUP])
    record = json.loads(arrays["record"].tobytes())
    if version == 1:
        record = migrations.upgrade_format_1_record(record, tree["posterior"])
    trials = _restore_trials(record, arrays)
    specification = _restore_specification(path, record, user_code)
    problem = specification.build_problem(trials, reference_design)
    if version == 1:
        codings = migrations.derive_format_1_codings(problem.hierarchy.design)
        specification = replace(specification, codings=codings)
        problem = specification.build_problem(trials, reference_design)
    validate_behaviour(record["behaviour"], problem)
    draws = _restore_draws(path, tree, problem.hierarchy, record)
    return StoredTask(
        specification,
        Posterior(trials, problem, draws),
        _restore_loo_results(record, arrays, trials),
        {name: tree[name].copy() for name in tree.children.keys() - _REBUILT_GROUPS},
    )


def _restore_tasks(path: Path, user_code: _UserCode) -> dict[str, StoredTask]:
    tree = xr.load_datatree(path, engine="h5netcdf")
    version = tree.attrs["bayes_rt_format"]
    if version > schema.FORMAT_VERSION:
        raise InputError(
            f"{path} was saved by a newer bayes-rt ({tree.attrs['bayes_rt_version']}). "
            "Upgrade to open it."
        )
    if "bayes_rt_tasks" not in tree.attrs:
        return {"": _restore_task(path, tree, version, user_code, None)}
    tasks = {}
    reference_design = None
    for index, name in enumerate(json.loads(tree.attrs["bayes_rt_tasks"])):
        task = _restore_task(path, tree[f"task_{index}"], version, user_code, reference_design)
        tasks[name] = task
        reference_design = reference_design or task.posterior.hierarchy.design
    return tasks


def read_tasks(
    path: Path, family: Family | None, parameters: Mapping[str, Entry]
) -> dict[str, StoredTask]:
    """Return each task by its name, which is empty unless the fit is of a joint model."""
    path = path / "fit.nc" if path.is_dir() else path
    if not path.exists():
        raise InputError(f"There is no saved fit at {path}. Check the name.")
    try:
        return _restore_tasks(path, _UserCode(family, parameters))
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a bayes-rt fit ({error}). Restore it, or fit again."
        ) from error
