"""Time HSSM and ssm-simulators in their own environment: peers.py TASK ARGUMENT..."""

import json
import sys
import timeit

import hssm
import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from hssm.likelihoods.analytical import logp_ddm
from hssm.likelihoods.blackbox import logp_full_ddm
from ssms.basic_simulators.simulator import simulator

DDM_VALUES = {"v": 1.2, "a": 0.75, "z": 0.4, "t": 0.3}
SUBJECT_COUNT = 10
TIME_STEP = 0.001


def measure_min_seconds(function, repeat):
    return min(timeit.repeat(function, number=1, repeat=repeat))


def measure_gradient_nanoseconds(trial_count):
    simulated = simulator(DDM_VALUES, model="ddm", n_samples=trial_count, random_state=1)
    data = np.column_stack([simulated["rts"], simulated["choices"]]).astype(float)
    values = pt.dmatrix()
    subject = np.arange(trial_count) % SUBJECT_COUNT
    total = logp_ddm(data, *(values[row][subject] for row in range(4))).sum()
    function = pytensor.function([values], [total, pt.grad(total, values)])
    point = np.tile(np.array([*DDM_VALUES.values()])[:, None], SUBJECT_COUNT)
    return measure_min_seconds(lambda: function(point), 40) / trial_count * 1e9


def time_densities(path, values_json, *trial_counts):
    """`path` holds trials of the diffusion with these values, in HSSM's parameterisation."""
    data = pd.read_csv(path)[["rt", "response"]].to_numpy()
    values = json.loads(values_json)
    result = {count: measure_gradient_nanoseconds(int(count)) for count in trial_counts}
    result["full"] = measure_min_seconds(lambda: logp_full_ddm(data, *values), 3) / len(data) * 1e9
    result["log density"] = logp_ddm(data[:50], *values[:4]).eval().tolist()
    return result


def measure_step_nanoseconds(model, extra_values):
    values = {"a": 2.0, "t": 0.0} | extra_values
    for index in range(4):
        values |= {f"v{index}": 0.5 + 0.5 * index, f"z{index}": 0.0}
    settings = {"n_samples": 4000, "delta_t": TIME_STEP, "max_t": 20, "n_threads": 1}

    def simulate_trials():
        return simulator(values, model=model, random_state=1, **settings)

    step_count = float(simulate_trials()["rts"].sum() / TIME_STEP)
    return measure_min_seconds(simulate_trials, 2) / step_count * 1e9


def time_simulators():
    return {
        "race": measure_step_nanoseconds("race_4", {}),
        "lca": measure_step_nanoseconds("lca_4", {"g": 0.2, "b": 0.1}),
    }


def run_shortest_fit(path):
    """Fit six subjects of HSSM's example data, which are also written to `path`."""
    trials = hssm.load_data("cavanagh_theta")[["participant_id", "rt", "response"]]
    trials = trials[trials["participant_id"] < 6]
    trials.to_csv(path, index=False)
    formula = "y ~ 1 + (1 | participant_id)"
    model = hssm.HSSM(trials, global_formula=formula, link_settings="log_logit")
    settings = {"chains": 1, "tune": 2, "draws": 2, "cores": 1, "random_seed": 1}
    model.sample(sampler="nutpie", progressbar=False, **settings)
    return {}


TASKS = {
    "densities": time_densities,
    "simulators": time_simulators,
    "start": run_shortest_fit,
}
print(json.dumps(TASKS[sys.argv[1]](*sys.argv[2:])))
