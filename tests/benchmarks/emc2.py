"""Default fits by bayes-rt and by an installed EMC2, of the same design, on one core each."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayes_rt as brt
from tests.benchmarks.draws import compute_diagnostics, stack_sampled_draws
from tests.benchmarks.runner import TIMING_NOTE, measure_fit
from tests.benchmarks.timing import print_header, print_row, run_process


class Design(NamedTuple):
    """EMC2's counterpart of a workload."""

    dataset: str
    arguments: str
    """R source for `EMC2::design`. Conditions keep the data set's column names."""
    parameter_names: dict[str, str]
    """EMC2's name for each parameter to compare."""
    cell_query: str
    """Selects the design cells in which EMC2's parameters mean the same as ours."""


DESIGNS = {
    # As in bayes-rt, one drift rate points to the correct response, and contrasts are orthonormal.
    "forstmann_ddm": Design(
        dataset="forstmann_2008",
        arguments=(
            "model = DDM, formula = list(v ~ stimulus, a ~ instruction, Z ~ 1, t0 ~ 1), "
            "contrasts = list(stimulus = cbind(sign = c(-1, 1)), instruction = contr.bayes), "
            "constants = c(v = 0)"
        ),
        parameter_names={"drift": "v", "threshold": "a", "start": "Z", "t0": "t0"},
        cell_query="stimulus == 'right'",
    ),
}
NOTE = f"""\
{TIMING_NOTE}
EMC2 is compiled at installation, which is not timed. Its `fit` is all four stages of `EMC2::fit`,
with `type = "diagonal"`, four chains and its default stopping rule. The whole process adds, on
both sides, the interpreter's start, imports, reading the trials and building the model.
One function computes both sides' ESS and R-hat, over group means, group SDs and subjects'
coefficients. Each side has its default priors. EMC2 rounds RTs down to 1/60 s, which lowers `t0`,
and has no lapses. bayes-rt also estimates a lapse rate for each subject."""


class PeerFit(NamedTuple):
    times: pd.Series
    """`version`, and the CPU seconds of the `process`, its `fit` and the `sampling` stage."""
    draws: pd.DataFrame
    """A row for each chain and draw, with the column `chain` and one for each quantity."""
    values: pd.DataFrame
    """Natural values by design cell, for the group and each subject, as `level` says."""


def find_skip_reason(rscript):
    """Return why EMC2 cannot run under the executable `rscript`, or None if it can."""
    if shutil.which(rscript) is None:
        return f"--rscript={rscript} is not an executable."
    result = subprocess.run([rscript, "-e", "library(EMC2)"], capture_output=True, text=True)
    if result.returncode:
        return f"--rscript={rscript} cannot load EMC2: {' '.join(result.stderr.split())}"
    return None


def _run_emc2(design, options, directory):
    directory.mkdir(exist_ok=True)
    trials = brt.datasets.load(design.dataset)
    trials = trials.rename(columns={"subject": "subjects", "response": "R"})
    trials.to_csv(directory / "trials.csv", index=False)
    script = Path(__file__).with_suffix(".R")
    run_process(options.rscript, script, directory, design.arguments, options.seed, core_count=1)
    return PeerFit(
        pd.read_csv(directory / "times.csv").iloc[0],
        pd.read_csv(directory / "draws.csv"),
        pd.read_csv(directory / "values.csv"),
    )


def _print_efficiency(workload, fit, costs, peer):
    ours = compute_diagnostics(stack_sampled_draws(fit))
    peer_chains = [chain.drop(columns="chain") for _, chain in peer.draws.groupby("chain")]
    theirs = compute_diagnostics(np.stack(peer_chains))
    print_header(f"`{workload}`", "bayes-rt", f"EMC2 {peer.times['version']}", "Advantage")
    shapes = [f"{d.chain_count} × {d.draw_count:,} × {d.quantity_count}" for d in (ours, theirs)]
    print_row("Chains × draws × quantities", *shapes, None)
    print_row("Largest R-hat", f"{ours.max_r_hat:.3f}", f"{theirs.max_r_hat:.3f}", None)
    print_row("Minimum bulk ESS", ours.min_ess, theirs.min_ess, None)
    for label, seconds, peer_seconds in (
        ("whole process", costs.process_cpu_seconds, peer.times["process"]),
        ("`fit`", costs.fit_cpu_seconds, peer.times["fit"]),
        ("our `fit`, EMC2's sampling stage alone", costs.fit_cpu_seconds, peer.times["sampling"]),
    ):
        peer_seconds = float(peer_seconds)
        rate = ours.min_ess / seconds
        peer_rate = theirs.min_ess / peer_seconds
        print_row(f"CPU s: {label}", seconds, peer_seconds, peer_seconds / seconds)
        print_row(f"ESS a CPU second: {label}", rate, peer_rate, rate / peer_rate)
    print(f"\nbayes-rt: {fit.verdict}")
    print(f"Numba compiled for {costs.compile_seconds:.1f} s of its `fit`.")


def _select_rows(table, conditions):
    return table[(table[list(conditions)] == pd.Series(conditions, dtype=object)).all(axis=1)]


def _print_means(design, fit, peer):
    peer_values = peer.values.query(design.cell_query)
    subject_values = fit.parameters()
    columns = ("Group: bayes-rt (SD)", "EMC2", "Mean of subjects: bayes-rt", "EMC2")
    print_header("Parameter", *columns)
    for _, row in fit.summary().iterrows():
        if (peer_name := design.parameter_names.get(row["parameter"])) is None:
            continue
        conditions = row[row.index.intersection(peer_values.columns)].dropna().to_dict()
        peer_means = _select_rows(peer_values, conditions).groupby("level")[peer_name].mean()
        subjects = _select_rows(subject_values, conditions | {"parameter": row["parameter"]})
        print_row(
            ", ".join([f"`{row['parameter']}`", *map(str, conditions.values())]),
            f"{row['mean']:.3f} ({row['sd']:.3f})",
            f"{peer_means['group']:.3f}",
            f"{subjects['mean'].mean():.3f}",
            f"{peer_means['subject']:.3f}",
        )


def compare_with_emc2(options):
    reason = "EMC2 has no short run." if options.short else find_skip_reason(options.rscript)
    if reason:
        print(f"Skipped `emc2`: {reason}")
        return
    for workload, design in DESIGNS.items():
        fit_path = options.out / f"{workload}_against_emc2.nc"
        costs = measure_fit(workload, options, fit_path)
        peer = _run_emc2(design, options, options.out / f"{workload}_emc2")
        fit = brt.load(fit_path)
        _print_efficiency(workload, fit, costs, peer)
        _print_means(design, fit, peer)
    print(f"\n{NOTE}")
