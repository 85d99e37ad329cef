"""`JointFit`: the posterior of several tasks."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.utils import ELPDDataLOO

from bayes_rt.api.fit import Fit, LooScore, LooUnit
from bayes_rt.checks import loo
from bayes_rt.checks.convergence import Verdict
from bayes_rt.report.page import write_page
from bayes_rt.storage.write import join_task_trees, write_tree


def _stack_tables(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack the tasks' tables, with all their conditions before `parameter` and the statistics."""
    stacked = pd.concat(tables, names=["task", None]).reset_index("task", allow_duplicates=True)
    last_columns = list(next(iter(tables.values())).loc[:, "parameter":])
    condition_columns = stacked.columns.drop(last_columns).unique()
    return stacked[[*condition_columns, *last_columns]].reset_index(drop=True)


class JointFit(Mapping[str, Fit]):
    """The posterior of a `JointModel`, as a mapping from each task's name to its `Fit`.

    Use `fit["speeded"]` for a task's plots, contrasts and predictions.
    """

    def __init__(self, tasks: Mapping[str, Fit]) -> None:
        self._tasks = dict(tasks)

    def __getitem__(self, task: str) -> Fit:
        return self._tasks[task]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)

    def __repr__(self) -> str:
        return "\n\n".join(f"Task {task}: {fit}" for task, fit in self.items())

    @property
    def converged(self) -> bool:
        """Whether every task has converged."""
        return all(fit.converged for fit in self.values())

    @property
    def verdict(self) -> Verdict:
        """The worst of the tasks' diagnostics. It is true only if every task has converged."""
        verdicts = [fit.verdict for fit in self.values()]
        return Verdict(
            converged=self.converged,
            text="\n".join(f"{task}: {fit.verdict}" for task, fit in self.items()),
            r_hat=max(verdict.r_hat for verdict in verdicts),
            ess=min(verdict.ess for verdict in verdicts),
            divergent_fraction=max(verdict.divergent_fraction for verdict in verdicts),
        )

    def summary(self) -> pd.DataFrame:
        """Stack each task's `Fit.summary`.

        Returns
        -------
        pandas.DataFrame
            With a column `task`. A shared parameter appears in every task that uses it.
        """
        return _stack_tables({task: fit.summary() for task, fit in self.items()})

    def parameters(self) -> pd.DataFrame:
        """Stack each task's `Fit.parameters`.

        Returns
        -------
        pandas.DataFrame
            With a column `task`.
        """
        return _stack_tables({task: fit.parameters() for task, fit in self.items()})

    def loo(self, by: LooUnit = "trial", score: LooScore = "joint") -> ELPDDataLOO:
        """Estimate predictive accuracy by PSIS-LOO over the trials of all tasks, in their order.

        Parameters
        ----------
        by : {"trial"}, default "trial"
            A joint fit is scored by trial only.
        score : {"joint", "response"}, default "joint"
            Whether to score the response with its RT, or the response alone.

        Returns
        -------
        arviz_stats.utils.ELPDDataLOO
            As from `Fit.loo`, with a further coordinate `task`.
        """
        results = [fit.loo(by, score) for fit in self.values()]
        pointwise = np.hstack([loo.get_pointwise_results(result) for result in results])
        draw_count = min(result.n_samples for result in results)
        combined = loo.build_loo_result(pointwise, draw_count, by, np.arange(pointwise.shape[1]))
        source_rows = []
        for task, fit in self.items():
            trials = fit.posterior.trials
            source_rows.append(
                pd.DataFrame(trials.source_rows, range(len(trials))).assign(task=task)
            )
        return loo.add_source_coordinates(combined, pd.concat(source_rows))

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write all tasks, with their trials, to one NetCDF file that `load` opens.

        Parameters
        ----------
        path : str or path
            The file, which is written atomically.
        overwrite : bool, default False
            Whether to replace an existing file.

        Returns
        -------
        pathlib.Path
            The file's path.
        """
        tree = join_task_trees({task: fit._build_stored_tree() for task, fit in self.items()})
        return write_tree(Path(path), tree, overwrite)

    def report(self, path: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write a self-contained HTML page with a section for each task.

        Parameters
        ----------
        path : str or path
            The file to write.
        overwrite : bool, default False
            Whether to replace an existing file.

        Returns
        -------
        pathlib.Path
            The file's path.
        """
        return write_page(Path(path), self, overwrite=overwrite)
