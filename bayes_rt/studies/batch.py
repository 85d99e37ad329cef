"""Fit several models in parallel."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from bayes_rt.api.fit import Fit, warn_unless_converged
from bayes_rt.api.model import Model
from bayes_rt.execution.batch import iterate_fits
from bayes_rt.execution.checkpoint import open_checkpoint
from bayes_rt.execution.settings import SamplerOptions, Settings
from bayes_rt.fitting.sampling import sample_posterior
from bayes_rt.hierarchy.draws import Draws
from bayes_rt.inference.backends import SAMPLING_BACKENDS, get_sampling_backend
from bayes_rt.inference.posterior import Posterior
from bayes_rt.studies.designs import StudyDesign
from bayes_rt.utils.errors import InputError, build_unknown_name_error


def _sample_model(
    designs: list[StudyDesign],
    method: str | None,
    checkpoint_directory: Path | None,
    settings: Settings,
    index: int,
) -> Draws:
    """Sample `designs[index]`, with its checkpoint in a numbered subdirectory."""
    design = designs[index]
    if checkpoint_directory:
        settings = replace(settings, checkpoint=checkpoint_directory.absolute() / str(index + 1))
    backend = get_sampling_backend(method, design.problem)
    posterior = sample_posterior(
        design.trials, design.problem, backend, settings, is_batch_member=True
    )
    return posterior.draws


def fit_all(
    models: Mapping[str, Model],
    method: str | None = None,
    *,
    seed: int | None = None,
    **settings: Unpack[SamplerOptions],
) -> dict[str, Fit]:
    """Fit several models in parallel, each on one core.

    Parameters
    ----------
    models : mapping of str to Model
        Single-task models by name.
    method : {"nuts", "smc", "abc"}, optional
        The sampler. By default, each model uses its default method.
    seed : int, optional
        The seed of every fit. Each result equals that of `Model.fit` with this seed.
    **settings
        `chains`, `draws`, `tune`, `max_draws`, `cores`, `progress`, `simulations`, `executor` and
        `checkpoint`, as for `Model.fit`. The fits run in local processes, or on `executor`.

    Returns
    -------
    dict of str to Fit
        The fits under the names of `models`, as `compare` takes them.

    Raises
    ------
    InputError
        If `models`, `method` or a setting is invalid.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> trials = brt.DDM().simulate(200, seed=1, drift=1.0, threshold=1.5, t0=0.3)
    >>> models = {
    ...     "biased": brt.Model(brt.DDM(), trials),
    ...     "unbiased": brt.Model(brt.DDM(), trials, parameters={"start": 0.5}),
    ... }
    >>> fits = brt.fit_all(models, seed=1, progress=False)
    >>> ranking = brt.compare(fits)
    """
    is_mapping = isinstance(models, Mapping)
    if not (is_mapping and models and all(isinstance(model, Model) for model in models.values())):
        raise InputError(
            "`models` must map names to single-task Models, as in {'prw': one, 'ddm': other}."
        )
    if method not in (None, *SAMPLING_BACKENDS):
        raise build_unknown_name_error("method", method, SAMPLING_BACKENDS, "a set of models")
    validated = Settings.from_arguments(seed, settings)
    designs = [StudyDesign.from_model(model) for model in models.values()]
    for design in designs:
        get_sampling_backend(method, design.problem).validate(design.problem)
    # The parent checkpoint stores the seed, which a resumed call without `seed` reuses.
    with open_checkpoint(validated.checkpoint, validated.draw_determining_settings):
        sample_model = partial(_sample_model, designs, method, validated.checkpoint)
        draws_by_index = dict(iterate_fits(sample_model, range(len(designs)), validated, "Models"))
    fits = {}
    for index, (name, design) in enumerate(zip(models, designs, strict=True)):
        posterior = Posterior(design.trials, design.problem, draws_by_index[index])
        fits[name] = Fit(design.specification, posterior)
    warn_unless_converged(*fits.values())
    return fits
