"""Pooling coordinates of the Poisson random walk, which the data identify at any threshold.

See `coordinates.Coordinates` for the protocol.
"""

from bayes_rt.families.coordinates import CoefficientColumns
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, TermPrior
from bayes_rt.kernels.prw.encoding import ENCODING_STAGE_COUNT
from bayes_rt.utils.typing import Namespace, Tensor


class PaceAndAccuracy:
    """Coordinates of the coefficients of `rate`, given the threshold k.

    - pace = mean log rate - 2 log k
    - accuracy = k * a coefficient that contrasts the accumulators' log rates
    """

    parameters: tuple[str, ...] = ("rate",)
    input_parameters: tuple[str, ...] = ("threshold",)

    def get_prior(self, parameter: str, variables: frozenset[str]) -> TermPrior | None:
        """Return the prior of pace or of an accuracy term, and None for any other term."""
        if not variables:
            return TermPrior(0.7, 1.0, subject_sd=0.5)
        if variables == {MATCH}:
            return TermPrior(2.1, 1.4, subject_sd=0.7)
        if MATCH in variables or variables == {ACCUMULATOR}:
            return TermPrior(0.0, 0.7, subject_sd=0.35)
        if ACCUMULATOR in variables:
            # Without `match`, such an interaction carries the whole effect of the stimulus.
            return TermPrior(0.0, 2.5, subject_sd=0.7)
        return None

    def get_name(self, parameter: str, variables: frozenset[str]) -> str:
        """Return "pace" for the intercept, and "accuracy" for the other transformed terms."""
        return "accuracy" if variables else "pace"

    def get_link_prior(self, parameter: str) -> TermPrior | None:
        """Return None, so that a link-scale mean takes the prior of `rate`."""
        return None

    def convert_link_means(
        self, coefficients: Tensor, columns: CoefficientColumns, xp: Namespace
    ) -> Tensor:
        """Convert link-scale means to pace and accuracy at the population's typical threshold."""
        threshold = columns.get_typical_baseline("threshold", coefficients)
        accuracy_shift = columns.get_link_effects("rate", coefficients) * (threshold - 1)
        pace_shift = columns.get_link_intercept_mask("rate") * 2 * xp.log(threshold)
        return coefficients + accuracy_shift - pace_shift

    def to_links(self, coefficients: Tensor, columns: CoefficientColumns, xp: Namespace) -> Tensor:
        """Convert pace and accuracy to coefficients of the log rate at the subject's threshold."""
        threshold = columns.get_baseline("threshold", coefficients)
        scale = 1 + columns.get_accumulator_mask("rate") * (1 / threshold - 1)
        return coefficients * scale + columns.get_intercept_mask("rate") * 2 * xp.log(threshold)


class NonDecisionCoordinates:
    """Coordinates of the intercepts of `t0` and `encoding_rate`.

    With the encoding filter's mean delay d = `ENCODING_STAGE_COUNT` / `encoding_rate`:

    - log(t0 + d), the log of the mean non-decision time, replaces log `t0`
    - log(d / t0), the logit of the filter's fraction of that time, replaces log `encoding_rate`
    """

    parameters: tuple[str, ...] = ("t0", "encoding_rate")
    input_parameters: tuple[str, ...] = parameters

    def get_prior(self, parameter: str, variables: frozenset[str]) -> TermPrior | None:
        """Return the prior of a transformed intercept, and None for any other term."""
        if variables:
            return None
        if parameter == "t0":
            return TermPrior(-0.9, 0.5, subject_sd=0.3)
        return TermPrior(0.0, 1.0, subject_sd=0.5)

    def get_name(self, parameter: str, variables: frozenset[str]) -> str:
        """Return the label of the coordinate that replaces the parameter's intercept."""
        return "log non-decision time" if parameter == "t0" else "logit encoding share"

    def get_link_prior(self, parameter: str) -> TermPrior | None:
        """Return the normal with the moments that `get_prior` implies for the parameter's log."""
        if parameter == "t0":
            return TermPrior(-1.71, 0.72, subject_sd=0.3)
        return TermPrior(3.32, 0.72, subject_sd=0.5)

    def convert_link_means(
        self, coefficients: Tensor, columns: CoefficientColumns, xp: Namespace
    ) -> Tensor:
        """Shift both intercepts by the change of variables at their population means."""
        log_t0 = columns.get_mean_intercept("t0", coefficients)
        log_encoding_rate = columns.get_mean_intercept("encoding_rate", coefficients)
        logit_fraction = xp.log(float(ENCODING_STAGE_COUNT)) - log_t0 - log_encoding_rate
        return (
            coefficients
            + columns.get_intercept_mask("t0") * xp.log1p(xp.exp(logit_fraction))
            + columns.get_intercept_mask("encoding_rate") * (logit_fraction - log_encoding_rate)
        )

    def to_links(self, coefficients: Tensor, columns: CoefficientColumns, xp: Namespace) -> Tensor:
        """Convert the two intercepts to log `t0` and log `encoding_rate`."""
        log_total_time = columns.get_unshifted_intercept("t0", coefficients)
        logit_fraction = columns.get_unshifted_intercept("encoding_rate", coefficients)
        log_t0 = log_total_time - xp.log1p(xp.exp(logit_fraction))
        log_encoding_rate = xp.log(float(ENCODING_STAGE_COUNT)) - log_t0 - logit_fraction
        return (
            coefficients
            + columns.get_intercept_mask("t0") * (log_t0 - log_total_time)
            + columns.get_intercept_mask("encoding_rate") * (log_encoding_rate - logit_fraction)
        )
