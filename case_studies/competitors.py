"""Fit RTCON2's competitors to its own simulated data, and write their files in models/."""

import json
import time

import bayes_rt as brt
from case_studies.observers import simulate_observer

RTCON2_FILE = "ratcliff_starns_2013_confidence"
COMPETITOR_FILES = {
    brt.IndependentRace: "ratcliff_starns_2013_independent_race",
    brt.RTCON: "ratcliff_starns_2013_rtcon",
    brt.LCA: "ratcliff_starns_2013_lca",
    brt.MaxVsNext: "ratcliff_starns_2013_max_vs_next",
}
_PUBLISHED_CHI2 = [706, 1811, 1842, 1652, 2525]
_PARAMETERS = {"strength": "frequency * item", "strength_sd": "frequency * item", "lapse": None}
_TEMPLATE = """family = "{family}"
description = "A competitor of Ratcliff & Starns (2013), for six-point confidence in recognition."
subject = "subject"
response = "rating"
responses = [1, 2, 3, 4, 5, 6]

[parameters]
strength = "frequency * item"
strength_sd = "frequency * item"

# The paper gives no values for this algorithm. These are ours: `python -m case_studies competitors`
# fits them by chi-square to trials simulated from RTCON2 at Table 1's values.
[simulation]
subjects = 11
trials = 1000
spread = {{ t0 = 0.1, drift_scale = 0.2, threshold = 0.15, criteria = 0.3 }}
cells = [
{cells}
]

[simulation.values]
{values}
"""


_CELL_PARAMETERS = ("strength", "strength_sd")
_COMMON_PARAMETERS = (
    "criteria", "threshold", "leak", "inhibition", "drift_scale", "noise", "threshold_range", "t0",
    "t0_range",
)  # fmt: skip
_NOISE = 0.1  # The family's default, which is fixed and so is not among the estimates.


def _format_assignments(values):
    return [f"{name} = {json.dumps(value)}" for name, value in values.items()]


def format_model_file(family_name, estimates):
    """Return a model file that simulates at these rows of `PointFit.parameters`."""
    cell_rows = estimates[estimates["parameter"].isin(_CELL_PARAMETERS)]
    cell_values = cell_rows.pivot(
        index=["frequency", "item"], columns="parameter", values="estimate"
    )
    cells = []
    for (frequency, item), values in cell_values.round(2).iterrows():
        conditions = ", ".join(_format_assignments({"frequency": frequency, "item": item}))
        assignments = ", ".join(_format_assignments(values.to_dict()))
        cells.append(f"  {{ conditions = {{ {conditions} }}, values = {{ {assignments} }} }},")
    by_parameter = {"noise": _NOISE}
    for name, rows in estimates.groupby("parameter"):
        values = rows["estimate"].round(4).tolist()
        by_parameter[name] = values if len(values) > 1 else values[0]
    common = {name: by_parameter[name] for name in _COMMON_PARAMETERS if name in by_parameter}
    return _TEMPLATE.format(
        family=family_name, cells="\n".join(cells), values="\n".join(_format_assignments(common))
    )


def fit_competitors(page):
    """Fit all five algorithms by chi-square, and rewrite the competitors' model files."""
    trials = simulate_observer(RTCON2_FILE, 1000)
    rows = []
    for family, published in zip((brt.RTCON2, *COMPETITOR_FILES), _PUBLISHED_CHI2, strict=True):
        start_time = time.process_time()
        fit = brt.Model(family(), trials, parameters=_PARAMETERS).fit("chi2", seed=1, restarts=1)
        statistics = fit.statistics.iloc[0]
        cpu_seconds = time.process_time() - start_time
        print(family.__name__, f"{cpu_seconds:.0f} CPU s", statistics["chi2"], flush=True)
        rows.append(
            {
                "algorithm": family.__name__,
                "chi-square": statistics["chi2"],
                "df": statistics["df"],
                "published chi-square": published,
            }
        )
        if family in COMPETITOR_FILES:
            path = page.path.parents[1] / "models" / f"{COMPETITOR_FILES[family]}.toml"
            path.write_text(format_model_file(family.__name__, fit.parameters()))
    page.write_table("fits", rows, 0)


PARTS = [fit_competitors]
