import numpy as np
import pandas as pd

from bayes_rt.trials.screening import screen_subjects
from tests.trials.support import (
    SMALL_TABLE,
    read_table,
)


def test_screening_reports_each_problem():
    stimuli = np.random.default_rng(0).choice(["left", "right"], 100)
    guesser = pd.DataFrame({"subject": "a", "stimulus": stimuli, "response": "left", "rt": 0.1})
    trials = read_table(pd.concat([guesser, SMALL_TABLE[:3]]), stimulus="stimulus")
    guesser_note, short_note = screen_subjects(trials)
    assert "not above chance" in guesser_note
    assert "100% fast guesses" in guesser_note
    assert "never responds 'right'" in guesser_note
    assert "only 3 trials" in short_note
