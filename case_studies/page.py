"""A study's page, whose figures and tables its script rewrites."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

_REDUCED_SETTINGS = {"chains": 2, "tune": 20, "draws": 20, "max_draws": 20, "simulations": 500_000}


@dataclass(frozen=True)
class Page:
    """A Markdown file with marked tables, and a directory `figures` beside it."""

    path: Path
    is_reduced: bool = False
    """Small data and short runs, which show only that the script works."""
    cores: int | None = None

    def choose_size(self, full, reduced):
        """Return `reduced` in a reduced run, and otherwise `full`."""
        return reduced if self.is_reduced else full

    def fit_model(self, model, seed=1, **settings):
        """Fit the model, and print the time taken and the verdict."""
        settings |= self.choose_size({"cores": self.cores} if self.cores else {}, _REDUCED_SETTINGS)
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        fit = model.fit(seed=seed, progress=False, **settings)
        seconds = time.perf_counter() - start_time
        cpu_seconds = time.process_time() - start_cpu_time
        print(
            f"{self.path.stem}: {seconds:.0f} s, {cpu_seconds:.0f} CPU s. {fit.verdict}", flush=True
        )
        return fit

    def save_figure(self, name, figure):
        """Write the PNG file that the page links to."""
        path = self.path.parent / "figures" / f"{self.path.stem}_{name}.png"
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, dpi=100)

    def write_table(self, name, table, digits=2):
        """Replace the text between this table's marks on the page."""
        table = pd.DataFrame(table).round(digits).astype(object)
        markdown = table.where(table.notna(), None).to_markdown(index=False, missingval="")
        text, replacement_count = re.subn(
            rf"(<!-- {name} -->\n).*?(<!-- end -->)",
            lambda match: f"{match[1]}{markdown}\n{match[2]}",
            self.path.read_text(),
            flags=re.DOTALL,
        )
        if not replacement_count:
            raise ValueError(f"{self.path} has no marks for the table {name!r}.")
        self.path.write_text(text)


def format_ranking(ranking):
    """Select the columns of `compare` that the pages show."""
    return ranking[["elpd_diff", "dse", "p", "high_pareto_k", "converged"]].reset_index()
