"""Diagnostics of posterior draws, and the agreement of two fits of one model.

To compare two saved fits: python -m tests.benchmarks.draws FIT REFERENCE_FIT
"""

import argparse
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

import bayes_rt as brt
from bayes_rt.checks.parameter_draws import compute_group_values, compute_subject_values
from tests.benchmarks.timing import print_header, print_row

COVARIANCE_VARIABLES = ("group_sd", "correlation", "item_sd")
SAMPLED_VARIABLES = ("group_mean", *COVARIANCE_VARIABLES, "subject_coefficient", "item_effect")
AGREEMENT_NOTE = (
    "z is the difference of two posterior means over their combined Monte Carlo standard error.\n"
    "For one posterior its rms is about 1, and the largest |z| about 2.7 of 100, or 3.4 of 1,000."
)
_AXES = {"chain_axis": 0, "draw_axis": 1}


class Diagnostics(NamedTuple):
    min_ess: float
    """The smallest bulk effective sample size."""
    max_r_hat: float
    chain_count: int
    draw_count: int
    quantity_count: int


class Agreement(NamedTuple):
    quantity_count: int
    rms_z: float
    max_z: float
    """The largest absolute z."""
    max_z_name: str


def compute_diagnostics(draws):
    """Summarise draws [chain, draw, quantity] by the statistics of Vehtari et al. (2021)."""
    min_ess = array_stats.ess(draws, method="bulk", **_AXES).min()
    max_r_hat = array_stats.rhat(draws, method="rank", **_AXES).max()
    return Diagnostics(float(min_ess), float(max_r_hat), *draws.shape)


def _split_variables(fit, variable_names):
    """Return {name: draws [chain, draw]} for each element of those variables that `fit` has."""
    posterior = fit.idata["posterior"]
    quantities = {}
    for name in filter(posterior.__contains__, variable_names):
        stacked = posterior[name].stack(quantity=posterior[name].dims[2:])
        columns = np.moveaxis(stacked.to_numpy(), -1, 0)
        for labels, draws in zip(stacked["quantity"].to_numpy(), columns, strict=True):
            quantities[f"{name}[{', '.join(map(str, labels))}]"] = draws
    return quantities


def _split_values(values):
    """Return {name: draws [chain, draw]} for those of the `LabelledDraws` that are not constant."""
    names = values.format_names()
    return {names[index]: values.draws[..., index] for index in np.flatnonzero(values.is_varying)}


def stack_sampled_draws(fit):
    """Return the draws [chain, draw, quantity] of the group's and the subjects' coefficients."""
    return np.stack(list(_split_variables(fit, SAMPLED_VARIABLES).values()), axis=-1)


def compare_means(quantities, reference_quantities):
    """Return the `Agreement` of two mappings from a quantity's name to its draws [chain, draw]."""
    if unmatched_names := quantities.keys() ^ reference_quantities.keys():
        raise ValueError(f"Only one of the two fits has {min(unmatched_names)}.")
    names = list(quantities)
    draws = np.stack([quantities[name] for name in names], axis=-1)
    reference_draws = np.stack([reference_quantities[name] for name in names], axis=-1)
    difference = draws.mean(axis=(0, 1)) - reference_draws.mean(axis=(0, 1))
    standard_error = np.hypot(
        array_stats.mcse(draws, method="mean", **_AXES),
        array_stats.mcse(reference_draws, method="mean", **_AXES),
    )
    z = np.abs(difference / standard_error)
    return Agreement(len(z), float(np.sqrt(np.mean(z**2))), float(z.max()), names[z.argmax()])


def _compute_group_quantities(fit):
    values = _split_values(compute_group_values(fit.posterior))
    return values | _split_variables(fit, COVARIANCE_VARIABLES)


def _compute_subject_quantities(fit):
    return _split_values(compute_subject_values(fit.posterior, expand_match=False))


def compute_agreement(fit, reference_fit):
    """Compare two fits' posterior means, in units of their combined Monte Carlo standard error.

    The quantities are the parameters in natural units for each condition, and the group's SDs and
    correlations. Coefficients would not be comparable, since releases differ in their contrasts.

    Returns
    -------
    dict of str to Agreement
        With the keys "group" and "subjects".

    Raises
    ------
    ValueError
        If the fits differ in their trials or their quantities.
    """
    trials = fit.idata["observed_data"]["trials"]
    if not trials.equals(reference_fit.idata["observed_data"]["trials"]):
        raise ValueError("The two fits have different trials in `observed_data`.")
    fits = (fit, reference_fit)
    return {
        "group": compare_means(*map(_compute_group_quantities, fits)),
        "subjects": compare_means(*map(_compute_subject_quantities, fits)),
    }


def print_agreement(path_pairs):
    """Print a table from {label: (the path of a saved fit, the path of its reference)}."""
    print_header("Fit", "Level", "Quantities", "rms z", "Largest z", "Its quantity")
    for label, paths in path_pairs.items():
        for level, agreement in compute_agreement(*map(brt.load, paths)).items():
            count, rms_z, max_z, name = agreement
            print_row(label, level, count, f"{rms_z:.2f}", max_z, f"`{name}`")
    print(f"\n{AGREEMENT_NOTE}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare the posterior means of two saved fits.")
    parser.add_argument("fit")
    parser.add_argument("reference_fit")
    arguments = parser.parse_args()
    print_agreement({arguments.fit: (arguments.fit, arguments.reference_fit)})
