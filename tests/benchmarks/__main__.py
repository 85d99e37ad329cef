"""Run the benchmarks, on Linux. Each part prints a table for docs/measurements.md.

Real data come from `bayes_rt.datasets`. Compare times only within one run.
"""

import argparse
import tempfile
from pathlib import Path
from pkgutil import resolve_name

from tests.benchmarks import steps
from tests.validation.workloads import WORKLOADS

PARTS = {
    "emc2": ("emc2:compare_with_emc2", "ESS a CPU second, against EMC2"),
    "workloads": ("sampler:time_workloads", "CPU time and peak memory of default fits"),
    "subjects": ("sampler:time_subject_scaling", "The same for 100 and 1,000 subjects"),
    "cores": ("sampler:time_core_scaling", "One chain on two cores, against one core"),
    "report": ("sampler:time_reports", "LOO and the report"),
    "densities": ("targets:time_densities", "A log density and its gradient, against HSSM"),
    "simulators": ("targets:time_simulators", "A step of a race, against ssm-simulators"),
    "start": ("targets:time_startup", "The time to the first draws, against HSSM"),
    "scaling": ("targets:measure_scaling", "A gradient with ten times the subjects or trials"),
    "memory": ("targets:measure_memory", "Peak memory of LOO and plots of a large fit"),
    "demo": ("targets:time_demo", "`bayes-rt demo`, with cold and warm caches"),
    "fits": ("targets:time_fit_commands", "`bayes-rt fit`, from a file to a report"),
    "steps": ("steps:print_table", "Every step of every family"),
}
"""Each part's function, which takes the parsed options, and its description."""


def parse_checkout(text):
    directory = Path(text).resolve()
    if not (directory / "bayes_rt" / "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{directory} does not contain the package bayes_rt.")
    return directory


def build_parser():
    part_lines = [f"  {name:12}{description}" for name, (_, description) in PARTS.items()]
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description=__doc__,
        epilog="\n".join(["parts:", *part_lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART", help="Default: all.")

    peers = parser.add_argument_group("peers")
    peers.add_argument("--rscript", default="Rscript", help="An Rscript that can load EMC2.")
    peers.add_argument("--peers", metavar="PYTHON", help="An interpreter with hssm and nutpie.")

    fits = parser.add_argument_group("emc2, workloads, subjects, cores and report")
    fits.add_argument(
        "--workloads",
        nargs="+",
        choices=WORKLOADS,
        metavar="NAME",
        help=f"For workloads, cores and report. Any of: {', '.join(WORKLOADS)}.",
    )
    fits.add_argument(
        "--baseline",
        type=parse_checkout,
        metavar="DIRECTORY",
        help="For workloads, subjects and report: another checkout of bayes-rt to compare with.",
    )
    fits.add_argument("--seed", type=int, default=1)
    fits.add_argument("--short", action="store_true", help="Take 20 draws, as a smoke test.")
    fits.add_argument("--out", type=Path, metavar="DIRECTORY", help="Keep the fits there.")

    step_options = parser.add_argument_group("steps")
    step_options.add_argument("--families", nargs="+", choices=steps.STUDIES, default=steps.STUDIES)
    step_options.add_argument("--sizes", nargs="+", choices=steps.SIZES, default=steps.SIZES)
    step_options.add_argument("--converge", action="store_true", help="Sample as by default.")
    return parser


def main(arguments=None):
    options = build_parser().parse_args(arguments)
    with tempfile.TemporaryDirectory() as temporary_directory:
        options.out = Path(options.out or temporary_directory).resolve()
        options.out.mkdir(parents=True, exist_ok=True)
        for part in options.parts or PARTS:
            function_name, _ = PARTS[part]
            resolve_name(f"tests.benchmarks.{function_name}")(options)


if __name__ == "__main__":
    main()
