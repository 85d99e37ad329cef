"""The tables that `bayes-rt fit` writes for each task."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from bayes_rt.api.fit import Fit

FIT_TABLES: dict[str, Callable[[Fit], pd.DataFrame | None]] = {
    "summary.csv": lambda fit: fit.summary(),
    "coefficients.csv": lambda fit: fit.coefficients(),
    "parameters.csv": lambda fit: fit.parameters(),
    "diagnostics.csv": lambda fit: fit.diagnostics.reset_index(names="quantity"),
    "sensitivity.csv": lambda fit: fit.sensitivity(),
    "tradeoffs.csv": lambda fit: fit.tradeoffs(),
    "proportions.csv": lambda fit: fit.predictive_proportions(),
    "quantiles.csv": lambda fit: (
        fit.predictive_quantiles() if fit.specification.family.has_rt else None
    ),
    "item_effects.csv": lambda fit: fit.item_effects() if fit.posterior.hierarchy.items else None,
}
"""By file name, a function that computes the table, or returns None if it does not apply."""
