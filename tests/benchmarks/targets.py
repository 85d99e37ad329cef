"""The speed targets. A row has the work, our figure, the peer's, the ratio and the target."""

import json
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import bayes_rt as brt
from bayes_rt.execution.executors import create_process_pool
from bayes_rt.execution.parallel import use_cores
from bayes_rt.inference.approximation.laplace import estimate_em
from bayes_rt.inference.targets.compressed import build_target
from tests.benchmarks.timing import (
    PeerEnvironment,
    measure_min_seconds,
    print_comparison,
    print_row,
    run_process,
    time_command,
)

PRW_STUDY = "blurton_2020_exp1"
RTCON2_STUDY = "ratcliff_starns_2013_confidence"
FULL_DDM_VALUES = {
    "drift": 1.2, "threshold": 1.5, "start": 0.4, "t0": 0.3,
    "start_range": 0.3, "drift_sd": 0.8, "t0_range": 0.1,
}  # fmt: skip
HSSM_VALUES = [1.2, 0.75, 0.4, 0.3, 0.2, 0.8, 0.1]
"""`FULL_DDM_VALUES` in HSSM's parameterisation."""


def measure_gradient_nanoseconds(model):
    """Time a gradient at a fitted point: in the compiled PyMC model, and as `fit` evaluates it."""
    target = build_target(model.problem, model.problem.exact_density)
    estimate = estimate_em(target, model.problem.compute_initial_coefficients(), 8)
    pymc_function = model.pymc.logp_dlogp_function(ravel_inputs=True)
    pymc_function.set_extra_values({})
    group = target.hyperparameters.pack(estimate.group_mean, estimate.group_sd)
    functions = {
        "PyMC": partial(pymc_function, np.append(group, estimate.coefficients)),
        "`fit`": partial(target.value_and_gradient, estimate.coefficients),
    }
    return {
        name: measure_min_seconds(function, 500) / len(model.trials) * 1e9
        for name, function in functions.items()
    }


def time_densities(options):
    peers = PeerEnvironment(options.peers)
    prw_trials = brt.simulate(PRW_STUDY, seed=1)
    ddm_trials = brt.DDM().simulate(4000, 1, **FULL_DDM_VALUES)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        ddm_trials.replace({"response": {0: -1}}).to_csv(file.name, index=False)
        peer = peers.run("densities", file.name, json.dumps(HSSM_VALUES), 3600, 19356, 36000)

    def compare_model(label, model, peer_key, target):
        for interface, nanoseconds in measure_gradient_nanoseconds(model).items():
            row_label = f"{label}, in {interface}: ns a trial"
            print_comparison(row_label, nanoseconds, peer.get(peer_key), target)

    compare_model("Full PRW, 10 × 3,600", brt.Model.from_file(PRW_STUDY, prw_trials), "36000", 50)
    parameters = {"rate": "match * C(distance)"}
    ld5 = brt.datasets.load("ld5")
    model = brt.Model(brt.PRW(), ld5, stimulus="stimulus", parameters=parameters)
    compare_model("Full PRW, `ld5`", model, "19356", 10)
    one_subject = prw_trials.query("subject == 1").assign(x=np.random.default_rng(0).random(3600))
    model = brt.Model.from_file(PRW_STUDY, one_subject, parameters={"rate": "match * x"})
    compare_model("Full PRW, a cell a trial", model, "3600", 1)
    model = brt.Model(brt.DDM(), prw_trials, stimulus="stimulus", parameters={"drift": "tilt"})
    compare_model("DDM, 10 × 3,600", model, "36000", None)
    parameters = dict.fromkeys(["drift_sd", "start_range", "t0_range"], "1")
    model = brt.Model(brt.DDM(), ddm_trials, parameters=parameters)
    compare_model("DDM with full variability", model, "full", 20)
    if peer:
        values = {name: FULL_DDM_VALUES[name] for name in ("drift", "threshold", "start", "t0")}
        trials = ddm_trials[:50].assign(expected=peer["log density"]).query("rt > 0.35")
        errors = brt.DDM().logpdf(trials["rt"], trials["response"], **values) - trials["expected"]
        print(f"The DDM's log density differs from HSSM's by at most {errors.abs().max():.0e}.")


def measure_step_nanoseconds(family, core_count, **extra_values):
    values = {"drift": [0.1, 0.2, 0.3, 0.4], "drift_scale": 0.005, "noise": 0.0316, "threshold": 2}
    simulate_trials = partial(family.simulate, 131_072, seed=1, **values, **extra_values)
    with use_cores(core_count):
        step_count = simulate_trials()["rt"].clip(upper=20).sum() * 1000
        return measure_min_seconds(simulate_trials) / step_count * 1e9


def time_simulators(options):
    peer = PeerEnvironment(options.peers).run("simulators")
    for peer_key, family_class, extra_values, target in (
        ("race", brt.IndependentRace, {}, 10),
        ("lca", brt.LCA, {"leak": 0.04, "inhibition": 0.02}, 30),
    ):
        family = family_class(front_end="drift", synchronous=True)
        measure = partial(measure_step_nanoseconds, family, **extra_values)
        one_thread = measure(1)
        label = f"Synchronous {family.name}: ns a step"
        print_comparison(label, one_thread, peer.get(peer_key), target)
        print_comparison("Two threads against our one", measure(2), one_thread, 1.8)
        # Processes share nothing, so they show the speed-up that the machine allows.
        with create_process_pool(2) as pool:
            per_process = np.mean(list(pool.map(measure, [1, 1])))
        print_comparison("Two separate processes against one", per_process / 2, one_thread)


def _ensure_example_data(path):
    """Write simulated trials to `path`, unless the peer has written its example data there."""
    if not path.exists():
        brt.simulate("ddm", subjects=6, trials=36, seed=1).to_csv(path, index=False)
    return path


def time_startup(options):
    """Time a whole script, from the interpreter's start to the end of the shortest possible run."""
    peers = PeerEnvironment(options.peers)
    script = (
        "import sys, warnings, bayes_rt as brt; warnings.simplefilter('ignore');"
        "model = brt.Model(brt.DDM(), sys.argv[1], parameters={'drift': sys.argv[2]});"
        "model.fit(seed=1, chains=1, tune=20, draws=4, max_draws=4, cores=1, progress=False)"
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "trials.csv")

        def time_script(formula):
            command = (sys.executable, "-c", script, _ensure_example_data(path), formula)
            return run_process(*command, cache_directory=Path(directory, "cache")).seconds

        for state in ("cold", "warm"):
            peer = peers.run("start", path, cache_directory=Path(directory, "peer_cache"))
            label = f"Start to first draws, {state}: s"
            print_comparison(label, time_script("1"), peer.get("process"), 2)
        brt.simulate("ddm", subjects=9, trials=20, seed=2).to_csv(path, index=False)
        print_comparison("The same for a new design: s", time_script("difficulty"), target="5 s")
    seconds = min(time_command("--help") for _ in range(3))
    print_comparison("`bayes-rt --help`: s", seconds, target="0.3 s")


def measure_scaling(_options):
    def measure_cost(subject_count, trial_count):
        trials = brt.simulate(PRW_STUDY, subjects=subject_count, trials=trial_count, seed=1)
        problem = brt.Model.from_file(PRW_STUDY, trials).problem
        point = problem.compute_initial_coefficients()
        build_target(problem, problem.exact_density)  # Compiles.
        tracemalloc.start()
        target = build_target(problem, problem.exact_density)
        target.value_and_gradient(point)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        seconds = measure_min_seconds(partial(target.value_and_gradient, point), 20)
        return {"time": seconds, "memory": peak_bytes}

    measure_cost(10, 60)  # Builds the kernel's tables.
    baseline = measure_cost(10, 60)
    for axis, size in (("subjects", (100, 60)), ("trials", (10, 600))):
        for resource, cost in measure_cost(*size).items():
            label = f"Ten times the {axis}: a gradient's {resource}"
            print_row(label, None, None, cost / baseline[resource], "at most 12")


def time_fit_commands(_options):
    """Time the whole command, from a file to a converged report, on all cores."""
    rtcon2_trials = brt.simulate_with_truth(RTCON2_STUDY, seed=1).trials
    for label, model, data, target in (
        ("Full PRW, `speed_acc`", "lexical_decision", brt.datasets.load("speed_acc"), "180 s"),
        ("RTCON2, 11 × 6,000", RTCON2_STUDY, rtcon2_trials, "300 s"),
    ):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "trials.csv")
            data.to_csv(path, index=False)
            options = ("--model", model, "--out", f"{directory}/out", "--seed", 1)
            seconds = time_command("fit", path, *options)
        print_comparison(f"{label}, file to report: s", seconds, target=target)


def time_demo(_options):
    with tempfile.TemporaryDirectory() as directory:
        for state, target in (("cold", "90 s"), ("warm", "25 s")):
            output_directory = Path(directory, state)
            seconds = time_command("demo", "--out", output_directory, cache_directory=directory)
            print_comparison(f"`bayes-rt demo`, {state}: s", seconds, target=target)


def measure_memory(_options):
    script = "from tests.benchmarks import steps; steps.run_checks_on_large_fit()"
    result = run_process(sys.executable, "-c", script)
    label = f"LOO and plots, 300,000 trials × 4,000 draws, in {result.seconds:.0f} s: GB"
    print_comparison(label, result.peak_gigabytes, target="2 GB")
