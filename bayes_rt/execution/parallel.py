"""The one parallel map. Results never depend on where, or on how many cores, tasks run."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np
from loky import cpu_count
from threadpoolctl import threadpool_limits

_thread_pool: ContextVar[Executor | None] = ContextVar("thread_pool", default=None)
_is_parallel_task: ContextVar[bool] = ContextVar("is_parallel_task", default=False)
"""Within a task the cores are already in use, so a nested map runs serially."""

# Tasks that share a function also share its objects, and so the code that was compiled for them.
_unpickle_function = lru_cache(2)(cloudpickle.loads)


def count_available_cores() -> int:
    """Return the usable core count, given the CPU affinity and any container (cgroup) quota."""
    return cpu_count()


@contextmanager
def use_cores(core_count: int | None) -> Iterator[None]:
    """Give `parallel_map` this many threads, and BLAS one. None means all available cores."""
    pool = ThreadPoolExecutor(core_count or count_available_cores(), "bayes-rt")
    with pool, threadpool_limits(1), _thread_pool.set(pool):
        yield


def _run_task[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    with _is_parallel_task.set(True):
        return function(item)


def _run_pickled_task(pickled_function: bytes, item: Any) -> Any:
    # A worker inherits no context. Extreme proposals overflow, and are then rejected.
    with np.errstate(all="ignore"), threadpool_limits(1):
        return _run_task(_unpickle_function(pickled_function), item)


def iterate_completed[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], executor: Executor | None = None
) -> Iterator[tuple[int, Result]]:
    """Yield each item's index and result as it completes.

    Tasks run on `executor`, or else on the threads of `use_cores`, where they inherit the caller's
    context variables. For an executor `function` is pickled by value, so that it may refer to a
    user's own classes.
    """
    items = list(items)
    pool = _thread_pool.get()
    if executor is not None:
        pickled = cloudpickle.dumps(function)
        futures = [executor.submit(_run_pickled_task, pickled, item) for item in items]
    elif len(items) < 2 or _is_parallel_task.get():
        yield from enumerate(map(function, items))
        return
    elif pool is None:
        with use_cores(None):
            results = list(iterate_completed(function, items))
        yield from results
        return
    else:
        futures = [pool.submit(copy_context().run, _run_task, function, item) for item in items]
    index_by_future = {future: index for index, future in enumerate(futures)}
    futures.clear()  # A consumed result can then be freed.
    try:
        for future in as_completed(index_by_future):
            yield index_by_future.pop(future), future.result()
    finally:
        for future in index_by_future:
            future.cancel()


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    executor: Executor | None = None,
    on_result: Callable[[], None] | None = None,
) -> list[Result]:
    """Return the results of `iterate_completed` in order, calling `on_result` after each."""
    results = {}
    for index, result in iterate_completed(function, items, executor):
        results[index] = result
        if on_result is not None:
            on_result()
    return [results[index] for index in range(len(results))]
