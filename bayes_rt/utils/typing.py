"""Type names shared by every layer."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Values = Mapping[str, Array]
"""Natural parameter values by name, each with one row per trial or cell."""
type Tensor = Any
"""A NumPy array or a PyTensor variable, for code that serves both."""
type Namespace = Any
"""`numpy` or `pytensor.tensor`, whichever a `Tensor` belongs to."""
