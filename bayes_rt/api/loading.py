"""Open a saved fit."""

import os
from collections.abc import Mapping
from pathlib import Path

from bayes_rt.api.fit import Fit
from bayes_rt.api.joint_fit import JointFit
from bayes_rt.families.base import Family
from bayes_rt.families.parameter import Entry
from bayes_rt.storage.read import read_tasks
from bayes_rt.utils.errors import InputError


def load(
    path: str | os.PathLike[str],
    family: Family | None = None,
    parameters: Mapping[str, Entry] | None = None,
) -> Fit | JointFit:
    """Open a fit that any release has saved. The file holds no code, and none is run.

    Parameters
    ----------
    path : str or path
        A file from `Fit.save`, or a directory from `bayes-rt fit`.
    family : Family, optional
        The family that was fitted, if it is your own.
    parameters : mapping of str to Derived, optional
        The functions that were fitted, if they are your own.

    Returns
    -------
    Fit or JointFit

    Raises
    ------
    InputError
        If the file is damaged, or your family or function behaves differently than it did.

    Examples
    --------
    >>> fit = brt.load("results/fit.nc")  # doctest: +SKIP
    """
    if not isinstance(family, Family | None):
        raise InputError("`family` must be an instance, as in load(path, family=MyFamily()).")
    stored_tasks = read_tasks(Path(path), family, parameters or {})
    fits = {name: Fit(*task) for name, task in stored_tasks.items()}
    return JointFit(fits) if len(fits) > 1 else fits.popitem()[1]
