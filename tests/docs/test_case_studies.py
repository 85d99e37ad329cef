"""The case studies run, use only public names, and their qualitative claims hold."""

import ast
import re
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from case_studies import ratings
from case_studies.competitors import COMPETITOR_FILES, RTCON2_FILE, format_model_file
from case_studies.observers import simulate_observer
from case_studies.page import Page

CASE_STUDY_DIRECTORY = Path(__file__).parents[2] / "case_studies"
TABLE_PATTERN = r"(<!-- \w+ -->\n)(?:\|.*\n)+"


@pytest.mark.parametrize("path", sorted(CASE_STUDY_DIRECTORY.glob("*.py")), ids=lambda p: p.name)
def test_case_study_uses_only_public_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("bayes_rt."):
            assert node.module.removeprefix("bayes_rt.") in brt.__all__
            assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)
        if isinstance(node, ast.Attribute):
            assert node.attr not in ("problem", "posterior", "specification")
            if isinstance(node.value, ast.Name) and node.value.id == "brt":
                assert node.attr in brt.__all__


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Not converged")
@pytest.mark.parametrize("name", ["ratcliff_starns", "blurton", "posterior"])
def test_reduced_run_rewrites_every_table(name, tmp_path):
    page = Page(Path(shutil.copy(CASE_STUDY_DIRECTORY / f"{name}.md", tmp_path)), is_reduced=True)
    text = page.path.read_text()
    page.path.write_text(re.sub(TABLE_PATTERN, r"\1", text))
    for part in import_module(f"case_studies.{name}").PARTS:
        part(page)
    assert re.findall(TABLE_PATTERN, page.path.read_text()) == re.findall(TABLE_PATTERN, text)
    assert all(f"figures/{path.name}" in text for path in tmp_path.glob("figures/*"))


def test_formatted_model_file_simulates_at_the_estimates(tmp_path):
    common = {"criteria": [0.0, 0.5], "threshold": [1.0, 1.2, 1.1], "drift_scale": [0.05]}
    rows = [{"parameter": name, "estimate": value} for name in common for value in common[name]]
    rows.append({"parameter": "t0", "estimate": 0.3})
    for item, strength in {"new": -0.2, "old": 0.7}.items():
        cell = {"frequency": "high", "item": item}
        rows.append(cell | {"parameter": "strength", "estimate": strength})
        rows.append(cell | {"parameter": "strength_sd", "estimate": 0.5})
    path = tmp_path / "model.toml"
    path.write_text(format_model_file("IndependentRace", pd.DataFrame(rows)))
    cells = brt.read_model_file(path).simulation.expand_cells()
    assert [cell.values["strength"] for cell in cells] == [-0.2, 0.7]
    assert cells[0].values["threshold"] == common["threshold"]
    assert cells[0].values["drift_scale"] == 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "sign"), [("inverted U", 1), ("U", -1)])
def test_rts_and_zroc_follow_the_thresholds(shape, sign):
    criteria = [0.1, 0.55, 1, 1.45, 1.9]
    trials = ratings.simulate_ratings(shape, criteria, {"new": 0.7, "old": 1.3}, 150_000)
    assert min(ratings.compute_proportions(rows).min() for rows in trials.values()) >= 0.02
    assert (sign * ratings.compute_bow(ratings.compute_quantiles(trials["old"])) > 0).all()
    z_scores = map(ratings.compute_z_scores, trials.values())
    assert sign * ratings.fit_leading_coefficient(*z_scores, degree=2) < 0


@pytest.fixture(scope="module")
def quantiles():
    """RT quantiles [cell, rating, probability] of RTCON2, and of each competitor's fit to it."""
    file_names = {family.__name__: name for family, name in COMPETITOR_FILES.items()}
    result = {}
    for family_name, file_name in (file_names | {"RTCON2": RTCON2_FILE}).items():
        cells = simulate_observer(file_name, 20_000).groupby(["frequency", "item"])
        result[family_name] = np.array([ratings.compute_quantiles(rows) for _, rows in cells])
    return result


@pytest.mark.slow
@pytest.mark.parametrize("family_name", ["RTCON", "LCA", "MaxVsNext"])
def test_decay_flattens_the_leading_edge(quantiles, family_name):
    def compute_mean_bow(name):
        return np.nanmean(ratings.compute_bow(quantiles[name][..., 0].T))

    assert compute_mean_bow(family_name) < compute_mean_bow("RTCON2")


@pytest.mark.slow
def test_independent_race_has_too_short_a_tail(quantiles):
    assert np.nanmean((quantiles["IndependentRace"] - quantiles["RTCON2"])[..., -1]) < -0.02
