import numpy as np
import pytest

from bayes_rt.execution.progress import open_progress_bar
from bayes_rt.inference.mcmc.threads import run_chains
from bayes_rt.kernels import kernel
from bayes_rt.kernels.closures import dereference
from bayes_rt.kernels.mcmc.sweep import run_sweeps
from bayes_rt.kernels.mcmc.team import TASK, TEAM_FIELD_COUNT
from tests.execution.support import assert_equal_draws
from tests.support import build_prw_model

pytestmark = pytest.mark.slow

UNIT_COUNT = 7


@kernel
def count_call(reference, index):
    counts, failing_count = dereference(reference)
    counts[index] += 1
    if counts[index] == failing_count and index == 3:
        raise ArithmeticError("The task failed.")
    return 0.0


def run_counting_chains(counts, sweep_count, failing_count=-1):
    teams = np.zeros((len(counts), TEAM_FIELD_COUNT), np.int64)
    tasks = [TASK.bind(count_call, (row, failing_count)) for row in counts]

    def build_job(team, task):
        steps = np.array([[task.handle, UNIT_COUNT]])
        return lambda: run_sweeps(team, steps, np.empty(0, np.int64), sweep_count)

    with open_progress_bar(False) as progress:
        run_chains(list(map(build_job, teams, tasks, strict=True)), teams, 5, progress)


def test_each_iteration_runs_exactly_once():
    counts = np.zeros((2, UNIT_COUNT), np.int64)
    run_counting_chains(counts, 100_000)
    assert (counts == 100_000).all()


def test_error_in_any_thread_stops_all_chains():
    counts = np.zeros((2, UNIT_COUNT), np.int64)
    with pytest.raises(ArithmeticError, match="The task failed"):
        run_counting_chains(counts, 10**15, failing_count=50_000)


@pytest.mark.filterwarnings("ignore:Not converged")
def test_helper_threads_do_not_change_the_draws(two_choice_trials):
    model = build_prw_model(two_choice_trials, parameters={"threshold": "1"})
    settings = {"seed": 1, "chains": 1, "tune": 20, "max_draws": 20, "progress": False}
    assert_equal_draws(model.fit(cores=2, **settings), model.fit(cores=1, **settings))
