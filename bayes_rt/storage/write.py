"""Write a fit in the current format."""

import io
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import pandas as pd
import xarray as xr

from bayes_rt import __version__
from bayes_rt.checks.loo import get_pointwise_results
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification import registry
from bayes_rt.specification.specification import Specification
from bayes_rt.storage import schema
from bayes_rt.storage.behaviour import has_user_code, probe_behaviour
from bayes_rt.utils.files import write_atomically
from bayes_rt.utils.typing import Array


def _convert_to_json_data(value: Any) -> Any:
    """Convert NumPy numbers and sequences, also where they are keys."""
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | range | np.ndarray | pd.Series):
        return [_convert_to_json_data(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _factorise_table(
    table: pd.DataFrame, prefix: str
) -> tuple[dict[str, list[Any]], dict[str, Array]]:
    """Return each column's levels by its name, and its integer codes by a numbered array name."""
    levels = {}
    arrays = {}
    for index, (name, column) in enumerate(table.items()):
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        levels[str(name)] = distinct.tolist()
        arrays[f"{prefix}_{index}"] = codes
    return levels, arrays


def _build_record(
    specification: Specification, posterior: Posterior, loo_results: schema.LooResults
) -> dict[str, Any]:
    family = specification.family
    trials = posterior.trials
    problem = posterior.problem
    return {
        "family": family.name,
        "is_shipped": registry.FAMILIES.get(family.name) is type(family),
        "options": family.options,
        "behaviour": probe_behaviour(problem) if has_user_code(problem) else None,
        "parameters": {
            name: registry.encode_entry(entry) for name, entry in specification.parameters.items()
        },
        **{key: getattr(specification, name) for key, name in schema.SPECIFICATION_FIELDS.items()},
        "codings": {
            parameter: [schema.encode_coding(coding) for coding in codings.values()]
            for parameter, codings in posterior.hierarchy.design.codings.items()
        },
        "selection": asdict(trials.selection),
        "selection_counts": [asdict(count) for count in trials.selection_counts],
        **{key: getattr(trials, name) for key, name in schema.TRIALS_FIELDS.items()},
        "facts": posterior.draws.metadata.to_dict(),
        "scores": [[*key, result.n_samples] for key, result in loo_results.items()],
    }


def build_task_tree(
    specification: Specification,
    posterior: Posterior,
    idata: xr.DataTree,
    loo_results: schema.LooResults,
) -> xr.DataTree:
    """Return a copy of `idata` with the group from which the task's fit can be rebuilt."""
    trials = posterior.trials
    record = _build_record(specification, posterior, loo_results)
    record["levels"], condition_arrays = _factorise_table(trials.conditions, "condition")
    record["source_levels"], source_arrays = _factorise_table(
        pd.DataFrame(trials.source_rows), "source"
    )
    record_json = json.dumps(_convert_to_json_data(record), default=str)
    arrays = {
        "record": np.frombuffer(record_json.encode(), np.uint8),
        "rt": trials.rt,
        "response": trials.response,
        **condition_arrays,
        **source_arrays,
        **{
            f"score_{index}": get_pointwise_results(result)
            for index, result in enumerate(loo_results.values())
        },
        **{f"learned_{name}": array for name, array in posterior.draws.surrogate_arrays.items()},
    }
    tree = idata.copy()
    tree[schema.GROUP] = xr.Dataset(
        {
            name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
            for name, array in arrays.items()
        }
    )
    return tree


def join_task_trees(tasks: Mapping[str, xr.DataTree]) -> xr.DataTree:
    """Return one tree with a numbered child for each task, since a name may hold any text."""
    tree = xr.DataTree(children={f"task_{i}": task for i, task in enumerate(tasks.values())})
    tree.attrs["bayes_rt_tasks"] = json.dumps(list(tasks))
    return tree


def write_tree(path: Path, tree: xr.DataTree, overwrite: bool) -> Path:
    """Write the tree atomically, with a checksum for each array."""
    tree.attrs |= {"bayes_rt_format": schema.FORMAT_VERSION, "bayes_rt_version": __version__}
    content = io.BytesIO()
    # `to_netcdf` would import Dask, which takes a second, and ask any cluster for a lock.
    with h5netcdf.File(content, "w") as file:
        for node in tree.subtree:
            dataset = node.to_dataset(inherit=False)
            checksums = {name: {"fletcher32": True} for name, x in dataset.items() if x.size}
            store = xr.backends.H5NetCDFStore(file, node.path, mode="w")
            dataset.dump_to_store(store, encoding=checksums)
    return write_atomically(path, content.getvalue(), overwrite)
