"""Save small fits with the installed release, beside their estimates and elpd.

Run this once for each released format, with that release installed:

    python tests/storage/save_fixtures.py OUTPUT_DIRECTORY [NAME...]

The chains are far too short to converge. The files only pin what a saved draw means.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_rt as brt

SETTINGS = {"seed": 1, "chains": 2, "draws": 20, "tune": 40, "max_draws": 20, "progress": False}
SIMULATION_BUDGET = 600_000
SIMPLE_PRW = {"rate_scale": None, "start": None}


def simulate_choices(subject_count=4, trial_count=8):
    """Two-choice trials in which no factor's levels first appear in sorted order."""
    rng = np.random.default_rng(0)
    cells = []
    for subject in range(subject_count):
        for level, drift in {"mid": 1.2, "hard": 0.6, "easy": 2.0}.items():
            for stimulus, other in (("right", "left"), ("left", "right")):
                cell = brt.DDM().simulate(
                    trial_count, rng.integers(2**31), drift=drift, threshold=1.4, t0=0.25
                )
                cells.append(
                    cell.assign(
                        response=np.array([other, stimulus])[cell["response"]],
                        subject=f"s{subject_count - subject}",
                        group=["young", "old"][subject % 2],
                        age=20 + 3 * subject**2,
                        level=level,
                        stimulus=stimulus,
                        word=rng.choice(["pear", "fig", "plum", "lime", "date"], trial_count),
                        soa=rng.choice([10, 10, 10, 20, 80], trial_count),
                        exposure=rng.choice([0.02, 0.1], trial_count),
                    )
                )
    return pd.concat(cells, ignore_index=True).round({"rt": 3})


def simulate_ratings():
    """Four-point ratings as a choice and a confidence. Sorted labels run from old to new."""
    rng = np.random.default_rng(1)
    cells = []
    for subject in range(4):
        for item, strength in {"target": 0.8, "lure": -0.8}.items():
            cell = brt.SDT().simulate(
                40, rng.integers(2**31), strength=strength, strength_sd=1, criteria=[-0.7, 0, 0.7]
            )
            cells.append(
                cell.assign(
                    rating=cell["response"],
                    confidence=np.array([2, 1, 1, 2])[cell["response"]],
                    response=np.where(cell["response"] >= 2, 1, 2),
                    rt=(0.35 + rng.gamma(3, 0.1, 40)).round(3),
                    subject=subject,
                    group=["young", "old"][subject % 2],
                    item=item,
                    stimulus=1 if item == "target" else 2,
                    contrast=np.tile(["low", "high"], 20),
                )
            )
    return pd.concat(cells, ignore_index=True)


def build_choice_model(family, parameters, data=None, **arguments):
    data = simulate_choices() if data is None else data
    return brt.Model(family, data, stimulus="stimulus", parameters=parameters, **arguments)


def build_rating_model(family, parameters, **arguments):
    return brt.Model(family, simulate_ratings(), parameters=parameters, **arguments)


def fit_joint():
    speeded = build_choice_model(brt.PRW(), {"rate": "match * level", "threshold": 3, **SIMPLE_PRW})
    masked = build_choice_model(
        brt.PoissonCounter(),
        {"rate_scale": None, "encoding_rate": None, "guess": [0.5, 0.5]},
        simulate_choices(3).iloc[::-1],
        exposure="exposure",
    )
    return brt.JointModel({"speeded": speeded, "masked": masked}, shared=["rate"]).fit(**SETTINGS)


FITS = {
    "prw_default": lambda: build_choice_model(brt.PRW(), {"rate": "match * level"}).fit(**SETTINGS),
    "prw_between_subjects": lambda: build_choice_model(
        brt.PRW(), {"threshold": "group", "encoding_rate": "age", **SIMPLE_PRW}
    ).fit(**SETTINGS),
    "prw_priors_and_pooling": lambda: build_choice_model(
        brt.PRW(), SIMPLE_PRW, priors={"rate": [5, 80], "t0": [0.1, 0.4]}, pooled=["threshold"]
    ).fit(**SETTINGS),
    "ddm_deadline_slopes": lambda: build_choice_model(
        brt.DDM(), {"drift": "level * soa", "threshold": "group", "t0": "age"}, deadline=1.1
    ).fit(**SETTINGS),
    "ddm_items_correlations": lambda: build_choice_model(
        brt.DDM(), {"drift": "level + (1 | word)"}, correlated=["threshold", "drift:1"]
    ).fit(**SETTINGS),
    "ddm_one_subject": lambda: build_choice_model(
        brt.DDM(),
        {"drift": "0 + level", "t0_range": "1"},
        simulate_choices(1, 20),
        rt_limits=[0.3, 2],
    ).fit(**SETTINGS),
    "dual_process": lambda: build_rating_model(
        brt.DualProcess(lures={"stimulus": 2}), {}, stimulus="stimulus", confidence="confidence"
    ).fit(**SETTINGS),
    "sdt_between_subjects": lambda: build_rating_model(
        brt.SDT(), {"strength": "item", "strength_sd": "item * group"}, response="rating"
    ).fit(**SETTINGS),
    "sdt_without_stimulus_term": lambda: build_rating_model(
        brt.SDT(), {"strength": "contrast"}, stimulus="stimulus", confidence="confidence"
    ).fit(**SETTINGS),
    "joint": fit_joint,
    "rtcon2_smc": lambda: build_rating_model(
        brt.RTCON2(), {"strength": "item"}, response="rating", keep={"subject": [0, 1]}
    ).fit("smc", simulations=SIMULATION_BUDGET, **SETTINGS),
    "ddm_abc": lambda: build_choice_model(brt.DDM(), {"drift": "level"}).fit(
        "abc", simulations=10 * SIMULATION_BUDGET, **SETTINGS
    ),
}


def summarise_fit(fit):
    """Return the fit's estimates in natural units, and its pointwise elpd."""
    summary = fit.summary().drop(columns=["r_hat", "ess_bulk", "ess_tail", "flag"], errors="ignore")
    tables = {"summary": summary, "parameters": fit.parameters()}
    return {
        **{name: json.loads(table.to_json(orient="split")) for name, table in tables.items()},
        "elpd": float(fit.loo().elpd),
        "pointwise_elpd": np.asarray(fit.loo().elpd_i).round(8).tolist(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    output_directory = Path(sys.argv[1])
    for name in sys.argv[2:] or FITS:
        fit = FITS[name]()
        # One file stores its LOO. In the others it is absent, so that loading has to compute it.
        if name == "prw_default":
            fit.loo()
            fit.loo(by="subject")
        fit.save(output_directory / f"{name}.nc", overwrite=True)
        (output_directory / f"{name}.json").write_text(json.dumps(summarise_fit(fit)) + "\n")
        print(name, flush=True)
