"""The methods of `Fit` that tabulate estimates."""

from functools import cached_property

import pandas as pd

from bayes_rt.api.plot_methods import PlotMethods
from bayes_rt.checks import parameter_draws, sensitivity, summaries
from bayes_rt.hierarchy.quantities import QuantityKind, list_group_quantities
from bayes_rt.plots import estimates
from bayes_rt.plots.layout import Figure
from bayes_rt.utils.errors import InputError


class EstimateMethods(PlotMethods):
    """Tables of the posterior. Each has `mean`, `sd`, and `lower` and `upper` of a 95% interval."""

    @cached_property
    def _value_sensitivity(self) -> pd.DataFrame:
        compute_draws = parameter_draws.compute_group_values
        return sensitivity.build_sensitivity_table(self.posterior, compute_draws)

    @cached_property
    def _coefficient_sensitivity(self) -> pd.DataFrame:
        compute_draws = parameter_draws.get_coefficient_draws
        return sensitivity.build_sensitivity_table(self.posterior, compute_draws)

    def summary(self) -> pd.DataFrame:
        """Summarise the typical subject, whose coefficients are the group's means.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter and condition, in natural units, with a 95% credible
            interval, R-hat and ESS. `flag` marks what depends on the prior, as `sensitivity`
            explains. It is called `prior_flag` if a predictor has that name.
        """
        table = summaries.summarise_with_diagnostics(self._group_values)
        flag_column = "prior_flag" if "flag" in table else "flag"
        table[flag_column] = self._value_sensitivity["flag"]
        coefficients = self.coefficients().rename(columns={"flag": flag_column})
        is_shown = coefficients["parameter"].isin(
            self.posterior.problem.family.summary_coefficients
        )
        return pd.concat([table, coefficients[is_shown]], ignore_index=True)

    def coefficients(self) -> pd.DataFrame:
        """Summarise the group level on the link scales.

        Returns
        -------
        pandas.DataFrame
            A row for each group mean, SD over subjects, correlation and SD over items, with the
            statistics of `summary`.
        """
        draws = parameter_draws.get_coefficient_draws(self.posterior)
        table = summaries.summarise_with_diagnostics(draws)
        return table.assign(flag=self._coefficient_sensitivity["flag"])

    def parameters(self) -> pd.DataFrame:
        """Summarise each subject's parameters in natural units.

        Returns
        -------
        pandas.DataFrame
            A row for each subject, parameter and condition. A condition's column is missing where
            the parameter does not depend on it.
        """
        return summaries.summarise_draws(self._subject_values)

    def correlations(self) -> pd.DataFrame:
        """Summarise the correlations over subjects that `Model`'s `correlated` allows.

        Returns
        -------
        pandas.DataFrame
            The rows of `coefficients` that are correlations.
        """
        quantities = list_group_quantities(self.posterior.hierarchy)
        is_correlation = [quantity.kind is QuantityKind.CORRELATION for quantity in quantities]
        if not any(is_correlation):
            raise InputError("This model has no correlations. Fit it with correlated=True.")
        return self.coefficients()[is_correlation].reset_index(drop=True)

    def item_effects(self) -> pd.DataFrame:
        """Summarise each item's difference from the typical item.

        Returns
        -------
        pandas.DataFrame
            A row for each item and coefficient, on the link scales.
        """
        effects = parameter_draws.get_item_effect_draws(self.posterior)
        if effects is None:
            raise InputError("This model has no items. Add them to a formula, as in (1 | word).")
        return summaries.summarise_draws(effects)

    def sensitivity(self) -> pd.DataFrame:
        """Measure how much the group's quantities depend on the prior.

        Returns
        -------
        pandas.DataFrame
            For each parameter and coefficient: `contraction`, the fraction of the prior's variance
            that the data removed; `prior_sensitivity` and `likelihood_sensitivity`, by power
            scaling; and the resulting `flag`.
        """
        coefficient_names = parameter_draws.get_coefficient_draws(self.posterior).format_names()
        table = pd.concat(
            [
                self._value_sensitivity.assign(
                    parameter=self._group_values.format_names(), scale="natural"
                ),
                self._coefficient_sensitivity.assign(parameter=coefficient_names, scale="link"),
            ]
        )
        columns = ["parameter", "scale", *self._value_sensitivity]
        return table.dropna(subset="contraction", ignore_index=True)[columns]

    def tradeoffs(self) -> pd.DataFrame:
        """List the pairs of a subject's coefficients that the data determine only together.

        Returns
        -------
        pandas.DataFrame
            Each pair's posterior correlation, averaged over subjects, the strongest first.
        """
        correlations = sensitivity.compute_posterior_correlations(self.posterior)
        return sensitivity.build_tradeoffs_table(correlations)

    def plot_tradeoffs(self) -> Figure:
        """Plot the correlations of `tradeoffs` as a heat map.

        Returns
        -------
        matplotlib.figure.Figure
        """
        correlations = sensitivity.compute_posterior_correlations(self.posterior)
        return estimates.plot_correlation_matrix(correlations)
