import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.checks.cell_statistics import Replications
from tests.support import build_ddm_model, build_prior_fit


@pytest.fixture(scope="session")
def choice_fit(two_choice_trials):
    return build_prior_fit(build_ddm_model(two_choice_trials, drift="level"), draws=40)


@pytest.fixture(scope="session")
def choice_replications(choice_fit):
    """The replications from which `choice_fit` computes its predictive tables."""
    return Replications.from_posterior(choice_fit.posterior, choice_fit.facts["seed"])


@pytest.fixture(scope="session")
def rating_trials(two_choice_trials):
    """Ratings from 1 to 4, which are higher for old items."""
    items = two_choice_trials["level"].map({"easy": "old", "hard": "new"})
    strength = np.random.default_rng(0).normal((items == "old").astype(float))
    ratings = 1 + np.digitize(strength, [-0.3, 0.5, 1.3])
    return two_choice_trials[["subject", "rt"]].assign(item=items, response=ratings)


@pytest.fixture(scope="session")
def rating_fit(rating_trials):
    return build_prior_fit(brt.Model(brt.SDT(), rating_trials, parameters={"strength": "item"}))
