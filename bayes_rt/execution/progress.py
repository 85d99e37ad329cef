"""A progress bar on standard error, through which worker threads also learn of an interrupt."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


class ProgressBar:
    """The progress of the current stage of a run."""

    def __init__(self, display: Progress) -> None:
        self._display = display
        self._task_id = display.add_task("Starting")
        self._is_closed = threading.Event()

    def start_stage(self, title: str, step_count: int = 1, completed_count: int = 0) -> None:
        """Replace the stage that is shown."""
        self._display.update(
            self._task_id, description=title, total=step_count or 1, completed=completed_count
        )

    def advance(self, step_count: int = 1) -> None:
        """Count steps. Once the run has ended, raise KeyboardInterrupt to stop the caller."""
        if self._is_closed.is_set():
            raise KeyboardInterrupt
        self._display.advance(self._task_id, step_count)

    def close(self) -> None:
        """Make every later `advance` raise."""
        self._is_closed.set()


@contextmanager
def open_progress_bar(is_shown: bool) -> Iterator[ProgressBar]:
    """Show a bar that is erased on exit."""
    with Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not is_shown,
    ) as display:
        bar = ProgressBar(display)
        try:
            yield bar
        finally:
            bar.close()
