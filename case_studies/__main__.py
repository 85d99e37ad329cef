"""Rebuild the figures and tables of these studies, or of all."""

import argparse
from importlib import import_module
from pathlib import Path

from case_studies.page import Page

STUDIES = (
    "speed_acc",
    "confidence_algorithms",
    "competitors",
    "ratcliff_starns",
    "blurton",
    "posterior",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", choices=STUDIES)
parser.add_argument("--parts", nargs="+", help="Run only these functions of a study.")
parser.add_argument("--cores", type=int)
arguments = parser.parse_args()
for name in arguments.names or STUDIES:
    page = Page(Path(__file__).with_name(f"{name}.md"), cores=arguments.cores)
    for part in import_module(f"case_studies.{name}").PARTS:
        if arguments.parts is None or part.__name__ in arguments.parts:
            part(page)
