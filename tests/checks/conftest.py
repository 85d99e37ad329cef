import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import bayes_rt as brt
from tests.conftest import load_or_fit


@pytest.fixture(scope="session")
def detection_trials():
    """30 binary responses of each of 10 subjects. The last subject is an outlier."""
    trial_count = 30
    strengths = [*np.random.default_rng(0).normal(1, 0.3, 9), -2]
    hit_counts = np.random.default_rng(1).binomial(trial_count, ndtr(strengths))
    subject, trial = np.indices((len(strengths), trial_count)).reshape(2, -1)
    return pd.DataFrame({"subject": subject, "response": (trial < hit_counts[subject]).astype(int)})


@pytest.fixture(scope="module")
def detection_fit(detection_trials, tmp_path_factory):
    model = brt.Model(brt.SDT(symmetric=True), detection_trials)
    return load_or_fit(model, "detection_fit", tmp_path_factory)
