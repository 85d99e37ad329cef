"""`JointModel`: several tasks whose subjects share some parameters."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, Protocol, Unpack, runtime_checkable

import numpy as np
import pandas as pd

from bayes_rt.api.fit import Fit, warn_unless_converged
from bayes_rt.api.joint_fit import JointFit
from bayes_rt.api.pymc_changes import validate_pymc_unchanged
from bayes_rt.checks.simulation import predict_trials
from bayes_rt.execution.settings import SamplerOptions, Settings
from bayes_rt.fitting.sampling import sample_draws
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.hierarchy.joint import select_task_draws
from bayes_rt.inference.mcmc import joint
from bayes_rt.inference.posterior import Posterior
from bayes_rt.specification.joint import build_joint_problem
from bayes_rt.specification.task import Task
from bayes_rt.utils.arguments import list_names
from bayes_rt.utils.errors import InputError, build_unknown_name_error
from bayes_rt.utils.validation import validate_count


@runtime_checkable
class SingleTaskModel(Protocol):
    """What a joint model needs of a `Model`."""

    task: Task


class JointModel:
    """Several tasks, each with its own family and trials, whose subjects share parameters.

    Subjects are matched by label, and may lack a task. Every family needs a density.

    Parameters
    ----------
    tasks : mapping of str to Model
        Two or more models by name. They are not modified.
    shared : sequence of str
        The parameters for which a subject has the same coefficients in every task. The first task
        sets their formulas, priors and pooling.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> trials = brt.simulate("ddm", subjects=3, trials=20, seed=1)
    >>> first = brt.Model(brt.DDM(), trials[::2])
    >>> second = brt.Model(brt.DDM(), trials[1::2])
    >>> model = brt.JointModel({"first": first, "second": second}, shared=["drift"])
    >>> list(model.tasks)
    ['first', 'second']
    """

    def __init__(self, tasks: Mapping[str, SingleTaskModel], shared: Sequence[str]) -> None:
        self.shared = list_names(shared)
        are_models = isinstance(tasks, Mapping) and all(
            isinstance(model, SingleTaskModel) for model in tasks.values()
        )
        if not are_models or len(tasks) < 2 or not self.shared:
            raise InputError(
                "A joint model takes two or more models by name, and the parameters that they "
                "share, as in JointModel({'speeded': one, 'masked': other}, shared=['rate'])."
            )
        self._models = list(tasks.values())
        self.problem = build_joint_problem(
            {name: model.task for name, model in tasks.items()}, self.shared
        )

    @property
    def tasks(self) -> Mapping[str, Task]:
        """Each task by name, with the first task's formulas for what is shared."""
        return self.problem.tasks

    def __repr__(self) -> str:
        descriptions = [f"Task {name}: {task}" for name, task in self.tasks.items()]
        return "\n\n".join([f"Joint model, sharing {', '.join(self.shared)}", *descriptions])

    def _split_draws(self, draws: Draws) -> list[Posterior]:
        return [
            Posterior(task.trials, task.problem, select_task_draws(draws, indices))
            for task, indices in zip(self.tasks.values(), self.problem.task_indices, strict=True)
        ]

    def prior_predictive(self, draws: int = 50, seed: int | None = None) -> dict[str, pd.DataFrame]:
        """Simulate every task from the joint prior.

        Parameters
        ----------
        draws : int, default 50
            The number of prior draws. Each gives one copy of all trials.
        seed : int, optional
            One seed gives one result.

        Returns
        -------
        dict of str to pandas.DataFrame
            For each task, the table that `Model.prior_predictive` describes.
        """
        validate_count("draws", draws)
        rng = np.random.default_rng(seed)
        priors = self._split_draws(self.problem.pooling.draw_prior(draws, rng))
        return {
            name: predict_trials(prior, None, draws, rng)
            for name, prior in zip(self.tasks, priors, strict=True)
        }

    def fit(
        self,
        method: Literal["nuts"] | None = None,
        *,
        seed: int | None = None,
        **settings: Unpack[SamplerOptions],
    ) -> JointFit:
        """Sample the joint posterior until every task has converged.

        Parameters
        ----------
        method : {"nuts"}, optional
            The only method for joint models.
        seed : int, optional
            One seed gives one result.
        **settings
            The sampler settings of `Model.fit`.

        Returns
        -------
        JointFit
            A mapping from each task's name to its `Fit`.
        """
        if method not in (None, "nuts"):
            raise build_unknown_name_error("method", method, ["nuts"], "a joint model")
        for model in self._models:
            validate_pymc_unchanged(model)
        problems = [task.problem for task in self.tasks.values()]
        sample = partial(joint.sample, self.problem.pooling, problems, self.problem.task_indices)
        draws = sample_draws(
            "nuts", sample, problems, self._split_draws, Settings.from_arguments(seed, settings)
        )
        posteriors = self._split_draws(draws)
        fits = {
            name: Fit(task.specification, posterior)
            for (name, task), posterior in zip(self.tasks.items(), posteriors, strict=True)
        }
        warn_unless_converged(*fits.values())
        return JointFit(fits)
