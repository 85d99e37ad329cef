"""The models that the long validation runs and the benchmarks fit, by name.

Each builder uses only the public interface, so that another release can fit the same models.
"""

import numpy as np
import pandas as pd

import bayes_rt as brt


def build_forstmann(family, **parameters):
    data = brt.datasets.load("forstmann_2008")
    parameters = {"threshold": "instruction"} | parameters
    return brt.Model(family, data, stimulus="stimulus", parameters=parameters)


def build_forstmann_ddm():
    return build_forstmann(brt.DDM())


def build_forstmann_full_ddm():
    return build_forstmann(brt.DDM(), drift_sd="1", start_range="1", t0_range="1")


def build_forstmann_prw():
    return build_forstmann(brt.PRW())


def build_speed_acc():
    return brt.Model.from_file("lexical_decision", brt.datasets.load("speed_acc"))


def build_ld5():
    parameters = {"rate": "match * C(distance)"}
    data = brt.datasets.load("ld5")
    return brt.Model(brt.PRW(), data, stimulus="stimulus", parameters=parameters)


def build_stroop():
    data = brt.datasets.load("stroop_simon")
    parameters = {"rate": "match * congruency"}
    return brt.Model(
        brt.PRW(), data, stimulus="stimulus", keep={"task": "stroop"}, parameters=parameters
    )


def build_yeon():
    data = brt.datasets.load("yeon_2019")
    return brt.Model(brt.PRW(), data, stimulus="stimulus", keep={"condition": 1})


def build_morey():
    data = brt.datasets.load("morey_2003")
    return brt.Model(
        brt.PRW(),
        data,
        stimulus="stimulus",
        keep={"subject": data["subject"].unique()[:20]},
        relations={"step": "line"},
        parameters={"rate": "sqrt(step)"},
        silent={"step": range(3, 12)},
    )


def build_hellmann():
    data = brt.datasets.load("hellmann_2023")
    return brt.Model(brt.PoissonCounter(), data, stimulus="stimulus", exposure="exposure")


def build_rahnev():
    data = brt.datasets.load("rahnev_2013")
    parameters = {"strength": "C(stimulus) * C(contrast)"}
    return brt.Model(brt.RTCON2(), data, confidence="confidence", parameters=parameters)


def build_adler():
    data = brt.datasets.load("adler_2018")
    parameters = {"strength": "C(stimulus) * C(difficulty)"}
    return brt.Model(
        brt.RTCON2(), data, confidence="confidence", keep={"task": "A"}, parameters=parameters
    )


def build_kantner():
    data = brt.datasets.load("kantner_2012")
    parameters = {"strength": "C(stimulus)", "strength_sd": "C(stimulus)"}
    return brt.Model(brt.RTCON2(), data, response="rating", parameters=parameters)


def simulate_prw_cell(rng, trial_count, stimulus, threshold, pace, accuracy, **values):
    """Simulate two-choice trials, with the rates given as pace and accuracy."""
    signs = np.where(np.arange(2) == stimulus, 1, -1)
    rate = np.exp(pace + signs * accuracy / (2 * threshold)) * threshold**2
    seed = rng.integers(2**31)
    table = brt.PRW().simulate(trial_count, seed, rate=rate, threshold=threshold, **values)
    return table.assign(stimulus=stimulus)


def build_slow_task():
    """19 subjects with 720 trials each, and thresholds of about 10 to 25."""
    rng = np.random.default_rng(0)
    tables = []
    for subject in range(19):
        values = {
            "threshold": rng.lognormal(np.log(17), 0.25),
            "pace": rng.normal(0.05, 0.35),
            "rate_scale": rng.lognormal(np.log(3), 0.2),
            "encoding_rate": rng.lognormal(np.log(8.9), 0.25),
            "start": rng.lognormal(np.log([42, 49]), 0.1),
            "t0": rng.lognormal(np.log(0.11), 0.2),
            "lapse": 0.01,
        }
        accuracy = rng.normal(2.7, 0.5)
        for level, factor in {"hard": 0.5, "medium": 1.0, "easy": 1.5}.items():
            for stimulus in range(2):
                table = simulate_prw_cell(rng, 120, stimulus, accuracy=factor * accuracy, **values)
                tables.append(table.assign(subject=subject, level=level))
    parameters = {"rate": "match * level"}
    return brt.Model(brt.PRW(), pd.concat(tables), stimulus="stimulus", parameters=parameters)


def draw_prw_subject(rng):
    return {
        "threshold": rng.lognormal(np.log(4), 0.2),
        "pace": rng.normal(0.9, 0.2),
        "rate_scale": rng.lognormal(np.log(2), 0.2),
        "encoding_rate": rng.lognormal(np.log(30), 0.2),
        "start": rng.lognormal(np.log([8, 8]), 0.1),
        "t0": rng.lognormal(np.log(0.18), 0.15),
        "lapse": 0.01,
    }


def build_continuous_predictor():
    """3 subjects, with 24 trials at each of 33 values of a numeric predictor."""
    rng = np.random.default_rng(0)
    tables = []
    for subject in range(3):
        values = draw_prw_subject(rng)
        slope = rng.normal(4, 0.5)
        for contrast in np.linspace(0, 1, 33):
            for stimulus in range(2):
                table = simulate_prw_cell(rng, 12, stimulus, accuracy=slope * contrast, **values)
                tables.append(table.assign(subject=subject, contrast=contrast))
    parameters = {"rate": "match * contrast"}
    return brt.Model(brt.PRW(), pd.concat(tables), stimulus="stimulus", parameters=parameters)


def build_items():
    """6 subjects, who see each of 40 items six times."""
    rng = np.random.default_rng(0)
    item_effects = rng.normal(0, 0.15, 40)
    tables = []
    for subject in range(6):
        values = draw_prw_subject(rng)
        accuracy = rng.normal(2.2, 0.4)
        for item, effect in enumerate(item_effects):
            item_values = values | {"pace": values["pace"] + effect}
            table = simulate_prw_cell(rng, 6, item % 2, accuracy=accuracy, **item_values)
            tables.append(table.assign(subject=subject, word=f"word {item}"))
    parameters = {"rate": "match + (1 | word)"}
    return brt.Model(brt.PRW(), pd.concat(tables), stimulus="stimulus", parameters=parameters)


def build_many_subjects(subject_count):
    """A DDM with 200 trials a subject."""
    rng = np.random.default_rng(0)
    tables = []
    for subject in range(subject_count):
        values = {
            "threshold": rng.lognormal(np.log(1.4), 0.2),
            "t0": rng.lognormal(np.log(0.3), 0.15),
            "lapse": 0.01,
        }
        drift = rng.normal(1.5, 0.5)
        for stimulus, sign in enumerate((-1, 1)):
            table = brt.DDM().simulate(100, rng.integers(2**31), drift=sign * drift, **values)
            tables.append(table.assign(subject=subject, stimulus=stimulus))
    return brt.Model(brt.DDM(), pd.concat(tables), stimulus="stimulus")


WORKLOADS = {
    "forstmann_ddm": build_forstmann_ddm,
    "forstmann_full_ddm": build_forstmann_full_ddm,
    "forstmann_prw": build_forstmann_prw,
    "speed_acc": build_speed_acc,
    "ld5": build_ld5,
    "stroop": build_stroop,
    "yeon": build_yeon,
    "morey": build_morey,
    "hellmann": build_hellmann,
    "rahnev": build_rahnev,
    "adler": build_adler,
    "kantner": build_kantner,
    "slow_task": build_slow_task,
    "continuous_predictor": build_continuous_predictor,
    "items": build_items,
    "subjects_100": lambda: build_many_subjects(100),
    "subjects_1000": lambda: build_many_subjects(1000),
}
