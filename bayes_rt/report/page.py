"""The HTML report. It embeds its figures, runs no script and escapes all text."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from bayes_rt import __version__
from bayes_rt.plots import estimates
from bayes_rt.plots.rendering import render_png
from bayes_rt.report.figures import render_figures
from bayes_rt.report.source import ReportSource
from bayes_rt.specification import description
from bayes_rt.utils.files import validate_new_path, write_atomically


def _format_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


def write_page(
    path: Path,
    fits: Mapping[str, ReportSource],
    ranking: pd.DataFrame | None = None,
    by_subject: pd.DataFrame | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a section for each fit, after the tables of `compare` and `differences` if given."""
    validate_new_path(path, overwrite)
    environment = Environment(loader=PackageLoader("bayes_rt.report", "."), autoescape=True)
    environment.filters |= {
        "cell": _format_cell,
        "base64": lambda png: base64.b64encode(png).decode(),
    }
    page = environment.get_template("report.html").render(
        version=__version__,
        fits=fits,
        ranking=ranking,
        by_subject=by_subject,
        ranking_png=None if ranking is None else render_png(estimates.plot_comparison(ranking)),
        render_figures=render_figures,
        description=description,
    )
    return write_atomically(path, page.encode(), overwrite)
