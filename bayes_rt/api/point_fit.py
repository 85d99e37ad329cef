"""`PointFit`: each subject's best parameters by `ml`, `qmle` or `chi2`, with their statistics."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import chi2

from bayes_rt.api.plot_methods import PlotMethods
from bayes_rt.checks.comparison import align_trials
from bayes_rt.checks.simulation import predict_trials
from bayes_rt.execution.settings import Settings
from bayes_rt.fitting.sampling import sample_posterior
from bayes_rt.inference.point.backend import PointBackend
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification.problem import Problem
from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.statistics import compute_nagelkerke_r2
from bayes_rt.utils.validation import validate_count


class PointFit(PlotMethods):
    """Point estimates, as `Model.fit` returns them for "ml", "qmle" and "chi2".

    It has the plots of a `Fit`. Their intervals show only the noise of new trials, and not the
    uncertainty of the estimates.

    Attributes
    ----------
    method : str
        The method that was used.
    statistics : pandas.DataFrame
        By subject: chi-square, G-squared, AIC, BIC, pseudo-R-squared and degrees of freedom. The
        log likelihood is that of the trials for "ml", and otherwise that of the bins.
    """

    def __init__(self, method: str, statistics: pd.DataFrame, estimate: Posterior) -> None:
        self.method = method
        self.statistics = statistics
        self.posterior = estimate

    def __repr__(self) -> str:
        note = "The restarts agreed."
        if count := int((self.statistics["restarts_agreeing"] < 2).sum()):
            note = (
                f"For {count} observer(s) no second start reached the best fit. Try more restarts."
            )
        return f"Point fit by {self.method}. {note}\n{self.statistics.round(3).to_string()}"

    def parameters(self) -> pd.DataFrame:
        """Tabulate the estimates in natural units.

        Returns
        -------
        pandas.DataFrame
            An `estimate` for each subject, parameter and condition.
        """
        values = self._subject_values
        table = values.labels.assign(estimate=values.draws[0, 0])
        is_average = len(self.statistics) < len(self.posterior.trials.subjects)
        if is_average:
            return table.assign(subject="average").drop_duplicates(ignore_index=True)
        return table

    def predict(self, draws: int = 10, seed: int | None = None) -> pd.DataFrame:
        """Simulate the study at the estimates.

        Parameters
        ----------
        draws : int, default 10
            The number of copies of all trials.
        seed : int, optional
            One seed gives one table.

        Returns
        -------
        pandas.DataFrame
            The simulated trials in the data's columns, labels and RT unit, with a column `draw`.
        """
        validate_count("draws", draws)
        return predict_trials(self.posterior, None, draws, np.random.default_rng(seed))

    def likelihood_ratio(self, restricted: PointFit) -> pd.DataFrame:
        """Test this model against one that it nests.

        Parameters
        ----------
        restricted : PointFit
            A fit of the same trials by the same method, with fewer parameters.

        Returns
        -------
        pandas.DataFrame
            By subject: the `statistic`, `df` and `p`, and for binned fits the gain in `pseudo_r2`.
        """
        has_same_cells = self._has_same_cells(restricted)
        degrees_of_freedom = self.statistics["parameters"] - restricted.statistics["parameters"]
        is_nested = (degrees_of_freedom >= 0).all() and degrees_of_freedom.any()
        is_binned = self.method != "ml"
        if self.method != restricted.method or not is_nested or (is_binned and not has_same_cells):
            raise InputError(
                "The restricted fit needs the same method, observers and fewer parameters. Binned "
                "fits also need the same cells: name a dropped condition in `conditions`."
            )
        log_likelihood = self.statistics["log_likelihood"]
        restricted_log_likelihood = restricted.statistics["log_likelihood"]
        statistic = 2 * (log_likelihood - restricted_log_likelihood)
        p_value = chi2.sf(statistic, degrees_of_freedom)
        table = pd.DataFrame({"statistic": statistic, "df": degrees_of_freedom, "p": p_value})
        if is_binned:  # The measure needs probabilities, which densities are not.
            table["pseudo_r2"] = compute_nagelkerke_r2(
                restricted_log_likelihood, log_likelihood, self.statistics["trials"]
            )
        return table

    def _has_same_cells(self, other: PointFit) -> bool:
        """Return whether both fits group the trials alike. Raises if their trials differ."""
        estimates = {"this": self.posterior, "restricted": other.posterior}
        orders = align_trials({name: e.trials for name, e in estimates.items()}, with_rt=True)
        cells, other_cells = (
            pd.factorize(estimate.problem.observed.cell[orders[name]])[0]
            for name, estimate in estimates.items()
        )
        return np.array_equal(cells, other_cells)


def fit_points(
    trials: Trials, problem: Problem, backend: PointBackend, settings: Settings
) -> PointFit:
    """Run a point backend, and label its statistics."""
    if problem.hierarchy.link_mean_indices:
        # A subject that is fitted alone has no population mean for its coordinates to read.
        problem = replace(problem, hierarchy=problem.hierarchy.drop_link_mean_coordinates())
    estimate = sample_posterior(trials, problem, backend, settings)
    labels = ["average"] if backend.observer == "average" else trials.subjects
    statistics = pd.DataFrame(estimate.draws.stats, pd.Index(labels, name="subject"))
    return PointFit(backend.method, statistics, estimate)
