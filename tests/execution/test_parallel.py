"""The parallel map: order, nesting, errors and the core count."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from bayes_rt.execution.parallel import count_available_cores, parallel_map, use_cores
from bayes_rt.execution.progress import open_progress_bar


def get_thread_id(_):
    return threading.get_ident()


def test_results_keep_input_order_when_tasks_finish_out_of_order():
    def square_after_delay(value):
        time.sleep(0.01 * (3 - value))
        return value**2

    completions = []
    with use_cores(4):
        results = parallel_map(
            square_after_delay, range(4), on_result=lambda: completions.append(1)
        )
    assert results == [0, 1, 4, 9]
    assert len(completions) == 4


def test_executor_receives_closures_by_value():
    offset = 10
    with ThreadPoolExecutor(2) as executor:
        assert parallel_map(lambda value: value + offset, range(3), executor) == [10, 11, 12]


def test_nested_map_runs_in_the_calling_thread():
    def is_nested_map_serial(_):
        return set(parallel_map(get_thread_id, range(3))) == {threading.get_ident()}

    with use_cores(2):
        assert parallel_map(is_nested_map_serial, range(2)) == [True, True]


def test_task_error_reaches_the_caller():
    with use_cores(2), pytest.raises(ZeroDivisionError):
        parallel_map(lambda value: 1 / value, [1, 0, 2])


def test_core_count_respects_container_quota(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda *_: 3)
    assert count_available_cores() == 3


def test_tasks_inherit_context_variables():
    variable = ContextVar("variable", default=0)
    with use_cores(2), variable.set(1):
        assert parallel_map(lambda _: variable.get(), range(2)) == [1, 1]


def test_closed_progress_bar_interrupts_remaining_tasks():
    with open_progress_bar(is_shown=False) as progress:
        progress.advance()
    with use_cores(2), pytest.raises(KeyboardInterrupt):
        parallel_map(lambda _: progress.advance(), range(2))
