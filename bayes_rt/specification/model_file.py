"""Model files: the arguments of `Model` in TOML, and perhaps a study to simulate."""

import os
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt, ValidationError

from bayes_rt.families.base import Family
from bayes_rt.specification import registry
from bayes_rt.trials.files import read_text
from bayes_rt.utils.errors import InputError, build_unknown_name_error

type Label = bool | int | float | str
type NaturalValues = dict[str, float | list[float]]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Cell(_Strict):
    """A condition of a simulated study, with its parameter values in natural units."""

    conditions: dict[str, Label] = {}
    values: NaturalValues = {}


class Study(_Strict):
    """The `[simulation]` table.

    `trials` is for each subject and cell. `spread` is the SD over subjects on each link scale.
    """

    subjects: PositiveInt = 10
    trials: PositiveInt = 100
    values: NaturalValues = {}
    spread: dict[str, NonNegativeFloat] = {}
    cells: list[Cell] = Field([Cell()], min_length=1)
    crossed: list[Cell] = Field([Cell()], min_length=1)

    def expand_cells(self) -> list[Cell]:
        """Combine each of `cells` with each of `crossed`, and with the common `values`."""
        return [
            Cell(conditions=a.conditions | b.conditions, values=self.values | a.values | b.values)
            for a in self.cells
            for b in self.crossed
        ]


class ModelFile(_Strict):
    """A model of one task. Most keys are the keyword arguments of `Model`."""

    family: str
    description: str = ""
    options: dict[str, Any] = {}
    subject: str | None = None
    rt: str = "rt"
    response: str = "response"
    stimulus: str | None = None
    confidence: str | None = None
    accuracy: str | None = None
    exposure: str | None = None
    responses: list[Label] | None = None
    parameters: dict[str, Any] = {}
    priors: dict[str, Any] = {}
    pooled: list[str] = []
    correlated: bool | list[str] = False
    conditions: list[str] = []
    relations: dict[str, Any] = {}
    silent: dict[str, list[Label]] = {}
    keep: dict[str, Label | list[Label]] = {}
    drop: dict[str, Label | list[Label]] = {}
    labels: dict[str, dict[str, Label]] = {}
    rt_unit: Literal["s", "ms"] | None = None
    rt_limits: tuple[float, float] | None = None
    deadline: float | None = None
    simulation: Study | None = None

    def build_arguments(self) -> tuple[Family, dict[str, Any]]:
        """Return the family, and the keyword arguments of `Model`."""
        family = registry.build_family(self.family, self.options)
        # In TOML, a key below a [table] header belongs to that table.
        parameter_names = {parameter.name for parameter in family.all_parameters}
        for key in (*self.parameters, *self.priors):
            if key in ModelFile.model_fields and key not in parameter_names:
                raise InputError(f"Move {key!r} above the first [table] of the model file.")
        arguments = self.model_dump(exclude={"family", "description", "options", "simulation"})
        arguments["parameters"] = {
            name: registry.decode_entry(name, data) for name, data in self.parameters.items()
        }
        return family, arguments


class JointFile(_Strict):
    """A joint model. Each task selects its rows of the data with `keep`."""

    description: str = ""
    shared: list[str]
    tasks: dict[str, ModelFile]


def find_shipped_models() -> dict[str, Path]:
    """Return the path of each shipped model file by its name."""
    package_directory = Path(__file__).parents[1]
    directory = package_directory / "models"
    if not directory.is_dir():  # In a checkout, the files lie beside the package.
        directory = package_directory.parent / "models"
    return {path.stem: path for path in sorted(directory.glob("*.toml"))}


def _convert_validation_error(error: ValidationError, path: Path, is_joint: bool) -> InputError:
    first_error = error.errors()[0]
    location = first_error["loc"]
    if first_error["type"] == "extra_forbidden":
        # The schema at each depth of a joint file. A file of one task starts at `ModelFile`.
        schemas: list[type[BaseModel]] = [JointFile, JointFile, ModelFile, Study, Cell, Cell]
        depth = len(location) - 1 + (0 if is_joint else schemas.index(ModelFile))
        return build_unknown_name_error("key", location[-1], schemas[depth].model_fields, str(path))
    key = ".".join(map(str, location[: 4 if is_joint else 2]))
    return InputError(f"{path}, key {key!r}: {first_error['msg']}.")


def read_model_file(model: str | os.PathLike[str]) -> ModelFile | JointFile:
    """Read and validate a model file, for instance to use the published values in it.

    Parameters
    ----------
    model : str or path
        A TOML file, the name of a shipped one, or a family's name for its defaults.

    Returns
    -------
    ModelFile or JointFile
        A record with an attribute for each key of the file.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> brt.read_model_file("blurton_2020_exp1").simulation.values["threshold"]
    4.09
    """
    path = Path(model)
    if not path.is_file():
        shipped = find_shipped_models()
        name = str(model).removesuffix(".toml").replace("-", "_").casefold()
        if name in shipped:
            path = shipped[name]
        elif registry.find_family(str(model)):
            return ModelFile(family=str(model))
        else:
            valid_names = [*shipped, *map(str.lower, registry.FAMILIES)]
            raise build_unknown_name_error("model file, model or family", model, valid_names)
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"{path} holds data, but was passed as the model. Swap the two.")
    try:
        content = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Text needs quotes, as in rate = "match".'
        ) from error
    is_joint = "tasks" in content
    try:
        return (JointFile if is_joint else ModelFile).model_validate(content)
    except ValidationError as error:
        raise _convert_validation_error(error, path, is_joint) from error
