"""What a report needs of a fit."""

from collections.abc import Callable
from typing import Protocol

import pandas as pd
from arviz_stats.utils import ELPDDataLOO

from bayes_rt.checks.convergence import Verdict
from bayes_rt.inference.posterior import Posterior
from bayes_rt.plots.layout import Figure
from bayes_rt.specification.specification import Specification

type PlotMethod = Callable[..., Figure]


class ReportSource(Protocol):
    """The members of `Fit` that the report uses. `Fit` documents them."""

    specification: Specification
    posterior: Posterior

    @property
    def verdict(self) -> Verdict:
        """The convergence verdict."""

    def summary(self) -> pd.DataFrame:
        """Summarise the typical subject."""

    def coefficients(self) -> pd.DataFrame:
        """Summarise the group level."""

    def sensitivity(self) -> pd.DataFrame:
        """Measure the dependence on the prior."""

    def tradeoffs(self) -> pd.DataFrame:
        """List correlated coefficients."""

    def loo(self) -> ELPDDataLOO:
        """Estimate predictive accuracy."""

    def methods(self) -> str:
        """Write the methods paragraph."""

    @property
    def plot_quantiles(self) -> PlotMethod:
        """The plot of RT quantiles."""

    @property
    def plot_densities(self) -> PlotMethod:
        """The plot of RT densities."""

    @property
    def plot_proportions(self) -> PlotMethod:
        """The plot of response proportions."""

    @property
    def plot_agreement(self) -> PlotMethod:
        """The scatter plot of predicted against observed statistics."""

    @property
    def plot_confusion(self) -> PlotMethod:
        """The plot of the confusion matrix."""

    @property
    def plot_roc(self) -> PlotMethod:
        """The plot of the ROC."""

    @property
    def plot_thresholds(self) -> PlotMethod:
        """The plot of thresholds by response."""

    @property
    def plot_subjects(self) -> PlotMethod:
        """The forest plot of subjects."""

    @property
    def plot_tradeoffs(self) -> PlotMethod:
        """The heat map of posterior correlations."""
