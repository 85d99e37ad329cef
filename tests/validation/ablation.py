"""Measure what each transition contributes: python -m tests.validation.ablation NAME...

Each workload is fitted with all transitions, and then without each in turn, for a fixed number of
draws. The table has the minimum of the bulk and tail ESS per CPU second, relative to the first fit.
"""

import argparse
import time
import warnings
from unittest.mock import patch

from bayes_rt.inference.mcmc import driver
from bayes_rt.inference.mcmc.transitions import selection
from tests.validation.workloads import WORKLOADS


def fit_without(model, omitted_name, settings):
    """Return the minimum ESS, the CPU seconds, and the ensemble."""
    select_all = selection.select_transitions

    def select_remaining(*arguments):
        return [member for member in select_all(*arguments) if member.name != omitted_name]

    with (
        patch.object(selection, "select_transitions", select_remaining),
        patch.object(driver, "warm_up", wraps=driver.warm_up) as warm_up,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Not converged")
        start = time.process_time()
        fit = model.fit(cores=1, progress=False, **settings)
        seconds = time.process_time() - start
    return fit.verdict.ess, seconds, warm_up.call_args.args[0]


def print_ablation(name, settings):
    model = WORKLOADS[name]()
    fit_without(model, None, {"seed": 0, "chains": 1, "tune": 20, "max_draws": 4})  # Compiles.
    full_ess, full_seconds, ensemble = fit_without(model, None, settings)
    transitions = [member for sampler in ensemble.samplers for member in sampler.transitions]
    names = dict.fromkeys(member.name for member in transitions if member.repeat_counts.any())

    def print_row(label, ess, seconds, ensemble):
        ratio = ess / seconds / (full_ess / full_seconds)
        cost = f"{seconds:.1f} s | {ensemble.evaluation_count:,} evaluations"
        print(f"| {name} | {label} | ESS {ess:.0f} | {cost} | {ratio:.2f} |", flush=True)

    print_row("All", full_ess, full_seconds, ensemble)
    for omitted_name in names:
        print_row(f"No {omitted_name}", *fit_without(model, omitted_name, settings))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=WORKLOADS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--draws", type=int, default=500)
    arguments = parser.parse_args()
    settings = {"seed": arguments.seed, "draws": arguments.draws, "max_draws": arguments.draws}
    for name in arguments.names:
        print_ablation(name, settings)


if __name__ == "__main__":
    main()
