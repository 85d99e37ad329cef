"""Code variables so that a model depends on neither level names nor numeric units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from bayes_rt.design.formula import TRANSFORMS, Variable
from bayes_rt.families.parameter import MATCH
from bayes_rt.trials.labels import find_label_indices, sort_labels
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.typing import Array
from bayes_rt.utils.validation import MAX_LEVELS, validate_limit

# An integer column with up to this many distinct values may hold condition codes, so using it as
# a slope triggers a warning. A higher limit would also warn about more true measurements.
_MAX_CODE_COUNT = 12


@dataclass(frozen=True)
class Factor:
    """Orthonormal sum-to-zero (Helmert) contrasts of `levels`, in that order.

    Contrast k, counted from 1, is sqrt(k / (k + 1)) times the difference between the mean of the
    first k levels and the next level.
    """

    variable: Variable
    levels: list[Any]

    @property
    def labels(self) -> list[str]:
        """The display label of each contrast."""
        if self.variable.name == MATCH:
            return [MATCH]
        labels = []
        for index, level in enumerate(self.levels[1:], 1):
            weight = np.sqrt(index / (index + 1))
            reference = str(self.levels[0]) if index == 1 else "earlier"
            labels.append(f"{self.variable}[{weight:.2f} ({reference} - {level})]")
        return labels

    def encode(self, column: pd.Series) -> Array:
        """Return the [row, contrast] weights, or raise an InputError for an unknown level."""
        codes, observed_levels = pd.factorize(column, use_na_sentinel=False)
        level_indices = find_label_indices(observed_levels, self.levels)
        if (level_indices < 0).any():
            unknown_level = observed_levels[level_indices.argmin()]
            raise build_unknown_name_error(
                "level", unknown_level, self.levels, repr(self.variable.name)
            )
        return helmert(len(self.levels)).T[level_indices[codes]]


@dataclass(frozen=True)
class Slope:
    """A numeric predictor, coded as (transform(value) - mean) / sd."""

    variable: Variable
    mean: float = 0.0
    sd: float = 1.0
    looks_like_codes: bool = False
    """Whether the column holds a few integers, so that the user may have meant a factor."""

    @property
    def labels(self) -> list[str]:
        """The display label of the single coefficient."""
        return [str(self.variable)]

    def encode(self, column: pd.Series) -> Array:
        """Return the [row, 1] standardised values, or raise an InputError for a non-finite one."""
        values = pd.to_numeric(column, errors="coerce").to_numpy(float)
        transform = TRANSFORMS.get(self.variable.function, np.asarray)
        with np.errstate(all="ignore"):
            values = transform(values)
        is_finite = np.isfinite(values)
        if not is_finite.all():
            invalid_value = column.iloc[int(is_finite.argmin())]
            raise InputError(
                f"{self.variable} is not a finite number where the value is "
                f"{str(invalid_value)!r}. Correct or exclude those trials."
            )
        return ((values - self.mean) / self.sd)[:, None]


type Coding = Factor | Slope
type Codings = Mapping[Variable, Coding]
"""The coding of each variable in one parameter's formula."""


def infer_coding(
    variable: Variable, column: pd.Series, trial_counts: Array, level_order: list[Any] | None
) -> Coding:
    """Choose a coding that does not depend on the order of the rows.

    Parameters
    ----------
    variable : Variable
        The variable to code.
    column : pandas.Series
        Its value in each row.
    trial_counts : array
        [row] numbers of trials, so that a slope is standardised over trials.
    level_order : list or None
        If given, the column is a factor with its levels in this order.
    """
    distinct_values = column.unique()
    if len(distinct_values) < 2:
        raise InputError(
            f"{variable.name!r} is always {str(distinct_values[0])!r}, so its effect cannot be "
            "estimated. Remove it from the formula."
        )
    is_numeric = pd.api.types.is_numeric_dtype(column) and column.dtype != bool
    is_factor = not is_numeric or variable.is_declared_factor or level_order is not None
    if is_factor and variable.function not in TRANSFORMS:
        return _infer_factor(variable, distinct_values.tolist(), level_order)
    return _infer_slope(variable, column, trial_counts)


def _infer_factor(variable: Variable, levels: list[Any], level_order: list[Any] | None) -> Factor:
    hint = "Use it as a numeric predictor, or merge levels."
    validate_limit(MAX_LEVELS, len(levels), f"levels of {variable.name!r}", hint)
    levels = sort_labels(levels)
    if level_order is not None:
        order = np.argsort(find_label_indices(levels, level_order))
        levels = [levels[index] for index in order]
    return Factor(variable, levels)


def _infer_slope(variable: Variable, column: pd.Series, trial_counts: Array) -> Slope:
    values = Slope(variable).encode(column)[:, 0]
    if not np.ptp(values) > 0:
        raise InputError(f"{variable} is constant. Remove it from the formula.")
    mean = np.average(values, weights=trial_counts)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=trial_counts))
    distinct_values = column.unique()
    # With two values, a slope and a factor span the same column.
    looks_like_codes = (
        not variable.function
        and 2 < len(distinct_values) <= _MAX_CODE_COUNT
        and bool((distinct_values % 1 == 0).all())
    )
    return Slope(variable, float(mean), float(sd), looks_like_codes)
