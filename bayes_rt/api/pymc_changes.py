"""Detect changes to `model.pymc`, which the package's samplers would ignore."""

from typing import Any

from bayes_rt.utils.errors import InputError

_SNAPSHOT_ATTRIBUTE = "_bayes_rt_variables"


def _list_variables(pymc_model: Any) -> dict[str, tuple[Any, Any]]:
    """Map each name to its variable and any observed value. Both compare by identity."""
    observed = {
        variable: pymc_model.rvs_to_values[variable] for variable in pymc_model.observed_RVs
    }
    variables = [*pymc_model.basic_RVs, *pymc_model.potentials, *pymc_model.deterministics]
    return {variable.name: (variable, observed.get(variable)) for variable in variables}


def record_variables[PyMCModel](pymc_model: PyMCModel) -> PyMCModel:
    """Store a snapshot of the variables on `pymc_model`, where it survives pickling."""
    setattr(pymc_model, _SNAPSHOT_ATTRIBUTE, _list_variables(pymc_model))
    return pymc_model


def validate_pymc_unchanged(model: object) -> None:
    """Raise an InputError if `model.pymc` differs from its snapshot. Never builds `model.pymc`."""
    pymc_model = vars(model).get("pymc")
    if pymc_model is None:
        return
    expected = getattr(pymc_model, _SNAPSHOT_ATTRIBUTE, None)
    if expected is None:
        description = "replaced by another PyMC model"
    else:
        actual = _list_variables(pymc_model)
        changes = {
            "added": [name for name in actual if name not in expected],
            "removed": [name for name in expected if name not in actual],
            "replaced": [
                name for name in actual if actual[name] != expected.get(name, actual[name])
            ],
        }
        description = "; ".join(
            f"{change} {', '.join(map(repr, names))}" for change, names in changes.items() if names
        )
    if description:
        raise InputError(
            f"`model.pymc` was modified ({description}), and bayes-rt's samplers would ignore "
            "that. Sample it with `pm.sample(model=model.pymc)`, or discard the changes with "
            "`del model.pymc`."
        )
