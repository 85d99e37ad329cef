"""Every step of every family, in a fresh process, through Python and through the command.

Unless it is to converge, sampling is 2 chains of 20 + 20 draws. The later steps then work on those
draws repeated to the usual 2,000.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tests.benchmarks.timing import SHORT_RUN, print_header, print_row, run_process, time_command

RATINGS = "ratcliff_starns_2013_confidence"
STUDIES = {
    "prw": "blurton_2020_exp1",
    "ddm": "blurton_2020_diffusion",
    "poissoncounter": "blurton_2020_masked",
    "rtcon2": RATINGS,
    "independentrace": "ratcliff_starns_2013_independent_race",
    "rtcon": "ratcliff_starns_2013_rtcon",
    "lca": "ratcliff_starns_2013_lca",
    "maxvsnext": "ratcliff_starns_2013_max_vs_next",
    "sdt": RATINGS,
    "dualprocess": RATINGS,
}
SIZES = {"small": (4, 200), "usual": (20, 500), "tenfold": (200, 500), "real": None}
"""The subject count, and the approximate trial count of each subject."""
_RATING_MODEL = 'response = "rating"\n[parameters]\nstrength = "C(stimulus)"'
_REAL_STUDIES = {
    "prw": ("ld5", 'stimulus = "stimulus"\n[parameters]\nrate = "match * C(distance)"'),
    "ddm": ("ld5", 'stimulus = "stimulus"\n[parameters]\ndrift = "C(distance)"'),
    "poissoncounter": ("hellmann_2023", 'stimulus = "stimulus"\nexposure = "exposure"'),
}
STEPS = (
    "import",
    "read",
    "build",
    "compile",
    "sample",
    "predict",
    "LOO",
    "plot",
    "save",
    "load",
    "report",
)


def _write_study(family, size, directory):
    """Return the model, the file of trials and their count. SDT models fit a race's ratings."""
    import bayes_rt as brt

    model = STUDIES[family]
    model_text = None
    if size == "real":
        name, model_text = _REAL_STUDIES.get(family, ("kantner_2012", _RATING_MODEL))
        data = brt.datasets.load(name)
    else:
        subject_count, trial_count = SIZES[size]
        cell_count = len(brt.simulate(model, subjects=1, trials=1, seed=0))
        trials_per_cell = max(trial_count // cell_count, 1)
        data = brt.simulate(model, subjects=subject_count, trials=trials_per_cell, seed=7)
        if family in ("sdt", "dualprocess"):
            data = data.rename(columns={"response": "rating"})
            data["stimulus"] = data.groupby(list(data.columns[1:-2])).ngroup() % 2
            model_text = _RATING_MODEL
    if model_text:
        if family == "dualprocess":
            model_text += "\n[options]\nlures = { stimulus = 0 }"
        model = directory / "model.toml"
        model.write_text(f'family = "{family}"\n{model_text}')
    data.to_csv(directory / "trials.csv", index=False)
    return model, directory / "trials.csv", len(data)


def _repeat_draws(fit, total_draw_count):
    import numpy as np

    import bayes_rt as brt

    draws = fit.posterior.draws
    chain_count, draw_count = draws.coefficients.shape[:2]
    indices = np.arange(max(total_draw_count // chain_count, draw_count)) % draw_count
    stats = {name: array[:, indices] for name, array in draws.stats.items()}
    draws = replace(draws.map(lambda array: array[:, indices]), stats=stats)
    return brt.Fit(fit.specification, replace(fit.posterior, draws=draws))


def time_steps(model_file, path, settings):
    """Return the seconds of each of `STEPS`."""
    timestamps = [time.perf_counter()]

    def end_step(result=None):
        timestamps.append(time.perf_counter())
        return result

    from bayes_rt import Model, load
    from bayes_rt.inference.targets.compressed import build_target

    end_step()
    model = end_step(Model.from_file(model_file, path))
    problem = end_step(model.specification.build_problem(model.trials))
    density = problem.exact_density
    target = build_target(model.problem, density or (lambda _: None))
    end_step(density and target.value_and_gradient(problem.compute_initial_coefficients()))
    fit = end_step(_repeat_draws(model.fit(seed=1, progress=False, **settings), 2000))
    end_step(fit.predict())
    end_step(fit.loo())
    plot = fit.plot_quantiles if problem.family.has_rt else fit.plot_proportions
    end_step(plot()._repr_png_())
    fit_path = end_step(fit.save(path.with_name("fit.nc")))
    end_step(load(fit_path))
    end_step(fit.report(path.with_name("report.html")))
    seconds = [end - start for start, end in pairwise(timestamps)]
    seconds[1] -= seconds[2]  # Constructing a model both reads and builds.
    return seconds


def run_checks_on_large_fit():
    import bayes_rt as brt

    trials = brt.simulate("ddm", subjects=50, trials=750, seed=1)
    model = brt.Model.from_file(STUDIES["ddm"], trials, parameters={"drift": "difficulty"})
    fit = _repeat_draws(model.fit(seed=1, progress=False, **SHORT_RUN), 4000)
    fit.loo()
    for plot in (fit.plot_quantiles, fit.plot_densities, fit.plot_proportions):
        plot()._repr_png_()


def _print_study_row(family, size, settings, directory):
    model, path, trial_count = _write_study(family, size, directory)
    script = (sys.executable, "-W", "ignore", "-m", __name__)
    result = run_process(*script, model, path, json.dumps(settings))
    check_seconds = time_command("check", path, "--model", model)
    options = settings | {"model": model, "out": directory / "out", "seed": 1}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    fit_seconds = time_command("fit", path, *flags, exit_codes=(0, 3))
    size_label = f"{trial_count:,} real" if size == "real" else f"{trial_count:,}"
    step_seconds = json.loads(result.stdout.splitlines()[-1])
    print_row(family, size_label, *step_seconds, result.peak_gigabytes, check_seconds, fit_seconds)


def print_table(options):
    print_header("Family", "Trials", *STEPS, "GB", "`check`", "`fit`")
    settings = {} if options.converge else SHORT_RUN
    for family in options.families:
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as directory:
                _print_study_row(family, size, settings, Path(directory))


if __name__ == "__main__":
    print(json.dumps(time_steps(sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3]))))
