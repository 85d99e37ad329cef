import pytest


@pytest.fixture(scope="module")
def single_subject_trials(two_choice_trials):
    return two_choice_trials.query("subject == 's0'").drop(columns="subject")


@pytest.fixture
def short_run_settings():
    return {"seed": 1, "draws": 100, "tune": 40, "progress": False, "cores": 1}
