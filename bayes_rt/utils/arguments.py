"""Normalise the arguments of public functions."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

import pandas as pd

from bayes_rt.utils.errors import build_unknown_name_error


def list_names(names: str | Iterable[str]) -> list[str]:
    """Return a list of the names, given one or several."""
    return [names] if isinstance(names, str) else list(names)


def copy_containers(value: Any) -> Any:
    """Copy nested mappings and sequences, so that a caller's later changes have no effect."""
    if isinstance(value, Mapping):
        return {key: copy_containers(item) for key, item in value.items()}
    if pd.api.types.is_list_like(value):
        return [copy_containers(item) for item in value]
    return value


def validate_keywords[**P, Result](function: Callable[P, Result]) -> Callable[P, Result]:
    """Make an unknown keyword argument an InputError that suggests the nearest valid name."""
    valid_names = [name for name in inspect.signature(function).parameters if name != "self"]

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Result:
        for name in keywords:
            if name not in valid_names:
                raise build_unknown_name_error("setting", name, valid_names)
        return function(*arguments, **keywords)

    return call
