"""One fit with correlated subjects and crossed items, from sampling to the report."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt
from tests.hierarchy.support import build_word_model

pytestmark = pytest.mark.slow

SUBJECT_COUNT = 40
WORD_COUNT = 24
CORRELATION = 0.8


class Study(NamedTuple):
    trials: pd.DataFrame
    word_effects: np.ndarray
    sample_correlation: float


@pytest.fixture(scope="module")
def study():
    """Each word has an effect on drift. Subjects' drifts and thresholds are correlated."""
    rng = np.random.default_rng(0)
    drift_z, independent_z = rng.standard_normal((2, SUBJECT_COUNT))
    threshold_z = CORRELATION * drift_z + np.sqrt(1 - CORRELATION**2) * independent_z
    word_effects = rng.normal(0, 0.5, WORD_COUNT)
    subject, word = np.indices((SUBJECT_COUNT, WORD_COUNT, 3))[:2].reshape(2, -1)
    family = brt.DDM()
    rows = np.tile(family.pack({"drift": 1, "threshold": 1, "t0": 0.2})[0], (len(word), 1))
    slices = family.get_slices(2)
    drift = 1 + 0.6 * drift_z[subject] + word_effects[word] + 0.5 * (word % 2)
    rows[:, slices["drift"].start] = drift
    rows[:, slices["threshold"].start] = 1.5 * np.exp(0.25 * threshold_z[subject])
    rt, response = family.simulate_rows(rows, 2, rng)
    trials = pd.DataFrame({"subject": subject, "word": word, "rt": rt, "response": response})
    trials["frequency"] = np.array(["low", "high"])[word % 2]
    return Study(trials, word_effects, np.corrcoef(drift_z, threshold_z)[0, 1])


@pytest.fixture(scope="module")
def fit(study):
    model = build_word_model(study.trials, correlated=["drift:1", "threshold"])
    return model.fit(seed=1, progress=False)


def test_item_effects_and_correlation_are_recovered(study, fit):
    assert fit.converged, fit.verdict
    expected = study.word_effects
    estimates = fit.item_effects().set_index("word").loc[range(WORD_COUNT)]
    is_covered = (estimates["lower"] < expected) & (expected < estimates["upper"])
    assert is_covered.mean() > 0.85
    assert np.corrcoef(estimates["mean"], expected)[0, 1] > 0.85
    (row,) = fit.correlations().itertuples()
    assert row.parameter == "correlation of drift with threshold"
    assert 0.3 < row.lower < study.sample_correlation < row.upper


def test_between_item_contrast_includes_the_item_variance(study, fit):
    trial_sampling_sd = 0.08
    item_sampling_sd = 2 * study.word_effects.std() / np.sqrt(WORD_COUNT)
    expected = np.hypot(item_sampling_sd, trial_sampling_sd)
    assert fit.contrast("drift", "frequency")["sd"].item() == pytest.approx(expected, rel=0.25)


def test_prediction_reuses_known_item_effects_and_draws_new_ones(study, fit):
    low_frequency_words = np.arange(0, WORD_COUNT, 2)
    order = study.word_effects[low_frequency_words].argsort()
    hard_word, easy_word = low_frequency_words[order[[0, -1]]]
    new_word = 999
    words = np.repeat([hard_word, easy_word, new_word], 100)
    design = pd.DataFrame({"word": words, "subject": 0, "frequency": "low"})
    proportions = fit.predict(design, 200).groupby(["word", "draw"])["response"].mean()
    easy, new, hard = (proportions[word] for word in (easy_word, new_word, hard_word))
    assert easy.mean() > new.mean() > hard.mean()
    assert new.std() > 1.3 * np.sqrt((easy.var() + hard.var()) / 2)


def test_new_subjects_have_the_estimated_correlation(fit):
    hierarchy = fit.posterior.hierarchy
    draws = fit.posterior.draws
    coefficients = hierarchy.draw_subjects(draws, np.random.default_rng(0))
    deviations = coefficients - hierarchy.compute_means(draws.group_mean)
    drift = deviations[..., hierarchy.find_intercept("drift")].ravel()
    threshold = deviations[..., hierarchy.find_intercept("threshold")].ravel()
    expected = fit.correlations()["mean"].item()
    assert np.corrcoef(drift, threshold)[0, 1] == pytest.approx(expected, abs=0.04)


def test_saved_fit_keeps_item_effects_and_correlations(fit, tmp_path):
    loaded = brt.load(fit.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.coefficients(), fit.coefficients())
    pd.testing.assert_frame_equal(loaded.item_effects(), fit.item_effects())
    assert 60 < loaded.loo().p < 2 * SUBJECT_COUNT + WORD_COUNT + 20


def test_predictive_proportions_aggregate_over_items(fit):
    assert "word" not in fit.predictive_proportions()


def test_methods_paragraph_names_items_and_correlation_prior(fit):
    paragraph = fit.methods()
    assert "LKJ(2)" in paragraph
    assert "24 items (word)" in paragraph
