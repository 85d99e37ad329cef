"""Long validation runs of inference: python -m tests.validation.run NAME... [--cores N]

Each prints the numbers that docs/measurements.md records. Real data come from `bayes_rt.datasets`.
"""

import argparse
import resource
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

import bayes_rt as brt
from tests.support import build_prw_model, simulate_two_choice_trials
from tests.validation.workloads import WORKLOADS

RACE_FAMILIES = (brt.RTCON2, brt.IndependentRace, brt.RTCON, brt.LCA, brt.MaxVsNext)
COMMON_RATING_VALUES = {
    "criteria": [-1, 0, 1],
    "strength_sd": 1.0,
    "t0_range": 0.08,
    "noise": 0.1,
    "threshold_range": 0.5,
}
RTCON2_VALUES = COMMON_RATING_VALUES | {"drift_scale": 0.04, "threshold": [1.7, 2.1, 2.1, 1.7]}
LCA_VALUES = COMMON_RATING_VALUES | {
    "drift_scale": 0.033,
    "threshold": [1.2, 1.4, 1.4, 1.2],
    "leak": 0.3,
    "inhibition": 0.3,
}


@dataclass(frozen=True)
class Runner:
    """Fits models with the command line's options, and prints the cost of each fit."""

    seed: int
    cores: int | None

    def fit_model(self, title, model, **settings):
        if self.cores:
            settings["cores"] = self.cores
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        fit = model.fit(seed=self.seed, progress=False, **settings)
        wall_seconds = time.perf_counter() - wall_start
        cpu_seconds = time.process_time() - cpu_start
        peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        draw_count = fit.posterior.draws.coefficients.shape[1]
        print(
            f"{title}, seed {self.seed}: {wall_seconds:.0f} s, {cpu_seconds:.0f} CPU s, "
            f"{peak_gigabytes:.1f} GB, {draw_count} draws. {fit.verdict}",
            flush=True,
        )
        return fit


def print_agreement(fit, reference_fit):
    estimates = fit.parameters()
    reference = reference_fit.parameters()
    standardised_errors = (estimates["mean"] - reference["mean"]) / reference["sd"]
    sd_ratios = estimates["sd"] / reference["sd"]
    elpd_difference = (fit.loo().elpd - reference_fit.loo().elpd) / len(fit.posterior.trials)
    print(
        f"  means differ by {np.sqrt((standardised_errors**2).mean()):.2f} SD (rms); "
        f"SD ratio {sd_ratios.median():.2f} ({sd_ratios.min():.2f} to {sd_ratios.max():.2f}); "
        f"elpd differs by {elpd_difference:.1e} per trial",
        flush=True,
    )


def simulate_ratings(family, group_values, seed, subject_count=4, trials_per_item=300):
    rng = np.random.default_rng(seed)
    tables = []
    for subject in range(subject_count):
        values = group_values | {
            "t0": rng.normal(0.38, 0.02),
            "threshold": np.array(group_values["threshold"]) * rng.lognormal(0, 0.08),
        }
        for item, strength in {"new": -0.8, "old": 0.8}.items():
            table = family.simulate(
                trials_per_item, rng.integers(2**31), strength=strength, **values
            )
            tables.append(table.assign(subject=subject, item=item))
    return pd.concat(tables)


def compare_smc_with_nuts(runner):
    data, _ = brt.simulate_with_truth("blurton_2020_exp1", subjects=6, trials=600, seed=runner.seed)
    parameters = {"rate": "match * tilt + accumulator", "threshold": 4.09}
    model = brt.Model.from_file("blurton_2020_exp1", data, parameters=parameters)
    smc_fit = runner.fit_model("PRW by smc", model, method="smc")
    print_agreement(smc_fit, runner.fit_model("PRW by nuts", model))


def compare_abc_with_nuts(runner):
    model = build_prw_model(simulate_two_choice_trials(seed=runner.seed))
    abc_fit = runner.fit_model("PRW by abc", model, method="abc")
    print_agreement(abc_fit, runner.fit_model("PRW by nuts", model))


def compare_abc_with_smc(runner):
    data = simulate_ratings(brt.RTCON2(), RTCON2_VALUES, runner.seed)
    parameters = {"strength": "item", "t0_range": 0.08, "threshold_range": 0.5, "lapse": None}
    model = brt.Model(brt.RTCON2(symmetric=True), data, parameters=parameters)
    abc_fit = runner.fit_model("RTCON2 by abc", model, method="abc", simulations=60_000_000)
    smc_fit = runner.fit_model("RTCON2 by smc", model, simulations=30_000_000)
    for fit in (abc_fit, smc_fit):
        print(fit.summary().round(3).to_string())
    print_agreement(abc_fit, smc_fit)


def compare_race_families(runner):
    for true_family, values in {brt.RTCON2: RTCON2_VALUES, brt.LCA: LCA_VALUES}.items():
        data = simulate_ratings(
            true_family(), values, runner.seed, subject_count=1, trials_per_item=3000
        )
        fits = {}
        for family in RACE_FAMILIES:
            title = f"{family.__name__} on {true_family.__name__}"
            model = brt.Model(family(symmetric=True), data, parameters={"strength": "item"})
            fit = runner.fit_model(title, model, simulations=5_000_000, max_draws=500)
            fits[family.__name__] = fit
        print(brt.compare(fits).round(1).to_string(), flush=True)


COMPARISONS = {
    "smc_against_nuts": compare_smc_with_nuts,
    "abc_against_nuts": compare_abc_with_nuts,
    "abc_rtcon2": compare_abc_with_smc,
    "model_recovery": compare_race_families,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*WORKLOADS, *COMPARISONS])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    runner = Runner(arguments.seed, arguments.cores)
    for name in arguments.names:
        if name in WORKLOADS:
            runner.fit_model(name, WORKLOADS[name]())
        else:
            COMPARISONS[name](runner)


if __name__ == "__main__":
    main()
