"""Hierarchical Bayesian models of choice, confidence and response time.

Names load on first use, so that the command starts at once.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_rt.api import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name.isidentifier() and name.islower() and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    return getattr(import_module("bayes_rt.api"), name)


def __dir__() -> list[str]:
    return [*import_module("bayes_rt.api").__all__, "datasets"]
