"""The settings of a run, validated before any work."""

import os
import secrets
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Any, TypedDict

import numpy as np
import pydantic

from bayes_rt.execution.checkpoint import read_index
from bayes_rt.execution.parallel import count_available_cores
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.files import validate_writable_directory

DEFAULT_CHAINS = 4
DEFAULT_DRAWS = 500
"""Four such chains usually reach the minimum ESS of 400 without an extension."""
DEFAULT_MAX_DRAWS = 5000


class SamplerOptions(TypedDict, total=False):
    """The settings of `Model.fit`, as keyword arguments of the functions that run several fits."""

    chains: int
    draws: int
    tune: int
    max_draws: int
    cores: int
    progress: bool
    simulations: int | None
    executor: Executor | None
    checkpoint: str | os.PathLike[str] | None


def _convert_numpy_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


_FROM_NUMPY = pydantic.BeforeValidator(_convert_numpy_scalar)
_MIN_VALUES = {
    "seed": 0,
    "chains": 1,
    "draws": 4,  # Split R-hat needs two draws in each half of a chain.
    "tune": 20,  # Every warm-up stage needs a sweep.
    "max_draws": 4,
    "cores": 1,
    "simulations": 1,
}
_REQUIREMENTS = {
    **{name: f"a whole number of at least {minimum}" for name, minimum in _MIN_VALUES.items()},
    "progress": "True or False",
    "executor": "a concurrent.futures executor (for Dask, client.get_executor())",
    "checkpoint": "the path of a directory",
}
"""The settings that a user may pass, with the requirement that an error message states."""

type _Integer = Annotated[pydantic.StrictInt, _FROM_NUMPY]


@pydantic.dataclasses.dataclass(
    frozen=True, config=pydantic.ConfigDict(arbitrary_types_allowed=True)
)
class Settings:
    """The validated arguments of `Model.fit`, which documents them."""

    seed: _Integer
    chains: _Integer = DEFAULT_CHAINS
    draws: _Integer = DEFAULT_DRAWS
    tune: _Integer = 200
    max_draws: _Integer = DEFAULT_MAX_DRAWS
    cores: _Integer = field(default_factory=count_available_cores)
    progress: bool = True
    simulations: _Integer | None = None
    executor: Executor | None = None
    checkpoint: Path | None = None

    @pydantic.field_validator(*_MIN_VALUES)
    @classmethod
    def _validate_minimum(cls, value: int | None, info: pydantic.ValidationInfo) -> int | None:
        if value is not None and value < _MIN_VALUES[str(info.field_name)]:
            raise ValueError("below the minimum")
        return value

    @classmethod
    def from_arguments(cls, seed: int | None, arguments: Mapping[str, Any]) -> Settings:
        """Validate a user's settings. Raises InputError, naming the first invalid one."""
        if unknown := [name for name in arguments if name not in _REQUIREMENTS]:
            raise build_unknown_name_error("setting", unknown[0], _REQUIREMENTS)
        values = {"seed": secrets.randbits(31) if seed is None else seed, **arguments}
        try:
            settings = cls(**values)
        except pydantic.ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise InputError(
                f"`{name}` must be {_REQUIREMENTS[name]}, not {values[name]!r:.60}."
            ) from None
        if "max_draws" in arguments and settings.max_draws < settings.draws:
            if "draws" in arguments:
                raise InputError(
                    f"max_draws={settings.max_draws} is less than draws={settings.draws}. "
                    "Raise `max_draws`, or lower `draws`."
                )
            settings = replace(settings, draws=settings.max_draws)
        if settings.checkpoint is None:
            return settings
        # A worker may have another working directory.
        directory = settings.checkpoint.expanduser().absolute()
        validate_writable_directory(directory)
        if seed is None:
            seed = read_index(directory).get("seed", settings.seed)
        return replace(settings, seed=seed, checkpoint=directory)

    @property
    def draw_determining_settings(self) -> dict[str, int | None]:
        """The settings that the draws depend on."""
        names = ("seed", "chains", "draws", "tune", "max_draws", "simulations")
        return {name: getattr(self, name) for name in names}
