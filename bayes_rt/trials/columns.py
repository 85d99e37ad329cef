"""The user's selection from a table: the role of each column, and the rows to include."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pydantic
from pydantic import Field, InstanceOf

from bayes_rt.utils.errors import InputError, build_unknown_name_error

SECONDS_PER_UNIT = {"s": 1.0, "ms": 0.001}


def list_values(entry: Any) -> list[Any]:
    """Return the values of a `keep` or `drop` entry, which may be a scalar."""
    return list(entry) if pd.api.types.is_list_like(entry) else [entry]


def _convert_sequence_to_list(value: Any) -> Any:
    """Convert a tuple or an array to a list. A set or an iterator is returned unchanged."""
    return np.asarray(value, object).tolist()


def _validate_interval(bounds: list[Any]) -> list[Any]:
    if not 0 <= bounds[0] < bounds[1]:
        raise ValueError("not an interval of non-negative numbers")
    return bounds


_ColumnName = Annotated[InstanceOf[str] | None, Field(description="one column's name")]
_RowFilter = Annotated[
    InstanceOf[Mapping], Field(description="a dict of values by column, such as {'block': [1, 2]}")
]
_Interval = Annotated[
    list[InstanceOf[Real]],
    Field(strict=True, min_length=2, max_length=2),
    pydantic.BeforeValidator(_convert_sequence_to_list),
    pydantic.AfterValidator(_validate_interval),
]


class _SelectionSchema(pydantic.BaseModel, from_attributes=True):
    """The types of the user's arguments. A field's description is quoted in its error message.

    The validated copy is discarded, since a `Selection` must store its values unconverted.
    """

    subject: _ColumnName
    rt: _ColumnName
    response: _ColumnName
    stimulus: _ColumnName
    confidence: _ColumnName
    accuracy: _ColumnName
    exposure: _ColumnName
    keep: _RowFilter
    drop: _RowFilter
    labels: Mapping[Any, InstanceOf[Mapping]] = Field(
        description="a dict of old and new labels by column, such as {'key': {'f': 'left'}}"
    )
    deadline: InstanceOf[Real] | None = Field(description="one number of seconds")
    rt_limits: _Interval | None = Field(
        description="[lower, upper] in seconds, with 0 or inf for no limit"
    )
    rt_unit: InstanceOf[str] | None = Field(description="'s' or 'ms'")


@dataclass(frozen=True)
class Selection:
    """How to read a table of trials. `Model` documents the fields that users set.

    A saved fit stores `dataclasses.asdict` of it, so the fields are part of the file format.
    """

    subject: str | None = None
    rt: str | None = "rt"
    """None if the family models no RTs."""
    response: str = "response"
    stimulus: str | None = None
    confidence: str | None = None
    accuracy: str | None = None
    responses: Sequence[Any] | None = None
    keep: Mapping[str, Any] = field(default_factory=dict)
    drop: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    rt_unit: str | None = None
    rt_limits: Sequence[float] | None = None
    deadline: float | None = None
    exposure: str | None = None
    """Where this column is zero, a trial is a catch trial and needs no stimulus."""
    is_rating: bool = False
    """Whether the responses are ordered ratings, of which none is the correct one."""
    keeps_unanswered: bool = False
    """Whether the family has a likelihood for a trial without a response."""

    def __post_init__(self) -> None:
        self._validate_types()
        if self.rt_unit is not None and self.rt_unit not in SECONDS_PER_UNIT:
            raise build_unknown_name_error("rt_unit", self.rt_unit, SECONDS_PER_UNIT)
        if self.accuracy and not self.stimulus:
            raise InputError(
                f"accuracy={self.accuracy!r} determines the response only together with "
                "`stimulus`. Name both columns."
            )
        self._validate_deadline()

    def _validate_types(self) -> None:
        try:
            _SelectionSchema.model_validate(self)
        except pydantic.ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            requirement = _SelectionSchema.model_fields[name].description
            raise InputError(
                f"`{name}` must be {requirement}, not {getattr(self, name)!r:.60}."
            ) from None

    def _validate_deadline(self) -> None:
        if self.deadline is None:
            return
        lower_bound, upper_bound = self.rt_limits or (0, np.inf)
        if not self.deadline > lower_bound:
            raise InputError(
                "`deadline` must be in seconds, above zero and any lower RT limit, not "
                f"{self.deadline}."
            )
        if upper_bound < self.deadline:
            raise InputError(
                f"The upper bound of `rt_limits` ({upper_bound}) is below the deadline "
                f"({self.deadline}), which would exclude slow responses but include omissions. "
                "Raise the bound, or omit `deadline`."
            )

    @property
    def answer_column(self) -> str:
        """The column that records each trial's answer: `accuracy` if given, else `response`."""
        return self.accuracy or self.response

    @property
    def includes_omissions(self) -> bool:
        """Whether trials without a response are modelled instead of excluded."""
        return self.deadline is not None or self.keeps_unanswered

    @property
    def columns(self) -> list[str]:
        """The columns that the selection refers to, possibly with repeats."""
        roles = [self.subject, self.rt, self.answer_column, self.stimulus, self.confidence]
        return [*filter(None, roles), *self.keep, *self.drop, *self.labels]
